"""Storing messages, so that the API and any export agree in whatever order they come."""

from backscroll.clock import sane_time
from backscroll.index.messages import MessageRow, Origin, pack_reactions
from backscroll.records import Author, File, Message, Removal
from backscroll.sync.editor import Editor
from backscroll.sync.file_intake import FileIntake
from backscroll.sync.rules import Rules
from backscroll.sync.writer import Writer
from backscroll.text import clean, fold

LEAST_LOOKED_UP_TOGETHER = 16  # messages


def _supersedes(stored: MessageRow | None, exported: MessageRow) -> bool:
    return stored is not None and (
        stored.origin == Origin.API or stored.edited_ms > exported.edited_ms
    )


def _exported_uploads(message: Message, stored: MessageRow | None) -> list[File]:
    # No fingerprint means that this export lacks the bytes, and a gap that it lacks some of them.
    # Another export may have given them all.
    return [file for file in message.files if (file.fingerprint and not file.gap) or stored is None]


class MessageIntake:
    """Stores one batch of messages, whose text is already redacted."""

    def __init__(self, writer: Writer, editor: Editor, rules: Rules, files: FileIntake) -> None:
        self._ledger = writer.store.ledger
        self._editor = editor
        self._messages = editor.index.messages
        self._rules = rules
        self._files = files
        self._authors: dict[Author, Author] = {}
        self._tombstones: list[str] = []
        self._any_tombstones = self._ledger.has_tombstones()
        self._any_provisional = self._messages.any_provisional(editor.key)
        self._bare: set[str] = set()  # messages that are known to have no upload, even excluded

    def expect(self, ids: list[str]) -> None:
        """Spare the messages that are read again two statements each, under the writers' lock."""
        editor = self._editor
        if len(ids) >= LEAST_LOOKED_UP_TOGETHER:
            uploads = editor.index.files.uploads(editor.key, *ids)
            self._bare = {*ids} - {one.message_id for one in uploads}
            self._bare -= editor.excluded.message_ids()

    def wanted_uploads(self, message: Message, *, exported: bool) -> list[File]:
        """Return the uploads that storing the message would need. It writes nothing."""
        if not exported:
            new, author = self._row(message, Origin.API)
            return (
                [] if self._rules.forgets_message(self._editor, new, author) else [*message.files]
            )
        new, author, old = self._exported(message)
        if old is None and message.provisional and self._twin(new, author, Origin.API):
            return []
        if _supersedes(old, new) or self._refusal(new, author, old):
            return []
        return _exported_uploads(message, old)

    def take(self, message: Message) -> None:
        """Store what the API says."""
        editor = self._editor
        new, author = self._row(message, Origin.API)
        old = self._messages.get(editor.key, new.id)
        if old is None and self._any_provisional:
            twin = self._twin(new, author, Origin.PROVISIONAL)
            old = editor.rename_message(twin, new.id) if twin else None
            self._bare.discard(new.id)
        if message.files:
            self._bare.discard(new.id)
        if not (new.text or message.files):
            if old is not None:
                self.remove_stored(old)
        elif self._rules.forgets_message(editor, new, author):
            if old is not None:
                editor.remove_message(old)
        else:
            new = new._replace(author=editor.author_key(author), alias=old.alias if old else None)
            editor.put_message(new, old)
            current = {file.id for file in message.files}
            if old is not None and new.id not in self._bare:
                for upload in editor.index.files.uploads(editor.key, new.id):
                    if upload.id not in current:
                        editor.remove_file(upload)
                editor.excluded.keep_only(new.id, current)
            for file in message.files:
                self._files.take(file, self._rules, new)

    def take_exported(self, message: Message) -> str | None:
        """Store what an export says, unless the API knows better. Returns why not, if it is not."""
        new, author, old = self._exported(message)
        if old is None and message.provisional:
            old = self._alias(new, author)
        if _supersedes(old, new):
            return None
        if not (new.text or message.files):
            return "empty"
        if refusal := self._refusal(new, author, old):
            return refusal
        new = new._replace(author=self._editor.author_key(author))
        self._editor.put_message(new, old)
        for file in _exported_uploads(message, old):
            self._files.take(file, self._rules, new)
        return None

    def _exported(self, message: Message) -> tuple[MessageRow, Author, MessageRow | None]:
        """Return an exported message's row and author, and the row stored under its id."""
        source, provisional = self._editor.key, message.provisional
        new, author = self._row(message, Origin.PROVISIONAL if provisional else Origin.IMPORT)
        old = self._messages.get(source, new.id)
        if provisional:
            if new.root_id and (root := self._messages.by_alias(source, new.root_id)):
                new = new._replace(root_id=root.id)
            old = old or self._messages.by_alias(source, new.id)
        return new, author, old

    def _refusal(self, new: MessageRow, author: Author, old: MessageRow | None) -> str | None:
        """Return the reason why an exported message must not be stored, if there is one."""
        if self._rules.forgets_message(self._editor, new, author):
            return "forgotten"
        if old is None and self._any_tombstones:
            keys = self._editor.keys.probes(
                new.id, new.time_ms, author.username, provisional=new.origin == Origin.PROVISIONAL
            )
            if self._ledger.is_buried(keys):
                return "deleted since the export"
        return None

    def remove(self, removal: Removal) -> None:
        editor = self._editor
        if old := self._messages.get(editor.key, removal.id):
            self.remove_stored(old)
        elif removal.time_ms is None or removal.username is None:
            self._tombstones += editor.keys.of_id(removal.id)
        else:
            self._tombstones += editor.keys.of_message(
                removal.id, removal.time_ms, removal.username, provisional=False
            )
            # Without its text, all of a tie must go. The API brings back the others.
            for row in self._messages.at(editor.key, removal.time_ms):
                if row.origin == Origin.PROVISIONAL and self._by(row, removal.username):
                    editor.remove_message(row)

    def remove_stored(self, old: MessageRow) -> None:
        username = self._editor.author(old.author).username
        provisional = old.origin == Origin.PROVISIONAL
        self._tombstones += self._editor.keys.of_message(
            old.id, old.time_ms, username, provisional=provisional
        )
        self._editor.remove_message(old)

    def save_tombstones(self) -> None:
        """Write tombstones. Call it before the removals commit, so that no kill loses them."""
        self._any_tombstones |= bool(self._tombstones)
        self._ledger.bury(self._tombstones)
        self._tombstones.clear()

    def _row(self, message: Message, origin: Origin) -> tuple[MessageRow, Author]:
        """Return a message's row and author. The author gets a key only if it is stored."""
        if (author := self._authors.get(message.author)) is None:
            author = self._authors[message.author] = self._rules.author(message.author)
        root_id = message.root_id if message.root_id and message.root_id != message.id else None
        edited_ms = message.edited_ms if origin else 0
        time_ms = sane_time(message.time_ms)
        reactions = [("".join(clean(name).split()), count) for name, count in message.reactions]
        row = MessageRow(
            *(message.id, time_ms, 0, root_id, origin, edited_ms, None, 0, message.text),
            mentions=self._rules.mentions(self._editor, message.mentions),
            pinned=message.pinned,
            reactions=pack_reactions(reactions),
        )
        if message.files and self._rules.forgets_text(self._editor, author):
            row = row._replace(text="", mentions="")
        return row, author

    def _alias(self, exported: MessageRow, author: Author) -> MessageRow | None:
        """Find an exported message among those from the API, and pair the two for good."""
        twin = self._twin(exported, author, Origin.API)
        if twin is not None:
            self._editor.put_message(twin._replace(alias=exported.id), twin)
            for reply in self._messages.replies(self._editor.key, exported.id):
                self._editor.put_message(reply._replace(root_id=twin.id), reply)
        return twin

    def _twin(self, message: MessageRow, author: Author, origin: Origin) -> MessageRow | None:
        """Find the stored copy of a message by time, and by author or text."""

        def likeness(row: MessageRow) -> tuple[bool, ...]:
            return (
                self._by(row, author.username),
                (row.root_id is None) == (message.root_id is None),
                row.root_id == message.root_id,
                row.text == message.text,
            )

        candidates = [
            row
            for row in self._messages.at(self._editor.key, message.time_ms)
            if row.origin == origin and row.alias is None
            if self._by(row, author.username) or (row.text and row.text == message.text)
        ]
        return max(candidates, key=likeness, default=None)

    def _by(self, row: MessageRow, username: str) -> bool:
        return fold(self._editor.author(row.author).username) == fold(username)
