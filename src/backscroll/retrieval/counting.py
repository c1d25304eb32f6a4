"""`rag_count`: how many messages and documents hold some words, by whom, where and when."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import repeat
from typing import Any

from backscroll.clock import QUARTER_HOUR_MS, iso_time, local_time
from backscroll.index.candidates import Filters, Items, ScopedIndex, Sought
from backscroll.index.terms import CANONICAL, letters_of, literal_terms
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
HELD_ITEMS = 5000  # added to a tally, before it drops those that it will not cite

_JOINED = re.compile(".[-_A-Z]")
_NOBODY = Author("", "")

# An item's time, its id, its source's place in the view, and whether it is a file. A plain tuple
# is several times quicker to make.
_Item = tuple[int, str, int, bool]


class _Tally:
    """Counts of items by key, each with its first item and its latest ones."""

    def __init__(self, cited: int) -> None:
        self._cited = cited
        self._items: defaultdict[Any, list[_Item]] = defaultdict(list)
        self._dropped: Counter[Any] = Counter()
        self._added = 0

    def add(self, items: Sequence[_Item], keys: Iterable[Any]) -> None:
        held = self._items
        for item, key in zip(items, keys, strict=False):
            held[key].append(item)
        self._added += len(items)
        if self._added > HELD_ITEMS + len(held):
            self._added = 0
            for key in [key for key, own in held.items() if len(own) > self._cited]:
                self.examples(key)

    def move(self, key: Any, to: Any) -> None:
        self._items[to] += self._items.pop(key)
        if key in self._dropped:
            self._dropped[to] += self._dropped.pop(key)

    def counts(self) -> dict[Any, int]:
        counts = dict(zip(self._items, map(len, self._items.values()), strict=True))
        for key, dropped in self._dropped.items():
            counts[key] += dropped
        return counts

    def examples(self, key: Any) -> list[_Item]:
        items = self._items[key]
        items.sort()
        if len(items) > self._cited:
            self._dropped[key] += len(items) - self._cited
            del items[1 : 1 - self._cited]
        return items


def count_items(view: View, filters: Filters, query: str, arguments: CountArguments) -> Json:
    index, sources = view.scoped_index(), view.sources
    places = {(one.index.department, one.row.key): at for at, one in enumerate(sources)}
    words = _words(view, index, query)
    everything, groups = _Tally(REFS_OF_THE_TOTAL), _Tally(REFS_OF_A_GROUP)
    keys_of = _grouping(arguments.by, view.settings.zone)
    total = documents = 0
    marks: Json = {}
    # With no query, all that passes the filters counts. With one that has no word, nothing does.
    for found in index.items(words, filters) if words or not query else ():
        place = places[found.department, found.source]
        items = list(zip(found.times_ms, found.ids, repeat(place), repeat(found.are_files)))
        total += len(items)
        documents += len(items) * found.are_files
        if keys_of:
            groups.add(items, keys_of(found, sources[place]))
        items.sort()
        everything.add(items[:1] + items[1:][-REFS_OF_THE_TOTAL:], repeat(None))
        if items and sources[place].restricted:
            marks["restricted"] = True  # the Hermes plugin keeps it out of the bot's memory
    names = _join_by_person(groups) if arguments.by == "author" else {}
    counts, examples = groups.counts(), everything.examples(None)
    return {
        "total": total,
        "documents": documents,
        "first": _citation(examples[0], view) if examples else None,
        "last": _citation(examples[-1], view) if examples else None,
        "refs": _refs(examples, sources),
        "groups": [
            {"key": key, "count": counts[key], "refs": _refs(groups.examples(key), sources)}
            | ({"name": names[key]} if names else {})
            for key in _shown_keys(view, counts, arguments)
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
        typed = word.typed
        plain = typed if typed.isascii() and typed.isalpha() and word.is_in(typed.lower()) else ""
        sought.append(Sought([one.terms for one in word.spellings], _test_for(word), plain))
    return sought


def _test_for(word: Word) -> Callable[[str], bool]:
    """Return `word.is_in`, made quicker for a Latin word, whose texts repeat a few pieces."""
    term = word.spellings[0].terms[0]
    start = letters_of(term)
    if not start or {one.terms for one in word.spellings} != {(term,), (CANONICAL + term,)}:
        return word.is_in
    plain_form = re.compile(rf"{start}(?<![\w']{start})[a-z]*+(?![\w'])").search
    # Every run of the characters that can join words, if it has these letters.
    letters = "['_-]*".join(start)
    pieces = re.compile(rf"(?i)(?<![\w'.,-])[\w'.,-]*?{letters}[\w'.,-]*").findall

    @lru_cache(maxsize=4096)
    def is_in_piece(piece: str) -> bool:
        # Only camel case and joined words have a canonical term of letters alone.
        return word.is_in(piece) if _JOINED.search(piece) else term in literal_terms(piece).split()

    def is_in(text: str) -> bool:
        if not text.isascii():
            return word.is_in(text)
        if (found := plain_form(text.lower())) and is_in_piece(found[0]):
            return True
        return any(map(is_in_piece, pieces(text)))

    return is_in


def _grouping(by: str | None, zone: tzinfo) -> Callable[[Items, OpenSource], Iterable[Any]] | None:
    """Return what gives items' groups: labels, or authors for `_join_by_person`."""

    def authors(items: Items, source: OpenSource) -> Iterable[Author]:
        names = source.index.authors.names_of(filter(None, set(items.authors)))
        return [_NOBODY if key is None else names.get(key, _NOBODY) for key in items.authors]

    @cache
    def label(day: date) -> str:
        if by == "week":
            day -= timedelta(days=day.weekday())
        return day.isoformat()[: 7 if by == "month" else None]

    @lru_cache(maxsize=1024)
    def period(quarter_hours: int) -> str:
        return label(local_time(quarter_hours * QUARTER_HOUR_MS, zone).date())

    if by == "author":
        return authors
    if by == "source":
        return lambda _, source: repeat(source.row.label)
    if by:
        return lambda items, _: [period(time_ms // QUARTER_HOUR_MS) for time_ms in items.times_ms]
    return None


def _join_by_person(tally: _Tally) -> dict[str, str]:
    """Move each person's items under their latest user name, and return the names to show."""
    names = {}
    for person in group_by_person(tally.counts()):
        if len(person.authors) > 1:
            person.authors.sort(key=lambda author: tally.examples(author)[-1][0])
        latest = person.authors[-1]
        key = latest.username or latest.label
        names[key] = latest.label
        for author in person.authors:
            tally.move(author, key)
    return names


def _shown_keys(view: View, counts: Mapping[str, int], arguments: CountArguments) -> list[str]:
    """Return the largest groups first, or the latest periods in order of time."""
    keys = sorted(counts)
    if arguments.by in ("author", "source"):
        keys.sort(key=counts.__getitem__, reverse=True)
        keys, which = keys[: arguments.limit], "largest"
    else:
        keys, which = keys[-arguments.limit :], "latest"
    if len(keys) < len(counts):
        view.warnings.append(
            f"Only the {which} {len(keys):,} of {len(counts):,} groups are shown; `total` "
            "counts them all."
        )
    return keys


def _refs(items: Iterable[_Item], sources: Sequence[OpenSource]) -> list[str]:
    return [
        handle_ref(item_id) if is_file else message_ref(sources[place], item_id)
        for _, item_id, place, is_file in items
    ]


def _citation(item: _Item, view: View) -> Json:
    time_ms, _, place, _ = item
    (ref,), source = _refs([item], view.sources), view.sources[place]
    url = next((link_to(source, target.item) for target in find_targets(ref, [source])), None)
    return {"ref": ref, "time": iso_time(time_ms, view.settings.zone), "url": url}
