"""The index as a connector may see it."""

from typing import Any

from backscroll.connectors.protocol import StoredFile, StoredMessage
from backscroll.index.department import Index
from backscroll.index.files import FileRow
from backscroll.index.messages import ONCE_HIDDEN, MessageRow, Origin
from backscroll.records import END_OF_TIME


def _message(row: MessageRow) -> StoredMessage:
    return StoredMessage(row.id, row.time_ms, row.root_id, row.missing == ONCE_HIDDEN)


def _file(row: FileRow) -> StoredFile:
    return StoredFile(row.id, row.parent, row.fingerprint)


class IndexInventory:
    def __init__(self, index: Index, source: int) -> None:
        self._index = index
        self._source = source

    def checkpoint(self, key: str = "") -> Any:
        return self._index.sources.checkpoint(self._source, key)

    def checkpoints(self, prefix: str) -> dict[str, Any]:
        return self._index.sources.checkpoints(self._source, prefix)

    def message(self, message_id: str) -> StoredMessage | None:
        row = self._index.messages.get(self._source, message_id)
        return _message(row) if row else None

    def messages(self, start_ms: int = 0, end_ms: int = END_OF_TIME) -> list[StoredMessage]:
        rows = self._index.messages.from_api(self._source, start_ms, end_ms)
        return list(map(StoredMessage._make, rows))

    def replies(self, root_id: str) -> list[StoredMessage]:
        return list(map(_message, self._index.messages.replies(self._source, root_id)))

    def files(self) -> list[StoredFile]:
        return list(map(_file, self._index.files.of(self._source)))

    def retries(self) -> list[StoredFile]:
        return [_file(row) for row in self._index.files.failed(self._source) if self._by_api(row)]

    def _by_api(self, file: FileRow) -> bool:
        message = self._index.messages.get(self._source, file.message_id)
        return message is None or message.origin == Origin.API
