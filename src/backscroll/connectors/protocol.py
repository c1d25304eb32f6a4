"""What a connector offers `sync`, and what it may ask of the index. Connectors know no SQL."""

import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from backscroll.errors import UsageError
from backscroll.records import END_OF_TIME, ListedMessages, Record, Source
from backscroll.scope.viewer import Account, Channel


class StoredMessage(NamedTuple):
    id: str
    time_ms: int
    root_id: str | None
    once_hidden: bool = False  # by a plan's limit, and not seen since


class StoredFile(NamedTuple):
    id: str
    parent: str | None  # its Drive folder, or the message that it was uploaded with
    fingerprint: str
    sharing: str | None = None  # the digest that came with its grants, if any are stored


class Inventory(Protocol):
    """What is stored of one source, including every record that this read has yielded so far."""

    def checkpoint(self, key: str = "") -> Any:
        """The last value saved under `key`, or None."""

    def checkpoints(self, prefix: str) -> dict[str, Any]:
        """Every saved key that starts with `prefix`."""

    def message(self, message_id: str) -> StoredMessage | None:
        """The message, however it came."""

    def messages(self, start_ms: int = 0, end_ms: int = END_OF_TIME) -> list[StoredMessage]:
        """Those that came by API in this half-open range, oldest first."""

    def replies(self, root_id: str) -> list[StoredMessage]:
        """A thread's replies, however they came."""

    def files(self) -> list[StoredFile]:
        """Every file, skipped and failed ones included. Excluded ones are not stored."""

    def retries(self) -> list[StoredFile]:
        """Files whose last download failed. Every read yields them again, or their removal."""


def listings_without(inventory: Inventory, gone: Collection[str]) -> Iterator[ListedMessages]:
    """Report stored messages as absent. Unlike a `Removal`, that meets the mass-removal guard."""
    for time_ms in sorted({each.time_ms for each in map(inventory.message, gone) if each}):
        ids = frozenset(each.id for each in inventory.messages(time_ms, time_ms + 1))
        yield ListedMessages(ids.difference(gone), time_ms, time_ms + 1)


class Connector(Protocol):
    """One connection. It may cache listings for its whole life, unless it `Watches`."""

    def resolve(self, path: str) -> list[Source]:
        """The sources that the part after the colon in `sources` stands for.

        A name, id, URL or display name gives exactly one, or raises `AccessLost`. A pattern gives
        the readable public channels that match. Any other trouble raises `BackscrollError`.
        """

    def read(self, source: Source, inventory: Inventory, *, full: bool) -> Iterator[Record]:
        """Yield what changed, or everything when `full` is set or there is no checkpoint.

        A `full` read starts afresh, and its first `Checkpoint` records that a pass is under way.
        Any other read finishes such a pass, then catches up. Yielding an unchanged item is
        harmless. A failed page raises, and is never passed off as an empty one.
        """

    def available(self) -> list[Source]:
        """What could be named in `sources`, for `init`. Never direct messages."""

    def check(self) -> str:
        """For `doctor`: who we are to the platform. Raises if credentials or scopes fall short."""

    def close(self) -> None: ...


@runtime_checkable
class FollowsIds(Protocol):
    """A connector whose platform may change a source's id."""

    def new_id(self, old_id: str, name: str, inventory: Inventory | None) -> str | None:
        """The id that has replaced `old_id`, if one surely has. A reused name is not enough."""


@dataclass(frozen=True, slots=True)
class Connected:
    """Events arrive from here on. A `Gap` follows unless the platform replays what was missed."""


@dataclass(frozen=True, slots=True)
class Disconnected:
    """No events arrive until the next `Connected`. It repeats for each try that fails."""

    reason: str  # the cause, then the remedy


@dataclass(frozen=True, slots=True)
class Gap:
    """Events of any kind may have been lost before this one, so everything must be caught up."""


@dataclass(frozen=True, slots=True)
class ItemChanged:
    """A message was posted, edited, deleted, pinned or reacted to."""

    source_id: str  # as `Source.current_id` gives it
    item_id: str
    thread_id: str | None = None  # its thread's first post, if it is known to be a reply


@dataclass(frozen=True, slots=True)
class UploadChanged:
    """An upload changed or was deleted, and the platform does not say which messages hold it."""

    file_id: str


@dataclass(frozen=True, slots=True)
class SourceChanged:
    """A source was made, renamed, archived, made private, joined, left or given a new id."""

    source_id: str | None = None  # None: any may have. After a change of id, the old one


