"""`rag_count`: how many messages and documents hold some words, by whom, where and when."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import timedelta, tzinfo
from functools import lru_cache
from operator import attrgetter
from typing import Any

from backscroll.clock import QUARTER_HOUR_MS, iso_time, local_time
from backscroll.index.candidates import Filters, Item, ScopedIndex, Sought
from backscroll.lookup.authors import group_by_person
from backscroll.lookup.refs import find_targets, handle_ref, message_ref
from backscroll.lookup.sources import OpenSource
from backscroll.records import Author
from backscroll.retrieval.arguments import CountArguments
from backscroll.retrieval.hits import Json, link_to
from backscroll.retrieval.spelling import in_scope
from backscroll.retrieval.view import View
from backscroll.retrieval.words import Word, query_words
from backscroll.text import some_of

REFS_OF_A_GROUP = 3
REFS_OF_THE_TOTAL = 20
_HELD_ITEMS = 200  # by a tally, before it drops those that it will not cite

_Sources = Mapping[tuple[str, int], OpenSource]


class _Tally:
    """A count, with its first item and its latest ones."""

    def __init__(self, cited: int = REFS_OF_A_GROUP) -> None:
        self.count = 0
        self.name = ""  # an author's
        self._cited = cited
        self._items: list[Item] = []

    def add(self, item: Item) -> None:
        self.count += 1
        self._items.append(item)
        if len(self._items) > _HELD_ITEMS:
            self.examples()

    def join(self, other: "_Tally") -> None:
        self.count += other.count
        self._items += other._items

    def examples(self) -> list[Item]:
        self._items.sort(key=attrgetter("time_ms", "id"))
        del self._items[1 : 1 - self._cited]
        return self._items


def count_items(view: View, filters: Filters, query: str, arguments: CountArguments) -> Json:
    index = view.scoped_index()
    sources = {(one.index.department, one.row.key): one for one in view.sources}
    words = _words(view, index, query)
    total, documents = _Tally(REFS_OF_THE_TOTAL), 0
    tallies: dict[Any, _Tally] = defaultdict(_Tally)
    key_of = _grouping(arguments.by, sources, view.settings.zone)
    restricted = {place for place, source in sources.items() if source.restricted}
    marks: Json = {}
    # With no query, all that passes the filters counts. With one that has no word, nothing does.
    for item in index.items(words, filters) if words or not query else ():
        total.add(item)
        documents += item.is_file
        if key_of:
            tallies[key_of(item)].add(item)
        if restricted and item[:2] in restricted:
            marks["restricted"] = True  # the Hermes plugin keeps it out of the bot's memory
    if arguments.by == "author":
        tallies = _by_person(tallies, view)
    examples = total.examples()
    return {
        "total": total.count,
        "documents": documents,
        "first": _citation(examples[0], sources, view.settings.zone) if examples else None,
        "last": _citation(examples[-1], sources, view.settings.zone) if examples else None,
        "refs": [_ref(item, sources) for item in examples],
        "groups": [
            _group(key, tallies[key], sources) for key in _shown_keys(view, tallies, arguments)
        ],
    } | marks


def _words(view: View, index: ScopedIndex, query: str) -> list[Sought]:
    """Return the query's words. Only one that occurs nowhere is read as a longer or another one."""
    words = query_words(query)
    if query and not words:
        view.warnings.append("The query holds no word to look for.")
    if words and not index.terms_are_current:
        view.warnings.append("This count may be too low until the next sync.")
    sought = []
    for word, widened in zip(words, in_scope(words, index), strict=True):
        added = [one for one in widened.spellings if one not in word.spellings]
        occurs = any(all(index.frequencies(one.terms, at_most=1)) for one in word.spellings)
        if added and (added[-1].guessed or not occurs):
            read_as = some_of([f"`{one.text or one.terms[0]}`" for one in added])
            view.warnings.append(f"`{word.typed}` occurs nowhere, so it was counted as {read_as}.")
            word = widened
        sought.append(Sought([one.terms for one in word.spellings], _test_for(word)))
    return sought


