"""Storing a listed file: exclude, compare, download, extract, redact."""

import hashlib
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from backscroll.clock import sane_time
from backscroll.errors import StorageError, Unreadable, describe_error
from backscroll.index.files import FileRow
from backscroll.index.messages import MessageRow
from backscroll.index.sources import short_hash
from backscroll.records import Author, File, Section
from backscroll.sync.editor import Editor
from backscroll.sync.rules import Rules, forgotten_stub
from backscroll.sync.writer import Writer
from backscroll.text import clean

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# A dry run downloads nothing, so it can only guess a file's tokens from its size.
GUESSED_TOKENS_PER_BYTE = 0.25
GUESSED_TOKENS_AT_MOST = 30_000
GUESSED_TOKENS_WITHOUT_SIZE = 3000
_CHANGED_MEANWHILE = (
    "Its stored copy changed while it was being read; the next sync reads it again."
)


def _oversized(megabytes: int) -> Unreadable:
    return Unreadable("oversized", f"over {megabytes} MB; raise `files.max_megabytes` to read it")


class _CappedFile(io.BufferedRandom):
    """Stops a download whose listed size was absent or wrong."""

    def __init__(self, path: Path, megabytes: int) -> None:
        path.touch(mode=0o600)
        super().__init__(io.FileIO(path, "w+"))
        self._megabytes = megabytes

    def write(self, data: "ReadableBuffer", /) -> int:
        written = super().write(data)
        if self.tell() > self._megabytes << 20:
            raise _oversized(self._megabytes)
        return written


