"""The types that all parts share. Times are milliseconds since the epoch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Any, Literal, NamedTuple

END_OF_TIME = 2**62


@dataclass(frozen=True, slots=True)
class Source:
    """A channel, a Drive folder or a local folder, as its platform describes it now."""

    platform: str  # its name in the registry
    id: str  # survives a rename; empty where an export gives none
    name: str  # what follows the colon in `sources`, and what patterns match: `acme/dev`
    title: str  # what people see: `개발팀`
    link_base: str | None = None  # the start of its messages' permalinks: see `links`
    public: bool = False  # only a public channel can match a pattern
    # Archiving closed it to us, so `read` raises `SourceArchived`. This is not stored.
    archived: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        # The title is part of each chunk, whose text and hash must be the same in either store.
        if "\0" in self.title:
            object.__setattr__(self, "title", self.title.replace("\0", "\ufffd"))

    @property
    def current_id(self) -> str:
        """Slack may give a channel a new id, which its links show. `id` stays the first one."""
        if self.platform == "slack" and self.link_base:
            return self.link_base.rstrip("/").rpartition("/")[2]
        return self.id


class Author(NamedTuple):
    """Whoever a post shows as its writer. A webhook's chosen name goes in `full_name`."""

    id: str  # empty where an export gives none
    username: str
    full_name: str = ""
    nickname: str = ""
    own_bot: bool = False  # the bot account whose token we hold; never a webhook
    title: str = ""  # the job title in their profile

    @property
    def label(self) -> str:
        return self.full_name or self.nickname or self.username or "unknown"


@dataclass(frozen=True, slots=True)
class File:
    """A file as listed. `sync` alone decides whether `download` is ever called."""

    id: str  # the platform's id, or the path relative to a folder source
    path: str  # from the source's root, with `/`; an upload's is its name
    fingerprint: str  # changes whenever the content may have
    time_ms: int
    # Streams the content into an open file. Raises `Unreadable` if another try would not help,
    # else `BackscrollError`. It is called before the connector's next record is asked for.
    download: Callable[[IO[bytes]], None]
    size_bytes: int | None = None
    author: Author | None = None
    url: str | None = None
    parent: str | None = None  # its Drive folder; for an upload `sync` puts the message's id
    export_suffix: str = ""  # what a native Google file downloads as: `.md`, `.xlsx`
    hidden: bool = False  # a plan's limit hides it: whatever is stored of it stays
    gap: str = ""  # what `download` is known to leave out, for the list of partly read files


@dataclass(slots=True)
class Message:
    """A post in its current form, with mentions already turned into names."""

    id: str
    time_ms: int
    author: Author
    text: str
    root_id: str | None = None  # the thread's first post; None on that post itself
    files: tuple[File, ...] = ()  # all its uploads: stored ones missing here are removed
    edited_ms: int = 0  # orders the versions that two exports hold
    # The export had no id, so `id` and `root_id` are made up, the same on every reading.
    provisional: bool = False
    mentions: tuple[str, ...] = ()  # user names, each once, in order of first mention
    pinned: bool = False
    reactions: tuple[tuple[str, int], ...] = ()  # an emoji's short name and its count, sorted


@dataclass(frozen=True, slots=True)
class Removal:
    """The platform said that this item is gone. A message takes its uploads, not its replies."""

    kind: Literal["message", "file"]
    id: str
    # With these, the copy that an export without ids supplied, or will supply, goes too.
    time_ms: int | None = None
    username: str | None = None


@dataclass(frozen=True, slots=True)
class ListedMessages:
    """Within this range exactly `ids` exist, so `sync` may infer that the others are gone."""

    ids: frozenset[str]
    start_ms: int = 0  # inclusive
    end_ms: int = END_OF_TIME  # exclusive
    top_level_only: bool = False  # the listing says nothing of replies
    replies_to: str | None = None  # the listing is of this thread's replies alone


@dataclass(frozen=True, slots=True)
class ListedFiles:
    """The whole Drive or folder source holds exactly `ids`."""

    ids: frozenset[str]


@dataclass(frozen=True, slots=True)
class Horizon:
    """A plan's limit hides messages up to this time, so no absence there is a deletion.

    It lasts until the next `Horizon`; 0 says that nothing is hidden. The plan may erase what it
    hides, so a message that was once hidden stays until a read has shown it again.
    """

    hidden_until_ms: int


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A connector's own state, committed with the records before it. Never message text."""

    value: Any  # anything that JSON holds; None deletes the key
    key: str = ""


@dataclass(frozen=True, slots=True)
class Failure:
    """Part of a source could not be read this time. The connector must try it again next run."""

    item: str
    reason: str


@dataclass(frozen=True, slots=True)
class Notice:
    """What `status` should say of the source until its next sync. It fails nothing."""

    text: str


@dataclass(frozen=True, slots=True)
class Expected:
    """About how many messages or files this read will yield, for the time-left estimate."""

    items: int


@dataclass(frozen=True, slots=True)
class Skipped:
    """An export's record that is left out on purpose, so that every one is accounted for."""

    reason: str
    count: int = 1


Record = (
    Message
    | File
    | Removal
    | ListedMessages
    | ListedFiles
    | Horizon
    | Checkpoint
    | Failure
    | Notice
    | Expected
    | Skipped
)


ANYONE = "anyone"


class Grant(NamedTuple):
    """Leave to read a file."""

    principal: str  # `user:ADDRESS`, `group:ADDRESS`, `domain:NAME` or `ANYONE`, in lower case
    expires_ms: int = END_OF_TIME

    @property
    def to_group(self) -> bool:
        return self.principal.startswith("group:")

    @property
    def address(self) -> str:
        return self.principal.partition(":")[2]


class Section(NamedTuple):
    """A stretch of a document that has one place in it. Redacted sections are what is stored."""

    text: str  # paragraphs; in a table, one row a line
    locator: str | None = None  # `page 3`, `slide 2`, `sheet 재고`
    headings: tuple[str, ...] = ()
    table_header: str | None = None  # set, perhaps empty, on a table and on nothing else
    approximate: bool = False  # read by OCR


class Passage(NamedTuple):
    """A document's chunk. `context` and `body` are indexed; a hit shows `body`."""

    context: str  # the title and heading path
    body: str
    offset: int  # characters of section text before it: rises from one passage to the next
    locator: str | None
