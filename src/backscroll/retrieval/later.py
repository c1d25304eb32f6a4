"""A hit's `later`: newer passages on its subject, which may have changed what it says.

The index proposes a few chunks by the hit's rare terms, its thread, links to it and the query's
nearest vectors. Each is then judged line by line, since a chunk of chat has several subjects.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple
from urllib.parse import urlsplit

from backscroll.chunking.conversation import is_question
from backscroll.clock import DAY_MS, iso_time
from backscroll.index.candidates import (
    Candidate,
    ChunkKey,
    QueryVector,
    Related,
    ScopedIndex,
    Subject,
)
from backscroll.index.chunks import Chunk, Kind
from backscroll.index.files import FileRow
from backscroll.index.messages import Post
from backscroll.index.terms import literal_terms, plain_term, tokenise
from backscroll.index.units import FILE, THREAD
from backscroll.lookup.refs import file_ref, message_ref
from backscroll.lookup.sources import OpenSource
from backscroll.records import END_OF_TIME
from backscroll.retrieval import changes
from backscroll.retrieval.fitting import json_chars
from backscroll.retrieval.hits import Json, Line, link_to
from backscroll.retrieval.language import STOP_WORDS, stem_length
from backscroll.retrieval.passages import Passage, lines_of
from backscroll.retrieval.ranking import Ranked
from backscroll.retrieval.view import View
from backscroll.scope.inert import make_inert

TOP_PASSAGES, TOP_IN_LARGE_SCOPE = 5, 3  # of a ranking, whose hits get `later`
MOST_LATER = 3
TEXT_CHARS = 200
SUBJECT_CHARS = 400  # of the hit's best line, from which its words are taken
OWN_WORDS = 8  # of a hit that are looked up, beside those of the query
PROPOSED = 4  # chunks with a word of change, and as many without
NEAREST, AMONG_NEAREST = 2, 10  # of the query's nearest vectors, those newer than the hit
MOST_READ = 5  # of the chunks proposed for a hit
THREAD_CHUNKS = 200
# In a large scope some chunk holds part of any query, so only a fuller match is followed up.
LARGE_SCOPE_CHUNKS, LEAST_COVERAGE, LEAST_STANDOUT = 10_000, 0.9, 0.6
COMMON_SHARE, COMMON_CHUNKS = 0.005, 200  # a word in more than both says nothing of a subject
SMOOTHING_CHUNKS = 50  # so that a small scope has rare words too

# Evidence that a line follows up a hit. A shared word gives its rarity, from 0 to 1.
ENOUGH = 0.999
ASKED_FACTOR = 2  # for a word of the query, which is the part of the hit that the caller wants
SHORT_QUERY_WORDS = 5  # a longer query has words that are beside the point, and gets no factor
NEXT_WORD_FACTOR = 0.7  # each word counts for less than the rarer one before it
SHORT_LINE_CHARS = 120  # a longer line has more words and figures by chance
MOST_FOR_A_WORD = 0.7
LEAST_IF_ASKED = 0.2  # however common the query's words are
UNASKED_FACTOR = 0.86  # for all the words, if the line has none of the query's
CHANGE = 0.4
SAME_QUANTITY = {"share": 0.3, "money": 0.3, "period": 0.2, "date": 0.2, "time": 0.2}
SAME_AUTHOR = SAME_SOURCE = 0.1
SAME_THREAD = 0.5
SIMILARITY, SIMILAR_RANGE = 0.8, (0.35, 0.9)  # in full at the top of this range of cosines
LEAST_BY_MEANING = 0.55  # for a line that shares no word, or one word and nothing else
QUESTION = -0.3
YEAR_MS, A_YEAR_ON = 365 * DAY_MS, -0.1  # in so much chat, some line shares its words by chance
CERTAIN = 3.0  # a link to the hit, or a newer version of its file
NAME_LIKENESS, TEXT_LIKENESS, VERSION_SIMILARITY = 0.75, 0.4, 0.8
REPEAT_LIKENESS = 0.95  # a line so like an earlier one adds nothing

# Addresses, addressees and Korean units.
_NOT_SUBJECT = re.compile(r"https?://\S+|@[\w.-]+|^[a-zA-Z][\w.|-]*[:,] |(?<=\d)[가-힣]+")


class _Word(NamedTuple):
    start: str  # what a text that has the word contains
    whole: str  # of which a Korean word is often cut down to its start: `한빛상사`, `한빛`
    term: str
    asked: bool


class _Statement(NamedTuple):
    """A message, or a line of a document."""

    source: OpenSource
    chunk: Chunk
    item: Post | FileRow
    text: str


class _Found(NamedTuple):
    evidence: float
    statement: _Statement


def within(later: list[Json], room: int) -> list[Json]:
    """Return the leading entries that fit in so many characters of JSON."""
    return later[: sum(size <= room for size in accumulate(map(json_chars, later)))]


class LaterFinder:
    """Serves one search."""

    def __init__(
        self,
        view: View,
        index: ScopedIndex,
        query: str,
        weigh: Callable[[str], float],
        vector: QueryVector | None,
        nearest: Sequence[Candidate],
    ) -> None:
        self._zone = view.settings.zone
        self._sources = {(one.index.department, one.row.key): one for one in view.sources}
        self._index, self._weigh, self._vector = index, weigh, vector
        self._nearest = nearest[:AMONG_NEAREST]
        self._asked = set(literal_terms(query).split())
        self._asked_factor = ASKED_FACTOR if len(query.split()) <= SHORT_QUERY_WORDS else 1
        self._found: dict[tuple[ChunkKey, ...], list[Json]] = {}

    def leaders(self, best_first: Iterable[Passage]) -> list[Passage]:
        """Return the passages that answer the query well enough to be worth following up."""
        if self._index.chunk_count < LARGE_SCOPE_CHUNKS:
            top = islice(best_first, TOP_PASSAGES)
            return [one for one in top if one.ranked.candidate.coverage or not one.ranked.weak]
        return [one for one in islice(best_first, TOP_IN_LARGE_SCOPE) if _is_full(one.ranked)]

    def find(self, leader: Passage, members: Sequence[Passage]) -> list[Json]:
        """Return the `later` of the hit that these passages make, best first."""
        keys = tuple(one.key for one in members)
        if keys not in self._found:
            hit = self._best_statement(leader)
            found = [*self._versions(leader.key, hit), *self._on_subject(leader.key, hit, keys)]
            found.sort(key=lambda one: (-round(one.evidence, 1), -one.statement.item.time_ms))
            self._found[keys] = list(map(self._entry, _distinct(hit, found)))
        return self._found[keys]

    def _best_statement(self, passage: Passage) -> _Statement:
        content = passage.content if isinstance(passage.content, FileRow) else passage.content.lines
        statements = _statements(passage.source, passage.chunk, content)
        return max(statements, key=lambda one: self._weigh(one.text))

    def _read(self, key: ChunkKey) -> list[_Statement]:
        chunk = self._index.chunk(key)
        source = self._sources.get((key.department, chunk.place.source)) if chunk else None
        if chunk is None or source is None:
            return []
        place = chunk.place
        if place.kind == Kind.DOCUMENT:
            file = source.index.files.get(int(place.unit.removeprefix(FILE)))
            return _statements(source, chunk, file) if file else []
        return _statements(source, chunk, lines_of(source.index.messages.of_chunk(place), place))

    def _words(self, text: str) -> dict[_Word, float]:
        """Return the words that tell a text's subject, each with the evidence that it gives."""
        words = list(dict.fromkeys(_words_of(text[:SUBJECT_CHARS], self._asked)))
        asked = [one for one in words if one.asked]
        own = sorted((one for one in words if not one.asked), key=lambda one: -len(one.whole))
        total = self._index.chunk_count
        common = max(COMMON_CHUNKS, int(COMMON_SHARE * total))
        own = own[:OWN_WORDS]
        frequencies = self._index.frequencies([one.term for one in own], at_most=common)
        counted = [pair for pair in zip(own, frequencies, strict=True) if pair[1] < common]
        counted += zip(asked, self._index.frequencies([one.term for one in asked]), strict=True)
        weights = {}
        for word, frequency in counted:
            if frequency > 1:
                rarity = 1 - math.log(frequency) / math.log(total + SMOOTHING_CHUNKS)
                weights[word] = min(
                    MOST_FOR_A_WORD, rarity**2 * (self._asked_factor if word.asked else 1)
                )
        return weights

    def _on_subject(
        self, key: ChunkKey, hit: _Statement, shown: Sequence[ChunkKey]
    ) -> Iterator[_Found]:
        words, link = self._words(hit.text), _link_word(hit)
        weights = {word.term: weight for word, weight in words.items()}
        if link:
            weights[max(literal_terms(link).split(), key=len)] = CERTAIN
        thread: Sequence[ChunkKey] = ()
        if hit.chunk.place.unit.startswith(THREAD):
            thread = self._index.neighbours(key, THREAD_CHUNKS, pause_ms=END_OF_TIME).after
            # Its later chunks quote the thread's opening, so its words propose them too.
            thread = [one for one in thread[-2:] if one not in shown]
        after_ms = hit.item.time_ms
        near = [one.key for one in self._nearest if one.time_ms > after_ms and one.key not in shown]
        subject = Subject(
            key,
            weights,
            after_ms,
            PROPOSED,
            changes.CHANGE_TERMS,
            [*thread, *near[:NEAREST]],
            shown,
        )
        proposed = self._index.related(subject, self._vector)
        proposed.sort(
            key=lambda one: (one.key not in thread, -_promise(one) * one.focus, -one.time_ms)
        )
        judge = _Judge(hit, words, link)
        for related in proposed[:MOST_READ]:
            most = _promise(related) + judge.most_by_circumstances + SAME_THREAD * bool(thread)
            if most < ENOUGH and related.key not in thread:
                continue
            statements = self._read(related.key)
            # A vector stands for the whole chunk, so it says less of one line among many.
            by_meaning = _by_meaning(related) / math.sqrt(len(statements) or 1)
            judged = [
                _Found(judge.evidence(one, by_meaning), one)
                for one in statements
                if one.item.time_ms > after_ms and not _is_earlier_edition(hit, one)
            ]
            if judged and related.key in thread[-1:]:  # how the thread ended
                judged[-1] = judged[-1]._replace(evidence=max(ENOUGH, judged[-1].evidence))
            best = max(reversed(judged), key=lambda one: one.evidence, default=None)
            if best and best.evidence >= ENOUGH:
                yield best

    def _versions(self, key: ChunkKey, hit: _Statement) -> Iterator[_Found]:
        """Yield the like passage of each newer file that has a like name."""
        if not isinstance(file := hit.item, FileRow):
            return
        name = changes.bare_name(file.name)
        weights = {word.term: weight for word, weight in self._words(hit.text).items()}
        weights |= {word.term: 1.0 for word in _words_of(name, set())}
        # Of any time, since a copied file is dated by the copying, and its name may know better.
        subject = Subject(
            key, weights, -END_OF_TIME, 3 * PROPOSED, skipped=[key], documents_only=True
        )
        for related in self._index.related(subject, self._vector):
            statements = self._read(related.key)
            if not statements or not isinstance(other := statements[0].item, FileRow):
                continue
            order = changes.compare_editions(file.name, other.name) or other.time_ms - file.time_ms
            if order <= 0 or other.text_hash == file.text_hash:
                continue
            other_name = changes.bare_name(other.name)
            if name != other_name and changes.likeness(name, other_name) < NAME_LIKENESS:
                continue
            alike = changes.likeness(hit.chunk.body, statements[0].chunk.body)
            if alike >= TEXT_LIKENESS or related.similarity >= VERSION_SIMILARITY:
                line = max(statements, key=lambda one: changes.likeness(hit.text, one.text))
                yield _Found(CERTAIN + alike, line)

    def _entry(self, statement: _Statement) -> Json:
        source, chunk, item, text = statement
        if isinstance(item, FileRow):
            ref = file_ref(item, chunk.place.offset)
            text, about = chunk.body[chunk.body.find(text) :], {"title": make_inert(item.name)}
        else:
            ref = message_ref(source, item.id, chunk.place.offset)
            about = {"author": make_inert(item.speaker)}
        text = " ".join(text.split())
        entry: Json = {
            "ref": ref,
            "time": iso_time(item.time_ms, self._zone),
            "url": link_to(source, item),
            "text": make_inert(text if len(text) <= TEXT_CHARS else text[: TEXT_CHARS - 1] + "…"),
            "source": source.row.label,
        } | about
        return entry | {"restricted": True} if source.restricted else entry


