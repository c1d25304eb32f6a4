"""What a connector offers `sync`, and what it may ask of the index. Connectors know no SQL."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

from backscroll.records import END_OF_TIME, Platform, Record, Source


class StoredMessage(NamedTuple):
    id: str
    time_ms: int
    root_id: str | None
    once_hidden: bool = False  # by a plan's limit, and not seen since


class StoredFile(NamedTuple):
    id: str
    parent: str | None  # its Drive folder, or the message that it was uploaded with
    fingerprint: str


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


class Connector(Protocol):
    """One connection, for the length of one run. It may cache listings for that long."""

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


class Export(Protocol):
    """An export file or folder, open for reading."""

    platform: Platform

    def sources(self) -> list[Source]:
        """Its channels, private ones included. Never direct messages."""

    def read(self, wanted: frozenset[Source]) -> Iterator[tuple[Source | None, Record]]:
        """Stream the wanted channels' records, a thread's root before its replies where it can.

        Each other channel gets one `Skipped` with its count of messages. Records that belong to
        no channel, such as a `Failure` for a damaged line, come with None.
        """

    def close(self) -> None: ...
