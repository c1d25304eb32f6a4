"""Changing a list in TOML text, and leaving every other line and comment as it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from backscroll.errors import UsageError
from backscroll.setup.saving import TextFile
from backscroll.setup.template import one_line
from backscroll.text import clean


def add_entry(file: TextFile, path: tuple[str, ...], entry: str, comment: str = "") -> None:
    """Add a line to the list at `path`, which is made if its table lacks it."""
    with _editing(file, path[:-1]) as table:
        if path[-1] not in table:
            _add_list(table, path[-1])
        entries = table[path[-1]]
        entries.add_line(entry, comment=one_line(comment))
        if entries.as_string().endswith(",]"):
            entries.add_line(indent="")  # puts the bracket on a line of its own


def remove_entries(file: TextFile, path: tuple[str, ...], goes: Callable[[str], bool]) -> None:
    with _editing(file, path[:-1]) as table:
        entries = table.get(path[-1], [])
        for position in reversed(range(len(entries))):
            if goes(str(entries[position])):
                del entries[position]


@contextmanager
def _editing(file: TextFile, path: tuple[str, ...]) -> Iterator[Any]:
    # tomlkit ends the lines that it adds with a bare line feed.
    is_crlf = 0 < file.text.count("\r\n") == file.text.count("\n")
    try:
        document = tomlkit.parse(file.text.replace("\r\n", "\n") if is_crlf else file.text)
    except TOMLKitError as error:
        raise UsageError(f"{file.path} cannot be edited ({error}); change it by hand.") from None
    table: Any = document
    for name in path:
        table = table[next(key for key in table if clean(key) == name)]
    yield table
    file.text = document.as_string().replace("\n", "\r\n") if is_crlf else document.as_string()


def _add_list(table: Any, key: str) -> None:
    """The comments at a table's end introduce the next table, so the key goes before them."""
    body = table.value.body if isinstance(table, Table) else []
    end = max((at + 1 for at, (name, _) in enumerate(body) if name is not None), default=0)
    trailing, body[end:] = body[end:], []
    table[key] = tomlkit.array()
    body += trailing
