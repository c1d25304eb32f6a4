"""The rerank step of a search: ask the reranker for a first page, and follow its order after."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Protocol

from backscroll.errors import BackscrollError
from backscroll.index.candidates import ScopedIndex
from backscroll.index.chunks import chunk_text
from backscroll.rerank.order import read_order, write_order
from backscroll.retrieval import ranking
from backscroll.retrieval.ranking import Ranked
from backscroll.retrieval.view import View


class Reranker(Protocol):
    def score(self, query: str, passages: Sequence[str]) -> list[float]: ...
    def close(self) -> None: ...


def rerank(
    view: View, index: ScopedIndex, ranked: Iterator[Ranked], query: str, reranker: Reranker
) -> tuple[Iterator[Ranked], str]:
    """Return the new ranking and its order for a cursor. A failure leaves the order empty."""
    head, texts = _head(index, ranked)
    order = ""
    if len(head) > 1:
        with view.released():
            try:
                order = write_order(texts, reranker.score(query, texts))
            except BackscrollError as error:
                view.warnings.append(f"These hits are not reranked. {error}")
    return chain(ranking.reorder(head, read_order(texts, order)), ranked), order


def follow_order(index: ScopedIndex, ranked: Iterator[Ranked], order: str) -> Iterator[Ranked]:
    head, texts = _head(index, ranked)
    return chain(ranking.reorder(head, read_order(texts, order)), ranked)


def _head(index: ScopedIndex, ranked: Iterator[Ranked]) -> tuple[list[Ranked], list[str]]:
    """Take the best candidates off the ranking, and return them with their texts."""
    head, texts = [], []
    for one in islice(ranked, ranking.RERANKED):
        if chunk := index.chunk(one.candidate.key):
            head.append(one)
            texts.append(chunk_text(chunk.context, chunk.body))
    return head, texts
