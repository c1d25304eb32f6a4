"""What a ledger remembers of the transfer that filled its store."""

import json
from typing import NamedTuple

from backscroll.index.database import Database

ARRIVAL = "arrival"


class Arrival(NamedTuple):
    digest: str = ""  # of all that the other store held
    rules: tuple[str, ...] = ()  # the stamps of its forget rules


def read_arrival(ledger: Database) -> Arrival:
    digest, rules = json.loads(ledger.setting(ARRIVAL) or '["", []]')
    return Arrival(digest, tuple(rules))


def holds_rules(ledger: Database) -> bool:
    """Whether a ledger has anything that no sync could make again."""
    return any(ledger.value(f"SELECT 1 FROM {table} LIMIT 1") for table in ("rules", "tombstones"))


def holds_sources(department: Database) -> bool:
    return bool(department.value("SELECT 1 FROM sources LIMIT 1"))
