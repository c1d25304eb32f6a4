"""XML read one record at a time, so that a large sheet never sits in memory as a tree."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import cast
from xml.etree.ElementTree import Element, XMLPullParser
from zipfile import ZipFile

_PIECE_LENGTH = 1 << 16
_ABSENT = Element("")
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


@lru_cache(maxsize=4096)
def _local(name: str) -> str:
    return name.rpartition("}")[2]


def local_name(element: Element) -> str:
    return _local(element.tag)


def attribute(element: Element, name: str) -> str:
    """An attribute in any namespace, or the empty string."""
    for key, value in element.items():
        if _local(key) == name:
            return value
    return ""


def child(parent: Element, name: str) -> Element:
    """The first child of this name in any namespace, or an empty element without a tag."""
    for element in parent:
        if _local(element.tag) == name:
            return element
    return _ABSENT


def children(parent: Element, name: str) -> list[Element]:
    return [element for element in parent if _local(element.tag) == name]


def integer(text: str | None, default: int = 0) -> int:
    try:
        return int(text) if text else default
    except ValueError:
        return default


def is_true(text: str | None) -> bool:
    return text in ("1", "true", "on")


def member(package: ZipFile, name: str) -> Iterator[bytes]:
    with package.open(name) as file:
        while piece := file.read(_PIECE_LENGTH):
            yield piece


def pieces_of(text: str) -> Iterator[str]:
    """Exports built by joining strings have stray control characters and leading blank lines."""
    text = text.lstrip()
    for start in range(0, len(text), _PIECE_LENGTH):
        yield _FORBIDDEN.sub("", text[start : start + _PIECE_LENGTH])


def elements(
    pieces: Iterable[bytes] | Iterable[str], records: Collection[str], ends: Collection[str] = ()
) -> Iterator[tuple[str, Element]]:
    """Each outermost element named in `records`, whole, and each in `ends` as it closes, empty."""
    parser: XMLPullParser[Element] = XMLPullParser(["start", "end"])
    parents: list[Element] = []
    record: Element | None = None
    for piece in chain(pieces, [None]):
        if piece is None:
            parser.close()
        else:
            parser.feed(piece)
        for event, element in cast(Iterator[tuple[str, Element]], parser.read_events()):
            if record is not None and element is not record:
                continue
            name = _local(element.tag)
            if event == "start":
                parents.append(element)
                record = element if name in records else None
                continue
            if record is not None or name in ends:
                yield name, element
            record = None
            parents.pop()
            if parents:
                parents[-1].remove(element)
