"""Choosing the store that the configuration names."""

from typing import TYPE_CHECKING

from backscroll.config import Settings
from backscroll.errors import UsageError
from backscroll.index.database import Mode
from backscroll.index.sqlite.storage import SqliteStorage
from backscroll.index.store import Storage, Store

if TYPE_CHECKING:
    from backscroll.index.transfer import Side


def storage_of(settings: Settings) -> Storage:
    if settings.postgres is None:
        return SqliteStorage(settings.data_path)
    try:
        from backscroll.index.postgres.storage import PostgresStorage
    except ImportError:
        raise UsageError(
            'PostgreSQL needs its driver; install it with `pip install ".[postgres]"`.'
        ) from None
    return PostgresStorage(settings.data_path, settings.secret(settings.postgres.url_env))


def open_store(settings: Settings, mode: Mode, *, background: bool = False) -> Store:
    return storage_of(settings).open(mode, background=background)


def transfer_sides(settings: Settings) -> tuple["Side", "Side"]:
    """Return the data folder and the configured database."""
    if settings.postgres is None:
        raise UsageError(
            "No database is configured; add [postgres] with its `url_env`, for `--back` too."
        )
    storage = storage_of(settings)  # first, as it explains a missing driver
    from backscroll.index.postgres.side import DatabaseSide
    from backscroll.index.sqlite.side import FolderSide

    return FolderSide(settings.data_path), DatabaseSide(storage)
