"""One read of one Drive source.

Folders are settled before files, so that a file is never offered under a path that `exclude`
would no longer match; removals come last, so that a file that only moved is not fetched again.
An absence from a listing, or a removal in the log of changes, is only a doubt, which a direct
question to Drive settles.
"""

import secrets
from collections import defaultdict, deque
from collections.abc import Generator, Iterator
from functools import partial
from typing import IO, NamedTuple

from backscroll.connectors.drive import content
from backscroll.connectors.drive.api import FOLDER, NOT_A_MEMBER, Api, Change, Changes, Item
from backscroll.connectors.drive.reshared import Reshared
from backscroll.connectors.drive.resource_keys import ResourceKeys
from backscroll.connectors.drive.transport import Refused
from backscroll.connectors.drive.tree import Node, Tree
from backscroll.connectors.protocol import Inventory, StoredFile
from backscroll.errors import AccessLost, BackscrollError, Unreadable
from backscroll.records import Checkpoint, Failure, File, Notice, Record, Removal

_DOUBT = "doubt:"
_UNREACHED = "their targets are gone, not shared or in another source"
_CONTENTS = "/(folder contents)"  # makes a limited folder's path one that `exclude` matches
_MAX_DESCENTS = 5  # a folder that moves during a walk can need another


class _Position(NamedTuple):
    pass_id: str
    drive_id: str | None  # the shared drive that held the root when the pass began
    log: str | None  # the shared drive whose changes are read; None for the account's own
    token: str
    others: list[str]  # the other sources' folders, which the pass left out


def open_root(api: Api, root_id: str) -> Item:
    """A lost folder can list as empty, so it is asked for by itself."""
    if (root := api.get(root_id)) and not root.limited:
        return root
    raise AccessLost(
        f"Drive folder {root_id} is deleted, in the trash or not shared; share it with the "
        "account that `backscroll doctor` names, and keep any `resourcekey` in its address."
    )


def start_of_log(api: Api, drive_id: str | None) -> tuple[str | None, str]:
    """Return the log that reports on a source, and its present end."""
    try:
        return drive_id, api.start_token(drive_id)
    except Refused as error:
        if drive_id is None or error.reason not in NOT_A_MEMBER:
            raise
        return None, api.start_token(None)  # only the folder was shared


def changes_since(api: Api, log: str | None, token: str, drive_id: str | None) -> Changes | None:
    """None when the log cannot say what changed."""
    try:
        changes = api.changes(token, log)
    except Refused as error:
        if error.status in (400, 404, 410) or error.reason in NOT_A_MEMBER:
            return None
        raise
    return None if changes is None or drive_id in changes.drive_ids else changes


