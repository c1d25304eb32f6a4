"""Which terms a file holds, and in how many chunks, without reading where."""

import json
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from backscroll.index.database import Database

REMEMBERED_TERMS = 10_000

_counted: WeakKeyDictionary[Database, tuple[object, dict[str, int]]] = WeakKeyDictionary()


def chunk_counts(database: Database, terms: Sequence[str]) -> list[int]:
    generation = database.setting("generation")
    as_of, counts = _counted.get(database, (object(), {}))
    if as_of != generation or len(counts) > REMEMBERED_TERMS:
        counts = {}
        _counted[database] = generation, counts
    for term in terms:
        if term not in counts:
            sql = "SELECT doc FROM term_counts WHERE term = ?"
            counts[term] = database.value(sql, (term,)) or 0
    return [counts[term] for term in terms]


def occurring(database: Database, terms: Sequence[str]) -> list[str]:
    return database.column(
        "SELECT value FROM json_each(?)"
        " WHERE EXISTS (SELECT 1 FROM term_instances WHERE term = value)",
        (json.dumps(terms),),
    )
