"""Which reader a file needs."""

from collections.abc import Iterator
from pathlib import Path

from backscroll.extract import limits
from backscroll.records import Section
from backscroll.text import decode


def read(job: limits.Job) -> Iterator[Section]:
    try:
        yield Section(decode(Path(job.path).read_bytes()))
    except UnicodeDecodeError:
        raise limits.unsupported() from None
