"""The conversation or document around one item."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import TypeVar

from backscroll.chunking.conversation import PAUSE_MS, topic_of
from backscroll.errors import NotFound
from backscroll.index.chunks import Chunk
from backscroll.index.files import FileRow
from backscroll.index.messages import END, START, Position, Post
from backscroll.lookup.refs import Target, file_ref, find_targets, message_ref
from backscroll.lookup.sources import OpenSource
from backscroll.retrieval.arguments import ReadArguments
from backscroll.retrieval.hits import Json, Line, Page, Pager, Transcript, document_hit, speaker_of
from backscroll.retrieval.paging import just_after, make_cursor, parse_cursor
from backscroll.retrieval.view import View
from backscroll.scope.inert import make_inert

T = TypeVar("T")

LEAD_IN_SHARE = 0.35  # of a page that cannot hold everything, spent on what came before
FETCH_ROWS = 50
LINE_HEAD_CHARS = 42  # the time and labels
_BETWEEN_PASSAGES = "\n\n"
_BACK = "back."  # before a cursor: read the page that ends there, not the one that starts there


def asked_channel_first(view: View) -> list[OpenSource]:
    """Order the sources to look for an id in. Slack's ids repeat from one channel to the next."""
    return sorted(view.sources, key=lambda one: one.row.source.current_id != view.caller.channel)


def read_around(view: View, arguments: ReadArguments) -> Pager:
    """Narrow the view to the item's source. Where the page starts depends on `max_chars` alone."""
    target = next(find_targets(arguments.ref, asked_channel_first(view)), None)
    if target is None:
        raise NotFound(
            "Nothing open to you has that ref or link; it may be deleted or not yet synced, so "
            "search for it instead."
        )
    read = _read_document if isinstance(target.item, FileRow) else _read_conversation
    view.sources, view.withdrawn, view.unread = [target.source], [], []
    return read(view, target, arguments)


def _warn_of_earlier_part(view: View, ref: str) -> None:
    """`next_cursor` only leads on, and without one a part would be taken for the whole."""
    view.warnings.append(f"This starts part-way, to fit; read `{ref}` for what came before.")


def _lead_in(
    earlier: Iterable[T], onwards: Iterable[T], chars: Callable[[T], int], budget: int
) -> list[T]:
    """What to show before the first of `onwards`: as much of `earlier`, which runs backwards, as
    leaves room for that one and for its share of what follows."""
    later = iter(onwards)
    room = budget - chars(next(later))
    following = _fitting(later, chars, room - int(budget * LEAD_IN_SHARE))
    return _fitting(earlier, chars, room - sum(map(chars, following)))


def _fitting(items: Iterable[T], chars: Callable[[T], int], room: int) -> list[T]:
    taken = []
    for item in items:
        if (room := room - chars(item)) < 0:
            break
        taken.append(item)
    return taken


def _read_conversation(view: View, target: Target, arguments: ReadArguments) -> Pager:
    source, post, offset = target
    assert isinstance(post, Post)
    budget = arguments.budget_chars
    thread = source.index.messages.thread(source.row.key, post.root_id or post.id)
    earlier: Json = {}
    if arguments.cursor:
        time_ms, first_id, offset = parse_cursor(
            arguments.cursor.removeprefix(_BACK), int, str, int
        )
        start = (time_ms, first_id)
        if arguments.cursor.startswith(_BACK):
            return partial(_earlier_conversation, view, target, thread, start, offset)
    else:
        onwards = _onwards(source, thread, post.position)
        first = [post, *_lead_in(_before(source, thread, post), onwards, _line_chars, budget)][-1]
        start, offset = first.position, offset if _line_chars(post) > budget else 0
        if omitted := (first if offset else next(iter(_before(source, thread, first)), None)):
            _warn_of_earlier_part(view, message_ref(source, (thread or [omitted])[0].id))
            earlier = _back_from(*start, offset if offset < len(first.text) else 0)

    def page(budget_chars: int) -> Page:
        lines = (
            Line.of(one, offset if one.position == start and offset < len(one.text) else 0)
            for one in _onwards(source, thread, start)
        )
        transcript = Transcript(source, view.settings.zone)
        cursor = _fill(transcript, lines, budget_chars)
        hits = [_conversation_hit(transcript, thread, post)] if transcript.lines else []
        return Page([hit | earlier for hit in hits], cursor)

    return page


