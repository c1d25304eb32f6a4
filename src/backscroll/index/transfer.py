"""Copying a site from one store to the other.

The target is marked unfinished first, which stops everything else from using it. Each page commits
with a count of the rows copied. That count is believed only while the source's digest is the same.
"""

import hashlib
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple, Protocol

from backscroll.errors import BackscrollError, StorageError
from backscroll.index.arrival import ARRIVAL, Arrival, holds_rules, holds_sources, read_arrival
from backscroll.index.audit import Call
from backscroll.index.checks import disagreements
from backscroll.index.copying import DEPARTMENT_TABLES, LEDGER_TABLES, Tables
from backscroll.index.database import Database, Row
from backscroll.index.department import Index
from backscroll.index.ledger import Ledger
from backscroll.index.store import Storage, Store

_SPACE = ("space", "dimensions")
_GENERATIONS = ("generation", "vector_generation")
_KEY_VALUE_KINDS = ("erp",)  # its count of failed log-ins keeps an account from being locked
_COPIED = "copied"  # in a department's settings: the attempt, the source's digest, rows by table
# A ledger's settings that are about its own store.
_LOCAL_SETTINGS = (ARRIVAL, "file ", "cut ", "making ", "unsealed", "unfinished", "last key of ")


class Side(ABC):
    """A store as the source or the target of a transfer. What it opens, the caller closes."""

    storage: Storage

    @abstractmethod
    def lock(self) -> AbstractContextManager[None]:
        """Return the writers' lock."""

    @abstractmethod
    def open_whole(self) -> Store:
        """Open it for reading, whatever the other store holds."""

    @abstractmethod
    def tables(self, database: Database) -> Tables: ...

    @abstractmethod
    def departments(self) -> list[str]: ...

    @abstractmethod
    def unsound(self, problem: str) -> StorageError:
        """Return the error for a source that has this problem."""

    @abstractmethod
    def occupied(self, problem: StorageError | None = None) -> BackscrollError:
        """Return the error for a target that holds other data, or that cannot be read."""

    @abstractmethod
    def attempt(self) -> str | None:
        """Return the name of the unfinished transfer to this store, if there is one."""

    @abstractmethod
    def begin(self, attempt: str) -> None:
        """Mark the store as unfinished."""

    @abstractmethod
    def open_index(self, department: str) -> Index: ...

    @abstractmethod
    def drop_index(self, department: str) -> None: ...

    @abstractmethod
    def load_vectors(self, index: Index, rows: Sequence[Row]) -> None:
        """Store rows of a key, a hash, a checksum and a vector's bytes."""

    @abstractmethod
    def open_audit(self) -> Database: ...

    @abstractmethod
    def finishing(self) -> AbstractContextManager[Ledger]:
        """Yield an empty ledger to fill. The store is whole when the block ends."""

    @abstractmethod
    def note_direction(self, *, is_source: bool) -> None:
        """Record that a transfer has finished."""


class Progress(Protocol):
    def begin(self, task: str, total: int | None = None) -> None: ...

    def advance(self, count: int) -> None: ...


class Transferred(NamedTuple):
    departments: dict[str, dict[str, int]]  # each one's messages, documents, chunks and vectors
    rules: int
    calls: int
    already_there: bool


class _Digests(NamedTuple):
    departments: dict[str, str]
    site: str


