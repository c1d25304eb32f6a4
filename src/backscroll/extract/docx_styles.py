"""A DOCX file's styles and lists: which paragraphs are headings, numbered or hidden."""

import re
from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element

from backscroll.extract.numbering import WORD_STYLES, Counters, Level
from backscroll.extract.xmlstream import attribute, child, children, integer, is_true

MAX_INHERITANCE = 32
_HEADING = re.compile(r"title$|heading ?(\d*)", re.IGNORECASE)


def value(parent: Element, name: str) -> str:
    return attribute(child(parent, name), "val")


def switch(parent: Element, name: str) -> bool | None:
    """A property that is on, off or not set."""
    found = child(parent, name)
    return is_true(attribute(found, "val") or "1") if found.tag else None


class Styles:
    def __init__(self, styles: Element, numbering: Element) -> None:
        self._styles = {attribute(style, "styleId"): style for style in children(styles, "style")}
        defaults = (
            key
            for key, style in self._styles.items()
            if attribute(style, "type") == "paragraph" and is_true(attribute(style, "default"))
        )
        self.default = next(defaults, "")
        every_run = child(child(child(styles, "docDefaults"), "rPrDefault"), "rPr")
        self._all_hidden = bool(switch(every_run, "vanish"))
        self._lists = {attribute(entry, "numId"): entry for entry in children(numbering, "num")}
        self._definitions = {
            attribute(entry, "abstractNumId"): entry for entry in children(numbering, "abstractNum")
        }
        self._counters = Counters()
        self._begun: set[tuple[str, int]] = set()
        self.heading_level = cache(self._heading_level)
        self._hides = cache(self._style_hides)
        self._list_of = cache(self._style_list)
        self._levels = cache(self._list_levels)

    def is_hidden(self, run_properties: Element, paragraph_style: str) -> bool:
        if (direct := switch(run_properties, "vanish")) is not None:
            return direct
        in_style = self._hides(value(run_properties, "rStyle"))
        if in_style is None:
            in_style = self._hides(paragraph_style)
        return self._all_hidden if in_style is None else in_style

    def label(self, properties: Element, style: str) -> str:
        """The number of the next paragraph, which has these properties."""
        own = child(properties, "numPr")
        list_id, depth_text, owner = self._list_of(style)
        list_id = value(own, "numId") or list_id
        if list_id not in self._lists:
            return ""
        key, levels, starts, by_style = self._levels(list_id)
        depth = integer(value(own, "ilvl"), by_style.get(owner, integer(depth_text)))
        if depth in starts and (list_id, depth) not in self._begun:
            self._begun.add((list_id, depth))
            self._counters.restart(key, depth, starts[depth])
        return self._counters.label(key, levels, depth)

    def _lineage(self, key: str) -> Iterator[tuple[str, Element]]:
        for _ in range(MAX_INHERITANCE):
            if not key:
                return
            style = self._styles.get(key, Element(""))
            yield key, style
            key = value(style, "basedOn")

    def _heading_level(self, key: str) -> int:
        # Korean Word's heading styles have ids such as `1`, but keep their English names.
        for name, style in self._lineage(key):
            if match := _HEADING.match(name) or _HEADING.fullmatch(value(style, "name")):
                return max(1, min(integer(match[1], 1), 6))
        return 0

    def _style_hides(self, key: str) -> bool | None:
        switches = (switch(child(style, "rPr"), "vanish") for _, style in self._lineage(key))
        return next((hidden for hidden in switches if hidden is not None), None)

    def _style_list(self, key: str) -> tuple[str, str, str]:
        """A style's list, its level there, and the style that it has them from."""
        list_id = depth = owner = ""
        for name, style in self._lineage(key):
            if (rule := child(child(style, "pPr"), "numPr")).tag:
                list_id, depth = list_id or value(rule, "numId"), depth or value(rule, "ilvl")
                owner = owner or name
        return list_id, depth, owner

    def _list_levels(
        self, list_id: str
    ) -> tuple[str, dict[int, Level], dict[int, int], dict[str, int]]:
        """A list's counter, levels, restarts, and the level of each style that belongs to it."""
        entry = self._lists[list_id]
        key = value(entry, "abstractNumId")
        if linked := value(self._definitions.get(key, Element("")), "numStyleLink"):
            key = value(self._lists.get(self._list_of(linked)[0], entry), "abstractNumId")
        rules = children(self._definitions.get(key, Element("")), "lvl")
        by_depth = {integer(attribute(rule, "ilvl")): rule for rule in rules}
        starts = {}
        for override in children(entry, "lvlOverride"):
            depth = integer(attribute(override, "ilvl"))
            if (rule := child(override, "lvl")).tag:
                by_depth[depth] = rule
            if start := value(override, "startOverride"):
                starts[depth] = integer(start)
        levels = {depth: _level(rule) for depth, rule in by_depth.items() if 0 <= depth < 9}
        by_style = {value(rule, "pStyle"): depth for depth, rule in by_depth.items()}
        by_style.pop("", None)
        return key, levels, starts, by_style


def _level(rule: Element) -> Level:
    # A custom format stands in an alternative, whose last branch is a standard one.
    formats = [attribute(found, "val") for found in rule.iterfind(".//{*}numFmt")]
    restart = value(rule, "lvlRestart")
    return Level(
        value(rule, "lvlText"),
        WORD_STYLES.get(formats[-1] if formats else "", "1"),
        integer(value(rule, "start"), 1),
        integer(restart) if restart else None,
        bool(switch(rule, "isLgl")),
    )
