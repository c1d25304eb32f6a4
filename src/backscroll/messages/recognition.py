"""Recognising an English message by its template, to give its code or say it in Korean."""

from functools import lru_cache
from typing import Any, NamedTuple

from backscroll.messages.catalogue import Entry, entries
from backscroll.messages.language import Language

MAX_MESSAGE_CHARS = 10_000  # a longer one stays in English
MAX_DEPTH = 7  # of messages inside messages
MAX_LIST_ITEMS = 30


class Message(NamedTuple):
    """A text and its reading. Without an entry it is a user's text, or an unknown message."""

    text: str
    entry: Entry | None = None
    values: tuple["Message | list[Message]", ...] = ()
    explained: int = 0  # how many of its characters come from templates


def translate(text: str, language: Language) -> str:
    """Whatever is not recognised stays as it is."""
    return _korean(_recognise(text, MAX_DEPTH)) if language == "ko" else text


def describe(text: str) -> dict[str, Any]:
    """Return `code` and `params`. A parameter is text, a message like this one, or a list."""
    described = _as_json(_recognise(text, MAX_DEPTH))
    return described if isinstance(described, dict) else {"code": "unknown", "params": {}}


@lru_cache(maxsize=512)
def _recognise(text: str, depth: int) -> Message:
    """Of the templates that fit, take the one that leaves the least text unexplained."""
    best = Message(text)
    if depth and 0 < len(text) <= MAX_MESSAGE_CHARS:
        for entry in entries():
            if text.startswith(entry.literals[0]) and text.endswith(entry.literals[-1]):
                best = max(best, _read(text, entry, depth), key=_merit)
    return best


def _merit(reading: Message) -> tuple[int, int, int]:
    """`Error: {a} failed` reads equally well with either template outside; choose the wrapper."""
    literals = reading.entry.literals if reading.entry else [""]
    return reading.explained, len(literals[0]), -sum(map(len, literals))


def _read(text: str, entry: Entry, depth: int) -> Message:
    parts = _split(text, entry.literals)
    if parts is None or _swallows_a_clause(entry, parts):
        return Message(text)
    values: list[Message | list[Message]] = []
    inner = 0
    for (_, kind), part in zip(entry.parameters, parts, strict=True):
        if kind == "list":
            items = part.split("; " if "; " in part else ", ", MAX_LIST_ITEMS)
            messages = [_nested(item, depth) for item in items]
        else:
            messages = [_nested(part, depth) if kind else Message(part)]
        values.append(messages if kind == "list" else messages[0])
        inner += sum(message.explained for message in messages)
    own = "".join(entry.literals)
    if not inner and not any(map(str.isalpha, own)):  # punctuation alone fits almost anything
        return Message(text)
    return Message(text, entry, tuple(values), len(own) + inner)


def _nested(text: str, depth: int) -> Message:
    """A message's first letter may have changed case when it was put inside another."""
    spellings = (text, text[:1].swapcase() + text[1:])
    best = max((_recognise(one, depth - 1) for one in spellings), key=lambda one: one.explained)
    return best._replace(text=text)


def _split(text: str, literals: list[str]) -> list[str] | None:
    """The text between the literals, each taken where it first occurs, so in linear time."""
    if len(literals) == 1:
        return [] if text == literals[0] else None
    start, end = len(literals[0]), len(text) - len(literals[-1])
    parts = []
    for literal in literals[1:-1]:
        found = text.find(literal, start, end)
        if found < 0:
            return None
        parts.append(text[start:found])
        start = found + len(literal)
    return [*parts, text[start:end]] if start <= end else None


def _swallows_a_clause(entry: Entry, parts: list[str]) -> bool:
    """Or `token {name}` would fit every sentence that begins with that word."""
    if not parts:
        return False
    if not entry.literals[0] and not entry.parameters[0][1] and "; " in parts[0]:
        return True
    if entry.literals[-1] or entry.parameters[-1][1]:
        return False
    is_phrase = bool(entry.literals[0]) and not {";", ":"} & set("".join(entry.literals))
    has_words = " " in parts[-1].replace(", ", "").strip()
    return "; " in parts[-1] or parts[-1].endswith(".") or (is_phrase and has_words)


def _korean(value: Message | list[Message]) -> str:
    if isinstance(value, list):
        return ", ".join(map(_korean, value))
    if value.entry is None:
        return value.text
    named = zip(value.entry.parameters, value.values, strict=True)
    return value.entry.korean.format_map({name: _korean(one) for (name, _), one in named})


def _as_json(value: Message | list[Message]) -> Any:
    if isinstance(value, list):
        return list(map(_as_json, value))
    if value.entry is None:
        return value.text
    named = zip(value.entry.parameters, value.values, strict=True)
    return {"code": value.entry.code, "params": {name: _as_json(one) for (name, _), one in named}}