class Reading:
    _position: _Position
    _reshared: Reshared

    def __init__(
        self, api: Api, root_id: str, inventory: Inventory, *, follow: bool, others: frozenset[str]
    ) -> None:
        self._api = api
        self._inventory = inventory
        self._follow = follow
        self._others = others
        self._tree = Tree(root_id, inventory)
        self._keys = ResourceKeys(api, inventory)
        self._doubts = {key.removeprefix(_DOUBT) for key in inventory.checkpoints(_DOUBT)}
        self._stored: dict[str, StoredFile] = {}
        self._stored_in: defaultdict[str | None, set[str]] = defaultdict(set)
        self._offered: set[str] = set()  # files that this round has yielded
        self._failed: set[str] = set()  # items that this round could not read
        self._vanished: set[str] = set()  # files that were gone when downloaded
        self._unconfirmed: set[str] = set()  # folders that may have left the source
        self._dead_shortcuts: set[str] = set()
        self._download_failed = False

    def records(self, *, full: bool) -> Iterator[Record]:
        try:
            yield from self._read(full=full)
        except AccessLost:
            yield Checkpoint(None)  # what was listed meanwhile may have been falsely empty
            raise

    def _read(self, *, full: bool) -> Iterator[Record]:
        root = self._check_root()
        self._reshared = Reshared(self._api, self._inventory, full=full)
        retries = {file.id for file in self._inventory.retries()}
        changes = None
        if not full and (saved := self._inventory.checkpoint()):
            self._position = _Position(*saved)
            same_others = self._position.others == sorted(self._others)
            if same_others and self._position.drive_id == root.drive_id:
                changes = self._changes()
        if changes is None:
            self._position = self._begin_pass(root)
            yield Checkpoint(list(self._position))
            yield from self._round({}, retries)
            changes = self._changes()  # those made during the walk
            if changes and changes.latest:
                yield from self._round(changes.latest, set())
        else:
            yield from self._round(changes.latest, retries)
        if changes:
            yield Checkpoint(list(self._position._replace(token=changes.next_token)))
        if unfollowed := len(self._dead_shortcuts):
            why = _UNREACHED if self._follow else "see follow_shortcuts"
            yield Notice(f"Shortcuts not followed: {unfollowed:,} ({why}).")

    def _check_root(self) -> Item:
        """Also how one item's failure is told from the whole source's, which raises here too."""
        return open_root(self._api, self._tree.root_id)

    def _begin_pass(self, root: Item) -> _Position:
        log, token = start_of_log(self._api, root.drive_id)
        return _Position(secrets.token_hex(4), root.drive_id, log, token, sorted(self._others))

    def _changes(self) -> Changes | None:
        position = self._position
        return changes_since(self._api, position.log, position.token, position.drive_id)

    def _round(self, changes: dict[str, Change], retries: set[str]) -> Iterator[Record]:
        self._stored_in.clear()
        for state in (self._offered, self._failed, self._vanished, self._unconfirmed):
            state.clear()
        self._stored = {file.id: file for file in self._inventory.files()}
        for file in self._stored.values():
            self._stored_in[file.parent].add(file.id)
        yield from map(self._tree.drop, self._others.intersection(self._tree.nodes))
        for item_id in changes:
            yield from self._apply_to_tree(item_id, changes)
        yield from self._walk(self._tree.root_id)
        yield from self._follow_shortcuts()

        stored = set[str]().union(*self._stored_in.values())
        leaving: dict[str, str | None] = {}  # each with the folder that it was last known in
        for item_id in dict.fromkeys([*changes, *sorted(self._doubts | retries)]):
            if item_id in self._offered:
                continue
            if item_id in self._failed:
                yield self._doubt(item_id)  # the log will not mention it again
                continue
            item = changes[item_id].item if item_id in changes else None
            would_leave = item_id in stored and not self._folder_of(item)
            if would_leave or item_id in self._doubts or item_id not in changes:
                item = yield from self._ask(item_id, item_id)
            if item and (folder_id := self._folder_of(item)):
                if self._unconfirmed.intersection(self._tree.lineage(folder_id)):
                    yield self._doubt(item_id)
                else:
                    yield from self._offer(item, folder_id)
            elif item_id in stored and item_id not in self._failed:
                leaving[item_id] = item.parent if item else None
            elif item_id not in self._failed:
                yield from self._settle(item_id)
            else:
                yield self._doubt(item_id)
        for parent, file_ids in self._stored_in.items():
            if not self._tree.holds(parent) or parent in self._dead_shortcuts:
                leaving = dict.fromkeys(file_ids - self._offered - self._failed, parent) | leaving
        yield from self._remove(leaving | dict.fromkeys(self._vanished))
        yield from self._tree.prune()
        targets = (node.target for node in self._tree.nodes.values())
        kept = {*self._tree.nodes, *targets, *self._doubts, *self._offered}
        kept |= stored.difference(leaving.keys() - self._doubts)
        yield from self._keys.keep_only(kept)
        yield from self._reshared.keep_only(kept)

    def _folder_of(self, item: Item | None) -> str | None:
        """The folder of this source in which the item is a file, if there is one."""
        if item and item.is_file and item.id not in self._others and self._tree.holds(item.parent):
            return item.parent
        return None

    def _apply_to_tree(self, item_id: str, changes: dict[str, Change]) -> Iterator[Record]:
        """One entry can take out a folder with all below it, so such an entry is checked first."""
        tree = self._tree
        item, time, malformed = changes[item_id]
        old = tree.nodes.get(item_id)
        parent = old.parent if old and not tree.is_shortcut(old.parent) else None
        stays = item and not item.is_file and tree.holds(item.parent)
        if malformed or (parent and not stays):
            item = yield from self._ask(item_id, self._path(item_id) if old else item_id)
            if item_id in self._failed:
                self._unconfirmed.add(item_id)
                if parent and parent in tree.nodes:  # the log will not mention it again
                    yield tree.mark_listed(parent, None)
                return
            changes[item_id] = Change(item, time)
        if old or (item and not item.is_file):
            yield from self._put_node(item_id, item, time)

    def _put_node(
        self, node_id: str, item: Item | None, changed_at: str | None = None
    ) -> Iterator[Record]:
        """Record where a folder or shortcut is now. Drive reports nothing of what is below it."""
        tree = self._tree
        old = tree.nodes.get(node_id)
        if node_id == tree.root_id:
            new = Node(None, "")
        elif (
            item and not item.is_file and item.parent in tree.nodes and node_id not in self._others
        ):
            new = Node(item.parent, item.name, item.target)
            yield from self._keys.save(item)
        else:
            if old and not tree.is_shortcut(old.parent):  # a target lies outside all along
                yield tree.drop(node_id)
            return
        if old is None or old[:3] != new[:3] or changed_at not in (None, old.changed_at):
            yield from tree.place(node_id, new._replace(changed_at=changed_at))

    def _walk(self, top: str) -> Iterator[Record]:
        """List every waiting folder from `top` down, parents first."""
        for _ in range(_MAX_DESCENTS):
            idle = True
            waiting = deque([top])
            while waiting:
                folder_id = waiting.popleft()
                if folder_id in self._failed or not self._tree.holds(folder_id):
                    continue
                if self._tree.is_shortcut(folder_id):
                    continue
                if self._tree.nodes[folder_id].listed_in == self._position.pass_id:
                    waiting += self._tree.children(folder_id)
                else:
                    idle = False
                    waiting += yield from self._list(folder_id)
            if idle:
                return
        yield self._failure(top, BackscrollError("Its folders keep moving; sync again."))

    def _list(self, folder_id: str) -> Generator[Record, None, list[str]]:
        """Returns the nodes that are surely in the folder."""
        tree = self._tree
        lineage = tree.lineage(folder_id)
        drive_id = None if any(map(tree.is_shortcut, lineage)) else self._position.log
        try:
            items, complete = self._api.children(folder_id, drive_id)
        except BackscrollError as error:
            self._check_root()
            if isinstance(error, Refused) and error.gone and self._api.get(folder_id) is None:
                yield tree.drop(folder_id)
            else:
                yield self._failure(folder_id, error)
            return []
        nodes = []
        for item in items:
            if item.id in self._others:
                continue
            if item.is_file:
                yield from self._offer(item, folder_id)
            elif item.id not in lineage:  # a shortcut can lead to a folder above itself
                nodes.append(item.id)
                yield from self._put_node(item.id, item._replace(parent=folder_id))
        if not complete:
            reason = "Drive listed only part of it, so nothing in it was removed; sync again."
            yield self._failure(folder_id, BackscrollError(reason))
            return nodes
        for file_id in sorted(self._stored_in[folder_id] - self._offered):
            yield self._doubt(file_id)
        for node_id in sorted(set(tree.children(folder_id)).difference(nodes)):
            found = yield from self._ask(node_id, self._path(node_id))
            if node_id in self._failed:
                self._failed.add(folder_id)
            else:
                yield from self._put_node(node_id, found)
        if folder_id in self._failed:
            return nodes
        yield tree.mark_listed(folder_id, self._position.pass_id)
        return tree.children(folder_id)

    def _follow_shortcuts(self) -> Iterator[Record]:
        """Targets are read afresh each time, since they may be in no log that we read."""
        tree = self._tree
        self._dead_shortcuts.clear()
        seen: set[str] = set()
        files: dict[str, tuple[Item, str]] = {}
        while waiting := sorted(
            (len(lineage), self._path(node_id), node_id, node.target)
            for node_id, node in tree.nodes.items()
            if node.target and node_id not in seen and (lineage := tree.lineage(node_id))
        ):
            for _, path, shortcut_id, target_id in waiting:
                seen.add(shortcut_id)
                if not tree.holds(shortcut_id):
                    continue
                target = (yield from self._ask(target_id, path)) if self._follow else None
                was_read = tree.children(shortcut_id) or self._stored_in.get(shortcut_id)
                if self._follow and was_read and not target and target_id not in self._failed:
                    target = yield from self._ask(target_id, path)  # no listing can confirm it
                if target_id in self._failed:
                    continue
                if target is None or self._in_other_source(target):
                    self._dead_shortcuts.add(shortcut_id)
                    yield from map(tree.drop, tree.children(shortcut_id))
                elif target.is_file:
                    yield from map(tree.drop, tree.children(shortcut_id))  # a limited folder's
                    files.setdefault(target_id, (target, shortcut_id))
                elif target.mime_type == FOLDER and (
                    not tree.holds(target_id) or tree.nodes[target_id].parent == shortcut_id
                ):
                    yield from tree.place(target_id, Node(shortcut_id, target.name))
                    yield from self._walk(target_id)
        for target, shortcut_id in files.values():
            if not tree.holds(target.parent) and tree.holds(shortcut_id):  # else it has a place
                yield from self._offer(target, shortcut_id)

    def _offer(self, item: Item, parent: str) -> Iterator[Record]:
        self._offered.add(item.id)
        yield from self._keys.save(item)
        fingerprint = yield from self._reshared.fingerprint(item, self._stored.get(item.id))
        yield File(
            id=item.id,
            path=self._tree.path(parent, item.name) + (_CONTENTS if item.limited else ""),
            fingerprint=fingerprint if item.can_download else "download forbidden",
            time_ms=item.time_ms,
            download=partial(self._download, item),
            size_bytes=item.size_bytes,
            author=item.author,
            url=item.url,
            parent=parent,
            export_suffix=content.export_suffix(item),
        )
        yield from self._settle(item.id)
        if self._download_failed:  # in an outage, stop rather than wait on every file in turn
            self._download_failed = False
            self._check_root()

    def _download(self, item: Item, out: IO[bytes]) -> None:
        try:
            content.download(self._api, item, out)
        except BackscrollError as error:
            self._download_failed = not isinstance(error, Unreadable)
            if isinstance(error, Refused) and error.gone and self._api.get(item.id) is None:
                self._vanished.add(item.id)
                raise Unreadable("forbidden", "deleted or unshared during the sync") from None
            raise

    def _remove(self, leaving: dict[str, str | None]) -> Iterator[Record]:
        if leaving:
            self._check_root()  # losing the root withdraws the source, which can be undone
        # After a failure the tree may lack folders, so it cannot say what lies outside.
        folders = set(leaving.values()) if self._failed else ()
        unsure = {folder for folder in folders if self._owner(folder) == self._tree.root_id}
        for file_id, folder_id in leaving.items():
            if folder_id in unsure:
                yield self._doubt(file_id)
            else:
                yield Removal("file", file_id)
                yield from self._settle(file_id)

    def _owner(self, item_id: str | None) -> str | None:
        """The folder of the nearest source at or above an item, asking Drive where need be."""
        seen = set()
        while item_id and item_id not in seen and item_id not in self._dead_shortcuts:
            if item_id in self._others:
                return item_id
            if self._tree.holds(item_id):
                return self._tree.root_id
            seen.add(item_id)
            item = self._api.get(item_id)
            item_id = item.parent if item else None
        return None

    def _in_other_source(self, target: Item) -> bool:
        others = self._others
        return bool(others) and (target.id in others or self._owner(target.parent) in others)

    def _ask(self, item_id: str, label: str) -> Generator[Record, None, Item | None]:
        """None means gone, unless the id is now among the failed."""
        try:
            return self._api.get(item_id)
        except BackscrollError as error:
            self._check_root()
            self._failed.add(item_id)
            yield Failure(label, str(error))
            return None

    def _failure(self, folder_id: str, error: BackscrollError) -> Failure:
        self._failed.add(folder_id)
        return Failure(self._path(folder_id), str(error))

    def _path(self, node_id: str) -> str:
        node = self._tree.nodes[node_id]
        return self._tree.path(node.parent, node.name) if node.parent else "/"

    def _doubt(self, file_id: str) -> Checkpoint:
        self._doubts.add(file_id)
        return Checkpoint(True, _DOUBT + file_id)

    def _settle(self, file_id: str) -> Iterator[Checkpoint]:
        if file_id in self._doubts:
            self._doubts.remove(file_id)
            yield Checkpoint(None, _DOUBT + file_id)