def _test_for(word: Word) -> Callable[[str], bool]:
    """Return `word.is_in`, made quicker: most texts have one of a few forms of a Latin word."""
    start = word.spellings[0].terms[0].rstrip("eily")
    if not re.fullmatch("[a-z]+", start) or len(word.spellings[0].terms) > 1:
        return word.is_in
    form = re.compile(rf"{start}(?<![\w'’]{start})[a-z]*+(?![\w'’])")
    is_form = lru_cache(maxsize=256)(word.is_in)

    def is_in(text: str) -> bool:
        found = form.search(text.lower()) if text.isascii() else None
        return (found is not None and is_form(found[0])) or word.is_in(text)

    return is_in


def _grouping(by: str | None, sources: _Sources, zone: tzinfo) -> Callable[[Item], Any] | None:
    """Return what gives an item's group: a label, or an author's key for `_by_person` to join."""

    @lru_cache(maxsize=1024)
    def period(quarter_hours: int) -> str:
        day = local_time(quarter_hours * QUARTER_HOUR_MS, zone).date()
        if by == "week":
            day -= timedelta(days=day.weekday())
        return day.isoformat()[: 7 if by == "month" else None]

    if by == "author":
        return attrgetter("department", "author")
    if by == "source":
        labels = {place: source.row.label for place, source in sources.items()}
        return lambda item: labels[item.department, item.source]
    return None if by is None else lambda item: period(item.time_ms // QUARTER_HOUR_MS)


def _by_person(tallies: Mapping[tuple[str, int | None], _Tally], view: View) -> dict[str, _Tally]:
    """Join the tallies of each person's author keys, under their latest user name."""
    by_author: dict[Author, _Tally] = {}
    for index in dict.fromkeys(source.index for source in view.sources):
        own = {key: one for (where, key), one in tallies.items() if where == index.department}
        authors, nobody = index.authors.among(filter(None, own)), Author("", "")
        for key, tally in own.items():
            if (first := by_author.setdefault(authors.get(key or 0, nobody), tally)) is not tally:
                first.join(tally)
    joined: dict[str, _Tally] = {}
    for person in group_by_person(by_author):
        if len(person.authors) > 1:
            person.authors.sort(key=lambda one: by_author[one].examples()[-1].time_ms)
        *earlier, latest = person.authors
        tally = joined[latest.username or latest.label] = by_author[latest]
        tally.name = latest.label
        for author in earlier:
            tally.join(by_author[author])
    return joined


def _shown_keys(view: View, tallies: Mapping[str, _Tally], arguments: CountArguments) -> list[str]:
    """Return the largest groups first, or the latest periods in order of time."""
    if arguments.by in ("author", "source"):
        keys = sorted(tallies, key=lambda key: (-tallies[key].count, key))[: arguments.limit]
        which = "largest"
    else:
        keys, which = sorted(tallies)[-arguments.limit :], "latest"
    if len(keys) < len(tallies):
        view.warnings.append(
            f"Only the {which} {len(keys):,} of {len(tallies):,} groups are shown; `total` "
            "counts them all."
        )
    return keys


def _group(key: str, tally: _Tally, sources: _Sources) -> Json:
    refs = [_ref(item, sources) for item in tally.examples()]
    named = {"name": tally.name} if tally.name else {}
    return {"key": key, "count": tally.count, "refs": refs} | named


def _ref(item: Item, sources: _Sources) -> str:
    if item.is_file:
        return handle_ref(item.id)
    return message_ref(sources[item.department, item.source], item.id)


def _citation(item: Item, sources: _Sources, zone: tzinfo) -> Json:
    ref, source = _ref(item, sources), sources[item.department, item.source]
    url = next((link_to(source, target.item) for target in find_targets(ref, [source])), None)
    return {"ref": ref, "time": iso_time(item.time_ms, zone), "url": url}
