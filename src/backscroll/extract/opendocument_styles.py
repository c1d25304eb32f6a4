"""An OpenDocument file's styles: what they hide, and how they number lists and headings."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from backscroll.extract.numbering import Counters, Level
from backscroll.extract.xmlstream import attribute, integer, is_true, local_name

STYLE_RECORDS = ("style", "list-style", "outline-style", "percentage-style")
MAX_INHERITANCE = 32
_OUTLINE = "\0outline"
_OpenList = tuple[str, object]  # its style's name, and its counter's key


class Styles:
    def __init__(self) -> None:
        self.masters: set[str] = set()  # the page styles that paragraphs ask for
        self._parents: dict[str, str] = {}
        self._hidden: dict[str, bool] = {}
        self._list_styles: dict[str, str] = {}
        self._levels: dict[str, dict[int, Level]] = {}
        self._formats: dict[str, str] = {}
        self._percent_formats: set[str] = set()
        self._stacked_to_100: set[str] = set()
        self._counters = Counters()
        self._keys: dict[str, object] = {}  # by a list's id, and by style for its latest list

    def add(self, style: Element) -> None:
        kind, name = local_name(style), attribute(style, "name")
        if kind == "percentage-style":
            self._percent_formats.add(name)
            return
        if kind != "style":
            self._levels[name if kind == "list-style" else _OUTLINE] = dict(map(_level, style))
            return
        self._parents[name] = attribute(style, "parent-style-name")
        self._list_styles[name] = attribute(style, "list-style-name")
        self._formats[name] = attribute(style, "data-style-name")
        self._hidden.pop(name, None)
        self.masters.add(attribute(style, "master-page-name"))
        for properties in style:
            if is_true(attribute(properties, "percentage")):
                self._stacked_to_100.add(name)
            if state := attribute(properties, "display") or attribute(properties, "visibility"):
                self._hidden[name] = state in ("none", "false", "hidden")

    def hides(self, element: Element) -> bool:
        if not element.attrib:
            return False
        if attribute(element, "display") in ("none", "false"):
            return local_name(element) != "annotation"  # a note that shows when pointed at
        if is_true(attribute(element, "is-hidden")):
            return True
        for name in self._lineage(attribute(element, "style-name")) if self._hidden else ():
            if name in self._hidden:
                return self._hidden[name]
        return False

    def shows_percent(self, chart_parts: Sequence[Element]) -> bool:
        """Whether all of a chart's series are shares, by their own format or their only axis's."""
        styles: dict[str, list[str]] = {"series": [], "y": [], "plot-area": []}
        for part in chart_parts:
            kind = attribute(part, "dimension") or local_name(part)
            styles.setdefault(kind, []).append(attribute(part, "style-name"))
        return self._stacked_to_100.isdisjoint(styles["plot-area"]) and any(
            names and all(self._formats.get(name) in self._percent_formats for name in names)
            for names in (styles["series"], styles["y"])
        )

    def _lineage(self, name: str) -> list[str]:
        names: list[str] = []
        while name and len(names) < MAX_INHERITANCE:
            names.append(name)
            name = self._parents.get(name, "")
        return names

    def open_list(self, element: Element, outer: Sequence[_OpenList]) -> _OpenList:
        style = attribute(element, "style-name")
        if outer:
            return style or outer[-1][0], outer[-1][1]
        if not style and (paragraph := element.find(".//{*}p")) is not None:
            lineage = self._lineage(attribute(paragraph, "style-name"))
            style = next(filter(None, map(self._list_styles.get, lineage)), "")
        latest = f"\0{style}"
        continued = latest if is_true(attribute(element, "continue-numbering")) else ""
        key = self._keys.get(attribute(element, "continue-list") or continued) or object()
        self._keys[latest] = self._keys[attribute(element, "id") or latest] = key
        return style, key

    def item_label(self, item: Element, lists: Sequence[_OpenList]) -> str:
        style, key = lists[-1]
        return self._label(item, key, style, len(lists) - 1)

    def heading_label(self, heading: Element) -> str:
        if is_true(attribute(heading, "is-list-header")):
            return ""
        depth = integer(attribute(heading, "outline-level"), 1) - 1
        return self._label(heading, _OUTLINE, _OUTLINE, depth)

    def _label(self, element: Element, key: object, style: str, depth: int) -> str:
        if start := attribute(element, "start-value"):
            self._counters.restart(key, depth, integer(start))
        return self._counters.label(key, self._levels.get(style, {}), depth)


def _level(rule: Element) -> tuple[int, Level]:
    number = min(integer(attribute(rule, "level"), 1), 10)
    # A style is named by its first numerals: `가, 나, 다, ...`.
    style = attribute(rule, "num-format").partition(",")[0]
    if not style:
        return number - 1, Level("", "")
    first = max(1, number + 1 - integer(attribute(rule, "display-levels"), 1))
    path = ".".join(f"%{level}" for level in range(first, number + 1))
    template = attribute(rule, "num-prefix") + path + attribute(rule, "num-suffix")
    if exact := attribute(rule, "num-list-format"):  # LibreOffice's `%1%-%2%`
        template = re.sub(r"(%\d+)%", r"\1", exact)
    return number - 1, Level(template, style, integer(attribute(rule, "start-value"), 1))
