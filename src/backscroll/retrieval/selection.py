"""Ranked chunks to a page of hits that fits its limits.

The chunks form one sequence whatever the page, and a cursor counts them. So nothing repeats,
although neighbours that meet on a page become one hit.
"""

from collections.abc import Iterator
from datetime import tzinfo
from itertools import islice
from typing import NamedTuple

from backscroll.chunking.conversation import is_question
from backscroll.clock import DAY_MS
from backscroll.index.chunks import Chunk, Kind
from backscroll.index.files import FileRow
from backscroll.index.neighbours import beside, spot_of
from backscroll.index.terms import analyse
from backscroll.index.units import FILE
from backscroll.lookup.sources import OpenSource
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.cursors import make_cursor, parse_cursor
from backscroll.retrieval.filters import Filters
from backscroll.retrieval.hits import Json, Line, Page, Transcript, document_hit, most_chars
from backscroll.retrieval.query import Terms
from backscroll.retrieval.ranking import Ranked
from backscroll.retrieval.view import View
from backscroll.scope.inert import make_inert

# `newest` orders by time the hits that score at least this share of the best one's score.
NEWEST_SHARE = 0.5
NEWEST_POOL = 300
DEEPEST_HIT = 1000
JOIN_WITHIN_RANKS = 6  # a chunk further down would overtake too many better ones by joining
ANSWER_WITHIN_MS = 4 * DAY_MS  # a long weekend
_PASSAGE_BREAK = "\n\n"


class _Found(NamedTuple):
    ranked: Ranked
    source: OpenSource
    chunk: Chunk
    content: list[Line] | FileRow
    topic: str | None = None

    @property
    def latest_ms(self) -> int:
        if isinstance(self.content, FileRow):
            return self.content.time_ms
        return max(line.post.time_ms for line in self.content)

    def leads_to(self, other: "_Found") -> bool:
        mine, theirs = self.ranked, other.ranked
        return mine.shelf is theirs.shelf and mine.next_id == theirs.chunk_id


class _Run(NamedTuple):
    """Neighbouring chunks in reading order, which become one hit."""

    rank: int
    members: list[_Found]


