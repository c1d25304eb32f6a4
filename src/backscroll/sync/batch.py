"""Records that have been fetched and not yet committed, and a connector's view through them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

from backscroll.connectors.protocol import StoredFile, StoredMessage
from backscroll.index.department import Index
from backscroll.index.files import FileRow
from backscroll.index.messages import ONCE_HIDDEN, MessageRow, Origin
from backscroll.records import END_OF_TIME, Checkpoint, File, Horizon, Message, Record, Removal
from backscroll.sync.editor import Editor
from backscroll.sync.file_intake import FileIntake
from backscroll.sync.message_intake import MessageIntake
from backscroll.sync.rules import unredacted
from backscroll.sync.writer import Writer

MOST_CHARACTERS = 2_000_000


class Batch:
    """One source's next commit. `add` does the slow work, with no lock held."""

    def __init__(self, writer: Writer, editor: Editor, *, exported: bool = False) -> None:
        self._writer = writer
        self._exported = exported
        self._redact = writer.rules(editor.index.department).text
        self.editor = editor
        self.files = FileIntake(writer, editor)
        self._clear()

    def _clear(self) -> None:
        self.records: list[Record] = []
        self._message_ids: set[str] = set()
        self._removed_ids: set[str] = set()
        self._first_ms, self._last_ms = END_OF_TIME, -END_OF_TIME
        self._moves_horizon = False
        self._characters = 0
        self.files.fetched.clear()

    def add(self, record: Record) -> None:
        """Redact a record's text, and download and extract its files."""
        match record:
            case Message():
                raw, record.text = record.text, self._redact(record.text).strip()
                record.mentions = unredacted(record.mentions, raw, record.text)
                if record.files:
                    self._fetch_uploads(record)
                self._message_ids.add(record.id)
                self._first_ms = min(self._first_ms, record.time_ms)
                self._last_ms = max(self._last_ms, record.time_ms)
                self._characters += len(record.text)
                self._count()
            case File():
                self.files.fetch(record, record.author, partial(self._will_stay, ""))
                self._count()
            case Removal():
                self._removed_ids.add(record.id)
            case Horizon():
                self._moves_horizon = True
            case Checkpoint():
                record = deepcopy(record)  # the connector may go on changing its value
        self.records.append(record)

    def _count(self) -> None:
        self.editor.tally.read += 1
        self._writer.progress.advance(1)

    def _fetch_uploads(self, message: Message) -> None:
        rules = self._writer.rules(self.editor.index.department)
        intake = MessageIntake(self._writer, self.editor, rules, self.files)
        for file in intake.wanted_uploads(message, exported=self._exported):
            self.files.fetch(file, message.author, partial(self._will_stay, message.id))

    def _will_stay(self, message_id: str, copy: FileRow) -> bool:
        """Whether a stored file is sure to outlast the records before this message."""
        if copy.id in self._removed_ids or copy.message_id in self._removed_ids:
            return False
        return copy.message_id == message_id or copy.message_id not in self._message_ids

    @property
    def is_heavy(self) -> bool:
        """Whether the batch holds a file's text, or too much other text, to grow further."""
        return bool(self.files.fetched) or self._characters > MOST_CHARACTERS

    def changes_message(self, message_id: str) -> bool:
        return (
            self._moves_horizon
            or message_id in self._message_ids
            or message_id in self._removed_ids
        )

    def adds_between(self, start_ms: int, end_ms: int) -> bool:
        return self._first_ms < end_ms and self._last_ms >= start_ms

    @contextmanager
    def commit(self) -> Iterator[tuple[list[Record], MessageIntake]]:
        """Yield the records inside their transaction. The batch is empty afterwards."""
        try:
            with self._writer.commit(self.editor) as rules:
                intake = MessageIntake(self._writer, self.editor, rules, self.files)
                ids = [record.id for record in self.records if isinstance(record, Message)]
                intake.expect(ids)
                with self.editor.index.messages.expecting(self.editor.key, ids):
                    yield self.records, intake
                intake.save_tombstones()
        finally:
            self._clear()
        self._writer.after_commit(self.editor.index)


def _message(row: MessageRow) -> StoredMessage:
    return StoredMessage(row.id, row.time_ms, row.root_id, row.missing == ONCE_HIDDEN)


def _file(row: FileRow, sharing: str | None = None) -> StoredFile:
    return StoredFile(row.id, row.parent, row.fingerprint, sharing)


class IndexInventory:
    """What is committed of one source."""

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
        digests = self._index.grants.digests(self._source)
        return [_file(row, digests.get(row.key or 0)) for row in self._index.files.of(self._source)]

    def retries(self) -> list[StoredFile]:
        return [_file(row) for row in self._index.files.failed(self._source) if self._by_api(row)]

    def _by_api(self, file: FileRow) -> bool:
        message = self._index.messages.get(self._source, file.message_id)
        return message is None or message.origin == Origin.API


class BatchInventory:
    """An inventory that first commits the batch, if the batch could change its answer."""

    def __init__(self, batch: Batch, commit: Callable[[], None]) -> None:
        self._batch = batch
        self._commit = commit
        self._stored = IndexInventory(batch.editor.index, batch.editor.key)

    def _after_commit(self) -> IndexInventory:
        self._commit()
        return self._stored

    def checkpoint(self, key: str = "") -> Any:
        return self._after_commit().checkpoint(key)

    def checkpoints(self, prefix: str) -> dict[str, Any]:
        return self._after_commit().checkpoints(prefix)

    def message(self, message_id: str) -> StoredMessage | None:
        if self._batch.changes_message(message_id):
            self._commit()
        return self._stored.message(message_id)

    def messages(self, start_ms: int = 0, end_ms: int = END_OF_TIME) -> list[StoredMessage]:
        # A walk asks this of each page, and committing that often would slow it.
        if not self._batch.adds_between(start_ms, end_ms):
            stored = self._stored.messages(start_ms, end_ms)
            if not any(self._batch.changes_message(message.id) for message in stored):
                return stored
        return self._after_commit().messages(start_ms, end_ms)

    def replies(self, root_id: str) -> list[StoredMessage]:
        return self._after_commit().replies(root_id)

    def files(self) -> list[StoredFile]:
        return self._after_commit().files()

    def retries(self) -> list[StoredFile]:
        return self._after_commit().retries()
