"""Every error that Backscroll reports. A message is one sentence: the cause, then the remedy."""

import logging
import traceback
from pathlib import Path

log = logging.getLogger("backscroll")


class BackscrollError(Exception):
    """Something that a rerun might mend. Exit status 1."""


class UsageError(BackscrollError):
    """A wrong call or configuration. Exit status 2; over HTTP, 422."""


class NotFound(BackscrollError):
    """A ref or tool that is absent or out of scope, which must look alike. Over HTTP, 404."""


class AccessLost(BackscrollError):
    """The platform confirmed that a source is unknown or closed to us, so it is withdrawn."""


class SourceDeleted(AccessLost):
    """The platform says that a source is gone for good, so what is stored of it is erased."""


class SourceArchived(BackscrollError):
    """A source cannot be read further but was not taken from us, so it stays searchable."""


class Unreadable(BackscrollError):
    """A file that another try would not mend: it is listed, and left alone until it changes."""

    def __init__(self, reason: str, detail: str = "") -> None:
        """`reason` is encrypted, damaged, oversized, unsupported, no text or forbidden."""
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
        self.detail = detail


class StorageError(BackscrollError):
    """A data file cannot be used, so there is no point in going on to its next source."""


class Outage(StorageError):
    """The database cannot be reached just now. The message may be shown to any caller."""


class Busy(BackscrollError):
    """Another run holds a lock that this one needs."""


def describe_error(error: Exception) -> str:
    """Return an error's message, or only its place if it is unforeseen and may quote a secret."""
    if isinstance(error, BackscrollError):
        return str(error)
    if log.isEnabledFor(logging.DEBUG):
        log.debug("%s", _frames(error))
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    place = f" at {Path(trace.tb_frame.f_code.co_filename).name}:{trace.tb_lineno}" if trace else ""
    return f"Unexpected {type(error).__name__}{place}; if it happens again, report it as a bug."


def _frames(error: BaseException) -> str:
    """List the frames of an error and of its causes, without a message, a value or source text."""
    lines, pending, seen = [], [error], set[int]()
    while pending:
        if id(one := pending.pop()) in seen:
            continue
        lines.append(f"{'From' if seen else 'Frames of'} {type(one).__name__}:")
        seen.add(id(one))
        for frame, line in traceback.walk_tb(one.__traceback__):
            lines.append(f"  {frame.f_code.co_filename}:{line} in {frame.f_code.co_qualname}")
        pending += filter(None, [one.__cause__ or one.__context__])
        pending += one.exceptions if isinstance(one, BaseExceptionGroup) else ()
    return "\n".join(lines)
