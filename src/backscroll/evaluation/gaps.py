"""`gaps`: the queries that found nothing or only weak hits, and what might mend them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from backscroll.clock import iso_time
from backscroll.evaluation.asked import Turn, read_asked
from backscroll.index.audit import NO_HITS, WEAK, Call
from backscroll.index.candidates import ScopedIndex
from backscroll.index.scope import Hidden
from backscroll.retrieval.spelling import word_occurs
from backscroll.retrieval.view import View
from backscroll.retrieval.words import Word, query_words
from backscroll.text import fold

Json = dict[str, Any]
Words = dict[str, Word]  # by stem

MOST_VARIANTS = 5
MOST_WORDS_LOOKED_UP = 2000  # those of the most asked gaps
REPHRASING_MS = 120_000
MOST_REPHRASINGS = 20  # the searches after a miss that are compared with it


class _Search(NamedTuple):
    turn: int
    call: Call
    words: Words

    @property
    def missed(self) -> bool:
        return self.call.outcome in (NO_HITS, WEAK)


def gaps(view: View, *, days: int, limit: int) -> Json:
    asked, words_of = read_asked(view, days), cache(_words)
    searches = [
        _Search(number, call, words_of(call.query))
        for number, turn in enumerate(asked.turns)
        for call in turn.searches
    ]
    searches.sort(key=lambda search: search.call.time_ms)
    groups = _grouped([search for search in searches if search.missed])
    missed = {search.turn for group in groups for search in group}
    unknown = _unknown_stems(view, groups, [asked.turns[number] for number in missed])
    uses = {
        (one.turn, stem) for group in groups for one in group for stem in unknown & {*one.words}
    }
    counts = Counter(sorted(stem for _, stem in uses))
    entries = Counter(entry for _, entry in sorted(set(_rephrasings(searches, unknown))))
    return {
        "gaps": [_describe(view, group, unknown) for group in groups[:limit]],
        "unknown_words": [{"word": word, "count": n} for word, n in counts.most_common(limit)],
        "glossary": [{"words": list(words), "count": n} for words, n in entries.most_common(limit)],
        "searches": len(searches),
        "days": asked.days,
        "warnings": asked.warnings,
    }


def _words(query: str) -> Words:
    return {word.hangul or fold(word.typed): word for word in query_words(query)}


def _grouped(searches: Sequence[_Search]) -> list[list[_Search]]:
    """Group queries that differ only in case, particles, order or spacing; most asked first."""
    groups: list[list[_Search]] = []
    by_key: dict[object, list[_Search]] = {}
    for search in searches:
        stems = list(search.words) or [search.call.query]
        keys = (frozenset(stems), "".join(stems))
        group = by_key.get(keys[0]) or by_key.get(keys[1])
        if group is None:
            groups.append(group := [])
        group.append(search)
        by_key |= dict.fromkeys(keys, group)
    return sorted(groups, key=lambda group: (-_times_asked(group), -group[-1].call.time_ms))


def _times_asked(group: Sequence[_Search]) -> int:
    """A bot that repeats a query while it answers one question has asked once."""
    return len({search.turn for search in group})


def _describe(view: View, group: Sequence[_Search], unknown: set[str]) -> Json:
    query, *variants = (text for text, _ in Counter(one.call.query for one in group).most_common())
    last = group[-1]
    return {
        "query": query,
        "count": _times_asked(group),
        "last_asked": iso_time(last.call.time_ms, view.settings.zone),
        "outcome": last.call.outcome,
        "variants": variants[:MOST_VARIANTS],
        "unknown_words": [stem for stem in _words(query) if stem in unknown],
    }


def _unknown_stems(view: View, groups: list[list[_Search]], turns: Sequence[Turn]) -> set[str]:
    """Return the words that neither the view's sources nor the glossary hold."""
    settings = view.settings
    tables = [settings.department(name) for name in view.caller.departments(settings)]
    glossary = settings.synonyms + [group for table in tables for group in table.synonyms]
    listed = {stem for group in glossary for entry in group for stem in _words(entry)}
    words = {stem: word for group in groups for one in group for stem, word in one.words.items()}
    index = _index_without(view, turns)
    return {
        stem
        for stem, word in islice(words.items(), MOST_WORDS_LOOKED_UP)
        if stem not in listed and not word_occurs(word, index)
    }


def _index_without(view: View, turns: Sequence[Turn]) -> ScopedIndex:
    """Leave out these questions and their answers, which are indexed and hold every word asked."""
    posts: dict[str, set[tuple[int, str]]] = {department: set() for department in view.hidden}
    for turn in turns:
        if turn.source and turn.question:
            own = {(turn.source.row.key, post.id) for post in (turn.question, *turn.answer)}
            posts[turn.source.index.department] |= own
    hidden = {name: view.hidden[name] | Hidden(frozenset(own)) for name, own in posts.items()}
    return replace(view, hidden=hidden).scoped_index()


def _rephrasings(
    searches: Sequence[_Search], unknown: set[str]
) -> Iterator[tuple[int, tuple[str, str]]]:
    """Yield a turn with an unknown word, and what took its place in a search that then found."""
    for at, miss in enumerate(searches):
        if not miss.missed:
            continue
        for later in searches[at + 1 : at + 1 + MOST_REPHRASINGS]:
            dropped = [stem for stem in miss.words if stem not in later.words]
            added = [stem for stem in later.words if stem not in miss.words]
            is_swap = len(dropped) == 1 and dropped[0] in unknown and 0 < len(added) <= 2
            if is_swap and later.call.outcome == "ok" and _is_rephrasing(miss, later):
                yield miss.turn, (dropped[0], " ".join(added))
                break


def _is_rephrasing(miss: _Search, later: _Search) -> bool:
    """Whether both serve one question, or one person soon asked again with a word in common."""
    one, other = miss.call, later.call
    return miss.turn == later.turn or (
        (one.asker, one.channel) == (other.asker, other.channel)
        and other.time_ms - one.time_ms <= REPHRASING_MS
        and len(miss.words) > 1
    )