def _is_full(ranked: Ranked) -> bool:
    match = ranked.candidate
    return (
        match.coverage + match.respelled >= LEAST_COVERAGE
        or match.identifiers > 0
        or (ranked.standout or 0) >= LEAST_STANDOUT
    )


def _statements(
    source: OpenSource, chunk: Chunk, content: list[Line] | FileRow
) -> list[_Statement]:
    if isinstance(content, FileRow):
        lines = [line for line in chunk.body.splitlines() if line.strip()] or [""]
        return [_Statement(source, chunk, content, line) for line in lines]
    return [_Statement(source, chunk, line.post, line.text) for line in content]


def _words_of(text: str, asked: set[str]) -> Iterator[_Word]:
    """Yield the words that may name a subject: no numbers, stop words or Korean verbs."""
    words, runs = tokenise(_NOT_SUBJECT.sub(" ", text))
    for word in words:
        if word in STOP_WORDS or "'" in word or not re.search(r"[^\W\d]", word):
            continue
        if len(term := plain_term(word)) > 2 or (len(term) == 2 and term in asked):
            start = (
                term if word.startswith(term) else term[:-1]
            )  # a stem may end in other letters: `polici`
            if start and term not in changes.CHANGE_TERMS:
                yield _Word(start, word, term, term in asked)
    for word in (word for run in runs for word in run):
        whole, start = word[: stem_length(word)], word[:2]
        is_verb = re.search("(?:니다|[어아세해게]요)$", whole)
        if (
            len(start) == 2
            and not is_verb
            and not {start, whole} & (STOP_WORDS | changes.CHANGE_TERMS)
        ):
            yield _Word(start, whole, start, start in asked)


