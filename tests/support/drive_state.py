"""What a Drive holds, and the changes that its users make, as one account sees them."""

import hashlib
import itertools
from collections import defaultdict
from dataclasses import dataclass, field

NATIVE = "application/vnd.google-apps."
FOLDER, SHORTCUT = NATIVE + "folder", NATIVE + "shortcut"
DOC, SHEET, SLIDES = NATIVE + "document", NATIVE + "spreadsheet", NATIVE + "presentation"
OFFICE = "application/vnd.openxmlformats-officedocument."
EXPORT_TYPES = {
    DOC: "text/markdown",
    SHEET: OFFICE + "spreadsheetml.sheet",
    SLIDES: OFFICE + "presentationml.presentation",
}
USER_LOG = None


@dataclass(frozen=True)
class Share:
    """A permission that was put on an item itself."""

    type: str
    address: str = ""  # or the domain
    role: str = "reader"
    expires: int | None = None  # in seconds since the epoch
    by_link: bool = False
    deleted: bool = False  # the account is


@dataclass
class Entry:
    id: str
    name: str
    mime_type: str
    parent: str | None
    content: bytes = b""  # of a native file, its export
    target: str | None = None
    shared: bool = False  # with our account, and so is all below it
    closed: bool = False  # inherits no access
    limited: bool = False  # a limited-access folder: it shows, but what is in it does not
    shares: tuple = ()
    members_only: bool = False  # a shared drive that closes its files to all others
    resource_key: str = ""  # without it, a request for this entry gets 404
    trashed: bool = False
    can_download: bool = True
    is_drive: bool = False
    version: int = 1
    refusal: tuple | None = None  # the status and reason that a download or listing gets
    children: dict = field(default_factory=dict)


class DriveState:
    def __init__(self):
        self.entries = {}
        self.groups = {}  # each address, with those of its users and nested groups
        self.logs = defaultdict(list)
        self._numbers = itertools.count(1)

    def folder(self, name, parent=None, **options):
        return self.file(name, parent, b"", FOLDER, **options)

    def shared_drive(self, name, *, member=True):
        return self.folder(name, is_drive=True, shared=member)

    def shortcut(self, name, parent, target):
        return self.file(name, parent, b"", SHORTCUT, target=target)

    def file(self, name, parent, content, mime_type="text/plain", **options):
        # Ids say nothing of age or place, as on Drive.
        item = "1" + hashlib.sha256(b"%d" % next(self._numbers)).hexdigest()[:20] + "_-Z"
        self.entries[item] = Entry(item, name, mime_type, None)
        self.change(item, parent=parent, content=content, **options)
        return item

    def change(self, item, *, logged=True, **values):
        """Set an entry's fields. Only the entry itself is logged, never what lies below it."""
        entry = self.entries[item]
        logs = self._logs_of(item)
        if entry.parent:
            del self.entries[entry.parent].children[item]
        for name, value in values.items():
            assert hasattr(entry, name)
            text = name == "content" and isinstance(value, str)
            setattr(entry, name, value.encode() if text else value)
        if entry.parent:
            self.entries[entry.parent].children[item] = entry
        entry.version += 1
        if logged:
            self._log(entry, logs | self._logs_of(item))

    def share(self, item, *shares):
        """An item has one permission of its own for each grantee."""
        each = (*self.entries[item].shares, *shares)
        self._reshare(item, tuple({(one.type, one.address.lower()): one for one in each}.values()))

    def unshare(self, item, share):
        self._reshare(item, tuple(one for one in self.entries[item].shares if one != share))

    def _reshare(self, item, shares):
        if set(shares) != set(self.entries[item].shares):
            self.change(item, shares=shares)

    def delete(self, item):
        entry = self.entries[item]
        self._log(entry, self._logs_of(item))
        if entry.parent:
            del self.entries[entry.parent].children[item]
        for gone in [entry, *self.below(item)]:
            del self.entries[gone.id]

    def below(self, item):
        for child in list(self.entries[item].children.values()):
            yield child
            yield from self.below(child.id)

    def lineage(self, item):
        while item in self.entries:
            yield self.entries[item]
            item = self.entries[item].parent

    def visible(self, item):
        for entry in self.lineage(item):
            if entry.shared or entry.closed or (entry.limited and entry.id != item):
                return entry.shared
        return False

    def in_trash(self, item):
        return any(entry.trashed for entry in self.lineage(item))

    def drive_of(self, item):
        return next((entry.id for entry in self.lineage(item) if entry.is_drive), None)

    def log_of(self, item):
        """A member's own log leaves its shared drives out."""
        drive = self.drive_of(item)
        return drive if drive and self.visible(drive) else USER_LOG

    def _logs_of(self, item):
        return {self.log_of(item)} if self.visible(item) else set()

    def _log(self, entry, logs):
        for log in logs | ({USER_LOG} if entry.is_drive else set()):
            self.logs[log].append((entry.id, entry.is_drive, next(self._numbers)))
