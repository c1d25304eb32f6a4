"""One read of who may open a Drive source's files.

Drive lists inherited permissions with each file's own, so no inheritance is worked out here. A
folder is read at a time, since its listing spares asking about most of its files.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from backscroll.connectors.drive.api import Api, Sharing
from backscroll.connectors.drive.permissions import Permission, digest_of, grants_of
from backscroll.connectors.drive.reading import changes_since, open_root, start_of_log
from backscroll.connectors.drive.resource_keys import ResourceKeys
from backscroll.connectors.drive.tree import Tree
from backscroll.connectors.grants import FileGrants, GrantRecord, GrantsUnknown
from backscroll.connectors.protocol import Inventory, StoredFile
from backscroll.errors import BackscrollError
from backscroll.records import Checkpoint, Failure

FEWEST_LISTED = 3  # fewer of a folder's files are asked about one by one


class _Cursor(NamedTuple):
    log: str | None
    token: str
    root_state: str  # what is above the root is in no log, but shows in the root's own sharing


class SharingRead:
    def __init__(self, api: Api, root_id: str, inventory: Inventory) -> None:
        self._api = api
        self._tree = Tree(root_id, inventory)
        self._files = inventory.files()
        ResourceKeys(api, inventory)  # gives the stored keys to `api`
        self._drive_id = open_root(api, root_id).drive_id
        self._members_only = bool(self._drive_id and api.is_for_members_only(self._drive_id))
        self._permissions = {root_id: api.permissions(root_id)}  # of folders

    def records(self, saved: Any) -> Iterator[GrantRecord]:
        root = self._permissions[self._tree.root_id]
        state = f"{self._drive_id} {self._members_only} {root is not None and digest_of(root)}"
        cursor = _Cursor(*saved) if saved else None
        changes = None
        if cursor and cursor.root_state == state:
            changes = changes_since(self._api, cursor.log, cursor.token, self._drive_id)
        if cursor and changes:
            cursor = cursor._replace(token=changes.next_token)
        else:
            cursor = _Cursor(*start_of_log(self._api, self._drive_id), state)
        by_folder: defaultdict[str | None, list[StoredFile]] = defaultdict(list)
        for file in self._files:
            by_folder[file.parent].append(file)
        changed = set(changes.latest if changes else ())
        for folder_id, files in by_folder.items():
            lineage = self._tree.lineage(folder_id)
            whole = changes is None or not changed.isdisjoint(lineage)
            due = [one.id for one in files if whole or one.sharing is None or one.id in changed]
            yield from self._read_folder(lineage, due, cursor.log)
        yield Checkpoint(list(cursor))

    def _read_folder(
        self, lineage: list[str], file_ids: list[str], log: str | None
    ) -> Iterator[GrantRecord]:
        tree = self._tree
        elsewhere = any(map(tree.is_shortcut, lineage))
        listed: dict[str, Sharing] = {}
        if lineage and not tree.is_shortcut(lineage[0]) and len(file_ids) >= FEWEST_LISTED:
            try:
                listed = self._api.sharing_in(lineage[0], None if elsewhere else log)
            except BackscrollError:
                open_root(self._api, tree.root_id)  # raises in an outage
        for file_id in file_ids:
            try:
                sharing = listed.get(file_id)
                permissions = self._of_file(file_id, sharing, lineage[0] if lineage else "")
            except BackscrollError as error:
                open_root(self._api, tree.root_id)
                yield GrantsUnknown(file_id)
                yield Failure(file_id, f"Its sharing could not be read. {error}")
                continue
            if permissions is None:
                yield FileGrants(file_id, None)
            else:
                grants = grants_of(permissions, members_only=self._members_only and not elsewhere)
                yield FileGrants(file_id, grants, digest_of(permissions))

    def _of_file(
        self, file_id: str, sharing: Sharing | None, folder_id: str
    ) -> list[Permission] | None:
        if sharing is None:
            return self._api.permissions(file_id)
        if sharing.permissions is not None:
            return sharing.permissions
        if sharing.only_inherits and (inherited := self._of_folder(folder_id)) is not None:
            return inherited
        if sharing.view_only and self._of_folder(folder_id) is None:
            return None  # Drive refused a viewer the folder's, and would refuse each file's
        return self._api.permissions(file_id)

    def _of_folder(self, folder_id: str) -> list[Permission] | None:
        if folder_id not in self._permissions:
            self._permissions[folder_id] = self._api.permissions(folder_id)
        return self._permissions[folder_id]
