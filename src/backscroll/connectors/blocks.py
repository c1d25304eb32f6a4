"""The text of layout blocks: Slack's Block Kit, Mattermost's `mm_blocks` and Adaptive Cards.

Platforms keep adding block types, so every object and list is walked whatever its type or key.
Only controls and settings are left out. Integrations may send any JSON: no shape is trusted.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

Json = dict[str, Any]

MAX_DEPTH = 64  # far beyond what either platform draws, and well within Python's stack

# Keys that are read first, in this order. The rest follow alphabetically, since Mattermost's API
# and its exports need not keep the order in which an integration wrote them.
_READING_ORDER = {
    key: place
    for place, key in enumerate(
        (
            *("header", "heading", "title", "rich_text_title", "subtitle", "caption", "label"),
            *("name", "text", "body", "details", "output", "description", "fields", "elements"),
            "alt_text",
        )
    )
}
# A string is text if its key ends in one of these words, or if it reads like prose.
_TEXT_WORDS = frozenset(
    {"text", "title", "subtitle", "subtext", "header", "heading", "headline", "label", "caption"}
    | {"body", "content", "description", "details", "summary", "message", "markdown", "output"}
    | {"name", "value", "note", "quote", "footer", "snippet", "question", "answer", "code"}
)
# Nothing under a key that ends in one of these is shown as content.
_SETTING_WORDS = frozenset(
    {"type", "id", "ids", "url", "urls", "icon", "style", "color", "width", "height", "settings"}
    | {"schema", "metadata", "cookie", "token", "secret", "query", "confirm", "placeholder"}
    | {"action", "actions", "button", "buttons", "tooltip", "speak"}
)
_CONTROL = re.compile(r"actions$|buttons?$|select$|picker$|^overflow$|^action(set$|\.)|^input\.")
_RUNS_OF_TEXT = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
_WORD = re.compile(r"[A-Z]?[a-z]+")
_PROSE = re.compile(r"\w\S*\s+\S*\w|[^\x00-\x7f]")


class BlockReader:
    def __init__(
        self,
        markup: Callable[[str], str] = str,
        inline: Callable[[Json], str | None] = lambda _: None,
    ) -> None:
        """`markup` renders a text object. `inline` renders the rich-text elements that it knows."""
        self._markup = markup
        self._inline = inline

    def lines(self, blocks: object) -> list[str]:
        return list(filter(None, self._walk(blocks, 0))) if isinstance(blocks, list | dict) else []

    def _walk(self, node: object, depth: int) -> Iterator[str]:
        if isinstance(node, str):
            yield node
        elif isinstance(node, list) and depth < MAX_DEPTH:
            for each in node:
                yield from self._walk(each, depth + 1)
        elif isinstance(node, dict) and depth < MAX_DEPTH:
            yield from self._block(node, depth + 1)

    def _block(self, block: Json, depth: int) -> Iterator[str]:
        kind = str(block.get("type") or "").lower()
        text = block.get("text")
        if kind in ("mrkdwn", "plain_text") and isinstance(text, str):
            yield self._markup(text)
        elif kind in _RUNS_OF_TEXT or kind == "richtextblock":
            runs = _list(block.get("elements") or block.get("inlines"))
            yield "".join(self._run(each, depth) for each in runs)
        elif kind == "raw_number":
            yield _scalar(text) or _scalar(block.get("value"))
        elif _CONTROL.search(kind):
            return
        elif pair := _labelled_value(block):
            yield pair
        else:
            # The `value` of an option is for the integration, and its `text` for the reader.
            unread = ("value",) if text else ()
            lines = [
                line
                for key in sorted(block, key=lambda k: (_READING_ORDER.get(k, 99), k))
                if key not in unread and not key.startswith("fallback")
                for line in self._part(key, block[key], depth)
            ]
            yield from lines if any(lines) else self._fallback(block, depth)

    def _part(self, key: str, value: object, depth: int) -> Iterator[str]:
        word = _last_word(key)
        if word in _SETTING_WORDS:
            return
        if key == "rows":
            for row in _list(value):
                cells = row.get("cells", [row]) if isinstance(row, dict) else row
                yield " | ".join(self._cell(cell, depth) for cell in _list(cells))
        elif not isinstance(value, str):
            yield from self._walk(value, depth)
        elif word in _TEXT_WORDS or _PROSE.search(value[:200]):
            yield value

    def _fallback(self, block: Json, depth: int) -> Iterator[str]:
        fallback = block.get("fallback") or block.get("fallbackText")
        if fallback != "drop":  # an instruction, in an Adaptive Card
            yield from self._walk(fallback, depth)

    def _cell(self, cell: object, depth: int) -> str:
        return _scalar(cell) or " ".join(self._walk(cell, depth))

    def _run(self, element: object, depth: int) -> str:
        if not isinstance(element, dict):
            return _scalar(element)
        if (known := self._inline(element)) is not None:
            return known
        if element.get("type") == "link":
            return link(_scalar(element.get("url")), _scalar(element.get("text")))
        if element.get("type") == "emoji":
            return f":{element.get('name')}:"
        return _scalar(element.get("text")) or " ".join(self._walk(element, depth))


def link(url: str, label: str) -> str:
    if not label or label == url:
        return url.removeprefix("mailto:")
    # Slack links a bare `example.com` or e-mail address by itself; the label is what was typed.
    return label if url.partition(":")[2].lstrip("/") == label else f"{label} ({url})"


def _labelled_value(block: Json) -> str:
    """A card's fact or a chart's point, on one line."""
    if len(block) != 2 or not (value := _scalar(block.get("value"))):
        return ""
    label = _scalar(block.get("title") or block.get("label") or block.get("name"))
    return label and f"{label}: {value}"


@lru_cache(maxsize=1024)
def _last_word(key: str) -> str:
    """Of `alt_text` or `altText`."""
    words = _WORD.findall(key)
    return str(words[-1]).lower() if words else ""


def _list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _scalar(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else ""
