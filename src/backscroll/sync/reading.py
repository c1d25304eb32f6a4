"""One read of one source: its records in batches, then the deletions that they imply."""

import time
from collections.abc import Iterator
from shlex import quote
from typing import Literal

from backscroll.clock import DAY_MS, age_ms, now_ms
from backscroll.connectors.protocol import Connector
from backscroll.errors import AccessLost, BackscrollError, SourceArchived
from backscroll.records import (
    Checkpoint,
    Expected,
    Failure,
    File,
    Horizon,
    ListedFiles,
    ListedMessages,
    Message,
    Notice,
    Record,
    Removal,
)
from backscroll.sync.context import Run
from backscroll.sync.editor import Editor
from backscroll.sync.file_intake import FileIntake
from backscroll.sync.inventory import IndexInventory
from backscroll.sync.message_intake import MessageIntake
from backscroll.sync.rules import Rules

# `resume` finishes a whole read that was cut short, and otherwise starts one.
Depth = Literal["changes", "resume", "full"]

BATCH_RECORDS = 1000
# Commits cost less in larger batches, but an embedder would stand idle while one was read.
MOST_BATCH_RECORDS = 8000
BATCH_SECONDS = 1.0
# Fewer items than this may go missing unquestioned, even from a tiny source.
GUARDED_REMOVALS = 10
# A checkpoint of sync's own. Without it, enough new posts would outweigh the missing ones.
_REFUSED = "sync:removal-refused"
# A nightly run starts a little earlier or later each night, and must not slip a day for that.
RECONCILE_SLACK = 0.98
# Raised when the chat connectors get more out of a message, so that each channel is read again.
MESSAGE_READER_VERSION = 2
_READER_VERSION = "sync:reader-version"


