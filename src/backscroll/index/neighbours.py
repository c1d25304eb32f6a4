"""The chunks on either side of one. A search asks about a few, so nothing is loaded or kept."""

from typing import NamedTuple

from backscroll.chunking.conversation import PAUSE_MS
from backscroll.index.database import Database
from backscroll.index.units import FILE, STREAM


class Spot(NamedTuple):
    id: int
    source: int
    unit: str
    start_ms: int
    end_ms: int
    first_id: str
    offset: int
    locator: str | None


_SPOTS = f"SELECT {', '.join(Spot._fields)} FROM chunks WHERE"
_IN_CONVERSATION = (
    _SPOTS + " source = ?1 AND unit = ?2 AND start_ms {0}= ?3"
    " AND (start_ms, first_id, offset) {0} (?3, ?4, ?5)"
    " ORDER BY start_ms {1}, first_id {1}, offset {1} LIMIT ?6"
)
_AFTER, _BEFORE = _IN_CONVERSATION.format(">", "ASC"), _IN_CONVERSATION.format("<", "DESC")


def spot_of(database: Database, chunk_id: int) -> Spot:
    return Spot._make(database.rows(f"{_SPOTS} id = ?", (chunk_id,))[0])


def beside(
    database: Database, spot: Spot, count: int, *, back: bool = False, pause_ms: int = PAUSE_MS
) -> list[int]:
    """Up to `count` chunks, nearest first, until a longer pause or another page or section."""
    if spot.unit.startswith(FILE):
        # A file's chunks are stored in order, and finding them by offset would read them all.
        ids = [spot.id + (-step if back else step) for step in range(1, count + 1)]
        rows = [row for one in ids for row in database.rows(f"{_SPOTS} id = ?", (one,))]
    else:
        values = (spot.source, spot.unit, spot.start_ms, spot.first_id, spot.offset, count)
        rows = database.rows(_BEFORE if back else _AFTER, values)
    found = []
    for other in map(Spot._make, rows):
        if not (_joins(other, spot, pause_ms) if back else _joins(spot, other, pause_ms)):
            break
        found.append(other.id)
        spot = other
    return found


def _joins(first: Spot, second: Spot, pause_ms: int) -> bool:
    if (first.source, first.unit, first.locator) != (second.source, second.unit, second.locator):
        return False
    if first.unit.startswith(FILE):
        return first.id + 1 == second.id and first.offset < second.offset
    return first.unit != STREAM or second.start_ms - first.end_ms <= pause_ms
