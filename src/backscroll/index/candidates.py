"""The interface through which ranking reads an index: a scope and filters in, candidates out.

Everything here is a plain value, so that another store can implement it and ranking can be tested
without one. No result may depend on anything outside the scope.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from backscroll.index.chunks import Chunk
from backscroll.index.filters import Filters as Filters
from backscroll.index.vocabulary import Pattern

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class ChunkKey(NamedTuple):
    department: str
    id: int


class Clause(NamedTuple):
    terms: tuple[str, ...]
    weight: float


class Form(NamedTuple):
    """One way to write a word, which a chunk holds if it has all of the terms."""

    terms: tuple[str, ...]
    score: float
    coverage: float
    guessed: bool = False  # then its coverage counts as respelled


class Alternatives(NamedTuple):
    """A word with several forms. A chunk gets the best score and coverage of those that it has."""

    forms: Sequence[Form]
    pieces: Sequence[Clause] = ()  # the coverage that its literal terms give, if that is more


class KeywordQuery(NamedTuple):
    """BM25 with its weights, IDF included, worked out.

    A chunk matches if it has some coverage, a close spelling or an identifier.
    """

    k1: float
    b: float
    weights: Mapping[str, float] = {}  # each term adds its weight times its saturated frequency
    coverage: Sequence[Clause] = ()  # each adds its weight where all of its terms are
    spellings: Sequence[Clause] = ()  # each scores as one term, by the best of its own
    identifiers: Sequence[str] = ()  # a chunk with more of these ranks first, whatever its score
    alternatives: Sequence[Alternatives] = ()


class QueryVector(NamedTuple):
    space: str
    values: ArrayLike  # of unit length


class Candidate(NamedTuple):
    """A chunk with both legs' scores. Under a filter, keywords count only in passing messages."""

    key: ChunkKey
    time_ms: int = 0  # of its last message, or its file
    keyword: float = 0.0  # BM25, as a share of the most that the query could score
    coverage: float = 0.0  # the share of the query that it holds, by IDF
    identifiers: int = 0  # how many of the query's it holds exactly
    respelled: float = 0.0  # the share that it holds only by guesses at unknown words
    cosine: float | None = None  # None if it or the query has no vector


class Neighbours(NamedTuple):
    """The chunks on each side of one, nearest first."""

    before: Sequence[ChunkKey] = ()
    after: Sequence[ChunkKey] = ()


class Sought(NamedTuple):
    """A word to count. A text that holds it has all the terms of one of its spellings."""

    spellings: Sequence[Sequence[str]]
    is_in: Callable[[str], bool]
    plain: str = ""  # Latin letters. A text that has them between spaces, in any case, holds it


class Items(NamedTuple):
    """Some of one source's messages, or of its documents, as columns and without their text."""

    department: str
    source: int
    times_ms: Sequence[int]
    ids: Sequence[str]  # messages' ids, or files' handles
    authors: Sequence[int | None]
    are_files: bool = False


class Subject(NamedTuple):
    """What one chunk is about, for finding others that are."""

    key: ChunkKey
    weights: Mapping[str, float]  # each term adds its weight to a chunk that holds it
    after_ms: int  # only chunks that end later
    most: int  # of the weightiest chunks that hold one of `marks`, and again of the others
    marks: frozenset[str] = frozenset()  # terms, the same from call to call
    named: Sequence[ChunkKey] = ()  # returned whatever their weight
    skipped: Sequence[ChunkKey] = ()
    documents_only: bool = False


class Related(NamedTuple):
    key: ChunkKey
    time_ms: int
    weight: float
    marked: bool
    focus: float  # up to 1; less for a long chunk, in which terms meet by chance
    similarity: float  # its cosine with the subject's chunk; 0 if either has no vector


class VectorState(NamedTuple):
    chunks: int  # of the scope, with a vector that compares with the query's
    ready: bool  # False while they are being loaded


class Matches(Protocol):
    """One query's candidates, all within the scope and the filters. Ties go to the newer."""

    def best(self, count: int) -> list[Candidate]:
        """Return the best keyword matches, best first."""

    @property
    def has_nearest(self) -> bool:
        """False while `nearest` would wait for another thread."""

    def nearest_so_far(self, count: int) -> list[ChunkKey]:
        """Guess at the first of `nearest` without waiting. It varies, so it is only a hint."""

    def nearest(self) -> list[Candidate]:
        """Return a hundred or more of the nearest vectors, nearest first."""

    def newest(self, share: float) -> Iterator[Candidate]:
        """Yield every keyword match with at least `share` of the best one's score, newest first."""

    def among(self, keys: Sequence[ChunkKey]) -> list[Candidate]:
        """Return those of these chunks that are keyword matches."""


class ScopedIndex(Protocol):
    """The chunks of one scope, across its departments."""

    @property
    def chunk_count(self) -> int: ...

    @property
    def terms_are_current(self) -> bool:
        """False if another release's analyser made some of the stored terms."""

    def frequencies(self, terms: Sequence[str], *, at_most: int | None = None) -> list[int]:
        """Count the chunks that hold each term. `at_most` caps the counts, which may be quicker."""

    def vocabulary(self, pattern: Pattern, prefix: str = "") -> Iterator[str]:
        """Yield in order the terms that continue `prefix` as the pattern allows."""

    def texts_with(self, groups: Sequence[Sequence[str]]) -> Iterator[str]:
        """Yield the text of each chunk that has a term of every group, newest first."""

    def vector_state(self, vector: QueryVector) -> VectorState: ...

    def agreement(self, vector: QueryVector) -> float | None:
        """Return how well vectors of this one's space agree with keywords; None if unknown."""

    def look_ahead(self, vector: QueryVector, filters: Filters) -> None:
        """Say that `match` will be given these, so that its vector leg can start meanwhile."""

    def match(
        self, keywords: KeywordQuery, vector: QueryVector | None, filters: Filters
    ) -> Matches:
        """Score a query."""

    def items(self, words: Sequence[Sought], filters: Filters) -> Iterator[Items]:
        """Yield each message and document that holds every word and passes, in no order."""

    def related(self, subject: Subject, vector: QueryVector | None) -> list[Related]:
        """Return chunks that share terms with a subject. `vector` only says which space to use."""

    def neighbours(self, key: ChunkKey, count: int, *, pause_ms: int) -> Neighbours:
        """Return up to `count` on each side, until a longer pause or another page or section."""

    def chunk(self, key: ChunkKey) -> Chunk | None:
        """Return None if it has been removed meanwhile."""