class FileIntake:
    """`fetch` downloads and extracts with no lock held, and `take` stores inside a commit."""

    def __init__(self, writer: Writer, editor: Editor) -> None:
        self._writer = writer
        self._editor = editor
        # By id and fingerprint: the outcome, and the sections unless the download failed.
        self.fetched: dict[tuple[str, str], tuple[FileRow, list[Section] | None]] = {}

    @property
    def _rules(self) -> Rules:
        return self._writer.rules(self._editor.index.department)

    def fetch(
        self, file: File, author: Author | None, will_stay: Callable[[FileRow], bool]
    ) -> None:
        """Read the file, unless it is left out or a stored copy that `will_stay` has its text."""
        editor = self._editor
        if file.hidden or self._writer.dry_run or (file.id, file.fingerprint) in self.fetched:
            return
        copies = editor.index.files.copies(editor.key, file.id)
        if any(_has_content(copy, file) and will_stay(copy) for copy in copies):
            return
        rules = self._rules
        if rules.excludes(clean(file.path)) or rules.forgets_file(editor, file.id, author):
            return
        row = FileRow(None, editor.key, file.id, "", "", rules.text(file.path), None, 0, None, None)
        try:
            self.fetched[file.id, file.fingerprint] = self._read(file, row)
        except StorageError:
            raise
        except Exception as error:
            self.fetched[file.id, file.fingerprint] = (
                row._replace(reason=describe_error(error)),
                None,
            )

    def take(self, file: File, rules: Rules, message: MessageRow | None = None) -> None:
        editor = self._editor
        message_id = message.id if message else ""
        copies = editor.index.files.copies(editor.key, file.id)
        old = next((copy for copy in copies if copy.message_id == message_id), None)
        if file.hidden:
            return
        author = editor.author(message.author) if message else file.author
        forgotten = rules.forgets_file(editor, file.id, author)
        excluded = not forgotten and rules.excludes(clean(file.path))
        editor.excluded.mark(message_id, file.id, excluded=excluded)
        if excluded or forgotten:
            editor.tally.files_excluded += excluded
            if excluded and self._writer.dry_run:
                editor.tally.excluded.append(rules.text(file.path))
            if old is not None:
                editor.remove_file(old)
            return
        row = FileRow(
            key=old.key if old else None,
            source=editor.key,
            id=file.id,
            message_id=message_id,
            handle=short_hash(editor.row.handle, file.id),
            path=rules.text(file.path),
            parent=message_id or file.parent,
            time_ms=message.time_ms if message else sane_time(file.time_ms),
            author=None,
            url=None if message else file.url,  # an upload is cited by its message
            fingerprint=file.fingerprint,
        )
        row, sections = self._with_content(file, row, old, copies)
        if row.state == "forgotten" or rules.forgotten(editor).content(row):
            editor.put_file(forgotten_stub(row), old, None if sections is None else [])
            return
        author_key = editor.author_key(rules.author(author)) if author else None
        editor.put_file(row._replace(author=author_key), old, sections)

    def _with_content(
        self, file: File, row: FileRow, old: FileRow | None, copies: list[FileRow]
    ) -> tuple[FileRow, list[Section] | None]:
        """Return the row with its outcome, and its sections unless the stored ones stay."""
        editor = self._editor
        for copy in [old, *copies] if old else copies:
            if _has_content(copy, file):
                assert copy.key is not None
                sections = None if copy is old else editor.index.files.sections(copy.key)
                return _with_outcome(row, copy), sections
        if self._writer.dry_run:
            self._rehearse(file, row)
            return (_with_outcome(row, old) if old else row), None
        unfetched = row._replace(reason=_CHANGED_MEANWHILE), None
        outcome, sections = self.fetched.get((file.id, file.fingerprint), unfetched)
        if sections is not None:
            return _with_outcome(row, outcome), sections
        self._writer.report.fail_file(
            editor.index.department, editor.row.label, outcome.reason, row.path
        )
        kept = _with_outcome(row, old) if old and old.state != "forgotten" else row
        return kept._replace(state="failed", reason=outcome.reason), None

    def _read(self, file: File, row: FileRow) -> tuple[FileRow, list[Section]]:
        tally = self._editor.tally
        megabytes = self._writer.settings.files.max_megabytes
        path = self._writer.scratch / "download"
        gaps = [file.gap] if file.gap else []
        try:
            if (file.size_bytes or 0) > megabytes << 20:
                raise _oversized(megabytes)
            with _CappedFile(path, megabytes) as sink:
                file.download(sink)
                if sink.seek(0, io.SEEK_END):  # empty files are not copies of each other
                    sink.seek(0)
                    row = row._replace(bytes_hash=hashlib.file_digest(sink, "sha256").hexdigest())
            name = row.name + file.export_suffix
            excludes = partial(self._rules.excludes_inside, clean(file.path))
            sections = self._writer.extractor.extract(path, name, excludes, gaps)
        except Unreadable as refusal:
            tally.files_skipped += 1
            return row._replace(state="skipped", reason=str(refusal)), []
        except OSError as error:
            raise StorageError(
                f"{path.parent} cannot be written ({error.strerror}); free some space and rerun."
            ) from None
        finally:
            path.unlink(missing_ok=True)
        tally.files_read += 1
        if gaps:
            row = row._replace(reason=f"partly read: {'; '.join(gaps)}")
        digest = hashlib.sha256()
        for section in sections:
            digest.update(
                f"{section.table_header or ''}\n{section.text}\n".encode(errors="replace")
            )
        redacted = list(map(self._rules.section, sections))
        return row._replace(text_hash=digest.hexdigest() if sections else ""), redacted

    def _rehearse(self, file: File, row: FileRow) -> None:
        self._editor.tally.files.append(row.path)
        guess = GUESSED_TOKENS_WITHOUT_SIZE
        if file.size_bytes is not None:
            guess = min(int(file.size_bytes * GUESSED_TOKENS_PER_BYTE), GUESSED_TOKENS_AT_MOST)
        self._writer.report.tokens[self._editor.index.department] += guess


def _has_content(copy: FileRow, file: File) -> bool:
    return copy.fingerprint == file.fingerprint and copy.state != "failed" and not copy.outdated


def _with_outcome(row: FileRow, known: FileRow) -> FileRow:
    return row._replace(
        state=known.state,
        reason=known.reason,
        bytes_hash=known.bytes_hash,
        text_hash=known.text_hash,
    )
