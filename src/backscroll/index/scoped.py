"""`ScopedIndex` for either store: the chunks of all its departments as one array."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial, reduce
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backscroll.clock import DAY_MS
from backscroll.index.candidates import (
    ChunkKey,
    Filters,
    Items,
    KeywordQuery,
    Neighbours,
    QueryVector,
    Related,
    Sought,
    Subject,
    VectorState,
)
from backscroll.index.catalog import Catalog, Mask, Postings, Rows
from backscroll.index.chunks import Chunk, Kind, chunk_text
from backscroll.index.department import Index
from backscroll.index.filters import Conditions
from backscroll.index.granted_rows import granted_rows
from backscroll.index.graph_leg import GraphLeg
from backscroll.index.items import ItemFinder
from backscroll.index.matches import ArrayMatches, shared_rows, unit_rows
from backscroll.index.nearest import ReadVectors, VectorLeg
from backscroll.index.related import find_related
from backscroll.index.samples import Sample, Samples
from backscroll.index.scope import DepartmentScope, Scope
from backscroll.index.vectors import Vectors
from backscroll.index.vocabulary import Pattern, walk
from backscroll.tuples import made

SAMPLE_VECTORS = 512  # agreement falls as this grows, and ranking's constants go with it
MOST_LOADED_IN_A_SEARCH = 20_000  # vectors; a service loads more than that in the background
MANY_TERMS = 50  # so many are mostly close spellings, which occur nowhere


class ScopeArrays:
    """What follows from a scope and its catalogs alone, and so serves until the next commit."""

    def __init__(self, scope: Scope, indexes: Sequence[Index], catalogs: list[Catalog]) -> None:
        self.scope = scope
        self.catalogs = catalogs
        self.starts = [0, *accumulate(map(len, catalogs))]
        self.visible: Mask = join(list(map(_visible, scope, indexes, catalogs)), bool)
        self.count = int(np.count_nonzero(self.visible))
        self.lengths = join([one.columns.lengths for one in catalogs], np.uint16)
        total = int((self.lengths * self.visible).sum(dtype=np.int64))
        self.mean_length = total / self.count if total else 1.0
        self.ids = join([one.columns.ids for one in catalogs], np.uint32)
        self.kinds = join([one.columns.kinds for one in catalogs], np.int8)
        self.ends_ms = join([one.columns.ends_ms for one in catalogs], np.int64)
        # A bot's answers rank only when that bot is asked for by name.
        self.unfiltered: Mask = self.visible & (self.kinds != int(Kind.BOT_ANSWER))
        self.embedded: dict[tuple[str, int], Mask] = {}
        self.sample: Sample | None = None
        self.sample_rows: Rows = np.empty(0, np.intp)


def join(arrays: Sequence[NDArray[Any]], kind: type[Any]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.empty(0, kind), *arrays])


def _visible(scope: DepartmentScope, index: Index, catalog: Catalog) -> Mask:
    sources = catalog.columns.sources
    is_open = np.zeros(max(int(sources.max(initial=0)), *scope.sources, 0) + 1, bool)
    granted = scope.hidden.granted
    is_open[list(scope.sources - granted.sources if granted else scope.sources)] = True
    visible: Mask = is_open.take(sources)
    if granted:
        visible |= granted_rows(granted, scope.sources, index, catalog)
    visible &= catalog.columns.present
    if scope.hidden.messages or scope.hidden.files:
        visible[catalog.rows_of(index.chunks.showing(scope.hidden))] = False
    return visible


def _settled(chunks: Mask, ends_ms: NDArray[np.int64]) -> Mask:
    """Leave out the latest day, unless it is most of them, so that new posts change no sample."""
    latest_ms = int(ends_ms.max(where=chunks, initial=0))
    earlier: Mask = chunks & (ends_ms < latest_ms - latest_ms % DAY_MS)
    return earlier if 2 * np.count_nonzero(earlier) > np.count_nonzero(chunks) else chunks


class Part(NamedTuple):
    """One department's stretch of the arrays."""

    reader: Index
    catalog: Catalog
    start: int
    stop: int

    def own(self, rows: Rows) -> Mask:
        return (rows >= self.start) & (rows < self.stop)

    def vector_keys(self, own_rows: Rows) -> NDArray[np.uint32]:
        return self.catalog.columns.vector_keys.take(own_rows - self.start)


