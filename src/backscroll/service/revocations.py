"""Which departments a configuration file that does not load may have meant to narrow.

The file may not be TOML at all, so both versions are read loosely, as values under keys. A typo
elsewhere then leaves a department open, while anything that may take access away closes it.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from backscroll.config import Settings
from backscroll.config.settings import Department

_COMMENT = re.compile(r"""("[^"]*+"|'[^']*+')|#.*""")
_HEADER = re.compile(r"\[++([^\[\],:=]++)\]*+|((?:departments|erp)\.[^\[\],:=]++)\]*+")
_KEY = re.compile(r"""[\w."' -]++(?==)""")
_VALUE = re.compile(r"""[^\s"'“”‘’\[\]{},=][^"'“”‘’\[\]{},=]*+""")
_HARMLESS_KEYS = ("synonyms", "exclude")  # neither decides what a call may read
_GRANTING_KEYS = ("sources", "reads", "token_env")
_NARROWING_KEYS = ("restricted", "access")
_PERSON_KEYS = ("emails", "accounts", "members_only")
_WITHOUT_EQUALS = re.compile(r"(\w++)\s*+:?\s*+(?=\[)|(access|members_only)\b\s*+:?", re.IGNORECASE)


class _Entry(NamedTuple):
    table: tuple[str, ...]
    key: str
    value: str


class Doubt(NamedTuple):
    departments: frozenset[str] = frozenset()  # with those that read them
    erp: bool = False


def doubt_everything(settings: Settings) -> Doubt:
    return Doubt(frozenset(settings.departments), erp=True)


def find_doubt(settings: Settings, loaded_text: str, broken_text: str) -> Doubt:
    """What to close while `settings`, from `loaded_text`, stand in for `broken_text`."""
    before, after = set(_entries(loaded_text)), set(_entries(broken_text))
    if not (before & after or _is_toml(broken_text)):
        return Doubt()  # a fragment, which says nothing about anybody
    narrowed: set[str] = set()
    for entry in before ^ after:
        narrowed.update(_narrowed_by(entry, settings, added=entry in after))
    readers = {name for name, one in settings.departments.items() if narrowed & set(one.reads)}
    erp = any(entry.table[:1] == ("erp",) for entry in before ^ after)
    return Doubt(frozenset(narrowed | readers), erp)


def _narrowed_by(entry: _Entry, settings: Settings, *, added: bool) -> Iterable[str]:
    if entry.table[:1] != ("departments",):
        # Under a mistyped header, a restriction could belong to any department.
        if added and entry.key in _NARROWING_KEYS:
            return settings.departments
        if _narrows_people(entry, added=added):
            return [name for name, one in settings.departments.items() if one.access == "person"]
        return ()
    if added and _narrows_people(entry, added=added):  # its own header is missing
        return [name for name, one in settings.departments.items() if one.access == "person"]
    if entry.key in _HARMLESS_KEYS:
        return ()
    names = entry.table[1:2] or settings.departments
    if not added:
        return names
    connection, is_source, _ = entry.value.partition(":")
    restricts = entry.key not in _GRANTING_KEYS and (
        is_source or entry.key in Department.model_fields
    )
    # A channel that one department names is taken away from another's pattern.
    holders = [
        name
        for name, selector in settings.selectors()
        if name not in names
        and selector.connection == connection
        and (selector.is_pattern or (restricts and str(selector) == entry.value))
    ]
    return [*names, *holders] if restricts else holders


def _narrows_people(entry: _Entry, *, added: bool) -> bool:
    """Whether it may change who an asker is taken to be, or what a platform lets them read."""
    if _nearest(entry.key, _PERSON_KEYS) in _PERSON_KEYS:
        return True
    if entry.table[:1] == ("people",):
        return entry.key != "aliases"
    if entry.table[:1] != ("connections",):
        return False
    return "members_only" in entry.value or (not added and entry.key in ("url", "token_env", ""))


def _entries(text: str) -> Iterator[_Entry]:
    header: list[str] = []
    path: list[str] = []
    for written in text.splitlines():
        line = _COMMENT.sub(lambda match: match[1] or "", written).strip()
        if named := _HEADER.fullmatch(line):
            header = _parts(named[1] or named[2])
            path = [*header, ""]
            continue
        if key := _KEY.match(line):
            path, line = header + _parts(key[0]), line[key.end() + 1 :]
        elif words := _WITHOUT_EQUALS.match(line):
            path, line = [*header, words[1] or words[2]], line[words.end() :]
        elif not path or not re.search("[\"':]", line):  # stray words belong to no key
            continue
        table = (_nearest(path[0], Settings.model_fields), *path[1:-1])
        if "{" in line:  # an inline table is compared whole
            narrowing = next((one for one in _NARROWING_KEYS if one in line), "")
            yield _Entry((*table, *path[1:][-1:]), narrowing, line)
        else:
            name = _nearest(path[-1], Department.model_fields)
            yield from (_Entry(table, name, value.strip()) for value in _VALUE.findall(line))


def _parts(dotted: str) -> list[str]:
    return [part.strip("\"' ") for part in dotted.split(".")]


def _nearest(word: str, known: Iterable[str]) -> str:
    return next(iter(get_close_matches(word[:64].lower(), list(known), 1, 0.75)), word)


def _is_toml(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True