def _back_from(*place: int | str) -> Json:
    return {"earlier_cursor": _BACK + make_cursor(*place)}


def _earlier_conversation(
    view: View, target: Target, thread: list[Post], end: Position, offset: int, budget: int
) -> Page:
    """Return the page that ends at `offset` in the message at `end`."""
    source, post, _ = target
    assert isinstance(post, Post)
    transcript = Transcript(source, view.settings.zone)

    def chars(line: Line) -> int:
        return len(transcript.render(line)) + 1  # with its date, while the transcript is empty

    lines = _fitting(_lines_before(source, thread, end, offset), chars, budget)
    nearest = next(_lines_before(source, thread, end, offset), None)
    if nearest is None:
        return Page([], make_cursor(*end, offset))
    while not lines:  # a message longer than a page: keep its end
        excess = chars(nearest) - budget
        if excess <= 0 or len(nearest.text) <= 1:
            lines = [nearest]
        cut = min((excess + 2) // 3, len(nearest.text) - 1)  # a line break shows as three
        nearest = Line(nearest.post, nearest.text[cut:], nearest.offset + cut)
    cursor = _fill(transcript, reversed(lines), budget) or make_cursor(*end, offset)
    hit, start = _conversation_hit(transcript, thread, post), lines[-1]
    if next(_lines_before(source, thread, start.post.position, start.offset), None):
        hit |= _back_from(*start.post.position, start.offset)
    return Page([hit], cursor)


def _lines_before(
    source: OpenSource, thread: list[Post], end: Position, offset: int
) -> Iterator[Line]:
    """Run backwards from `offset` in the message at `end`, which may have been deleted since."""
    following = next(iter(_onwards(source, thread, end)), None)
    if offset and following and following.position == end:
        yield Line(following, following.text[:offset])
    if not thread:
        yield from map(Line.of, _flow(source, end, back=True))
    else:
        yield from map(Line.of, _before(source, thread, following) if following else thread[::-1])


def _fill(transcript: Transcript, lines: Iterable[Line], budget: int) -> str | None:
    """Returns the cursor of what did not fit. Only a page's first line is ever cut."""
    for line in lines:
        if not transcript.add(line, budget - transcript.chars):
            if transcript.lines:
                return make_cursor(*line.post.position, 0)
            if (rest := transcript.add_start_of(line, budget)) < len(line.post.text):
                return make_cursor(*line.post.position, rest)
    return None


def _conversation_hit(transcript: Transcript, thread: list[Post], target: Post) -> Json:
    source, shown = transcript.source, {line.post.id: line.post for line in transcript.lines}
    if thread and thread[0].id not in shown:
        transcript.topic = topic_of(thread[0].text)
    hit = transcript.hit(shown.get(target.id)) | {"matched": ["ref"]}
    # Or a question that was answered in its thread would look unanswered.
    if not thread and (roots := source.index.messages.with_replies(source.row.key, list(shown))):
        hit["threads"] = [
            {"ref": message_ref(source, root), "topic": make_inert(topic_of(shown[root].text))}
            for root in roots
        ]
    return hit


def _line_chars(post: Post) -> int:
    """No less than its line will take."""
    return len(post.text) + 2 * post.text.count("\n") + len(speaker_of(post)) + LINE_HEAD_CHARS


def _before(source: OpenSource, thread: list[Post], post: Post) -> Iterable[Post]:
    return thread[: thread.index(post)][::-1] if thread else _flow(source, post.position, back=True)


def _onwards(source: OpenSource, thread: list[Post], start: Position) -> Iterable[Post]:
    if not thread:
        return _flow(source, start, back=False)
    # An imported reply can be older than its root.
    if start == thread[0].position:
        return thread
    return [post for post in thread if post.root_id and post.position >= start]


def _flow(source: OpenSource, position: Position, *, back: bool) -> Iterator[Post]:
    """Top-level messages from a position on, or back from just before it, up to a long pause."""
    messages, key = source.index.messages, source.row.key
    while True:
        start, end = (START, position) if back else (position, END)
        posts = messages.top_level(key, start, end, FETCH_ROWS, back=back)
        for post in posts[::-1] if back else posts:
            if abs(post.time_ms - position[0]) > PAUSE_MS:
                return
            yield post
            position = post.position if back else just_after(post.position)
        if len(posts) < FETCH_ROWS:
            return


def _read_document(view: View, target: Target, arguments: ReadArguments) -> Pager:
    source, file, offset = target
    assert isinstance(file, FileRow)
    budget, skip = arguments.budget_chars, 0
    earlier: Json = {}
    if arguments.cursor:
        offset, skip = parse_cursor(arguments.cursor.removeprefix(_BACK), int, int)
        if arguments.cursor.startswith(_BACK):
            return partial(_earlier_document, view, source, file, offset, skip)
    else:
        offset = _document_start(source, file, offset, budget)
        if offset > next(_passages(source, file, 0)).place.offset:
            _warn_of_earlier_part(view, file_ref(file))
            earlier = _back_from(offset, 0)

    def page(budget_chars: int) -> Page:
        hits, cursor = _document_page(view, source, file, offset, skip, budget_chars)
        return Page([hit | earlier for hit in hits], cursor)

    return page


def _earlier_document(
    view: View, source: OpenSource, file: FileRow, end: int, end_skip: int, budget: int
) -> Page:
    """Return the page that ends `end_skip` characters into the passage at `end`."""
    nearby = _passages(source, file, max(0, end - budget))
    pieces = [
        (chunk.place.offset, text)
        for chunk in takewhile(lambda chunk: chunk.place.offset <= end, nearby)
        if (text := make_inert(chunk.body)[: end_skip if chunk.place.offset == end else None])
    ][::-1]
    onwards = make_cursor(end, end_skip)
    if not pieces:
        return Page([], onwards)
    gap = len(_BETWEEN_PASSAGES)
    shown = _fitting(pieces, lambda piece: len(piece[1]) + gap, budget + gap) or pieces[:1]
    chars = sum(len(text) + gap for _, text in shown) - gap
    offset, skip = shown[-1][0], max(0, chars - budget)
    [hit], _ = _document_page(view, source, file, offset, skip, chars - skip)
    hit["text"] = _BETWEEN_PASSAGES.join(text for _, text in reversed(shown))[skip:]
    if skip or offset > next(_passages(source, file, 0)).place.offset:
        hit |= _back_from(offset, skip)
    return Page([hit], onwards)


def _document_page(
    view: View, source: OpenSource, file: FileRow, offset: int, skip: int, budget: int
) -> Page:
    passages = _passages(source, file, offset)
    shown = [next(passages)]
    text, cursor = make_inert(shown[0].body)[skip:], None
    if len(text) > budget:
        text, cursor = text[:budget], make_cursor(shown[0].place.offset, skip + budget)
    for chunk in () if cursor else passages:
        if len(text) + _passage_chars(chunk) > budget:
            cursor = make_cursor(chunk.place.offset, 0)
            break
        text += _BETWEEN_PASSAGES + make_inert(chunk.body)
        shown.append(chunk)
    hit = document_hit(
        source,
        file,
        view.settings.zone,
        text=text,
        offset=shown[0].place.offset,
        locators=[chunk.place.locator for chunk in shown],
    )
    return Page([hit | {"matched": ["ref"]}], cursor)


def _document_start(source: OpenSource, file: FileRow, offset: int, budget: int) -> int:
    offset = next(_passages(source, file, offset)).place.offset
    nearby = _passages(source, file, max(0, offset - budget))
    earlier = list(takewhile(lambda chunk: chunk.place.offset < offset, nearby))[::-1]
    lead_in = _lead_in(earlier, _passages(source, file, offset), _passage_chars, budget)
    return lead_in[-1].place.offset if lead_in else offset


def _passage_chars(chunk: Chunk) -> int:
    return len(_BETWEEN_PASSAGES) + len(chunk.body)


def _passages(source: OpenSource, file: FileRow, offset: int) -> Iterator[Chunk]:
    """From the one that holds `offset`. A file with no text has one, of its name."""
    assert file.key is not None
    while True:
        chunks = source.index.chunks.of_file(source.row.key, file.key, offset, FETCH_ROWS + 1)
        yield from chunks[:FETCH_ROWS]
        if len(chunks) <= FETCH_ROWS:
            return
        offset = chunks[-1].place.offset
