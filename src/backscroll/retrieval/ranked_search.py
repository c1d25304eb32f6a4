"""A search with a query: its terms and vector, to ranked chunks, to a page of hits."""

from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.field import Field, Scores
from backscroll.retrieval.filters import Filters
from backscroll.retrieval.hits import Page
from backscroll.retrieval.keyword import KeywordScores
from backscroll.retrieval.nearest import QueryVector, count_with_vectors
from backscroll.retrieval.query import query_terms
from backscroll.retrieval.ranking import Ranking
from backscroll.retrieval.selection import Selection
from backscroll.retrieval.view import View
from backscroll.text import some_of


def search_ranked(
    view: View, filters: Filters, query: str, embedded: Scores | None, arguments: SearchArguments
) -> Page:
    settings = view.settings
    field = Field(view, filters)
    vector = _usable_vector(view, field, embedded)
    if not all(shelf.index.chunks.terms_are_current for shelf in field.shelves):
        view.warnings.append("Keyword search may miss things until the next sync.")
    departments = [settings.departments[name] for name in view.caller.departments(settings)]
    glossary = settings.synonyms + [group for one in departments for group in one.synonyms]
    terms = query_terms(query, glossary)
    if not terms and vector is None:
        view.warnings.append("The query holds no word to look for.")
    by_meaning = arguments.mode == "vector" and vector is not None
    needs_keywords = not by_meaning or any(term.exact for term in terms.values())
    keyword = KeywordScores(field, terms if needs_keywords else {})
    if by_meaning:
        keyword.keep_only_identifiers()
    if words := sorted({f"`{term.word}`" for term in keyword.respelled.values()}):
        view.warnings.append(f"Not found as written, so close spellings count: {some_of(words)}.")
    ranking = Ranking(field, keyword, vector)
    if arguments.sort == "relevance":
        ranking.lift_neighbours()
        ranking.prefer_newer()
    ranking.reserve_ranks()
    return Selection(view, filters, terms | keyword.respelled).page(iter(ranking), arguments)


def _usable_vector(view: View, field: Field, embedded: Scores | None) -> QueryVector | None:
    if embedded is None or view.settings.embedding is None:
        return None
    vector = QueryVector(view.settings.embedding.space, embedded)
    covered, total = count_with_vectors(field, vector), int(field.searched.sum())
    if covered < total:
        view.warnings.append(
            f"{total - covered:,} of {total:,} chunks have no vector from this model yet, so only "
            "keywords find them."
        )
    return vector if covered else None