@dataclass(frozen=True, slots=True)
class MembersChanged:
    """A person joined or left a source, or their account changed. None stands for any."""

    source_id: str | None = None
    user_id: str | None = None


Event = (
    Connected | Disconnected | Gap | ItemChanged | UploadChanged | SourceChanged | MembersChanged
)


class NotWatched(UsageError):
    """A connection was not set up for events, which is no fault: it is polled."""


@runtime_checkable
class Watches(Protocol):
    """A connector that hears of changes. It can be kept for days, since its caches expire.

    One thread may run `watch` while one other calls the remaining methods. Whatever an event
    outdates is not served from this connector's caches once that event has been yielded.
    """

    def watch(self, stop: threading.Event) -> Iterator[Event]:
        """Yield events until `stop` is set, and then end within a second.

        It reconnects by itself, with back-off, and reports trouble as `Disconnected`. The first
        `Connected` is always followed by a `Gap`. Events hold no text, may repeat or come out of
        order, and may name sources that are not configured. Raises `UsageError`, such as
        `NotWatched`, at once if the connection's settings allow no events. It is then polled.
        """

    def covers(self, source: Source) -> bool:
        """Whether this source's changes come as events while connected. If not, poll it."""


@runtime_checkable
class ChecksEvents(Protocol):
    """A connector that `Watches`, and can try that out without taking events from `serve`."""

    def check_events(self) -> list[str]:
        """For `doctor`: connect for a moment, and return any warnings. Raises if it cannot."""


@runtime_checkable
class ReadsItems(Protocol):
    """A connector that can read single messages and threads."""

    def read_items(
        self,
        source: Source,
        inventory: Inventory,
        items: Mapping[str, str | None],
        threads: Collection[str] = (),
    ) -> Iterator[Record]:
        """Yield the present state of some messages, and of whole threads, as `read` would.

        `items` maps a message's id to its thread's, or to None. `threads` holds the id of any
        message of each thread. Give all that is due in one call, which shares requests. Only what
        the platform confirms to be gone is removed. What stays in doubt gives a `Failure`. No
        cursor moves, though other checkpoints may be yielded. Raises as `read` does.
        """


@runtime_checkable
class LocatesItems(Protocol):
    """A connector whose permalinks do not name their source."""

    def locate(self, item_id: str) -> str | None:
        """The id of the source that holds a message, or None if it is absent or closed to us."""


class Members(Protocol):
    """A platform's people and channels, as they are now. It answers or raises; it never guesses.

    One thread calls it at a time, under a deadline, so it neither retries nor waits out a rate
    limit. It is also a `ListsOwnChannels` or a `ListsChannelMembers`.
    """

    def is_id(self, written: str) -> bool:
        """Whether it has the shape of an account's id. This makes no request."""

    def account(self, written: str) -> Account | None:
        """The account with this id, user name or e-mail address, or None if there is none."""

    def channels(self) -> Mapping[str, Channel]:
        """Every channel that the token can see, by `Source.current_id`. Never direct messages."""

    def check(self) -> list[str]:
        """For `doctor`: warnings about matching its people by e-mail address."""

    def close(self) -> None: ...


@runtime_checkable
class ListsOwnChannels(Protocol):
    def channels_of(self, account: Account) -> frozenset[str]:
        """The ids of the channels that this person is in."""


class ListsChannelMembers(Protocol):
    """Both methods raise `AccessLost` if the token may not ask about that channel."""

    def members_of(self, channel_id: str) -> frozenset[str] | None:
        """The ids of all its members, or None if one request cannot give them."""

    def is_member(self, channel_id: str, account_id: str) -> bool: ...


@runtime_checkable
class KnowsMembers(Protocol):
    """A connector whose platform can say who may read what."""

    def members(self) -> Members:
        """Open a client of its own, which outlives this connector. This makes no request."""


class Export(Protocol):
    """An export file or folder, open for reading."""

    platform: str

    def sources(self) -> list[Source]:
        """Its channels, private ones included. Never direct messages."""

    def read(self, wanted: frozenset[Source]) -> Iterator[tuple[Source | None, Record]]:
        """Stream the wanted channels' records, a thread's root before its replies where it can.

        Each other channel gets one `Skipped` with its count of messages. Records that belong to
        no channel, such as a `Failure` for a damaged line, come with None.
        """

    def close(self) -> None: ...
