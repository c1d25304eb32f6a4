"""Files inside a file: attachments, an archive's members and embedded objects."""

import io
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

from backscroll.errors import Unreadable
from backscroll.extract import limits
from backscroll.extract.blocks import Embedded
from backscroll.records import Section
from backscroll.text import clean

Opener = Callable[[], IO[bytes]]
Reader = Callable[[limits.Job], Iterator[Section]]
_OBJECT = "embedded object"


def read_file(job: limits.Job, kind: str, name: str, open_file: Opener) -> Iterator[Section]:
    """`kind` is `attachment` or `member`. An excluded file is not opened, and leaves no trace."""
    return read_with(job, kind, name, lambda inner: _read_copy(inner, open_file))


def read_with(job: limits.Job, kind: str, name: str, read: Reader) -> Iterator[Section]:
    name = clean(name)
    if job.excludes(job.folder + name):
        return
    place = f"{kind} {name}"
    try:
        job.allowance.take_file(job.depth)
        inner = job._replace(name=name, folder=f"{job.folder}{name}/", depth=job.depth + 1)
        for section in limits.translated(lambda: read(inner)):
            locator = ", ".join(filter(None, [place, section.locator]))
            yield section._replace(locator=locator, headings=(name, *section.headings))
    except Unreadable as refusal:
        # Without its name, which may be excluded later.
        article = "an" if kind[0] == "a" else "a"
        job.gaps.append(f"{article} {kind} was left out ({_cause(refusal)})")
        yield Section(f"{kind.title()} {name} was not read: {refusal.reason}.", place, (name,))


def read_object(job: limits.Job, data: bytes, name: str = "") -> Embedded:
    """A worksheet or another document that is set into this one."""
    return gather(job, read_bytes(job, data, name))


def read_bytes(job: limits.Job, data: bytes, name: str = "") -> Iterator[Section]:
    job.allowance.take_file(job.depth)
    yield from _read_copy(job._replace(name=name, depth=job.depth + 1), lambda: io.BytesIO(data))


def gather(job: limits.Job, sections: Iterator[Section]) -> Embedded:
    """The sections of an embedded object. One that cannot be read costs only itself."""
    found = []
    try:
        for section in limits.translated(lambda: sections):
            found.append(
                section._replace(locator=", ".join(filter(None, [_OBJECT, section.locator])))
            )
    except Unreadable as refusal:
        job.gaps.append(f"an {_OBJECT} was left out ({_cause(refusal)})")
    return Embedded(found)


def _cause(refusal: Unreadable) -> str:
    limit = refusal.detail.partition(";")[0]
    return f"oversized: {limit}" if refusal.reason == "oversized" else refusal.reason


def _read_copy(job: limits.Job, open_file: Opener) -> Iterator[Section]:
    from backscroll.extract.formats import read

    with tempfile.NamedTemporaryFile() as copy:
        with open_file() as source:
            while piece := source.read(limits.MEGABYTE):
                job.allowance.take_bytes(len(piece))
                copy.write(piece)
        copy.flush()
        yield from read(job._replace(path=copy.name))
