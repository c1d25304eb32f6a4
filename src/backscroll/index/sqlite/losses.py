"""Noticing that a data file is missing, empty or older than the others.

The ledger's register holds every other file's mark. Each department's file holds the ledger's, and
a spare copy of its rules and bindings lies beside it.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from backscroll.errors import StorageError
from backscroll.index.ledger import ForgetRule, parse_rule
from backscroll.index.marks import Mark, advance_mark, read_mark
from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.sqlite.schema import AUDIT_MIGRATIONS, LEDGER_MIGRATIONS, MIGRATIONS
from backscroll.index.sqlite.site_files import (
    AUDIT_FILE,
    LEDGER_FILE,
    RECOVER,
    LedgerFile,
)
from backscroll.index.store import Lag

SPARE_FILE = "ledger.spare.json"
UNFINISHED_FILE = "transfer.unfinished"
_DEPARTMENT_NAME = re.compile(r"\w[\w-]*")


def department_files(folder: Path) -> list[Path]:
    # Not `._dev.db` or `dev copy.db`, which a Mac or a person may leave beside them.
    return sorted(path for path in folder.glob("*.db") if _DEPARTMENT_NAME.fullmatch(path.stem))


def inspect(path: Path) -> SqliteDatabase:
    """Open any data file as it is, without migrating it."""
    if path.name == LEDGER_FILE:
        return SqliteDatabase(path, LEDGER_MIGRATIONS, "inspect", without_backup=RECOVER)
    if path.name == AUDIT_FILE:
        return SqliteDatabase(path, AUDIT_MIGRATIONS, "inspect")
    return SqliteDatabase(path, MIGRATIONS, "inspect")


def _absence(path: Path) -> str:
    return "is empty" if path.exists() else "is missing"


class Register:
    """The ledger's record of the other files."""

    def __init__(self, ledger_database: SqliteDatabase) -> None:
        self._db = ledger_database

    def _marks(self, path: Path) -> tuple[Mark | None, Mark | None]:
        """The file's latest mark, and its mark after the last run that removed something."""
        return read_mark(self._db, f"file {path.name}"), read_mark(self._db, f"cut {path.name}")

    def expects(self, path: Path) -> bool:
        if self._marks(path)[0]:
            return True
        if path.name == AUDIT_FILE:
            return path.exists() and not self._db.setting(f"making {path.name}")
        # Release 0.1.0 kept no register, but it did list each department's runs.
        return bool(self._db.value("SELECT 1 FROM runs WHERE department = ?", (path.stem,)))

    def require(self, database: SqliteDatabase) -> None:
        """Raise if an empty stand-in was opened in place of a file that should be there."""
        path = database.path
        if not database.on_disk and self.expects(path):
            remedy = "move it away and sync again" if path.exists() else "sync to begin it afresh"
            raise StorageError(f"{path} {_absence(path)}; restore it from a backup, or {remedy}.")

    def begin_if_missing(self, path: Path) -> bool:
        """Return whether a writer is to make the file afresh. Raise if it has been emptied.

        The intent is recorded first, since a kill may leave the new file empty too.
        """
        making = f"making {path.name}"
        if not path.exists():
            self._db.set_setting(making, True)
            return True
        with closing(inspect(path)) as found:
            if not found.on_disk and self._db.setting(making):
                return True
            self.require(found)
        return False

    @property
    def unsealed(self) -> bool:
        """Whether a run has begun and has not yet recorded what it wrote."""
        return bool(self._db.setting("unsealed"))

    @unsealed.setter
    def unsealed(self, value: bool) -> None:
        if value != self.unsealed:
            self._db.set_setting("unsealed", value)

    def lag(self, database: SqliteDatabase) -> Lag | None:
        """Call it outside a snapshot, which may itself be older than the register."""
        path = database.path
        latest, cut = self._marks(path)
        mark = read_mark(database)
        if latest is None or (mark and mark.covers(latest)):
            return None
        message = (
            f"{path.name} is not the file last written here, as after a restore; put the newest "
            "copy back, or run `backscroll sync` to go on from this one."
        )
        return Lag(message, cut is not None and not (mark and mark.covers(cut)))

    def check(self, database: SqliteDatabase) -> None:
        self.require(database)
        if lag := self.lag(database):
            raise StorageError(lag.message)

    def enter(
        self, database: SqliteDatabase, *, removed: bool = False, rebuilt: bool = False
    ) -> None:
        """The file's mark commits first, so a kill leaves it ahead, which is harmless."""
        mark, name = json.dumps(advance_mark(database, rebuilt=rebuilt)), database.path.name
        with self._db.transaction():
            self._db.set_setting(f"file {name}", mark)
            self._db.run("DELETE FROM meta WHERE key = ?", (f"making {name}",))
            if removed or rebuilt:
                self._db.set_setting(f"cut {name}", mark)


