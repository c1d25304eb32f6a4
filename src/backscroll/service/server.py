"""`serve`."""

import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import uvicorn

from backscroll.clock import now_ms
from backscroll.errors import BackscrollError, describe_error
from backscroll.service.http import make_app
from backscroll.service.leadership import Leadership
from backscroll.service.memory import tune_allocator
from backscroll.service.registry import Registry

log = logging.getLogger("backscroll")

SHUTDOWN_SECONDS = 3
UPKEEP_SECONDS = 2
# A search gives up Python's lock at each row that it reads. At the default of 5 ms, a quick search
# would wait that long each time behind a slow one of another department.
THREAD_SWITCH_SECONDS = 0.0002


class _LibraryFailures(logging.Handler):
    """Logs where an exception arose. The library's own words may quote a request."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and isinstance(error := record.exc_info[1], Exception):
            log.error("%s", describe_error(error))


def serve(
    config: Path,
    host: str,
    port: int,
    *,
    scheduled: bool,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Run until SIGTERM or Ctrl-C."""
    tune_allocator()
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    for library in ("uvicorn", "apscheduler", "asyncio"):
        logging.getLogger(library).addHandler(_LibraryFailures(logging.ERROR))
    with closing(Registry(config)) as registry, _listen(host, port) as listener:
        server = uvicorn.Server(
            uvicorn.Config(
                make_app(registry),
                log_config=None,
                access_log=False,
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            )
        )
        # Uvicorn raises the signal again once it has stopped, which would skip what follows.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        with registry.live.current() as state:
            state.warn_of_closed_departments()
        threading.Thread(target=_prepare, args=(registry,), name="prepare", daemon=True).start()
        stopping, leadership = threading.Event(), Leadership(registry)
        threading.Thread(
            target=_keep_up, args=(registry, stopping), name="upkeep", daemon=True
        ).start()
        if scheduled:
            leadership.start()
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("Serving on %s", url)
        if on_ready is not None:
            on_ready(url)
        try:
            server.run(sockets=[listener])
        finally:
            stopping.set()
            registry.relay.stop()
            leadership.stop()
    log.info("Stopped.")


def _prepare(registry: Registry) -> None:
    with registry.live.current() as state:
        state.searcher.prepare()


def _keep_up(registry: Registry, stopping: threading.Event) -> None:
    """Follow the configuration, and age the audit log, even when no call comes."""
    registry.relay.start_if_needed()
    while not stopping.wait(UPKEEP_SECONDS):
        registry.relay.start_if_needed()
        registry.auditor.expire(registry.live.settings, at_ms=now_ms())


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=256)
    except (OSError, TypeError) as error:  # the second for a name that cannot be encoded
        reason = getattr(error, "strerror", error)
        raise BackscrollError(
            f"Nothing can listen on {host}:{port} ({reason}); change --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
