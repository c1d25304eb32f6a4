"""Reading one source: fetch a batch, commit it, and at the end remove what has gone missing."""

import secrets
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from shlex import quote
from typing import Literal

from backscroll.clock import DAY_MS, age_ms, now_ms
from backscroll.config.platforms import is_chat
from backscroll.connectors.grants import ReadsGrants
from backscroll.connectors.protocol import Connector, Inventory, ReadsItems
from backscroll.errors import AccessLost, BackscrollError, SourceArchived
from backscroll.index.messages import MessageRow, Origin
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
from backscroll.scope.grants import needs_grants
from backscroll.sync.batch import Batch, BatchInventory
from backscroll.sync.claims import cursor_claim
from backscroll.sync.editor import SLICE_ITEMS, SLICE_UNITS, Editor
from backscroll.sync.grants import drop_grants, read_grants
from backscroll.sync.message_intake import MessageIntake
from backscroll.sync.overlap import Overlap, watching_overlap
from backscroll.sync.placing import update_source
from backscroll.sync.writer import Writer

# `changes` reads in full when a reconciliation is due, and `live` only when nothing less will do.
# `resume` finishes a full read that was cut short, and otherwise starts one.
Depth = Literal["live", "changes", "resume", "full"]

FIRST_BATCH_RECORDS = 1000
# Larger batches cost less for each record, and keep other writers waiting longer.
MOST_BATCH_RECORDS = 4000
BATCH_SECONDS = 1.0
# Fewer items than this may go missing unquestioned, even from a tiny source.
GUARDED_REMOVALS = 10
# A checkpoint of sync's own. Without it, enough new posts would outweigh the missing ones.
_REFUSED = "sync:removal-refused"
# With a message's id: a read left it to an overlapping one, so it must be fetched again.
_REFETCH = "sync:refetch:"
MOST_REFETCHES = 3  # in one read; the next takes over what is left
# A nightly run starts a little earlier or later each night, and must not slip a day for that.
RECONCILE_SLACK = 0.98
# Raised when the chat connectors get more out of a message, so that each channel is read again.
MESSAGE_READER_VERSION = 2
_READER_VERSION = "sync:reader-version"


def read_source(
    writer: Writer,
    editor: Editor,
    connector: Connector,
    depth: Depth,
    *,
    allow_removal: bool = False,
) -> None:
    """Read a source from its cursor. At depth `live`, raise `Busy` if another read has that."""
    with writer.claim(cursor_claim(editor.row.handle), wait=depth != "live"):
        update_source(writer, editor)
        by_person = needs_grants(writer.settings, editor.index.department)
        if not by_person:
            drop_grants(editor)
        _CursorRead(writer, editor, connector).read(depth, allow_removal=allow_removal)
        if by_person and isinstance(connector, ReadsGrants) and not writer.dry_run:
            read_grants(writer, editor, connector, live=depth == "live")


def read_items(
    writer: Writer,
    editor: Editor,
    connector: Connector,
    items: Mapping[str, str | None],
    threads: Collection[str],
) -> None:
    """Read some messages and threads, beside any other read of the source."""
    _ItemRead(writer, editor, connector).read(items, threads)