class Spare(NamedTuple):
    mark: Mark
    rules: list[ForgetRule]
    bindings: dict[str, list[str]]
    first_ids: dict[str, str]


def read_spare(folder: Path) -> Spare | None:
    with suppress(OSError, ValueError, TypeError, IndexError):
        mark, rules, bindings, first_ids = json.loads((folder / SPARE_FILE).read_bytes())
        return Spare(Mark(*mark), list(map(parse_rule, rules)), dict(bindings), dict(first_ids))
    return None


def save_spare(source: LedgerFile) -> Mark:
    """Bring the spare copy up to date, and return the ledger's mark."""
    database, folder = source.database, source.database.path.parent
    mark = read_mark(database) or advance_mark(database)
    spare = read_spare(folder)
    if spare is None or spare.mark != mark:
        partial = folder / f"{SPARE_FILE}.partial"
        try:
            partial.touch(mode=0o600)
            with partial.open("w") as file:
                rules = database.rows("SELECT * FROM rules")
                json.dump([mark, rules, source.bindings(), source.first_ids()], file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(folder / SPARE_FILE)
        except OSError as error:
            raise StorageError(
                f"{partial} cannot be written ({error.strerror}); free some space and run again."
            ) from None
    return mark


class Witness(NamedTuple):
    """What a department's file knows of the ledger."""

    mark: Mark | None
    applied: set[str]  # the stamps of the forget rules that its sources have applied


def witnesses(folder: Path) -> Iterator[Witness]:
    for path in department_files(folder):
        # A file that cannot be read is reported by whoever needs it.
        with suppress(StorageError), closing(inspect(path)) as database:
            applied = database.column("SELECT DISTINCT rules FROM sources WHERE rules != ''")
            if (mark := read_mark(database, "ledger")) or applied:
                yield Witness(mark, {one for each in applied for one in json.loads(each)["forget"]})


def check_finished(folder: Path) -> None:
    if (folder / UNFINISHED_FILE).exists():
        raise StorageError(
            f"A transfer to {folder} has not finished; wait for it, or run "
            "`backscroll transfer --back` again with [postgres] in the configuration."
        )


def check_ledger(folder: Path) -> None:
    """Raise unless the ledger is at least as new as the other files remember it."""
    check_finished(folder)
    path = folder / LEDGER_FILE
    heard, spare = list(witnesses(folder)), read_spare(folder)  # first, as a writer may be at work
    with closing(inspect(path)) as database:
        if not database.on_disk:
            if heard or (spare and spare.rules):
                raise _lost(path, _absence(path))
            return
        mark = read_mark(database) or Mark("", 0)
        last_id = database.value("SELECT seq FROM sqlite_sequence WHERE name = 'rules'") or 0
        created = set(database.column("SELECT created_ms FROM rules"))
    older = any(one.mark and not mark.covers(one.mark) for one in heard)
    older |= any(int(stamp.partition("@")[0]) > last_id for one in heard for stamp in one.applied)
    # A whole backup agrees with itself, so only the spare knows of the rules made since.
    if spare and not mark.covers(spare.mark):
        older |= any(rule.created_ms not in created for rule in spare.rules)
    if older:
        raise _lost(path, "is older than the files beside it")


def _lost(path: Path, how: str) -> StorageError:
    return StorageError(
        f"{path} {how}, so forgotten or restricted text could be shown; put the newest copy back, "
        f"or {RECOVER}."
    )