class ArrayScope:
    """Serves one call, on one thread, inside its snapshots."""

    def __init__(
        self,
        indexes: Sequence[Index],
        arrays: ScopeArrays,
        samples: Samples,
        load_later: Callable[[str], bool] | None,
        aside: Callable[[Index], AbstractContextManager[Vectors]],
    ) -> None:
        """`load_later` has a department's vectors loaded in the background.

        `aside` lends an index's vectors on a connection that another thread can use.
        """
        self.arrays = arrays
        self.parts = list(map(Part, indexes, arrays.catalogs, arrays.starts, arrays.starts[1:]))
        self._samples = samples
        self._load_later = load_later
        self._postings: dict[str, Postings] = {}
        self._aside = aside
        self._vector_leg: VectorLeg | None = None
        self._holding: dict[frozenset[str], Mask] = {}

    @cached_property
    def _by_department(self) -> Mapping[str, Part]:
        return {part.reader.department: part for part in self.parts}

    @property
    def _has_graph(self) -> bool:
        return any(part.reader.vectors.graph for part in self.parts)

    @property
    def chunk_count(self) -> int:
        return self.arrays.count

    @property
    def terms_are_current(self) -> bool:
        return all(part.catalog.terms_are_current for part in self.parts)

    def frequencies(self, terms: Sequence[str], *, at_most: int | None = None) -> list[int]:
        known = set(terms)
        if len(terms) > MANY_TERMS:
            known = {term for part in self.parts for term in part.reader.terms.occurring(terms)}
        cap = self.chunk_count if at_most is None else at_most
        return [self._frequency(term, cap) if term in known else 0 for term in terms]

    def _frequency(self, term: str, cap: int) -> int:
        outside = len(self.arrays.visible) - self.chunk_count
        if term not in self._postings and (enough := cap + outside) < self.chunk_count:
            counts = (one.catalog.least_frequency(one.reader, term, enough) for one in self.parts)
            if sum(counts) >= enough:
                return cap  # even if every chunk outside the scope holds it
        return min(cap, len(self.postings(term).rows))

    def vocabulary(self, pattern: Pattern, prefix: str = "") -> Iterator[str]:
        def first_from(start: str) -> str | None:
            found = (part.reader.terms.first_from(start) for part in self.parts)
            return min(filter(None, found), default=None)

        terms = walk(pattern, first_from, prefix)
        if self.chunk_count == len(self.arrays.visible):
            return terms
        return (term for term in terms if self._frequency(term, 1))

    def texts_with(self, groups: Sequence[Sequence[str]]) -> Iterator[str]:
        each = (
            np.unique(join([self.postings(term).rows for term in group], np.intp))
            if len(group) != 1
            else self.postings(group[0]).rows
            for group in groups
        )
        rows = reduce(shared_rows, each)
        for row in rows[np.argsort(self.arrays.ends_ms[rows], kind="stable")[::-1]]:
            if chunk := self.chunk(self.keys(np.array([row]))[0]):
                yield chunk_text(chunk.context, chunk.body)

    def postings(self, term: str) -> Postings:
        """Return the term's postings within the scope."""
        if term not in self._postings:
            found = [(part.start, part.catalog.postings(part.reader, term)) for part in self.parts]
            rows = join([one.rows + start if start else one.rows for start, one in found], np.intp)
            counts = join([one.counts for _, one in found], np.uint16)
            if self.chunk_count < len(self.arrays.visible):
                visible = self.arrays.visible.take(rows)
                rows, counts = rows[visible], counts[visible]
            self._postings[term] = Postings(rows, counts)
        return self._postings[term]

    def allowed(self, filters: Filters) -> Mask:
        """Return the rows that may pass the filters. Only a chunk's messages can tell for sure."""
        arrays = self.arrays
        allowed = arrays.visible if filters.admits_bots else arrays.unfiltered
        if filters.authors is not None:
            allowed = np.zeros_like(allowed)
            for index, catalog, start, _ in self.parts:
                for author in filters.authors_in(index.department) or ():
                    allowed[start + catalog.written_by(index, author)] = True
            allowed &= arrays.visible
        if filters.annotated or filters.file_type:
            allowed = allowed & self._passing(filters)
        if filters.kind:
            documents = arrays.kinds == int(Kind.DOCUMENT)
            allowed = allowed & (documents == (filters.kind == "document"))
        if filters.dated:
            begun = [part.catalog.columns.starts_ms < filters.end_ms for part in self.parts]
            allowed = allowed & join(begun, bool) & (arrays.ends_ms >= filters.start_ms)
        return allowed

    def _passing(self, filters: Filters) -> Mask:
        """Look up the chunks by their items, for filters that no column or posting can tell."""
        passing = np.zeros_like(self.arrays.visible)
        for (index, catalog, start, _), scope in zip(self.parts, self.arrays.scope, strict=True):
            only = Conditions.of(filters, index.department)
            ids = index.chunks.of_files(scope.sources, only)
            if filters.kind != "document":
                ids += index.chunks.of_messages(
                    scope.sources, only, filters.start_ms, filters.end_ms
                )
            passing[start + catalog.rows_of(ids)] = True
        return passing

    def embedded(self, vector: QueryVector) -> Mask:
        """Return the rows of the scope whose vectors compare with the query's."""
        space = (vector.space, int(np.size(vector.values)))
        if space not in self.arrays.embedded:
            each = [
                one.columns.vector_keys > 0
                if (one.space, one.dimensions) == space
                else np.zeros(len(one), bool)
                for one in self.arrays.catalogs
            ]
            self.arrays.embedded[space] = join(each, bool) & self.arrays.visible
        return self.arrays.embedded[space]

    def vector_state(self, vector: QueryVector) -> VectorState:
        embedded, ready = self.embedded(vector), True
        if self._load_later is not None and not self._has_graph:
            for index, catalog, start, stop in self.parts:
                if len(catalog.unloaded(embedded[start:stop])) > MOST_LOADED_IN_A_SEARCH:
                    ready &= not self._load_later(index.department)
        return VectorState(int(np.count_nonzero(embedded)), ready)

    def sample(self, vector: QueryVector) -> Sample:
        arrays, dimensions = self.arrays, int(np.size(vector.values))
        if arrays.sample is None or len(arrays.sample.direction) != dimensions:
            embedded = _settled(self.embedded(vector), arrays.ends_ms)
            lots = join([one.columns.lots for one in arrays.catalogs], np.int32)
            drawn = lots[embedded]
            last = min(SAMPLE_VECTORS, len(drawn)) - 1
            rows = np.flatnonzero(embedded & (lots <= np.partition(drawn, last)[last]))
            rows = rows[np.unique(lots[rows], return_index=True)[1]]  # copies of a text count once
            digest = hashlib.blake2b(lots[rows].tobytes(), digest_size=16)
            for part in self.parts:
                keys = part.vector_keys(rows[part.own(rows)])
                digest.update(f"{part.reader.department} {len(keys)} ".encode() + keys.tobytes())

            def make() -> Sample:
                mean = unit_rows(self.stored_vectors(rows, dimensions))[0].sum(axis=0)
                return Sample(len(rows), mean / (np.linalg.norm(mean) or 1))

            arrays.sample_rows = rows
            arrays.sample = self._samples.of((vector.space, dimensions, digest.digest()), make)
        return arrays.sample

    def agreement(self, vector: QueryVector) -> float | None:
        if not self.embedded(vector).any():
            return None
        sample = self.sample(vector)
        if not sample.measured:
            rows = self.arrays.sample_rows
            keys, vectors = self.keys(rows), self.stored_vectors(rows, len(sample.direction))
            lots = join([one.columns.lots for one in self.arrays.catalogs], np.int32)[rows]

            def body(at: int) -> str:
                chunk = self.chunk(keys[at])
                return chunk.body if chunk else ""

            sample.agreement = self._samples.agreements.of(lots.tolist(), vectors, body)
            sample.measured = True
        return sample.agreement

    def _gathered(
        self, read: Callable[[Part, list[int]], NDArray[np.int8]], rows: Rows, dimensions: int
    ) -> NDArray[np.int8]:
        """Return the rows' vectors, given a reader of one part's by their keys."""
        if len(self.parts) == 1 and len(rows):
            return read(self.parts[0], self.parts[0].vector_keys(rows).tolist())
        vectors = np.zeros((len(rows), dimensions), np.int8)
        for part in self.parts:
            if (own := part.own(rows)).any():
                vectors[own] = read(part, part.vector_keys(rows[own]).tolist())
        return vectors

    def stored_vectors(self, rows: Rows, dimensions: int) -> NDArray[np.int8]:
        """Return the rows' vectors. One that a commit has removed meanwhile is all zeros."""

        def read(part: Part, keys: list[int]) -> NDArray[np.int8]:
            current = part.reader.version == part.catalog.version
            if current or part.reader.vectors.dimensions == dimensions:
                return part.reader.vectors.get(keys, strict=current)
            return np.zeros((len(keys), dimensions), np.int8)

        return self._gathered(read, rows, dimensions)

    @property
    def can_read_aside(self) -> bool:
        return all(part.reader.can_read_aside for part in self.parts)

    @contextmanager
    def vectors_aside(self) -> Iterator[ReadVectors]:
        """Lend `stored_vectors` to another thread. It raises if a commit has removed one."""
        with ExitStack() as stack:
            lent = {one.reader: stack.enter_context(self._aside(one.reader)) for one in self.parts}
            yield partial(self._gathered, lambda part, keys: lent[part.reader].get(keys))

    def look_ahead(self, vector: QueryVector, filters: Filters) -> None:
        leg = self._vector_leg
        if leg is None or leg.vector is not vector or leg.filters is not filters:
            self._vector_leg = (GraphLeg if self._has_graph else VectorLeg)(self, vector, filters)

    def match(
        self, keywords: KeywordQuery, vector: QueryVector | None, filters: Filters
    ) -> ArrayMatches:
        if vector is None:
            return ArrayMatches(self, keywords, None, filters)
        self.look_ahead(vector, filters)
        # The leg refers to this scope, and a cycle would keep the call's arrays in memory.
        leg, self._vector_leg = self._vector_leg, None
        return ArrayMatches(self, keywords, leg, filters)

    def items(self, words: Sequence[Sought], filters: Filters) -> Iterator[Items]:
        for part, scope in zip(self.parts, self.arrays.scope, strict=True):
            yield from ItemFinder(part.reader, part.catalog, scope, filters).find(words)

    def related(self, subject: Subject, vector: QueryVector | None) -> list[Related]:
        return find_related(self, subject, vector)

    def holding_any(self, terms: frozenset[str]) -> Mask:
        """Return the rows that hold any of the terms, in the scope or not."""
        if terms not in self._holding:
            self._holding[terms] = holding = np.zeros_like(self.arrays.visible)
            for index, catalog, start, stop in self.parts:
                holding[start:stop][catalog.holding_any(index, terms)] = True
        return self._holding[terms]

    def keys(self, rows: Rows) -> list[ChunkKey]:
        departments = list(self._by_department)
        if len(departments) == 1:
            departments *= len(rows)
        else:
            owners = np.searchsorted(self.arrays.starts, rows, side="right") - 1
            departments = [departments[owner] for owner in owners.tolist()]
        return made(ChunkKey, zip(departments, self.arrays.ids.take(rows).tolist(), strict=True))

    def rows(self, keys: Sequence[ChunkKey]) -> Rows:
        """Return the rows of those of these chunks that are in the scope."""
        return np.array([row for row in map(self._row, keys) if row is not None], np.intp)

    def _row(self, key: ChunkKey) -> int | None:
        if (part := self._by_department.get(key.department)) is None:
            return None
        if (row := part.catalog.row_of(key.id)) is None:
            return None
        return part.start + row if self.arrays.visible[part.start + row] else None

    def neighbours(self, key: ChunkKey, count: int, *, pause_ms: int) -> Neighbours:
        sides = self.index(key.department).chunks.neighbours(key.id, count, pause_ms)
        keys = ([ChunkKey(key.department, one) for one in side] for side in sides)
        return Neighbours._make(
            list(takewhile(lambda one: self._row(one) is not None, side)) for side in keys
        )

    def chunk(self, key: ChunkKey) -> Chunk | None:
        return self._by_department[key.department].reader.chunks.get(key.id)

    def index(self, department: str) -> Index:
        return self._by_department[department].reader