class _Read:
    """What both kinds of read do with a connector's records."""

    def __init__(self, writer: Writer, editor: Editor, connector: Connector) -> None:
        self._writer = writer
        self._editor = editor
        self._index = editor.index
        self._connector = connector
        self._batch = Batch(writer, editor)
        self._batch_records = FIRST_BATCH_RECORDS
        self._overlap: Overlap | None = None
        self._commit_error: Exception | None = None
        self._to_refetch: dict[str, list[str | None]] = {}  # as their checkpoints hold them
        self._notices: list[str] = []
        self._incomplete = False
        self._refetching = False
        self._refetch_failed = False

    def _fetch(self, read: Callable[[Inventory], Iterable[Record]]) -> None:
        """Store all that one call of the connector yields."""
        overlaps = isinstance(self._connector, ReadsItems) and not self._writer.dry_run
        handle = self._editor.row.handle
        with (
            watching_overlap(self._writer.store.storage, handle)
            if overlaps
            else nullcontext() as overlap
        ):
            self._overlap = overlap
            try:
                self._add_all(read(BatchInventory(self._batch, self._commit)))
            except Exception as error:
                self._commit()  # what came before it is sound, and worth keeping
                if isinstance(error, AccessLost):
                    with self._editor.batch():
                        self._index.sources.withdraw(self._editor.key)
                raise
            self._commit()

    def _add_all(self, records: Iterable[Record]) -> None:
        batch, deadline = self._batch, time.monotonic() + BATCH_SECONDS
        for record in records:
            if isinstance(record, Failure | Notice | Expected):
                self._note(record)
                continue
            batch.add(record)
            is_full = len(batch.records) >= self._batch_records
            if is_full or batch.is_heavy or time.monotonic() > deadline:
                self._commit()
                self._batch_records = min(2 * self._batch_records, MOST_BATCH_RECORDS)
                deadline = time.monotonic() + BATCH_SECONDS

    def _note(self, record: Failure | Notice | Expected) -> None:
        row, department = self._editor.row, self._index.department
        if isinstance(record, Notice):
            self._notices.append(record.text)
        elif isinstance(record, Expected):
            self._writer.progress.expect(record.items)
        elif self._refetching:
            self._refetch_failed = True
        else:
            rules = self._writer.rules(department)
            # An excluded payroll folder is often closed to us as well.
            holds_files = not is_chat(row.source.platform)
            if not (holds_files and rules.excludes(f"{record.item}/*")):
                self._incomplete = True
                self._writer.report.fail(
                    department, row.label, record.reason, rules.text(record.item)
                )

    def _commit(self) -> None:
        # An inventory commits from inside the connector, which might swallow the error.
        if self._commit_error is not None:
            raise self._commit_error
        if not self._batch.records:
            return
        try:
            with self._batch.commit() as (records, intake):
                if self._overlap is not None:
                    self._overlap.receive()
                stored = []
                for fetched in records:
                    record = self._uncontested(fetched, self._overlap) if self._overlap else fetched
                    if record is not None:
                        self._store(record, intake)
                        stored.append(record)
                if self._overlap is not None:
                    self._overlap.announce(stored)
        except Exception as error:
            self._commit_error = error
            raise

    def _store(self, record: Record, intake: MessageIntake) -> None:
        editor = self._editor
        match record:
            case Message():
                intake.take(record)
            case File():
                self._batch.files.take(record, self._writer.rules(self._index.department))
            case Removal(kind="message"):
                intake.remove(record)
            case Removal():
                for copy in self._index.files.copies(editor.key, record.id):
                    editor.remove_file(copy)
                editor.excluded.remove(record.id)
            case ListedMessages():
                self._index.messages.mark_missing(editor.key, record, editor.row.hidden_until_ms)
            case ListedFiles():
                self._index.files.mark_missing(editor.key, record.ids)
                editor.excluded.keep_only("", record.ids)
            case Horizon():
                editor.update(hidden_until_ms=record.hidden_until_ms)
                self._index.messages.mark_hidden(editor.key, record.hidden_until_ms)
            case Checkpoint():
                self._index.sources.save_checkpoint(editor.key, record.key, record.value)

    def _uncontested(self, record: Record, overlap: Overlap) -> Record | None:
        """Return the record less what an overlapping read has committed, which is refetched."""
        match record:
            case Message() if overlap.has_message(record.id, record.time_ms, record.root_id) or any(
                overlap.has_id(file.id) for file in record.files
            ):
                self._refetch_later(record.id, record.root_id)
                return None
            case Removal(kind="message") if overlap.has_id(record.id):
                if stored := self._index.messages.get(self._editor.key, record.id):
                    self._refetch_later(stored.id, stored.root_id)
                    return None
            case ListedMessages():
                ids = set(record.ids)
                for stored in self._covered_by(record):
                    disagrees = (stored.id in ids) == (stored.missing == 1)
                    if disagrees and overlap.has_message(stored.id, stored.time_ms, stored.root_id):
                        ids ^= {stored.id}
                        self._refetch_later(stored.id, stored.root_id)
                return replace(record, ids=frozenset(ids))
        return record

    def _covered_by(self, listing: ListedMessages) -> list[MessageRow]:
        """Return the stored messages that a listing speaks for."""
        messages, source = self._index.messages, self._editor.key
        if listing.replies_to is not None:
            rows = messages.replies(source, listing.replies_to)
        else:
            rows = messages.between(source, listing.start_ms, listing.end_ms)
        return [
            row
            for row in rows
            if row.origin == Origin.API and listing.start_ms <= row.time_ms < listing.end_ms
            if not (listing.top_level_only and row.root_id)
        ]

    def _refetch_later(self, message_id: str, root_id: str | None) -> None:
        # The token tells this request from a later one for the same message.
        request = self._to_refetch[message_id] = [root_id, secrets.token_hex(4)]
        self._index.sources.save_checkpoint(self._editor.key, _REFETCH + message_id, request)

    def _fetch_items(self, items: Mapping[str, str | None], threads: Collection[str] = ()) -> None:
        assert isinstance(self._connector, ReadsItems)
        source = self._editor.row.source
        self._fetch(partial(self._connector.read_items, source, items=items, threads=threads))

    def _refetch(self) -> None:
        sources, source = self._index.sources, self._editor.key
        self._refetching = True
        for _ in range(MOST_REFETCHES):
            requests, self._to_refetch = self._to_refetch, {}
            if not requests or not isinstance(self._connector, ReadsItems):
                return
            self._fetch_items({message_id: root for message_id, (root, _) in requests.items()})
            with self._editor.batch():
                if self._refetch_failed:  # as for a message erased without trace
                    self._editor.update(reconciled_ms=None, pass_unfinished=False)
                for message_id, request in requests.items():
                    if sources.checkpoint(source, _REFETCH + message_id) == request:
                        sources.save_checkpoint(source, _REFETCH + message_id, None)

    def _guard(self, messages: int, files: int) -> str | None:
        """Return the reason not to remove so many missing items, if there is one."""
        editor, index = self._editor, self._index
        for missing, table in ((messages, index.messages), (files, index.files)):
            if missing >= GUARDED_REMOVALS:
                total = table.count(editor.key)
                if missing * 2 > total or index.sources.checkpoint(editor.key, _REFUSED):
                    index.sources.save_checkpoint(editor.key, _REFUSED, True)
                    return (
                        f"{missing:,} of {total:,} items have gone missing, so none was "
                        f"removed; run `backscroll backfill {quote(editor.row.label)}` with "
                        "`--allow-removal` if they really were deleted, or without it once they "
                        "are back."
                    )
        return None

    def _remove_missing(self, *, allowed: bool = False, among: set[str] | None = None) -> None:
        """The one place where absence becomes deletion. It raises if the guard refuses."""
        editor, index = self._editor, self._index
        with editor.batch():
            # The limit may have come to light only after these were found absent.
            ids = index.messages.missing(editor.key, editor.row.hidden_until_ms)
            files = index.files.missing(editor.key) if among is None else []
            refusal = None if allowed else self._guard(len(ids), len(files))
        if refusal:
            raise _RemovalRefused(refusal)
        ids = ids if among is None else [one for one in ids if one in among]
        for start in range(0, len(ids), SLICE_ITEMS):
            with self._batch.commit() as (_, intake):
                for message_id in ids[start : start + SLICE_ITEMS]:
                    message = index.messages.get(editor.key, message_id)
                    if message and message.missing == 1:  # unless another read has seen it since
                        intake.remove_stored(message)
        editor.in_slices([file.key or 0 for file in files], self._remove_file, SLICE_UNITS)

    def _remove_file(self, key: int) -> None:
        if file := self._index.files.get(key):
            self._editor.remove_file(file)


