"""What a department may store, and how a change to that reaches what is stored already."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from backscroll.config import Settings
from backscroll.extract import EXTRACTOR_VERSION
from backscroll.index.files import FileRow, State
from backscroll.index.ledger import ForgetRule, key_hash
from backscroll.index.messages import MessageRow, Origin
from backscroll.index.sources import short_hash
from backscroll.records import Author, Section
from backscroll.scope.exclusion import Exclusion
from backscroll.scope.identities import author_keys, content_keys
from backscroll.scope.redaction import REDACTION_VERSION, Redactor
from backscroll.sync.editor import Editor
from backscroll.text import clean, fold

MAIL_SUFFIXES = (".eml", ".mht", ".mhtml")


class Rules:
    def __init__(
        self, settings: Settings, department: str, forgotten: Sequence[ForgetRule]
    ) -> None:
        own = settings.departments.get(department)
        exclude = settings.exclude + (own.exclude if own else [])
        self._redactor = Redactor(settings.redact)
        self._bots = {fold(name).lstrip("@") for name in settings.bots}
        self._forgotten = {hashed for rule in forgotten for hashed in rule.hashes}
        self.excludes = Exclusion(exclude, keys=settings.exclude_keys).excludes
        files = settings.files
        # Each list may only grow without a refetch. Hashed, as a pattern may spell out a secret.
        self.versions: dict[str, Any] = {
            "redaction": REDACTION_VERSION,
            "redact": sorted(map(short_hash, settings.redact)),
            "exclude": sorted(map(short_hash, exclude)) + ["keys"] * settings.exclude_keys,
            "bots": sorted(self._bots),
            "forget": [f"{rule.id}@{rule.created_ms}" for rule in forgotten],
            "extractor": [EXTRACTOR_VERSION, files.ocr and files.ocr_languages],
            "limits": [files.max_megabytes, files.timeout_seconds, files.memory_megabytes],
        }

    def text(self, text: str) -> str:
        return self._redactor.redact(clean(text))

    def section(self, section: Section) -> Section:
        text, locator, headings, header, approximate = section
        return Section(
            self.text(text) if header is None else self._redactor.redact_table(header, clean(text)),
            locator and self.text(locator),
            tuple(map(self.text, headings)),
            header and self.text(header),
            approximate,
        )

    def author(self, author: Author) -> Author:
        """The author as stored, which is without a title."""
        author_id, username, full_name, nickname = (" ".join(clean(n).split()) for n in author[:4])
        own_bot = author.own_bot or fold(username) in self._bots
        return Author(author_id, username, full_name, nickname, own_bot)

    def forgets(self, keys: Iterable[str]) -> bool:
        return bool(self._forgotten) and not self._forgotten.isdisjoint(map(key_hash, keys))

    def forgets_message(self, editor: Editor, message: MessageRow, author: Author) -> bool:
        if not self._forgotten:
            return False
        provisional = message.origin == Origin.PROVISIONAL
        return self.forgets(
            editor.keys.probes(
                message.id, message.time_ms, author.username, provisional=provisional
            )
            + author_keys(editor.row.source, author)
        )

    def forgets_file(self, editor: Editor, file_id: str, author: Author | None) -> bool:
        by_author = author_keys(editor.row.source, author) if author else []
        return self.forgets(editor.keys.of_id(file_id) + by_author)

    def apply(self, editor: Editor) -> None:
        """Tighter rules act on the stored records. Looser ones call for a full read."""
        stamp = json.dumps(self.versions)
        if editor.row.rules == stamp:
            return
        if editor.row.rules:
            old = json.loads(editor.row.rules)
            former_bots = set(old["bots"]) - self._bots
            for message in editor.index.messages.scan(editor.key):
                self._apply_to_message(editor, message, former_bots)
            for file in editor.index.files.of(editor.key):
                self._apply_to_file(editor, file)
            self._refetch_what_was_withheld(editor, old)
        editor.update(rules=stamp)

    def _apply_to_message(self, editor: Editor, message: MessageRow, former_bots: set[str]) -> None:
        author = editor.author(message.author)
        if self.forgets_message(editor, message, author):
            editor.remove_message(message)
            return
        if fold(author.username) in former_bots:  # a full read tells if it is the token's own
            author = author._replace(own_bot=False)
        key = editor.author_key(self.author(author))
        editor.put_message(message._replace(text=self.text(message.text), author=key), message)

    def _apply_to_file(self, editor: Editor, file: FileRow) -> None:
        assert file.key is not None
        author = None if file.author is None else editor.author(file.author)
        if (file.path and self.excludes(file.path)) or self.forgets_file(editor, file.id, author):
            editor.remove_file(file)
        elif self.forgets(content_keys(file.bytes_hash, file.text_hash)):
            editor.put_file(forgotten_stub(file), file, [])
        else:
            stored = editor.index.files.sections(file.key)
            sections = [self.section(one) for one in stored if not self._excludes_attached(one)]
            changed = sections if sections != stored else None
            editor.put_file(file._replace(path=self.text(file.path)), file, changed)

    def _excludes_attached(self, section: Section) -> bool:
        """A mail's attachment is named in its sections' locators and headings."""
        return any(
            f"attachment {name}" in (section.locator or "") and self.excludes(name)
            for name in section.headings
        )

    def _refetch_what_was_withheld(self, editor: Editor, old: dict[str, Any]) -> None:
        changed = {name for name, value in self.versions.items() if old.get(name) != value}
        lists = changed & {"redact", "exclude", "bots", "forget"}
        loosened = {name for name in lists if set(old[name]) - set(self.versions[name])}
        reasons = loosened | (changed - lists)
        states: list[State] = []
        if reasons & {"redact", "redaction", "extractor"}:
            states.append("read")
        if reasons & {"limits", "extractor"}:
            states.append("skipped")
        if "forget" in reasons:
            states.append("forgotten")
        for file in editor.index.files.of(editor.key):
            may_lack_attachments = "exclude" in reasons and fold(file.path).endswith(MAIL_SUFFIXES)
            if file.state in states or may_lack_attachments:
                editor.index.files.put(file._replace(outdated=1))
        if reasons:
            editor.update(reconciled_ms=None, pass_unfinished=False)


def forgotten_stub(file: FileRow) -> FileRow:
    return file._replace(state="forgotten", path="", url=None, author=None, reason="")