class Reading:
    def __init__(self, run: Run, editor: Editor, rules: Rules) -> None:
        self._run = run
        self._editor = editor
        self._index = editor.index
        self._rules = rules
        self._files = FileIntake(run, editor, rules)
        self._messages = MessageIntake(run, editor, rules, self._files)
        self._notices: list[str] = []
        self._full = False
        self._incomplete = False
        self._batch_records = BATCH_RECORDS

    def steps(self, connector: Connector, depth: Depth, *, allow_removal: bool) -> Iterator[None]:
        """Read the source, yielding after each commit."""
        editor = self._editor
        started_ms = now_ms()
        self._upgrade()
        self._full = self._needs_full(depth)
        if self._full:
            # What an earlier read found missing stays marked until it is seen again: the
            # connector may have dropped its thread, and so would never list it a second time.
            editor.update(reconciled_ms=None, pass_unfinished=False)
        inventory = IndexInventory(self._index, editor.key)
        records = iter(connector.read(editor.row.source, inventory, full=self._full))
        try:
            while self._batch(records):
                yield
        except SourceArchived as archived:
            # Nothing can change in it, so what is stored is current.
            editor.update(withdrawn=False, synced_ms=started_ms, notices=str(archived))
            self._run.report.warn(f"{editor.row.label}: {archived}")
            return
        except AccessLost:
            self._index.sources.withdraw(editor.key)
            raise
        with editor.batch():
            refusal = self._remove_missing(allow_removal)
            if self._full or editor.row.pass_unfinished:
                editor.update(reconciled_ms=started_ms, pass_unfinished=False)
            editor.update(withdrawn=False, notices="\n".join(dict.fromkeys(self._notices)))
            if not (refusal or self._incomplete):
                editor.update(synced_ms=started_ms)
        if refusal:
            raise BackscrollError(refusal)

    def _upgrade(self) -> None:
        """Call for a full read of a channel that an older version stored."""
        editor, sources = self._editor, self._index.sources
        is_chat = editor.row.source.platform in ("mattermost", "slack")
        if is_chat and sources.checkpoint(editor.key, _READER_VERSION) != MESSAGE_READER_VERSION:
            with editor.batch():
                self._index.messages.mark_hidden(editor.key, editor.row.hidden_until_ms)
                editor.update(reconciled_ms=None, pass_unfinished=False)
                sources.save_checkpoint(editor.key, _READER_VERSION, MESSAGE_READER_VERSION)

    def _needs_full(self, depth: Depth) -> bool:
        row = self._editor.row
        if depth == "full":
            return True
        if row.pass_unfinished:
            return False
        due_ms = self._run.settings.reconcile_days * DAY_MS * RECONCILE_SLACK
        return depth == "resume" or row.reconciled_ms is None or age_ms(row.reconciled_ms) >= due_ms

    def _batch(self, records: Iterator[Record]) -> bool:
        """Commit one batch, and say whether more may follow."""
        deadline = time.monotonic() + BATCH_SECONDS
        downloads = self._files.downloads
        more, trouble = True, None
        with self._editor.batch():
            for _ in range(self._batch_records):
                try:
                    record = next(records, None)
                except Exception as error:  # what came before it is sound, and worth keeping
                    record, trouble = None, error
                if record is None:
                    more = False
                    break
                self._take(record)
                if self._files.downloads > downloads or time.monotonic() > deadline:
                    break
            self._messages.save_tombstones()
        if trouble is not None:
            raise trouble
        if self._run.settings.embedding is None:
            self._batch_records = min(2 * self._batch_records, MOST_BATCH_RECORDS)
        return more

    def _take(self, record: Record) -> None:
        editor = self._editor
        match record:
            case Message():
                self._messages.take(record)
                self._count()
            case File():
                self._files.take(record)
                self._count()
            case Removal(kind="message"):
                self._messages.remove(record)
            case Removal():
                for copy in self._index.files.copies(editor.key, record.id):
                    editor.remove_file(copy)
            case ListedMessages():
                self._index.messages.mark_missing(editor.key, record, editor.row.hidden_until_ms)
            case ListedFiles():
                self._index.files.mark_missing(editor.key, record.ids)
            case Horizon():
                editor.update(hidden_until_ms=record.hidden_until_ms)
                self._index.messages.mark_hidden(editor.key, record.hidden_until_ms)
            case Checkpoint():
                self._index.sources.save_checkpoint(editor.key, record.key, record.value)
                if self._full and not editor.row.pass_unfinished:
                    editor.update(pass_unfinished=True)
            case Failure() if self._is_excluded_folder(record.item):
                pass  # a payroll folder is often closed to us as well
            case Failure():
                self._incomplete = True
                department, label = self._index.department, editor.row.label
                self._run.report.fail(
                    department, label, record.reason, self._rules.text(record.item)
                )
            case Notice():
                self._notices.append(record.text)
            case Expected():
                self._run.progress.expect(record.items)

    def _is_excluded_folder(self, path: str) -> bool:
        holds_files = self._editor.row.source.platform in ("drive", "folder")
        return holds_files and self._rules.excludes(f"{path}/*")

    def _count(self) -> None:
        self._editor.tally.read += 1
        self._run.progress.advance(1)

    def _remove_missing(self, allowed: bool) -> str | None:
        """The one place where absence becomes deletion. Returns why not, if it refuses."""
        editor, index = self._editor, self._index
        # The limit may have come to light only after these were found absent.
        message_ids = index.messages.missing(editor.key, editor.row.hidden_until_ms)
        files = index.files.missing(editor.key)
        for missing, table in ((message_ids, index.messages), (files, index.files)):
            if len(missing) >= GUARDED_REMOVALS and not allowed:
                total = table.count(editor.key)
                if len(missing) * 2 > total or index.sources.checkpoint(editor.key, _REFUSED):
                    index.sources.save_checkpoint(editor.key, _REFUSED, True)
                    return (
                        f"{len(missing):,} of {total:,} items have gone missing, so none was "
                        f"removed; run `backscroll backfill {quote(editor.row.label)}` with "
                        "`--allow-removal` if they really were deleted, or without it once they "
                        "are back."
                    )
        for message_id in message_ids:
            if message := index.messages.get(editor.key, message_id):
                self._messages.remove_stored(message)
        for file in files:
            editor.remove_file(file)
        index.messages.clear_missing(editor.key)
        index.sources.save_checkpoint(editor.key, _REFUSED, None)
        self._messages.save_tombstones()
        return None
