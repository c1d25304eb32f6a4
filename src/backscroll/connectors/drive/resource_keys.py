"""The resource keys of one source's items, one checkpoint each.

Asked for a link-shared item without its key, Drive answers as it does for a deleted one. So the
keys must outlive the listing that gave them.
"""

from collections.abc import Iterator

from backscroll.connectors.drive.api import Api, Item
from backscroll.connectors.protocol import Inventory
from backscroll.records import Checkpoint

_PREFIX = "key:"


class ResourceKeys:
    def __init__(self, api: Api, inventory: Inventory) -> None:
        self._api = api
        saved = inventory.checkpoints(_PREFIX)
        self._saved: dict[str, str] = {name.removeprefix(_PREFIX): saved[name] for name in saved}
        api.resource_keys = self._saved | api.resource_keys

    def save(self, item: Item) -> Iterator[Checkpoint]:
        """Record the item's key, and its target's if it is a shortcut."""
        for item_id in filter(None, (item.id, item.target)):
            if (key := self._api.resource_keys.get(item_id)) and key != self._saved.get(item_id):
                self._saved[item_id] = key
                yield Checkpoint(key, _PREFIX + item_id)

    def keep_only(self, item_ids: set[str | None]) -> Iterator[Checkpoint]:
        for item_id in sorted(self._saved.keys() - item_ids):
            del self._saved[item_id]
            yield Checkpoint(None, _PREFIX + item_id)