def transfer(
    source: Side, target: Side, configured: Iterable[str], progress: Progress
) -> Transferred:
    """Both stores' writers wait until it ends. Searches of the source go on."""
    with ExitStack() as stack:
        store = stack.enter_context(source.open_whole())
        _open_everything(source, store, configured)  # before the lock, which migrating takes
        if target.attempt() is None:
            with suppress(StorageError), target.open_whole() as other:  # `_compare` reports it
                _open_everything(target, other, ())
        stack.enter_context(source.lock())
        stack.enter_context(target.lock())
        if not _holds_data(store):
            raise BackscrollError(
                "There is nothing to transfer, as the source holds no index; check `data_dir` and "
                "the direction."
            )
        _check(source, store, progress)
        stack.enter_context(store.ledger.database.transaction())
        digests = _digests(source, store)
        attempt = target.attempt()
        already_there = attempt is None and _compare(target, digests, store.ledger)
        if not already_there:
            target.begin(attempt := attempt or secrets.token_hex(8))
            for name in set(target.departments()) - digests.departments.keys():
                target.drop_index(name)
            for name, digest in digests.departments.items():
                _copy_department(source, store.index(name), target, [attempt, digest], progress)
        with closing(store.audit()) as log, closing(target.open_audit()) as audit:
            calls = _merge_calls(source.tables(log.database), target.tables(audit))
        if not already_there:
            _copy_key_values(source.storage, target.storage)
            with target.finishing() as ledger:
                _copy_ledger(source.tables(store.ledger.database), target.tables(ledger.database))
                stamps = tuple(rule.stamp for rule in ledger.rules())
                ledger.database.set_setting(ARRIVAL, json.dumps(Arrival(digests.site, stamps)))
        source.note_direction(is_source=True)
        target.note_direction(is_source=False)
        counts = {name: _counts(store.index(name)) for name in digests.departments}
        return Transferred(counts, len(store.ledger.rule_ids()), calls, already_there)


@contextmanager
def _as_source(side: Side) -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise side.unsound(str(error)) from None


def _open_everything(side: Side, store: Store, configured: Iterable[str]) -> None:
    with _as_source(side):
        store.ledger.check()
        store.audit().close()
        for name in store.departments():
            store.index(name)
        for name in set(configured) - set(side.departments()):
            with side.open_whole() as other:  # or it would count as stored from then on
                other.index(name)  # raises if it has been lost


def _check(side: Side, store: Store, progress: Progress) -> None:
    with _as_source(side):
        store.check_audit(thoroughly=True)
        for name in store.departments():
            progress.begin(f"Checking {name}")
            index = store.index(name)
            if lag := store.lag(name):
                raise StorageError(lag.message)
            with index.snapshot():
                for fault, count in disagreements(index, terms=False):
                    if count:
                        raise StorageError(
                            f"{fault.capitalize()}: {count:,}; run `backscroll reindex`."
                        )


def _holds_data(store: Store) -> bool:
    indexes = map(store.index, store.departments())
    return holds_rules(store.ledger.database) or any(holds_sources(i.database) for i in indexes)


def _ledger_settings(ledger: Database) -> dict[str, Any]:
    keys = sorted(ledger.column("SELECT key FROM meta"))
    return {key: ledger.setting(key) for key in keys if not key.startswith(_LOCAL_SETTINGS)}


def _digests(side: Side, store: Store) -> _Digests:
    settings = _ledger_settings(store.ledger.database)
    settings.pop("mark", None)
    parts = [side.tables(store.ledger.database).digest(LEDGER_TABLES, settings)]
    departments = {}
    for name in store.departments():
        database = store.index(name).database
        with database.transaction():
            space = list(map(database.setting, _SPACE))
            departments[name] = side.tables(database).digest(DEPARTMENT_TABLES, space)
            if holds_sources(database):  # a mere reader may have made an empty one
                parts += [name, departments[name]]
    return _Digests(departments, hashlib.sha256(json.dumps(parts).encode()).hexdigest())


def _compare(target: Side, source: _Digests, source_ledger: Ledger) -> bool:
    """Return whether the target equals the source. Raise if it may hold what the source lacks."""
    with target.open_whole() as store:
        try:
            if not _holds_data(store):
                return False
            with store.ledger.database.transaction():
                held = _digests(target, store).site
        except StorageError as error:
            raise target.occupied(error) from None
    # It may be replaced if it is still just what the source was made from.
    if held not in (source.site, read_arrival(source_ledger.database).digest):
        raise target.occupied()
    return held == source.site


