"""An Office Open XML package, whose parts are found by their relationships and not by name."""

import posixpath
from collections.abc import Collection, Iterator
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, XMLParser, iterparse
from zipfile import ZipFile

from backscroll.extract.xmlstream import elements, local_name, member

# For packages that simple programs write without a list of relationships.
_USUAL_MAIN_PARTS = (
    *("word/document.xml", "word/document2.xml", "ppt/presentation.xml"),
    *("xl/workbook.xml", "xl/workbook.bin"),
)


class Link(NamedTuple):
    kind: str  # the last word of the relationship's type
    part: str  # empty if the target is missing, or outside the package
    address: str  # of a target outside the package


class Package:
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self._names = {_key(name): name for name in archive.namelist()}
        self._links: dict[str, dict[str, Link]] = {}

    def main_part(self) -> str | None:
        usual = filter(None, map(self.find, _USUAL_MAIN_PARTS))
        return next(iter(self.linked("", "officeDocument")), None) or next(usual, None)

    def find(self, name: str) -> str | None:
        return self._names.get(_key(name))

    def links(self, part: str) -> dict[str, Link]:
        if part not in self._links:
            folder, name = posixpath.split(part.replace("\\", "/"))
            listing = self.find(f"{folder}/_rels/{name}.rels")
            links = self._links[part] = {}
            for link in self.records(listing, "Relationship") if listing else ():
                kind, target = posixpath.basename(link.get("Type", "")), link.get("Target", "")
                if link.get("TargetMode") == "External":
                    links[link.get("Id", "")] = Link(kind, "", target)
                else:
                    found = self.find(posixpath.join("/", folder, target.replace("\\", "/")))
                    links[link.get("Id", "")] = Link(kind, found or "", "")
        return self._links[part]

    def link(self, part: str, link_id: str) -> Link:
        return self.links(part).get(link_id, Link("", "", ""))

    def linked(self, part: str, *kinds: str) -> list[str]:
        found = (link.part for link in self.links(part).values() if link.kind in kinds)
        return list(dict.fromkeys(filter(None, found)))

    def root_name(self, part: str) -> str:
        with self.archive.open(part) as file:
            return local_name(next(iterparse(file, ["start"]))[1])

    def tree(self, part: str) -> Element:
        parser = XMLParser()
        for piece in member(self.archive, part):
            parser.feed(piece)
        root: Element = parser.close()
        return root

    def stream(
        self, part: str, records: Collection[str], ends: Collection[str] = ()
    ) -> Iterator[tuple[str, Element]]:
        return elements(member(self.archive, part), records, ends)

    def records(self, part: str, name: str) -> Iterator[Element]:
        return (element for _, element in self.stream(part, {name}))


def _key(name: str) -> str:
    return posixpath.normpath("/" + unquote(name).replace("\\", "/")).lstrip("/").lower()
