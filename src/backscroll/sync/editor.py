"""Changes to one source's records, and with them its chunks, terms and vectors."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from backscroll.index.chunks import Chunk
from backscroll.index.department import Index
from backscroll.index.files import FileRow
from backscroll.index.messages import MessageRow
from backscroll.index.sources import SourceRow
from backscroll.index.units import FILE
from backscroll.records import Author, Section
from backscroll.scope.identities import ItemKeys
from backscroll.sync.derive import Changes, Deriver, Recipe
from backscroll.sync.report import SourceReport

CHUNKS_PER_WRITE = 500


class Editor:
    """Use it inside `batch`, and not again after a batch has raised."""

    def __init__(self, index: Index, row: SourceRow, timezone: str, tally: SourceReport) -> None:
        self.index = index
        self.row = row
        self.key = row.key
        self.keys = ItemKeys(row.handle, row.source)
        self.tally = tally
        self._recipe = Recipe(timezone, row.source.title)
        self._changes = Changes()
        self._authors = index.authors.of(row.key)
        self._author_keys = {author: key for key, author in self._authors.items()}
        self._loose_authors: set[int] = set()

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Records, chunks, terms and checkpoints commit together, or not at all."""
        with self.index.transaction():
            yield
            if self.row.derivation != (recipe := json.dumps(self._recipe)):
                self.chunk_everything_again()
                self.update(derivation=recipe)
            self._write_chunks()

    def chunk_everything_again(self) -> None:
        self._changes.note_everything(self.index, self.key)

    def update(self, **columns: Any) -> None:
        self.row = self.index.sources.update(self.key, **columns)

    def author(self, key: int) -> Author:
        return self._authors[key]

    def author_key(self, author: Author) -> int:
        if (key := self._author_keys.get(author)) is None:
            key = self._author_keys[author] = self.index.authors.add(self.key, author)
            self._authors[key] = author
        return key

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
        self.index.messages.delete(self.key, old.id)
        self.tally.removed += 1
        self._loose_authors.add(old.author)
        self._note(old)

    def rename_message(self, old: MessageRow, new_id: str) -> MessageRow:
        """Give an imported message its real id. Its made-up one stays as an alias."""
        new = old._replace(id=new_id, alias=old.id)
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
        bot = self._authors[message.author].own_bot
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
        for key in self.index.authors.drop_unused(self.key, self._loose_authors):
            del self._author_keys[self._authors.pop(key)]
        self._loose_authors.clear()