class _RemovalRefused(BackscrollError):
    """The mass-removal guard held missing items back."""


class _ItemRead(_Read):
    """A read of given messages. It moves no cursor, and says nothing of the source as a whole."""

    def read(self, items: Mapping[str, str | None], threads: Collection[str]) -> None:
        self._absent: set[str] = set()
        try:
            self._fetch_items(items, threads)
            self._refetch()
        except SourceArchived:
            return
        if self._absent:
            self._remove_missing(among=self._absent)

    def _store(self, record: Record, intake: MessageIntake) -> None:
        match record:
            case Checkpoint(key=""):
                return
            case Horizon() if record.hidden_until_ms <= self._editor.row.hidden_until_ms:
                return
            case ListedMessages():
                self._absent |= {row.id for row in self._covered_by(record)} - record.ids
        super()._store(record, intake)


class _CursorRead(_Read):
    """A read of all that has changed in a source, or of all of it."""

    def read(self, depth: Depth, *, allow_removal: bool) -> None:
        editor, sources, started_ms = self._editor, self._index.sources, now_ms()
        with self._writer.commit(editor):
            self._upgrade()
            self._full = self._needs_full(depth)
            if self._full:
                # What an earlier read found missing stays marked until it is seen again: the
                # connector may have dropped its thread, and so would never list it a second time.
                editor.update(reconciled_ms=None, pass_unfinished=False)
            self._state: tuple[object, ...] | None = self._stored_state()
            owed = sources.checkpoints(editor.key, _REFETCH)
        self._to_refetch = {key.removeprefix(_REFETCH): value for key, value in owed.items()}
        try:
            self._fetch(partial(self._connector.read, editor.row.source, full=self._full))
            self._refetch()
        except SourceArchived as archived:
            with editor.batch():  # nothing can change in it, so what is stored is current
                editor.update(synced_ms=started_ms, notices=str(archived))
                sources.set_closure(editor.key, "archived")
                self._update_state(withdrawn=False)
            self._writer.report.warn(f"{editor.row.label}: {archived}")
            return
        try:
            self._remove_missing(allowed=allow_removal)
        except _RemovalRefused:
            self._finish(started_ms, refused=True)
            raise
        self._finish(started_ms, refused=False)

    def _finish(self, started_ms: int, *, refused: bool) -> None:
        editor = self._editor
        with editor.batch():
            if self._full or editor.row.pass_unfinished:
                self._update_state(reconciled_ms=started_ms, pass_unfinished=False)
            self._update_state(withdrawn=False)
            self._index.sources.set_closure(editor.key, None)
            editor.update(notices="\n".join(dict.fromkeys(self._notices)))
            if not refused:
                self._index.messages.clear_missing(editor.key, editor.row.hidden_until_ms)
                self._index.sources.save_checkpoint(editor.key, _REFUSED, None)
            if not (refused or self._incomplete):
                editor.update(synced_ms=started_ms)

    def _store(self, record: Record, intake: MessageIntake) -> None:
        super()._store(record, intake)
        if isinstance(record, Checkpoint) and self._full and not self._editor.row.pass_unfinished:
            self._update_state(pass_unfinished=True)

    def _stored_state(self) -> tuple[object, ...]:
        row = self._editor.row
        return row.withdrawn, row.reconciled_ms, row.pass_unfinished

    def _update_state(self, **columns: object) -> None:
        """Record progress, unless another writer withdrew the source or asked for a full read."""
        if self._state == self._stored_state():
            self._editor.update(**columns)
            self._state = self._stored_state()
        else:
            self._state = None

    def _upgrade(self) -> None:
        """Call for a full read of a channel that an older version stored."""
        editor, sources = self._editor, self._index.sources
        version = sources.checkpoint(editor.key, _READER_VERSION)
        if is_chat(editor.row.source.platform) and version != MESSAGE_READER_VERSION:
            self._index.messages.mark_hidden(editor.key, editor.row.hidden_until_ms)
            editor.update(reconciled_ms=None, pass_unfinished=False)
            sources.save_checkpoint(editor.key, _READER_VERSION, MESSAGE_READER_VERSION)

    def _needs_full(self, depth: Depth) -> bool:
        row = self._editor.row
        if depth == "full":
            return True
        if row.pass_unfinished:
            return False
        if depth == "resume" or row.reconciled_ms is None:
            return True
        due_ms = self._writer.settings.reconcile_days * DAY_MS * RECONCILE_SLACK
        return depth == "changes" and age_ms(row.reconciled_ms) >= due_ms
