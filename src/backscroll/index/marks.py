"""Marks, by which the data files vouch for each other so that a lost or older one is noticed."""

import json
import secrets
from typing import NamedTuple

from backscroll.index.database import Database


class Mark(NamedTuple):
    lineage: str  # random, and the same for the life of a file
    generation: int
    rebuilt: bool = False  # it took the place of a file that was lost

    def covers(self, earlier: "Mark") -> bool:
        """Whether a file with this mark holds all that one with the earlier mark did."""
        return self.lineage == earlier.lineage and self.generation >= earlier.generation


def read_mark(database: Database, key: str = "mark") -> Mark | None:
    """None for a file that only release 0.1.0 has written to."""
    stored = database.has_settings and database.setting(key)
    return Mark(*json.loads(stored)) if stored else None


def advance_mark(database: Database, *, rebuilt: bool = False) -> Mark:
    old = None if rebuilt else read_mark(database)
    if old is None:
        mark = Mark(secrets.token_hex(6), 1, rebuilt)
    else:
        mark = old._replace(generation=old.generation + 1)
    database.set_setting("mark", json.dumps(mark))
    return mark
