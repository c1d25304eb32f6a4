"""The entries of `catalogue.json`, whose format CONTRIBUTING.md describes."""

import json
from functools import cache
from pathlib import Path
from string import Formatter
from typing import NamedTuple

CATALOGUE_FILE = Path(__file__).with_name("catalogue.json")


class Entry(NamedTuple):
    code: str
    literals: list[str]  # the English text around the parameters: one more than there are of them
    parameters: list[tuple[str, str]]  # name and kind: "", "message" or "list"
    korean: str


@cache
def entries() -> list[Entry]:
    found = []
    for code, texts in json.loads(CATALOGUE_FILE.read_bytes()).items():
        literals, parameters = [""], []
        for literal, name, kind, _ in Formatter().parse(texts["en"]):
            literals[-1] += literal
            if name is not None:
                parameters.append((name, kind or ""))
                literals.append("")
        found.append(Entry(code, literals, parameters, texts["ko"]))
    return found
