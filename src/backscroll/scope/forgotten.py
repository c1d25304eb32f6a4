"""What forget rules cover, and which stored items they hide until a writer has erased them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

from backscroll.index.department import Index
from backscroll.index.files import FileRow
from backscroll.index.ledger import ForgetRule, key_hash
from backscroll.index.messages import MessageRow, Origin
from backscroll.index.scope import Hidden
from backscroll.index.sources import SourceRow
from backscroll.records import Author
from backscroll.scope.identities import (
    ItemKeys,
    author_keys,
    content_keys,
    source_probes,
    text_keys,
)


class Forgotten:
    """The rules that reach one source."""

    def __init__(self, rules: Iterable[ForgetRule], department: str, row: SourceRow) -> None:
        self.rules = [rule for rule in rules if rule.reaches(department, row.handle)]
        self._hashes = frozenset[int]().union(*(rule.hashes for rule in self.rules))
        self._row = row
        self._texts: dict[Author, bool] = {}
        self._keys = ItemKeys(row.handle, row.source)

    def _holds(self, keys: Iterable[str]) -> bool:
        return bool(self._hashes) and not self._hashes.isdisjoint(map(key_hash, keys))

    def whole_source(self) -> bool:
        return self._holds(source_probes(self._row.source))

    def text_of(self, author: Author) -> bool:
        """Whether a rule covers what an author wrote, and spares their files."""
        if author not in self._texts:
            self._texts[author] = self._holds(text_keys(author_keys(self._row.source, author)))
        return self._texts[author]

    def message(self, message: MessageRow, author: Author) -> bool:
        return self._with_uploads(message, author) or (bool(message.text) and self.text_of(author))

    def _with_uploads(self, message: MessageRow, author: Author) -> bool:
        if not self._hashes:
            return False
        provisional = message.origin == Origin.PROVISIONAL
        own = self._keys.probes(
            message.id, message.time_ms, author.username, provisional=provisional
        )
        return self._holds(own + author_keys(self._row.source, author))

    def username(self, name: str) -> bool:
        keys = author_keys(self._row.source, Author("", name))
        return self._holds(keys + text_keys(keys))

    def file(self, file_id: str, author: Author | None) -> bool:
        by_author = author_keys(self._row.source, author) if author else []
        return self._holds(self._keys.of_id(file_id) + by_author)

    def content(self, file: FileRow) -> bool:
        return self._holds(content_keys(file.bytes_hash, file.text_hash))

    def stored_items(self, index: Index, *, hiding: bool = False) -> Iterator[MessageRow | FileRow]:
        """Every message, and then every file, that the rules cover in the index.

        `hiding` adds the spared uploads of covered messages, as a hidden message hides its uploads.
        """
        if not self.rules:
            return
        key, whole = self._row.key, self.whole_source()
        authors, nobody = index.authors.of(key), Author("", "")
        messages = set()
        for message in index.messages.scan(key):
            author = authors.get(message.author, nobody)
            if whole or self.message(message, author):
                if whole or hiding or self._with_uploads(message, author):
                    messages.add(message.id)
                yield message
        for file in index.files.of(key):
            if file.state != "forgotten" and (
                whole
                or file.message_id in messages
                or self.file(file.id, authors.get(file.author or 0))
                or self.content(file)
            ):
                yield file


# A writer applies a source's pending rules before it adds anything, so an answer holds until then.
_answers: WeakKeyDictionary[Index, dict[int, tuple[object, Hidden]]] = WeakKeyDictionary()


def is_forgotten(row: SourceRow, rules: Sequence[ForgetRule]) -> bool:
    """Whether a rule covers the whole source, which holds in every department."""
    rules = [rule for rule in rules if rule.kind == "source"]
    return bool(rules) and Forgotten(rules, "", row).whole_source()


def hidden_items(index: Index, rows: Iterable[SourceRow], rules: Sequence[ForgetRule]) -> Hidden:
    """The forgotten items that these sources still store. Call it in the snapshot of `rows`."""
    hidden = Hidden()
    rules = [rule for rule in rules if rule.kind != "source"]
    for row in rows if rules else ():
        applied = _applied(row.rules)
        if pending := [rule for rule in rules if rule.stamp not in applied]:
            answers, question = _answers.setdefault(index, {}), (row, pending)
            if row.key not in answers or answers[row.key][0] != question:
                answers[row.key] = question, _find(index, row, pending)
            hidden |= answers[row.key][1]
    return hidden


def _find(index: Index, row: SourceRow, rules: list[ForgetRule]) -> Hidden:
    items = list(Forgotten(rules, index.department, row).stored_items(index, hiding=True))
    return Hidden(
        frozenset((row.key, item.id) for item in items if isinstance(item, MessageRow)),
        frozenset(item.key or 0 for item in items if isinstance(item, FileRow)),
    )


@lru_cache(maxsize=64)
def _applied(source_rules: str) -> frozenset[str]:
    return frozenset(json.loads(source_rules)["forget"] if source_rules else ())
