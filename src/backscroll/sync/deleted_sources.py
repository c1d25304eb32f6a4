"""Erasing a source that its platform has deleted for good."""

from collections.abc import Iterable
from shlex import quote

from backscroll.errors import BackscrollError
from backscroll.index.department import Index
from backscroll.index.messages import Origin
from backscroll.index.sources import SourceRow
from backscroll.scope.identities import ItemKeys
from backscroll.sync.context import Run
from backscroll.sync.placing import Held
from backscroll.sync.reading import GUARDED_REMOVALS


def erase_deleted(run: Run, deleted: Iterable[Held], *, allow_removal: bool) -> None:
    """Erase each source, unless the mass-removal guard holds it back. It is withdrawn already."""
    for index, row in deleted:
        with run.contained(index.department, row.label):
            # A restored or mistaken server answers just as it does for a deleted channel.
            most = max(index.messages.count(row.key), index.files.count(row.key))
            items = index.item_count(row.key)
            if most >= GUARDED_REMOVALS and not allow_removal:
                raise BackscrollError(
                    f"It was permanently deleted, so its {items:,} items are withdrawn from "
                    f"search; run `backscroll backfill {quote(row.label)} --allow-removal` to "
                    "erase them."
                )
            _bury_messages(run, index, row)
            run.editor(index, row).remove_source()
            run.report.begin(index.department, row.label).removed = items
            run.report.warn(f"{row.label} was permanently deleted, so it is erased.")


def _bury_messages(run: Run, index: Index, row: SourceRow) -> None:
    """Write tombstones, so that an old export does not bring the messages back."""
    keys, authors = ItemKeys(row.handle, row.source), index.authors.of(row.key)
    run.store.ledger.bury(
        [
            key
            for message in index.messages.scan(row.key)
            for key in keys.of_message(
                message.id,
                message.time_ms,
                authors[message.author].username,
                provisional=message.origin == Origin.PROVISIONAL,
            )
        ]
    )
