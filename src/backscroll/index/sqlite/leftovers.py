"""A site's files, when they lie in the data folder though the site is in PostgreSQL."""

from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from backscroll.errors import StorageError
from backscroll.index.arrival import holds_rules, holds_sources, read_arrival
from backscroll.index.sqlite.losses import UNFINISHED_FILE, department_files, inspect, read_spare
from backscroll.index.sqlite.site_files import LEDGER_FILE

LEFT_FILE = "transferred.txt"
LEFT_TEXT = "This site was copied to PostgreSQL. See `backscroll transfer --help`.\n"


class Leftovers(NamedTuple):
    rules: set[str]  # the stamps of the forget rules that were made in this folder
    transferred: bool


def leftovers(folder: Path) -> Leftovers | None:
    """Return None unless the folder holds a site. A file that cannot be read may be one's."""
    if (folder / UNFINISHED_FILE).exists():
        return None
    rules: set[str] = set()
    holds_data = True
    with suppress(StorageError):
        if (folder / LEDGER_FILE).exists():
            with closing(inspect(folder / LEDGER_FILE)) as ledger:
                rules.update(ledger.column("SELECT id || '@' || created_ms FROM rules"))
                rules.difference_update(read_arrival(ledger).rules)
                has_rules = holds_rules(ledger)
        else:
            has_rules = bool((spare := read_spare(folder)) and spare.rules)
        holds_data = has_rules or any(map(_has_sources, department_files(folder)))
    return Leftovers(rules, (folder / LEFT_FILE).exists()) if holds_data else None


def _has_sources(path: Path) -> bool:
    with closing(inspect(path)) as department:
        return holds_sources(department)
