"""One department's schema."""

from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext

from backscroll.index.database import Mode
from backscroll.index.department import Index
from backscroll.index.files import Files
from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.postgres.messages import PostgresMessages
from backscroll.index.postgres.schema import department_layout
from backscroll.index.postgres.server import Server
from backscroll.index.postgres.term_index import PostingsTable
from backscroll.index.postgres.vectors import PostgresVectors
from backscroll.index.scope import Granted, Hidden, HiddenSql


class _PostgresFiles(Files):
    _HAS_ID = "hashtextextended(id, 0) = hashtextextended(?2, 0) AND id = ?2"  # as it is indexed


class PostgresIndex(Index):
    database: PostgresDatabase
    vectors: PostgresVectors

    def __init__(self, server: Server, department: str, mode: Mode) -> None:
        database = PostgresDatabase(server, department_layout(department), mode)
        terms, vectors = PostingsTable(database), PostgresVectors(database)
        super().__init__(department, database, terms, vectors, PostgresMessages(database))
        self.files = _PostgresFiles(database)

    @property
    def identity(self) -> Hashable:
        # A dump is restored into new tables, and a base backup or a stand-by is another start.
        sql = "SELECT tableoid, extract(epoch FROM pg_postmaster_start_time()) FROM format"
        return self.database.unchanging(sql)[0]

    @property
    def can_read_aside(self) -> bool:
        return True

    def _hiding(self, hidden: Hidden) -> HiddenSql:
        messages = files = ""
        if hidden.messages:
            # In hexadecimal, so that no id is ever read as SQL.
            listed = _array(f"{source}:{one.encode().hex()}" for source, one in hidden.messages)
            own = "m.source || ':' || encode(convert_to(m.id, 'UTF8'), 'hex')"
            messages = f"{own} != ALL({listed}) AND "
        if hidden.files:
            files = f"files.key != ALL({_array(hidden.files)}) AND "
        if hidden.granted:
            files += f"{_is_granted(hidden.granted)} AND "
        return HiddenSql(messages, files)

    def scrub(
        self, lock: AbstractContextManager[None] | None = None, *, quick: bool = False
    ) -> None:
        """Vacuum after removals. A `quick` scrub leaves that to the next run, or to autovacuum."""
        database = self.database
        if database.mode != "write" or quick:
            return
        self.vectors.tend()
        if database.setting("churn"):
            database.release_removed()
            with lock or nullcontext():
                database.set_setting("churn", 0)


def _array(items: Iterable[object]) -> str:
    return "'{" + ",".join(sorted(map(str, items))) + "}'"


def _is_granted(granted: Granted) -> str:
    """Return the opposite of `Granted.denies`, as of the same moment as that."""
    slots = granted.table.slot_of_set.items()
    sets = _array(f"{source}:{key}" for (source, key), slot in slots if granted.slots >> slot & 1)
    return (
        f"(files.source != ALL({_array(granted.sources)}) OR (SELECT"
        f" g.source || ':' || g.grant_set = ANY({sets}) FROM file_grants g WHERE g.file = files.key"
        f" AND (SELECT value FROM meta WHERE key = 'grants_version') = '{granted.table.version}'))"
    )
