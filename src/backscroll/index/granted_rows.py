"""Which rows of a catalog belong to files that a person is granted."""

import threading
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from backscroll.index.catalog import Catalog, Mask
from backscroll.index.department import Index
from backscroll.index.grants import GrantTable
from backscroll.index.scope import Granted

_lock = threading.Lock()
_latest: WeakKeyDictionary[Catalog, tuple[GrantTable, NDArray[np.int32]]] = WeakKeyDictionary()


def granted_rows(granted: Granted, sources: frozenset[int], index: Index, catalog: Catalog) -> Mask:
    """Return the rows of the granted files of these sources."""
    count, slots = granted.table.slot_count, granted.slots
    for source in granted.sources - sources:
        slots &= ~granted.table.source_slots[source]
    packed = np.frombuffer(slots.to_bytes(count // 8 + 1, "little"), np.uint8)
    is_granted = np.unpackbits(packed, bitorder="little").view(bool)
    return is_granted.take(_slot_of_row(granted.table, index, catalog))


def _slot_of_row(table: GrantTable, index: Index, catalog: Catalog) -> NDArray[np.int32]:
    with _lock:
        cached = _latest.get(catalog)
    if cached is not None and cached[0] is table:
        return cached[1]
    files = catalog.files(index)
    keys = np.fromiter(table.slot_of_file, np.intp)
    by_file = np.zeros(max(int(keys.max(initial=0)), int(files.max(initial=0))) + 1, np.int32)
    by_file[keys] = np.fromiter(table.slot_of_file.values(), np.int32)
    slots = by_file.take(files)
    with _lock:
        _latest[catalog] = table, slots
    return slots
