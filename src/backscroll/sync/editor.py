"""Changes to one source's records, and with them its chunks, terms and vectors."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain, islice
from typing import Any, TypeVar

from backscroll.errors import BackscrollError
from backscroll.index.chunks import Chunk
from backscroll.index.department import Index
from backscroll.index.files import FileRow
from backscroll.index.messages import MessageRow
from backscroll.index.sources import SourceRow
from backscroll.index.units import FILE
from backscroll.records import Author, Section
from backscroll.scope.identities import ItemKeys
from backscroll.sync.derive import Changes, Deriver, Recipe
from backscroll.sync.excluded import ExcludedFiles
from backscroll.sync.report import SourceReport

CHUNKS_PER_WRITE = 500
# A long job commits in slices, between which other writers have their turn.
SLICE_ITEMS = 1000
SLICE_UNITS = 50  # threads and files, which cost far more than a message
SLICE_SECONDS = 0.1
# Precedes a stored recipe while some of the source's chunks may have been made by another.
UNFINISHED = "~"

T = TypeVar("T")


class SourceGone(BackscrollError):
    """Another writer forgot, moved or erased a source while this one was working on it."""

    def __init__(self, label: str) -> None:
        super().__init__(f"{label} was forgotten, moved or erased while it was being read.")


class Editor:
    """Change a source inside `batch`, which reloads all that another writer may have changed."""

    def __init__(
        self,
        index: Index,
        row: SourceRow,
        timezone: str,
        tally: SourceReport,
        lock: AbstractContextManager[None] | None = None,
    ) -> None:
        self.index = index
        self.row = row
        self.key = row.key
        self.keys = ItemKeys(row.handle, row.source)
        self.tally = tally
        self.excluded = ExcludedFiles(index.sources, row.key)
        self._timezone = timezone
        self._lock = lock or nullcontext()
        self._changes = Changes()
        self._authors: dict[int, Author] = {}
        self._author_keys: dict[Author, int] = {}
        self._loose_authors: set[int] = set()

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Commit records, chunks, terms and checkpoints together, or not at all."""
        with self._lock, self.index.transaction():
            self._reload()
            yield
            recipe = json.dumps(self._recipe)
            if self.row.derivation.removeprefix(UNFINISHED) != recipe:
                self.update(derivation=UNFINISHED + recipe if self.row.derivation else recipe)
            self._write_chunks()

    def _reload(self) -> None:
        row = self.index.sources.by_handle(self.row.handle)
        if row is None or row.key != self.key:
            raise SourceGone(self.row.label)
        self.row, self.keys = row, ItemKeys(row.handle, row.source)
        self._changes = Changes()
        self._authors, self._author_keys, self._loose_authors = {}, {}, set()

    @property
    def _recipe(self) -> Recipe:
        return Recipe(self._timezone, self.row.source.title)

    def in_slices(
        self, items: Iterable[T], change: Callable[[T], object], most: int = SLICE_ITEMS
    ) -> None:
        """Call `change` for each item, in short batches. It must read the item's row afresh."""
        items = iter(items)
        for first in items:
            with self.batch():
                deadline = time.monotonic() + SLICE_SECONDS
                for item in chain([first], islice(items, most - 1)):
                    change(item)
                    if time.monotonic() > deadline:
                        break

    def update_chunks(self) -> None:
        """Chunk the source again if its title, the time zone or the chunker has changed."""
        if self.row.derivation != json.dumps(self._recipe):
            self.chunk_everything_again()

    def chunk_everything_again(self) -> None:
        with self.batch():
            recipe = json.dumps(self._recipe)
            self.update(derivation=UNFINISHED + recipe)
        everything = Changes()
        everything.note_everything(self.index, self.key)
        units, times = sorted(everything.units), sorted(everything.times)
        self.in_slices(units, lambda unit: self._changes.units.add(unit), SLICE_UNITS)
        self.in_slices(times, lambda time_ms: self._changes.times.add(time_ms))
        with self.batch():
            if self.row.derivation == UNFINISHED + recipe:
                self.update(derivation=recipe)

    def remove_source(self) -> None:
        """Erase the source. The caller has already taken it out of search."""
        while True:
            with self._lock, self.index.transaction():
                self._reload()
                chunk_ids = self.index.chunks.ids(self.key, CHUNKS_PER_WRITE)
                if len(chunk_ids) < CHUNKS_PER_WRITE:
                    self.index.remove_source(self.row)
                    return
                self.update(derivation=UNFINISHED)
                self.index.vectors.drop_unused(self.index.chunks.remove(chunk_ids))

    def update(self, **columns: Any) -> None:
        self.row = self.index.sources.update(self.key, **columns)

    def author(self, key: int) -> Author:
        if key not in self._authors:
            self._load_authors()
        # Outside a batch, another writer may just have removed the author's last item.
        return self._authors.get(key) or Author("", "")

    def author_key(self, author: Author) -> int:
        if not self._authors:
            self._load_authors()
        if (key := self._author_keys.get(author)) is None:
            key = self._author_keys[author] = self.index.authors.add(self.key, author)
            self._authors[key] = author
        return key

    def _load_authors(self) -> None:
        self._authors = self.index.authors.of(self.key)
        self._author_keys = {author: key for key, author in self._authors.items()}

    def put_message(self, new: MessageRow, old: MessageRow | None) -> None:
        if new == old:
            return
        self.index.messages.put(self.key, new)
        if old is None:
            self.tally.added += 1
        elif (old[:4], old.text) == (new[:4], new.text):
            return  # nothing that a chunk shows has changed
        else:
            self.tally.updated += 1
            self._note(old)
            if old.author != new.author:
                self._loose_authors.add(old.author)
        self._note(new)

    def remove_message(self, old: MessageRow) -> None:
        for upload in self.index.files.uploads(self.key, old.id):
            self.remove_file(upload)
        self.excluded.keep_only(old.id)
        self.index.messages.delete(self.key, old.id)
        self.tally.removed += 1
        self._loose_authors.add(old.author)
        self._note(old)

    def rename_message(self, old: MessageRow, new_id: str) -> MessageRow:
        """Give an imported message its real id. Its made-up one stays as an alias."""
        new = old._replace(id=new_id, alias=old.id)
        self.excluded.keep_only(old.id)  # its uploads are counted again under the new id
        self.index.messages.delete(self.key, old.id)
        self.index.messages.put(self.key, new)
        self._note(old)
        self._note(new)
        for reply in self.index.messages.replies(self.key, old.id):
            self.put_message(reply._replace(root_id=new_id), reply)
        for upload in self.index.files.uploads(self.key, old.id):
            self.index.files.put(upload._replace(message_id=new_id, parent=new_id))
        return new

    def put_file(
        self, new: FileRow, old: FileRow | None, sections: Sequence[Section] | None
    ) -> None:
        """With `sections` None, the stored text stays."""
        if new == old and sections is None:
            return
        key = self.index.files.put(new)
        if sections is not None:
            self.index.files.set_sections(key, sections)
        if old is not None and old.author is not None and old.author != new.author:
            self._loose_authors.add(old.author)
        if old is None:
            self.tally.added += new.state != "forgotten"
        elif new.state == "forgotten" and old.state != "forgotten":
            self.tally.removed += 1
        elif sections is not None or old.path != new.path:
            self.tally.updated += 1
        elif (old.time_ms, old.author, old.state) == (new.time_ms, new.author, new.state):
            return
        self._changes.units.add(f"{FILE}{key}")

    def remove_file(self, old: FileRow) -> None:
        assert old.key is not None
        self.index.files.delete(old.key)
        self.tally.removed += 1
        if old.author is not None:
            self._loose_authors.add(old.author)
        self._changes.units.add(f"{FILE}{old.key}")

    def _note(self, message: MessageRow) -> None:
        bot = self.author(message.author).own_bot
        self._changes.note_message(message.id, message.time_ms, message.root_id, bot)

    def _write_chunks(self) -> None:
        changes, self._changes = self._changes, Changes()
        chunks = self.index.chunks
        stale: list[int] = []
        fresh: dict[Any, Chunk] = {}
        for difference in Deriver(self.index, self.key, self._recipe).differences(changes):
            stale += difference.stale
            fresh.update((chunk.place, chunk) for chunk in difference.fresh)  # windows may overlap
            if len(fresh) >= CHUNKS_PER_WRITE:
                batch = list(fresh.values())  # a file's chunks all come at once
                for start in range(0, len(batch), CHUNKS_PER_WRITE):
                    chunks.add(batch[start : start + CHUNKS_PER_WRITE])
                fresh.clear()
        chunks.add(list(fresh.values()))
        # Last, so that a text that only moved has found its vector again.
        self.index.vectors.drop_unused(chunks.remove(list(set(stale))))
        if self.index.authors.drop_unused(self.key, self._loose_authors):
            self._authors, self._author_keys = {}, {}
