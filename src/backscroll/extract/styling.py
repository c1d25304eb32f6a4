"""Enough of CSS to tell what a page hides, on a wide screen and without scripts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_MAX_KNOWN = 1000
_PROPERTIES = re.compile(
    "display|visibility|opacity|font-size|overflow|(max-)?(height|width)|left|top|text-indent"
    "|list-style(-type)?"
)
_SHEET = re.compile(r"<style\b([^<>]*)>([^<]*(?:<(?!/?style)[^<]*)*+)", re.IGNORECASE)
_COMMENT = re.compile(r"/\*.*?(?:\*/|$)|<!--|-->", re.DOTALL)
_OTHER_SCREENS = re.compile(r"print|speech|max-(device-)?width|prefers-|^@(?!media|supports|layer)")
_COMPOUND = re.compile(r"(?:[\w-]+|\*)?(?:[.#][\w-]+|\[[\w-]+\])*")
_NOTHING = re.compile(r"(0+\.?0*|\.0+)[a-z%]*")
_TINY = re.compile(r"(0|1|0?\.\d+)(px|pt)")
_RELATIVE = re.compile(r".*(\dem|%)|inherit")
_FAR_AWAY = re.compile(r"-\d{4,}[a-z]*")


class Tag(NamedTuple):
    """An open element."""

    name: str
    keys: frozenset[str] = frozenset()  # as a selector names it: `p`, `.note`, `#top`, `[lang]`
    is_gone: bool = False  # with everything in it
    is_invisible: bool = False  # these two pass to its children, which may set them again
    is_tiny: bool = False
    list_style: str = ""

    @property
    def shows_text(self) -> bool:
        return not (self.is_gone or self.is_invisible or self.is_tiny)


class _Rule(NamedTuple):
    weight: tuple[int, int, int, int]  # ids, classes, names, and its place in the page
    selector: list[frozenset[str]]
    declarations: dict[str, str]


class StyleSheet:
    def __init__(self, page: str) -> None:
        self._rules: dict[str, list[_Rule]] = {}
        self._known: dict[tuple[object, ...], tuple[Tag, Tag]] = {}
        sheets = (m[2] for m in _SHEET.finditer(page) if not _OTHER_SCREENS.search(m[1].lower()))
        for place, (selectors, body) in enumerate(_rules("".join(sheets))):
            if declarations := _declarations(body):
                for selector in filter(None, map(_selector, selectors.split(","))):
                    marks = [key[0] for compound in selector for key in compound]
                    ids, classes = marks.count("#"), marks.count(".") + marks.count("[")
                    rule = _Rule((ids, classes, len(marks), place), selector, declarations)
                    self._rules.setdefault(min(selector[-1]), []).append(rule)

    def open(
        self, name: str, attributes: list[tuple[str, str | None]], parents: Sequence[Tag]
    ) -> Tag:
        """A table's cells are alike, so what is worked out under one parent is kept."""
        key = (id(parents[-1]), name, *attributes)
        if (known := self._known.get(key)) is None:
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
            # Of an attribute that is given twice, the first counts.
            tag = self._cascade(name, dict(reversed(attributes)), parents)
            known = self._known[key] = tag, parents[-1]  # holding the parent keeps its id unique
        return known[0]

    def _cascade(
        self, name: str, attributes: Mapping[str, str | None], parents: Sequence[Tag]
    ) -> Tag:
        parent = parents[-1]
        style: dict[str, str] = {}
        if "hidden" in attributes or attributes.get("display") == "none":
            style["display"] = "none"
        keys = _keys(name, attributes) if self._rules else frozenset()
        rules = (rule for key in keys for rule in self._rules.get(key, ()))
        matched = sorted(
            (r for r in rules if _matches(r.selector, keys, parents)), key=lambda r: r.weight
        )
        layers = [rule.declarations for rule in matched]
        if inline := attributes.get("style"):
            layers.append(_declarations(_COMMENT.sub("", inline)))
        for layer in layers:
            for key, value in layer.items():
                if "!" in value or "!" not in style.get(key, ""):
                    style[key] = value
        # A page that hides its whole body does so only until its scripts have run.
        if not style or name in ("html", "body"):
            return Tag(name, keys, parent.is_gone, parent.is_invisible, parent.is_tiny)
        style = {key: value.partition("!")[0].strip() for key, value in style.items()}
        visibility, size = style.get("visibility", "inherit"), style.get("font-size", "inherit")
        return Tag(
            name,
            keys,
            parent.is_gone or _is_gone(style),
            parent.is_invisible
            if visibility == "inherit"
            else visibility in ("hidden", "collapse"),
            bool(_NOTHING.fullmatch(size) or _TINY.fullmatch(size))
            or (parent.is_tiny and bool(_RELATIVE.fullmatch(size))),
            style.get("list-style-type") or style.get("list-style", ""),
        )


def _is_gone(style: dict[str, str]) -> bool:
    sizes = (style.get(key, "") for key in ("height", "max-height", "width", "max-width"))
    return bool(
        style.get("display") == "none"
        or _NOTHING.fullmatch(style.get("opacity", ""))
        or (style.get("overflow") == "hidden" and any(map(_NOTHING.fullmatch, sizes)))
        or any(_FAR_AWAY.fullmatch(style.get(key, "")) for key in ("left", "top", "text-indent"))
    )


def _keys(name: str, attributes: Mapping[str, str | None]) -> frozenset[str]:
    classes = (f".{word}" for word in (attributes.get("class") or "").lower().split())
    identity = f"#{attributes.get('id') or ''}".lower()
    return frozenset([name, identity, *classes, *(f"[{key}]" for key in attributes)])


def _matches(selector: list[frozenset[str]], keys: frozenset[str], parents: Sequence[Tag]) -> bool:
    """A child combinator is taken for a descendant's."""
    outwards = reversed(parents)
    return selector[-1] <= keys and all(
        any(compound <= parent.keys for parent in outwards) for compound in reversed(selector[:-1])
    )


def _selector(text: str) -> list[frozenset[str]]:
    """Nothing, if it depends on more than names, classes, ids and ancestors."""
    compounds = text.lower().replace(">", " ").split()
    if not all(map(_COMPOUND.fullmatch, compounds)) or compounds[-1:] == ["*"]:
        return []
    return [frozenset(re.findall(r"\[[\w-]+\]|[.#]?[\w-]+", compound)) for compound in compounds]


def _rules(sheet: str) -> Iterator[tuple[str, str]]:
    preludes: list[str] = []
    for match in re.finditer(r"([^{}]*)([{}]|$)", _COMMENT.sub("", sheet)):
        if match[2] == "{":
            preludes.append(match[1].rpartition(";")[2].strip().lower())
        elif preludes:
            selectors = preludes.pop()
            if all(outer[:1] == "@" and not _OTHER_SCREENS.search(outer) for outer in preludes):
                yield selectors, match[1]


def _declarations(body: str) -> dict[str, str]:
    pairs = (declaration.lower().partition(":") for declaration in body.split(";"))
    return {
        key.strip(): value.strip() for key, _, value in pairs if _PROPERTIES.fullmatch(key.strip())
    }
