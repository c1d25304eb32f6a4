"""Sources whose platform changed their id, as Slack does when a private channel is shared.

Such a source keeps the id that it was first known by, so its history, refs, bindings and forget
rules all still apply. `Source.current_id` gives the one that the platform uses.
"""

from dataclasses import replace

from backscroll.connectors.protocol import Connector, FollowsIds
from backscroll.records import Source
from backscroll.sync.batch import IndexInventory
from backscroll.sync.placing import stored_sources
from backscroll.sync.writer import Writer


class MovedIds:
    def __init__(self, first_ids: dict[str, str]) -> None:
        self._first = first_ids
        self._current = {first: later for later, first in first_ids.items()}
        self._followed: set[str] = set()

    def current(self, source_id: str) -> str:
        return self._current.get(source_id, source_id)

    def as_first_known(self, source: Source) -> Source:
        first_id = self._first.get(source.id)
        return replace(source, id=first_id) if first_id else source

    def follow(self, writer: Writer, connection: str, connector: Connector) -> None:
        """Look for new ids once, before an entry can take one for a new source."""
        if connection in self._followed or not isinstance(connector, FollowsIds):
            return
        known: dict[str, tuple[str, IndexInventory | None]] = {
            source_id: ("", None)  # a forgotten source has only its binding
            for entry, ids in writer.store.ledger.bindings().items()
            if entry.startswith(f"{connection}:")
            for source_id in ids
        }
        stored = {
            row.source.id: (row.source.name, IndexInventory(index, row.key))
            for index, row in stored_sources(writer)
            if row.connection == connection
        }
        for first_id, (name, inventory) in (known | stored).items():
            new_id = connector.new_id(self.current(first_id), name, inventory)
            if new_id and new_id not in stored:
                self._first[new_id], self._current[first_id] = first_id, new_id
                writer.store.ledger.save_first_ids(self._first)
                writer.report.warn(f"{connection}:{name or first_id} has the new id {new_id}.")
        self._followed.add(connection)
