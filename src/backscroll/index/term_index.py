"""The inverted index: which chunks hold each term. It holds no text but the terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Ids = NDArray[np.int64]

ChunkTerms = Iterable[tuple[int, str]]  # ascending ids, each with what `terms.analyse` gave


def numbers(joined: str | None) -> Ids:
    """Parse an aggregated column, which costs far less than one Python object for each row."""
    import numpy as np  # here, as a sync that embeds nothing does without its 12 MB

    return np.fromstring(joined, np.int64, sep=",") if joined else np.empty(0, np.int64)


class TermIndex(ABC):
    @abstractmethod
    def instances(self, term: str) -> Ids:
        """Return in order the chunks that hold a term, each as often as it does."""

    @abstractmethod
    def holding_any(self, terms: Collection[str]) -> Ids:
        """Return in order the chunks that hold any of the terms."""

    @abstractmethod
    def count(self, term: str, most: int) -> int:
        """Count the chunks that hold a term, up to `most`."""

    @abstractmethod
    def occurring(self, terms: Sequence[str]) -> set[str]:
        """Return the terms that occur anywhere, without reading where."""

    @abstractmethod
    def first_from(self, start: str) -> str | None:
        """Return the first term that is not before `start`."""

    @abstractmethod
    def scan(self) -> Iterator[tuple[bytes, Ids]]:
        """Yield every instance, by term. A term may come more than once."""

    @abstractmethod
    def add(self, chunks: ChunkTerms) -> None:
        """Index chunks that are newer than all the others."""

    @abstractmethod
    def remove(self, chunks: ChunkTerms, count: int) -> None:
        """Remove `count` chunks, given exactly the terms that they were added with."""

    @abstractmethod
    def clear(self) -> None: ...

    @abstractmethod
    def allow_erasures(self) -> None:
        """Say that the next few removals should leave nothing for a scrub to rewrite."""
