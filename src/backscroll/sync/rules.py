"""What a department may store, and how a change to that reaches what is stored already."""

import json
from collections.abc import Iterable, Sequence
from itertools import accumulate, filterfalse
from typing import Any

from backscroll.config import Settings
from backscroll.config.settings import Department
from backscroll.extract import EXTRACTOR_VERSION
from backscroll.index.files import FileRow, State
from backscroll.index.ledger import ForgetRule, key_hash
from backscroll.index.messages import MessageRow
from backscroll.index.sources import short_hash
from backscroll.records import Author, Section, Source
from backscroll.scope.exclusion import Exclusion
from backscroll.scope.forgotten import Forgotten
from backscroll.scope.redaction import REDACTION_VERSION, Redactor
from backscroll.sync.editor import SLICE_UNITS, Editor
from backscroll.text import clean, fold

CONTAINER_SUFFIXES = (".eml", ".mht", ".mhtml", ".msg", ".zip")
# In a source's stamp: the other rules under which some of its records have been stored since.
_ALSO = "also"


class Rules:
    def __init__(
        self, settings: Settings, department: str, forgotten: Sequence[ForgetRule]
    ) -> None:
        own = settings.departments.get(department) or Department()
        exclude = list(map(short_hash, settings.exclude + own.exclude))
        exceptions = settings.exclude_except + own.exclude_except
        self._redactor = Redactor(settings.redact)
        self._bots = {fold(name).lstrip("@") for name in settings.bots}
        self._forget_rules = forgotten
        self._forgotten: dict[tuple[str, Source], Forgotten] = {}
        self._exclusions = (
            Exclusion(settings.exclude, keys=settings.exclude_keys, exceptions=exceptions),
            Exclusion(own.exclude, keys=False, exceptions=own.exclude_except),
        )
        if settings.exclude_except:  # a pattern is then looser at the top than in the department
            exclude += [short_hash("own", pattern) for pattern in own.exclude]
        files = settings.files
        # Each list may only grow without a refetch. Hashed, as a pattern may spell out a secret.
        self._versions: dict[str, Any] = {
            "redaction": REDACTION_VERSION,
            "redact": sorted(map(short_hash, settings.redact)),
            "exclude": sorted(exclude) + ["keys"] * settings.exclude_keys,
            "bots": sorted(self._bots),
            "forget": [],  # differs from source to source
            "extractor": [EXTRACTOR_VERSION, files.ocr and files.ocr_languages],
            "limits": [files.max_megabytes, files.timeout_seconds, files.memory_megabytes],
        }
        if exceptions:  # this list may only shrink without a refetch
            own_exceptions = [short_hash("own", pattern) for pattern in own.exclude_except]
            self._versions["exceptions"] = sorted([*map(short_hash, exceptions), *own_exceptions])

    def excludes(self, path: str) -> bool:
        return self.excludes_inside("", path)

    def excludes_inside(self, container: str, path: str) -> bool:
        return any(exclusion.excludes(path, container) for exclusion in self._exclusions)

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
        author_id, username, full_name, nickname = (" ".join(clean(n).split()) for n in author[:4])
        own_bot = author.own_bot or fold(username) in self._bots
        title = " ".join(self.text(author.title).split())
        return Author(author_id, username, full_name, nickname, own_bot, title)

    def mentions(self, editor: Editor, names: Iterable[str]) -> str:
        """Write mentioned user names as they are stored, without those of forgotten people."""
        if self._forget_rules:
            names = filterfalse(self.forgotten(editor).username, names)
        return " ".join(["".join(fold(name).split()) for name in names])

    def forgets(self, source_keys: Iterable[str]) -> bool:
        """Whether a whole source is forgotten, which holds in every department."""
        hashes = set(map(key_hash, source_keys)) if self._forget_rules else set()
        return any(hashes & rule.hashes for rule in self._forget_rules)

    def forgotten(self, editor: Editor) -> Forgotten:
        key = (editor.row.handle, editor.row.source)
        if key not in self._forgotten:
            self._forgotten[key] = Forgotten(
                self._forget_rules, editor.index.department, editor.row
            )
        return self._forgotten[key]

    def forgets_message(self, editor: Editor, message: MessageRow, author: Author) -> bool:
        return bool(self._forget_rules) and self.forgotten(editor).message(message, author)

    def forgets_text(self, editor: Editor, author: Author) -> bool:
        """Whether an author's messages with uploads are stored empty, for those to be cited by."""
        return bool(self._forget_rules) and self.forgotten(editor).text_of(author)

    def forgets_file(self, editor: Editor, file_id: str, author: Author | None) -> bool:
        return self.forgotten(editor).file(file_id, author)

    def _stamp(self, editor: Editor) -> dict[str, Any]:
        return self._versions | {"forget": [one.stamp for one in self.forgotten(editor).rules]}

    def note_use(self, editor: Editor) -> None:
        """Record that a batch is stored under these rules, which may not be the source's own."""
        stamp = self._stamp(editor)
        stored = json.loads(editor.row.rules or "null")
        if stored is None:
            editor.update(rules=json.dumps(stamp))
        elif stamp != stored and stamp not in stored.setdefault(_ALSO, []):
            stored[_ALSO].append(stamp)
            editor.update(rules=json.dumps(stored))

    def apply(self, editor: Editor) -> None:
        """Apply tighter rules to the stored records, and call for a full read if any is looser."""
        stamp = self._stamp(editor)
        if editor.row.rules == json.dumps(stamp):
            return
        with editor.batch():
            stored = json.loads(editor.row.rules or json.dumps(stamp))
            if stored == stamp:
                editor.update(rules=json.dumps(stamp))
                return
            former_bots = set[str]()
            for old in (stored, *stored.get(_ALSO, ())):
                former_bots |= set(old["bots"]) - self._bots
                self._refetch_what_was_withheld(editor, old, stamp)
            editor.update(rules=json.dumps(stored | {_ALSO: [stamp]}))
        editor.in_slices(
            editor.index.messages.ids(editor.key),
            lambda message_id: self._apply_to_message(editor, message_id, former_bots),
        )
        file_keys = [file.key or 0 for file in editor.index.files.of(editor.key)]
        editor.in_slices(file_keys, lambda key: self._apply_to_file(editor, key), SLICE_UNITS)
        with editor.batch():
            others = [one for one in json.loads(editor.row.rules).get(_ALSO, ()) if one != stamp]
            editor.update(rules=json.dumps(stamp | {_ALSO: others} if others else stamp))

    def _apply_to_message(self, editor: Editor, message_id: str, former_bots: set[str]) -> None:
        if (message := editor.index.messages.get(editor.key, message_id)) is None:
            return
        author, stored = editor.author(message.author), message
        if self.forgets_text(editor, author) and editor.index.files.uploads(editor.key, message.id):
            message = message._replace(text="", mentions="")
        if self.forgets_message(editor, message, author):
            editor.remove_message(message)
            return
        if fold(author.username) in former_bots:  # a full read tells if it is the token's own
            author = author._replace(own_bot=False)
        key = editor.author_key(self.author(author))
        text = self.text(message.text)
        mentions = self.mentions(editor, unredacted(message.mentions.split(), message.text, text))
        editor.put_message(message._replace(text=text, author=key, mentions=mentions), stored)

    def _apply_to_file(self, editor: Editor, key: int) -> None:
        if (file := editor.index.files.get(key)) is None:
            return
        author = None if file.author is None else editor.author(file.author)
        if self.forgets_file(editor, file.id, author):
            editor.remove_file(file)
        elif self.excludes(file.path):
            editor.remove_file(file)
            editor.excluded.mark(file.message_id, file.id, excluded=True)
            editor.tally.excluded.append(file.path)
        elif self.forgotten(editor).content(file):
            editor.put_file(forgotten_stub(file), file, [])
        else:
            stored = editor.index.files.sections(key)
            sections = [
                self.section(one) for one in stored if not self._excludes_attached(file, one)
            ]
            changed = sections if sections != stored else None
            editor.put_file(file._replace(path=self.text(file.path)), file, changed)

    def _excludes_attached(self, file: FileRow, section: Section) -> bool:
        """A file inside another is named in its sections' locators and headings."""
        locator = section.locator or ""
        names = (
            name
            for name in section.headings
            if f"attachment {name}" in locator or f"member {name}" in locator
        )
        paths = accumulate(names, "{}/{}".format)
        return any(self.excludes_inside(file.path, path) for path in paths)

    def _refetch_what_was_withheld(
        self, editor: Editor, old: dict[str, Any], new: dict[str, Any]
    ) -> None:
        changed = {name for name, value in new.items() if old.get(name) != value}
        lists = changed & {"redact", "exclude", "bots", "forget"}
        loosened = {name for name in lists if set(old[name]) - set(new[name])}
        if set(new.get("exceptions", ())) - set(old.get("exceptions", ())):
            loosened.add("exclude")
        reasons = loosened | (changed - lists - {"exceptions"})
        states: list[State] = []
        if reasons & {"redact", "redaction", "extractor"}:
            states.append("read")
        if reasons & {"limits", "extractor"}:
            states.append("skipped")
        if "forget" in reasons:
            states.append("forgotten")
        for file in editor.index.files.of(editor.key) if reasons else ():
            is_container = fold(file.path).endswith(CONTAINER_SUFFIXES)
            if file.state in states or (is_container and "exclude" in reasons):
                editor.index.files.put(file._replace(outdated=1))
        if reasons:
            editor.update(reconciled_ms=None, pass_unfinished=False)


def unredacted(mentions: Sequence[str], before: str, after: str) -> tuple[str, ...]:
    """Return the mentions that redaction left alone, since a secret may start with `@`."""
    if mentions and before != after:
        before, after = fold(before), fold(after)
        return tuple(name for name in mentions if fold(name) in after or fold(name) not in before)
    return tuple(mentions)


def forgotten_stub(file: FileRow) -> FileRow:
    return file._replace(state="forgotten", path="", url=None, author=None, reason="")
