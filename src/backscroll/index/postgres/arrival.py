"""Refusing a database that the site has not arrived in, or only in part."""

from collections.abc import Iterable
from pathlib import Path

from backscroll.errors import StorageError
from backscroll.index.arrival import holds_rules, holds_sources, read_arrival
from backscroll.index.database import Database
from backscroll.index.ledger import Ledger
from backscroll.index.sqlite.leftovers import leftovers

UNFINISHED = "unfinished"  # a setting of the ledger


def check_finished(ledger: Ledger) -> None:
    if ledger.database.setting(UNFINISHED) is not None:
        raise StorageError(
            "A transfer to PostgreSQL has not finished; wait for it, or run `backscroll transfer` "
            "again."
        )


def check_nothing_left_behind(folder: Path, ledger: Ledger, indexes: Iterable[Database]) -> None:
    """Raise if a sync here would fetch what the data folder's rules had forgotten."""
    if (left := leftovers(folder)) is None:
        return
    arrival = read_arrival(ledger.database)
    if not (arrival.digest or holds_rules(ledger.database) or any(map(holds_sources, indexes))):
        raise StorageError(
            f"PostgreSQL is empty and the site is still in {folder}; run `backscroll transfer`, "
            "or move those files away to begin afresh without their forget rules."
        )
    if left.rules - {*arrival.rules, *(rule.stamp for rule in ledger.rules())}:
        raise StorageError(
            f"{folder} has forget rules that PostgreSQL lacks; list them with [postgres] taken "
            "out, move its files away, and repeat each `forget`."
        )