class Selection:
    def __init__(self, view: View, filters: Filters, terms: Terms) -> None:
        self._zone: tzinfo = view.settings.zone
        self._sources = {(one.index.department, one.row.key): one for one in view.sources}
        self._filters = filters
        self._weights = {text: term.weight for text, term in terms.items() if term.telling}
        # The stemmer turns a final `y` into `i`.
        self._beginnings = [(t.removesuffix("i") or t, w) for t, w in self._weights.items()]

    def page(self, ranked: Iterator[Ranked], arguments: SearchArguments) -> Page:
        skip = parse_cursor(arguments.cursor, int)[0] if arguments.cursor else 0
        found = self._distinct(ranked)
        if arguments.sort == "newest":
            found = _newest_first(found)
        runs: list[_Run] = []
        room, cursor = arguments.budget_chars, None
        for rank, one in enumerate(islice(self._with_answers(found), skip, DEEPEST_HIT), skip):
            near = [run for run in runs if rank - run.rank <= JOIN_WITHIN_RANKS]
            before = next((run for run in near if run.members[-1].leads_to(one)), None)
            after = next((run for run in near if one.leads_to(run.members[0])), None)
            joined = [run for run in (before, after) if run]
            room -= self._most_chars(one) + len(_PASSAGE_BREAK) * len(joined)
            # The first is shown even if it must be cut.
            if runs and (room < 0 or (len(runs) == arguments.limit and not joined)):
                cursor = make_cursor(rank)
                break
            members = [*(before.members if before else ()), one, *(after.members if after else ())]
            runs = [run for run in runs if all(run is not other for other in joined)]
            runs.append(_Run(min([rank, *(run.rank for run in joined)]), members))
        runs.sort(key=lambda run: run.rank)
        return Page([self._hit(run.members, arguments.budget_chars) for run in runs], cursor)

    def _most_chars(self, found: _Found) -> int:
        if isinstance(found.content, FileRow):
            return len(found.chunk.body)
        return most_chars(found.content, self._zone)

    def _distinct(self, ranked: Iterator[Ranked]) -> Iterator[_Found]:
        """The same file in several places takes one place."""
        seen: set[tuple[str, int]] = set()
        for one in ranked:
            index = one.shelf.index
            chunk = index.chunks.get(one.chunk_id)
            source = self._sources[index.department, chunk.place.source]
            if chunk.place.kind != Kind.DOCUMENT:
                if found := self._conversation(one, source, chunk):
                    yield found
            elif file := index.files.get(int(chunk.place.unit.removeprefix(FILE))):
                copy = (file.text_hash or file.bytes_hash or file.handle, chunk.place.offset)
                if copy not in seen:
                    seen.add(copy)
                    yield _Found(one, source, chunk, file)

    def _with_answers(self, found: Iterator[_Found]) -> Iterator[_Found]:
        """A chunk that matched by the question that it ends with brings the next one along."""
        seen: set[tuple[str, int]] = set()
        for one in found:
            chunks = [one]
            if answer := self._answer(one):
                linked = one.ranked._replace(next_id=answer.ranked.chunk_id)
                chunks = [one._replace(ranked=linked), answer]
            for chunk in chunks:
                if (key := (chunk.source.index.department, chunk.ranked.chunk_id)) in seen:
                    break
                seen.add(key)
                yield chunk

    def _answer(self, found: _Found) -> _Found | None:
        lines, ranked = found.content, found.ranked
        if isinstance(lines, FileRow) or not is_question(lines[-1].text):
            return None
        if self._best_line(lines) is not lines[-1]:
            return None
        database = found.source.index.database
        spot = spot_of(database, ranked.chunk_id)
        for chunk_id in beside(database, spot, 1, pause_ms=ANSWER_WITHIN_MS):
            answer = ranked._replace(chunk_id=chunk_id, matched=["context"], next_id=None)
            return self._conversation(answer, found.source, found.source.index.chunks.get(chunk_id))
        return None

    def _conversation(self, ranked: Ranked, source: OpenSource, chunk: Chunk) -> _Found | None:
        """The chunk's messages within the period, if one of them is by the author asked for."""
        place, filters = chunk.place, self._filters
        posts = source.index.messages.of_chunk(
            place.source, place.unit, place.start_ms, place.first_id, place.messages
        )
        within = [post for post in posts if filters.start_ms <= post.time_ms < filters.end_ms]
        authors = filters.authors_in(source.index.department)
        if not any(authors is None or post.author in authors for post in within):
            return None
        lines = [Line.of(post, place.offset, place.size) for post in within]
        topic = chunk.context.partition("\n")[2] or None
        if len(within) < len(posts) and {"keyword", "spelling"} & set(ranked.matched):
            shown = analyse("\n".join(line.text for line in lines)).split()
            if self._weights.keys().isdisjoint(shown):
                return None  # it matched only by what was said outside the period
        return _Found(ranked, source, chunk, lines, topic)

    def _best_line(self, lines: list[Line]) -> Line:
        def weight(line: Line) -> float:
            text = line.text.casefold()
            return sum([weight for start, weight in self._beginnings if start in text])

        return max(lines, key=weight)

    def _hit(self, members: list[_Found], room: int) -> Json:
        ranked = [member.ranked for member in members]
        hit = self._content(members, room)
        hit["score"] = round(max(one.score for one in ranked), 4)
        hit["matched"] = sorted({leg for one in ranked for leg in one.matched})
        return hit | {"weak": True} if all(one.weak for one in ranked) else hit

    def _content(self, members: list[_Found], room: int) -> Json:
        found = members[0]
        if isinstance(found.content, FileRow):
            text = make_inert(_PASSAGE_BREAK.join(member.chunk.body for member in members))
            return document_hit(
                found.source,
                found.content,
                self._zone,
                text=text[:room],
                offset=found.chunk.place.offset,
                locators=[found.chunk.place.locator],
            )
        lines = _lines_of(members)
        best = self._best_line(lines)
        transcript = self._transcript(found, lines, room)
        if best not in transcript.lines:
            transcript = self._transcript(found, lines[lines.index(best) :], room)
        if not transcript.lines:
            transcript.add_start_of(best, room)
        return transcript.hit(best.post)

    def _transcript(self, found: _Found, lines: list[Line], room: int) -> Transcript:
        transcript = Transcript(found.source, self._zone, found.topic)
        for line in lines:
            if not transcript.add(line, room - transcript.chars):
                break
        return transcript


def _lines_of(members: list[_Found]) -> list[Line]:
    """The pieces of a long message become one line again."""
    lines: list[Line] = []
    for member in members:
        assert isinstance(member.content, list)
        for line in member.content:
            if lines and lines[-1].post.id == line.post.id:
                line = lines[-1]._replace(text=lines.pop().text + line.text)
            lines.append(line)
    return lines


def _newest_first(found: Iterator[_Found]) -> Iterator[_Found]:
    pool: list[_Found] = []
    for one in islice(found, NEWEST_POOL):
        if pool and one.ranked.score < pool[0].ranked.score * NEWEST_SHARE:
            break
        pool.append(one)
    return iter(sorted(pool, key=lambda one: -one.latest_ms))
