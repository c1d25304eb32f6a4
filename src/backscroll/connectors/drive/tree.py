"""A source's folders and shortcuts, one checkpoint each.

The tree is also the queue of work: a folder not yet listed in the current pass waits to be, so a
walk that is cut short resumes where it stopped.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from backscroll.connectors.protocol import Inventory
from backscroll.records import Checkpoint

_PREFIX = "folder:"


class Node(NamedTuple):
    parent: str | None  # a folder, or the shortcut that leads here; None on the root
    name: str
    target: str | None = None  # set on a shortcut
    listed_in: str | None = None  # the pass that last listed all its children
    changed_at: str | None = None  # the time of the last change applied, to know one replayed


class Tree:
    """Whatever changes it yields the checkpoints that record the change."""

    def __init__(self, root_id: str, inventory: Inventory) -> None:
        self.root_id = root_id
        saved = inventory.checkpoints(_PREFIX)
        self.nodes = {root_id: Node(None, "")}
        self.nodes |= {key.removeprefix(_PREFIX): Node(*value) for key, value in saved.items()}
        self._children: defaultdict[str | None, set[str]] = defaultdict(set)
        for node_id, node in self.nodes.items():
            self._children[node.parent].add(node_id)

    def children(self, node_id: str) -> list[str]:
        return sorted(self._children.get(node_id, ()))

    def lineage(self, node_id: str | None) -> list[str]:
        """From the node up to the root, or nothing if it does not lead there."""
        chain: list[str] = []
        while node_id in self.nodes and node_id not in chain:
            chain.append(node_id)
            if node_id == self.root_id:
                return chain
            node_id = self.nodes[node_id].parent
        return []

    def holds(self, node_id: str | None) -> bool:
        return bool(self.lineage(node_id))

    def is_shortcut(self, node_id: str | None) -> bool:
        return node_id in self.nodes and self.nodes[node_id].target is not None

    def path(self, parent: str, name: str) -> str:
        """A shortcut adds no name, so its target goes by its own, which `exclude` may know."""
        above = (self.nodes[node_id] for node_id in reversed(self.lineage(parent)[:-1]))
        names = [*(node.name for node in above if node.target is None), name]
        return "/".join(name.replace("/", "／") for name in names)

    def place(self, node_id: str, node: Node) -> Iterator[Checkpoint]:
        """Put a node here, and have all below it listed again: paths or access may differ."""
        waiting, seen = self.children(node_id), {node_id}
        while waiting:
            if (below := waiting.pop()) not in seen:
                seen.add(below)
                waiting += self.children(below)
                if self.nodes[below].listed_in:
                    yield self.mark_listed(below, None)
        yield self._save(node_id, node)  # last, so that a replay redoes a half-made change

    def mark_listed(self, node_id: str, pass_id: str | None) -> Checkpoint:
        return self._save(node_id, self.nodes[node_id]._replace(listed_in=pass_id))

    def drop(self, node_id: str) -> Checkpoint:
        """What was below it stays, cut off, until `prune`."""
        self._children[self.nodes.pop(node_id).parent].discard(node_id)
        return Checkpoint(None, _PREFIX + node_id)

    def prune(self) -> Iterator[Checkpoint]:
        for node_id in [node_id for node_id in self.nodes if not self.holds(node_id)]:
            yield self.drop(node_id)

    def _save(self, node_id: str, node: Node) -> Checkpoint:
        if node_id in self.nodes:
            self._children[self.nodes[node_id].parent].discard(node_id)
        self.nodes[node_id] = node
        self._children[node.parent].add(node_id)
        return Checkpoint(list(node), _PREFIX + node_id)
