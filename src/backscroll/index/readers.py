"""What the readers of one site share: a pool of connections, and each department's catalog.

A call borrows connections of its own, so it holds no lock while it reads.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from backscroll.errors import StorageError
from backscroll.index.candidates import ScopedIndex
from backscroll.index.department import Index
from backscroll.index.grants import GrantTable
from backscroll.index.scope import Scope
from backscroll.index.store import Storage, Store
from backscroll.index.vectors import Vectors

if TYPE_CHECKING:
    from backscroll.index.catalog import Catalog, LiveCatalog
    from backscroll.index.samples import Samples
    from backscroll.index.scoped import ScopeArrays

MOST_IDLE_STORES = 2  # for each department
MOST_SCOPES = 16
ASIDE_CACHE_KB = 200  # of a connection that reads only vectors, and each of them once
LOADED_IN_A_SNAPSHOT = 16_384  # vectors; a longer snapshot would hold up a writer's erasing


class Readers:
    """Safe to share between threads."""

    def __init__(self, storage: Storage, *, background: bool = False) -> None:
        """With `background`, a search does not wait for many vectors to be loaded."""
        self.storage = storage
        self._background = background
        self._lock = threading.Lock()  # of the collections below; never held while reading
        self._idle: defaultdict[str, list[Store]] = defaultdict(list)
        self._catalogs: dict[str, LiveCatalog] = {}
        self._arrays: dict[Scope, ScopeArrays] = {}
        self._grants: dict[str, GrantTable] = {}
        self._samples: Samples | None = None
        self._loaders: dict[str, threading.Thread] = {}
        self._failed: set[str] = set()
        self._closed = False

    @contextmanager
    def borrow(self, department: str) -> Iterator[Store]:
        """Lend a store to one call on behalf of a department."""
        with self._lock:
            idle = self._idle[department]
            store = idle.pop() if idle else self.storage.open("read")
        try:
            yield store
        finally:
            with self._lock:
                if kept := not self._closed and len(idle) < MOST_IDLE_STORES:
                    idle.append(store)
            if not kept:
                store.close()

    def grant_table(self, index: Index) -> GrantTable:
        """Return a department's grants as of the index's snapshot."""
        table = self._grants.get(index.department)
        if table is None or table.version != index.grants.version:
            table = self._grants[index.department] = index.grants.table()
        return table

    def scoped(self, scope: Scope, indexes: Sequence[Index]) -> ScopedIndex:
        """Open a scope, given each of its departments' index inside a snapshot."""
        from backscroll.index.samples import Samples  # NumPy loads slowly
        from backscroll.index.scoped import ArrayScope, ScopeArrays

        samples = self._samples = self._samples or Samples()
        catalogs = list(map(self._catalog, indexes))
        arrays = self._arrays.get(scope)
        if arrays is None or arrays.catalogs != catalogs:
            arrays = ScopeArrays(scope, indexes, catalogs)
            self._remember(scope, arrays)
        load_later = self.load_later if self._background else None
        return ArrayScope(indexes, arrays, samples, load_later, self._aside)

    @contextmanager
    def _aside(self, index: Index) -> Iterator[Vectors]:
        """Lend an index's vectors on another connection. A key never means another vector there."""
        with self.borrow(f"{index.department}/vectors") as store:
            other = store.index(index.department)
            if other.identity != index.identity:
                raise StorageError(f"{index.database.name} was replaced; search again.")
            other.database.limit_cache(ASIDE_CACHE_KB)
            with other.snapshot():
                yield other.vectors

    def _remember(self, scope: Scope, arrays: ScopeArrays) -> None:
        with self._lock:
            latest = [live.latest for live in self._catalogs.values()]
            # Those of an earlier commit would keep its columns in memory.
            kept = [
                (other, held)
                for other, held in self._arrays.items()
                if all(catalog in latest for catalog in held.catalogs)
            ]
            self._arrays = dict([*kept[1 - MOST_SCOPES :], (scope, arrays)])

    def _catalog(self, index: Index) -> Catalog:
        from backscroll.index.catalog import LiveCatalog

        with self._lock:
            if (live := self._catalogs.get(index.department)) is None:
                live = self._catalogs[index.department] = LiveCatalog()
        return live.of(index)

    def load_later(self, department: str) -> bool:
        """Have a department's vectors loaded. Return False if the last try failed."""
        with self._lock:
            if department in self._failed:
                self._failed.remove(department)
                return False  # the search then loads them itself, and reports the trouble
            running = self._loaders.get(department)
            if not self._closed and not (running and running.is_alive()):
                thread = threading.Thread(target=self.load, args=(department,), daemon=True)
                self._loaders[department] = thread
                thread.start()
        return True

    def load(self, department: str, *, vectors: bool = True) -> None:
        """Load what searching a department needs. A search will report any trouble."""
        try:
            with self.borrow(department) as store:
                while not self._closed and self._load_some(store.index(department), vectors):
                    pass
        except StorageError:
            self._failed.add(department)

    def _load_some(self, index: Index, vectors: bool) -> bool:
        vectors = vectors and index.vectors.graph is None
        with index.snapshot():
            catalog = self._catalog(index)
            rows = catalog.unloaded(catalog.columns.present & (catalog.columns.vector_keys > 0))
            if vectors:
                catalog.load_signs(index, rows[:LOADED_IN_A_SNAPSHOT])
            return vectors and len(rows) > LOADED_IN_A_SNAPSHOT

    def close(self) -> None:
        with self._lock:
            self._closed = True
            stores = [store for idle in self._idle.values() for store in idle]
            self._idle.clear()
        for loader in self._loaders.values():
            loader.join()
        for store in stores:
            store.close()
