"""What `doctor` reports."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from backscroll.errors import describe_error


class Finding(NamedTuple):
    status: Literal["ok", "warning", "failed"]
    subject: str
    message: str  # with the remedy, unless all is well


def guarded(subject: str, findings: Iterable[Finding]) -> Iterator[Finding]:
    """An error ends this check as a failure, and no other."""
    try:
        yield from findings
    except Exception as error:
        yield Finding("failed", subject, describe_error(error))
