"""The command line: parse, call, print. Each command imports what it needs, to start quickly."""

import atexit
import gc
import logging
import os
import sys

from backscroll.cli.terminal import guard_streams
from backscroll.errors import BackscrollError, NotFound, UsageError


def main() -> None:
    # Its thread pool costs start-up time and memory, and our matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # At the default of 700, looking for cycles takes a good part of start-up and of a backfill.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)  # nor need it look for them on the way out
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would read every package's list
    # A request's thread needs the interpreter a dozen times, and would wait 5 ms for it each time.
    sys.setswitchinterval(0.001)
    guard_streams()
    _set_up_logging()
    from backscroll.cli.app import app
    from backscroll.cli.common import tell

    try:
        try:
            app(prog_name="backscroll")
        finally:
            print(end="", flush=True)  # here, where a failure can still be explained
    except BackscrollError as error:
        tell(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError | NotFound) else 1)
    except Exception as error:
        # Or Python would try again on its way out to write what is left.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if not isinstance(error, BrokenPipeError):  # as after `| head`, which is no trouble
            tell(f"Error: {_explain(error)}")
        sys.exit(1)


def _explain(error: Exception) -> str:
    """No traceback, since its message may quote a secret."""
    from backscroll.errors import describe_error

    if isinstance(error, OSError) and error.errno:
        reason = os.strerror(error.errno)
        return f"Reading or writing failed ({reason}); check the disk's space and permissions."
    return describe_error(error)


def _set_up_logging() -> None:
    """Only our own records are shown: a library's may quote a URL, a header or a body."""
    logging.getLogger().addHandler(logging.NullHandler())
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %X"))
    log = logging.getLogger("backscroll")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
