"""The entries of `sources`: `CONNECTION:PATH`."""

import re
from typing import NamedTuple

from backscroll.text import clean, fold


def is_pattern(path: str) -> bool:
    """Only `*` makes a pattern: `?` and brackets occur in URLs and display names."""
    return "*" in path and "://" not in path


def matches_pattern(pattern: str, name: str) -> bool:
    first, *rest = map(re.escape, fold(pattern).lstrip("#").split("*"))
    # Atomic groups, since plain stars backtrack for hours on a pattern that has dozens of them.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    expression = f"{first}{middle}.*{rest[-1]}" if rest else first
    return re.fullmatch(expression, fold(name)) is not None


class Selector(NamedTuple):
    connection: str
    path: str

    @classmethod
    def parse(cls, text: str) -> "Selector":
        connection, _, path = (part.strip() for part in clean(text).partition(":"))
        if not connection or not path or connection in ("http", "https"):
            raise ValueError(f'write the source "{text}" as CONNECTION:PATH, like slack:general')
        return cls(connection, path)

    @property
    def is_pattern(self) -> bool:
        return self.connection != "folder" and is_pattern(self.path)

    def __str__(self) -> str:
        return f"{self.connection}:{self.path}"