def _copy_department(
    source: Side, original: Index, target: Side, stamp: list[str], progress: Progress
) -> None:
    name, rows = original.department, source.tables(original.database)
    copied = _copied_before(target, name, stamp)
    with closing(target.open_index(name)) as index, original.snapshot():
        database, tables = index.database, target.tables(index.database)
        if not copied and (space := original.vectors.space):
            with index.transaction():
                index.vectors.begin_space(space, original.vectors.dimensions)
        for table in DEPARTMENT_TABLES:
            columns, done = rows.columns(table), copied.get(table, 0)
            total = original.database.value(f"SELECT count(*) FROM {table}")
            progress.begin(f"{name}: {table}", total - done)
            for page in rows.pages(table, done) if done < total else ():
                with index.transaction():
                    if table == "embeddings":
                        target.load_vectors(index, _with_vectors(original, page))
                    else:
                        tables.load(table, columns, page)
                    if table == "chunk_texts":
                        index.chunks.add_terms(page, measure=not original.chunks.terms_are_current)
                    copied[table] = copied.get(table, 0) + len(page)
                    database.set_setting(_COPIED, json.dumps([stamp, copied]))
                progress.advance(len(page))
        progress.begin(f"{name}: indexes")
        index.vectors.tend()
        with index.transaction():
            tables.copy_counters(rows, DEPARTMENT_TABLES)
            for key in _GENERATIONS:  # beyond any that a reader may have seen of either copy
                database.add_to_setting(key, (original.database.setting(key) or 0) + 1)
        database.release_removed()


def _copied_before(target: Side, department: str, stamp: list[str]) -> dict[str, int]:
    """Return the rows of each table that are there already, having dropped any that are stale."""
    if department in target.departments():
        with closing(target.open_index(department)) as index:
            stamped, copied = json.loads(index.database.setting(_COPIED) or "[null, {}]")
        if stamped == stamp:
            return dict(copied)
    target.drop_index(department)
    return {}


def _with_vectors(original: Index, page: list[Row]) -> list[Row]:
    vectors = original.vectors.get([row[0] for row in page])
    return [(*row, vector.tobytes()) for row, vector in zip(page, vectors, strict=True)]


def _copy_ledger(source: Tables, target: Tables) -> None:
    for table in LEDGER_TABLES:
        for page in source.pages(table):
            target.load(table, source.columns(table), page)
    target.copy_counters(source, LEDGER_TABLES)
    for key, value in _ledger_settings(source.database).items():
        target.database.set_setting(key, value)


def _copy_key_values(source: Storage, target: Storage) -> None:
    for kind in _KEY_VALUE_KINDS:
        if held := source.key_values(kind).all():
            with (copy := target.key_values(kind)).lock("transfer.lock", 1):
                for key, value in held.items():
                    copy.put(key, value)


def _merge_calls(source: Tables, target: Tables) -> int:
    """Copy the audit log, keeping the calls that only the target has. Return how many came."""
    database, count = target.database, 0
    with source.database.transaction(), database.transaction():
        last = database.value("SELECT coalesce(max(rowid), 0) FROM calls")
        for page in source.pages("calls"):
            target.load("calls", source.columns("calls"), page)
            count += len(page)
        if count and last:
            # The target's own go after them, as the log is read in the order of its rows.
            values = (last, source.database.value("SELECT min(time_ms) FROM calls"))
            listed, earlier = ", ".join(Call._fields), "rowid <= ?1 AND time_ms >= ?2"
            same = " AND ".join(f"n.{one} IS NOT DISTINCT FROM o.{one}" for one in Call._fields[1:])
            database.run(
                f"INSERT INTO calls ({listed}) SELECT {listed} FROM calls o WHERE {earlier}"
                " AND NOT EXISTS (SELECT 1 FROM calls n"
                f" WHERE n.time_ms = o.time_ms AND n.rowid > ?1 AND {same}) ORDER BY rowid",
                values,
            )
            database.run(f"DELETE FROM calls WHERE {earlier}", values)
    return count


def _counts(index: Index) -> dict[str, int]:
    rows = index.sources.all()
    return {
        "messages": sum(index.messages.count(row.key) for row in rows),
        "documents": sum(index.files.count(row.key) for row in rows),
        "chunks": index.database.value("SELECT count(*) FROM chunks"),
        "vectors": index.database.value("SELECT count(*) FROM embeddings"),
    }
