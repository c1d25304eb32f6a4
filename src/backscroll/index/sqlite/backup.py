"""Copying the data files as of one moment, without ever losing a better copy."""

from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

from backscroll.errors import StorageError, UsageError
from backscroll.index.marks import read_mark
from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.sqlite.losses import Register, check_ledger, department_files, inspect
from backscroll.index.sqlite.site_files import (
    AUDIT_FILE,
    LEDGER_FILE,
)
from backscroll.index.store import Backup


def back_up(data: Path, departments: Iterable[str], folder: Path) -> Backup:
    """It writes nothing in `data`, so it works on a full disk and before an upgrade."""
    check_ledger(data)
    paths = sorted({*department_files(data), *(data / f"{name}.db" for name in departments)})
    with ExitStack() as stack:
        *indexes, ledger, audit = [
            stack.enter_context(closing(inspect(path)))
            for path in (*paths, data / LEDGER_FILE, data / AUDIT_FILE)
        ]
        for database in (*indexes, audit):
            Register(ledger).check(database)
        if not any(database.on_disk for database in indexes):
            raise UsageError(f"{data} holds no index yet; run `backscroll sync` first.")
        # The ledger last: it must know of every removal that the departments' files have seen.
        databases = [one for one in (*indexes, audit, ledger) if one.on_disk]
        for database in databases:
            stack.enter_context(database.transaction())
            database.value("SELECT count(*) FROM sqlite_schema")  # begins the snapshot
        try:
            return _copy(databases, folder, stack)
        except OSError as error:
            raise StorageError(
                f"{folder} cannot be written ({error.strerror}); choose another folder."
            ) from None


def _copy(databases: list[SqliteDatabase], folder: Path, cleanup: ExitStack) -> Backup:
    backup = Backup([folder / database.path.name for database in databases], [])
    partials = [target.with_name(f"{target.name}.partial") for target in backup.files]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for database, partial in zip(databases, partials, strict=True):
        partial.unlink(missing_ok=True)
        cleanup.callback(partial.unlink, missing_ok=True)
        database.copy_to(partial)
    for database, partial, target in zip(databases, partials, backup.files, strict=True):
        if not _supersedes(database, target):
            backup.kept.append(set_aside(target, "earlier"))
        # SQLite would apply a log left beside the earlier copy to this one.
        for suffix in ("-wal", "-journal"):
            Path(f"{target}{suffix}").unlink(missing_ok=True)
        partial.replace(target)
    return backup


def _supersedes(database: SqliteDatabase, copy: Path) -> bool:
    mark = read_mark(database)
    with suppress(StorageError), closing(inspect(copy)) as earlier:
        if not earlier.on_disk:
            return True
        if earlier_mark := read_mark(earlier):
            return mark is not None and mark.covers(earlier_mark)
        return not (mark and mark.rebuilt)
    return False  # it may be a newer release's


def set_aside(path: Path, label: str) -> Path:
    """Rename a file, with its journals, to a name that is free."""
    names = (path.with_name(f"{path.name}.{label}-{number}") for number in count(1))
    aside = next(name for name in names if not name.exists())
    for suffix in ("", "-wal", "-shm", "-journal"):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").replace(f"{aside}{suffix}")
    return aside
