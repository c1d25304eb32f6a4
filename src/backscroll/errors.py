"""Every error that Backscroll reports. A message is one sentence: the cause, then the remedy."""

from pathlib import Path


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


class Busy(BackscrollError):
    """Another run holds a lock that this one needs."""


def describe_error(error: Exception) -> str:
    """Return an error's message, or only its place if it is unforeseen and may quote a secret."""
    if isinstance(error, BackscrollError):
        return str(error)
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    place = f" at {Path(trace.tb_frame.f_code.co_filename).name}:{trace.tb_lineno}" if trace else ""
    return f"Unexpected {type(error).__name__}{place}; if it happens again, report it as a bug."
