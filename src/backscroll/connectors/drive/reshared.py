"""Telling a change of sharing from an edit, both of which raise a native file's version."""

from collections.abc import Generator, Iterator

from backscroll.connectors.drive.api import Api, Item
from backscroll.connectors.drive.permissions import digest_of
from backscroll.connectors.protocol import Inventory, StoredFile
from backscroll.errors import BackscrollError
from backscroll.records import Checkpoint

_PREFIX = "reshared:"


class Reshared:
    """Spares an export where the sharing has changed and the time of modification has not.

    The stored fingerprint stays that of the last export, so a full read exports the file again.
    """

    def __init__(self, api: Api, inventory: Inventory, *, full: bool) -> None:
        self._api = api
        self._full = full
        saved = inventory.checkpoints(_PREFIX)
        self._spared: dict[str, str] = {key.removeprefix(_PREFIX): saved[key] for key in saved}

    def fingerprint(
        self, item: Item, stored: StoredFile | None
    ) -> Generator[Checkpoint, None, str]:
        if stored and not self._full and item.differs_only_in_version(stored.fingerprint):
            if self._spared.get(item.id) == item.revision:
                return stored.fingerprint
            if stored.sharing and self._sharing(item.id) not in (None, stored.sharing):
                self._spared[item.id] = item.revision
                yield Checkpoint(item.revision, _PREFIX + item.id)
                return stored.fingerprint
        if self._spared.pop(item.id, None):
            yield Checkpoint(None, _PREFIX + item.id)
        return item.revision

    def keep_only(self, item_ids: set[str | None]) -> Iterator[Checkpoint]:
        for item_id in sorted(self._spared.keys() - item_ids):
            del self._spared[item_id]
            yield Checkpoint(None, _PREFIX + item_id)

    def _sharing(self, item_id: str) -> str | None:
        try:
            permissions = self._api.permissions(item_id)
        except BackscrollError:
            return None
        return None if permissions is None else digest_of(permissions)
