"""The ability of a connector whose files have grants of their own."""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol, runtime_checkable

from backscroll.connectors.protocol import Inventory
from backscroll.records import Checkpoint, Failure, Grant, Source
from backscroll.text import some_of


class FileGrants(NamedTuple):
    file_id: str
    grants: Collection[Grant] | None  # inherited ones too; None if the platform will not say
    digest: str = ""  # changes with any change of its sharing, even one that grants nothing


class GrantsUnknown(NamedTuple):
    """A file's grants could not be read this time. It is denied, and asked for again."""

    file_id: str


GrantRecord = FileGrants | GrantsUnknown | Failure | Checkpoint


def unread_groups(addresses: list[str]) -> str:
    return (
        f"The members of {some_of(addresses)} cannot be read, so sharing with them grants nothing; "
        "see `groups_subject` in docs/drive.md."
    )


@runtime_checkable
class ReadsGrants(Protocol):
    def read_grants(
        self, source: Source, inventory: Inventory, cursor: object
    ) -> Iterator[GrantRecord]:
        """Yield the grants of the stored files that lack them, or may have changed since `cursor`.

        With no cursor, yield every stored file's. The last record is the next cursor.
        """

    def group_members(self, address: str) -> list[str] | None:
        """Return a group's principals at any depth, or None if we may not read them."""

    def check_grants(self, source: Source) -> list[str]:
        """For `doctor`: return warnings about the source's own sharing."""