def _link_word(hit: _Statement) -> str | None:
    """Return the part of a link to the hit that tells it from other links."""
    item = hit.item
    url = item.url if isinstance(item, FileRow) else link_to(hit.source, item)
    if not url or not url.startswith("http"):
        return None
    word = item.id if isinstance(item, FileRow) else urlsplit(url).path.rpartition("/")[2]
    return word.casefold() if word in url and literal_terms(word) else None


def _by_meaning(related: Related) -> float:
    low, high = SIMILAR_RANGE
    return SIMILARITY * min(1, max(0, related.similarity - low) / (high - low))


def _promise(related: Related) -> float:
    """Return the most that a chunk's words and vector can give one of its lines."""
    return max(related.weight, LEAST_IF_ASKED) + _by_meaning(related) + CHANGE * related.marked


class _Judge:
    """Adds up the reasons to think that a line follows up one hit."""

    def __init__(self, hit: _Statement, words: dict[_Word, float], link: str | None) -> None:
        self._hit, self._words, self._link = hit, words, link
        self._quantities = changes.quantity_kinds(changes.fold(hit.text))
        by_quantity = max(map(SAME_QUANTITY.__getitem__, self._quantities), default=0)
        self.most_by_circumstances = by_quantity + SAME_AUTHOR + SAME_SOURCE

    def evidence(self, other: _Statement, by_meaning: float) -> float:
        hit, text = self._hit, changes.fold(other.text)
        if self._link and self._link in text:
            return CERTAIN
        shared = self._shared(text)
        weights = sorted(map(self._words.__getitem__, shared), reverse=True)
        by_words = sum(weight * NEXT_WORD_FACTOR**place for place, weight in enumerate(weights))
        is_asked = any(word.asked for word in shared)
        by_words = max(by_words, LEAST_IF_ASKED) if is_asked else by_words * UNASKED_FACTOR
        brevity = math.sqrt(min(1, SHORT_LINE_CHARS / (len(text) or 1)))
        evidence, is_close = by_words * brevity + by_meaning, by_meaning >= LEAST_BY_MEANING
        same_source = other.source is hit.source
        unit = hit.chunk.place.unit
        if same_source and unit.startswith(THREAD) and unit == other.chunk.place.unit:
            evidence, is_close = evidence + SAME_THREAD, True
        if not is_close and by_words < LEAST_IF_ASKED:
            return 0
        evidence += SAME_SOURCE * same_source
        if isinstance(hit.item, Post) and isinstance(other.item, Post):
            evidence += SAME_AUTHOR * (hit.item.speaker == other.item.speaker)
            if not is_close and other.item.time_ms - hit.item.time_ms > YEAR_MS:
                evidence += A_YEAR_ON
        if is_question(other.text):
            news = QUESTION
        else:
            kinds = self._quantities and self._quantities & changes.quantity_kinds(text)
            news = max(map(SAME_QUANTITY.__getitem__, kinds), default=0)
            news += CHANGE * changes.announces_change(text)
        # One name, with no change or figure, is a passing mention.
        return evidence + news * brevity if is_close or news > 0 or len(shared) > 1 else 0

    def _shared(self, folded: str) -> list[_Word]:
        if not (inside := [word for word in self._words if word.start in folded]):
            return []
        folded = _NOT_SUBJECT.sub(" ", folded)
        return list({word.term: word for word in inside if _has(folded, word)}.values())


def _has(folded: str, word: _Word) -> bool:
    """Whether a word of the text starts as this one does."""
    at = folded.find(word.start)
    while at > 0 and folded[at - 1].isalpha() and folded[at - 1].isascii() == word.start.isascii():
        at = folded.find(word.start, at + 1)
    return at >= 0 or (len(word.whole) > 2 and not word.whole.isascii() and word.whole in folded)


def _is_earlier_edition(hit: _Statement, other: _Statement) -> bool:
    if not (isinstance(hit.item, FileRow) and isinstance(other.item, FileRow)):
        return False
    return changes.compare_editions(hit.item.name, other.item.name) < 0


def _distinct(hit: _Statement, found: list[_Found]) -> list[_Statement]:
    """Return the best few, less repeats of the hit or of each other, and one for each file."""
    kept: list[_Statement] = []
    for evidence, one in found:
        if len(kept) == MOST_LATER:
            break
        earlier = kept if evidence >= CERTAIN else [hit, *kept]
        if not any(
            one.item == other.item or changes.likeness(one.text, other.text) >= REPEAT_LIKENESS
            for other in earlier
        ):
            kept.append(one)
    return kept
