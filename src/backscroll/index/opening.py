"""Choosing the store that the configuration names."""

from backscroll.config import Settings
from backscroll.errors import UsageError
from backscroll.index.database import Mode
from backscroll.index.sqlite.storage import SqliteStorage
from backscroll.index.store import Storage, Store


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
