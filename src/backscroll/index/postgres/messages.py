"""Stored messages, with a batch's look-ups and writes gathered to spare round trips."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from backscroll.index.messages import MessageRow, Messages
from backscroll.index.postgres.database import PostgresDatabase

READ_AHEAD = 200


class PostgresMessages(Messages):
    _MISSING = "missing = 1"
    _db: PostgresDatabase

    def __init__(self, database: PostgresDatabase) -> None:
        super().__init__(database)
        self._expected: Sequence[str] = ()
        self._positions: dict[tuple[int, str], int] = {}
        self._read: dict[tuple[int, str], MessageRow | None] = {}
        self._read_at = -1  # any other write may have changed them

    @contextmanager
    def expecting(self, source: int, ids: Sequence[str]) -> Iterator[None]:
        self._expected, self._read = ids, {}
        self._positions = {(source, one): position for position, one in enumerate(ids)}
        try:
            yield
        finally:
            self._expected, self._positions, self._read = (), {}, {}

    def get(self, source: int, message_id: str) -> MessageRow | None:
        key = source, message_id
        if (position := self._positions.get(key)) is None:
            return super().get(source, message_id)
        if key not in self._read or self._read_at != self._db.writes:
            ids = list(self._expected[position : position + READ_AHEAD])
            self._read = {(source, one): None for one in ids}
            for row in self._rows("source = ? AND id = ANY(?)", source, ids):
                self._read[source, row.id] = row
            self._read_at = self._db.writes
        return self._read[key]

    def put(self, source: int, row: MessageRow) -> None:
        if not self._positions:
            return super().put(source, row)
        self._db.defer(self._PUT, (source, *row))
        self._read[source, row.id] = row
