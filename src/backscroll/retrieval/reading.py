"""The conversation or document around one item."""

from collections.abc import Iterable, Iterator
from datetime import tzinfo

from backscroll.chunking.conversation import PAUSE_MS, topic_of
from backscroll.errors import NotFound
from backscroll.index.files import FileRow
from backscroll.index.messages import END, START, Position, Post
from backscroll.retrieval.arguments import ReadArguments
from backscroll.retrieval.hits import Line, Page, Transcript, document_hit
from backscroll.retrieval.refs import find_targets, make_cursor, parse_cursor
from backscroll.retrieval.view import OpenSource, View
from backscroll.scope.inert import make_inert

LEAD_IN_SHARE = 0.35  # of a page that cannot hold everything, spent on what came before
FETCH_ROWS = 200
LINE_HEAD_CHARS = 36  # the time and labels


def read_around(view: View, arguments: ReadArguments) -> Page:
    # Slack's ids repeat from one channel to the next.
    sources = sorted(view.sources, key=lambda source: source.row.source.id != view.caller.channel)
    target = next(find_targets(arguments.ref, sources), None)
    if target is None:
        raise NotFound(
            "Nothing open to you has that ref or link; it may be deleted or not yet synced, so "
            "search for it instead."
        )
    source, item, offset = target
    if isinstance(item, FileRow):
        return _read_document(source, item, offset, arguments, view.settings.zone)
    return _read_conversation(source, item, offset, arguments, view.settings.zone)


def _read_conversation(
    source: OpenSource, target: Post, offset: int, arguments: ReadArguments, zone: tzinfo
) -> Page:
    budget = arguments.budget_chars
    thread = source.index.messages.thread(source.row.key, target.root_id or target.id)
    if arguments.cursor:
        time_ms, first_id, offset = parse_cursor(arguments.cursor, int, str, int)
        start = (time_ms, first_id)
    elif _chars(target) > budget:
        start = target.position
    else:
        start, offset = _start_around(source, thread, target, budget), 0
    transcript = Transcript(source, zone)
    for post in _onwards(source, thread, start):
        if thread and not transcript.lines and post != thread[0]:
            transcript.topic = topic_of(thread[0].text)
        line = Line.of(post, offset if post.position == start and offset < len(post.text) else 0)
        if transcript.add(line, budget - transcript.chars):
            continue
        if transcript.lines:
            return _page(transcript, target, make_cursor(*post.position, 0))
        if (rest := transcript.add_start_of(line, budget)) < len(post.text):
            return _page(transcript, target, make_cursor(*post.position, rest))
    return _page(transcript, target, None)


def _onwards(source: OpenSource, thread: list[Post], start: Position) -> Iterable[Post]:
    if not thread:
        return _flow(source, start, back=False)
    # An imported reply can be older than its root.
    if start == thread[0].position:
        return thread
    return [post for post in thread if post.root_id and post.position >= start]


def _start_around(source: OpenSource, thread: list[Post], target: Post, budget: int) -> Position:
    """The conversation's start if it all fits, else a point that leaves the target in view."""
    earlier = (
        thread[: thread.index(target)][::-1]
        if thread
        else _flow(source, target.position, back=True)
    )
    share = min(int(budget * LEAD_IN_SHARE), budget - _chars(target))
    later = _fitting(_onwards(source, thread, target.position), budget - share)
    lead_in = _fitting(earlier, max(share, budget - sum(map(_chars, later))))
    return (lead_in[-1] if lead_in else target).position


def _page(transcript: Transcript, target: Post, cursor: str | None) -> Page:
    if not transcript.lines:
        return Page([])
    shown = any(line.post == target for line in transcript.lines)
    return Page([transcript.hit(target if shown else None) | {"matched": ["ref"]}], cursor)


def _chars(post: Post) -> int:
    """At least what its line will take."""
    return len(post.text) + 2 * post.text.count("\n") + len(post.speaker) + LINE_HEAD_CHARS


def _fitting(posts: Iterable[Post], room: int) -> list[Post]:
    taken = []
    for post in posts:
        room -= _chars(post)
        if room < 0:
            break
        taken.append(post)
    return taken


def _flow(source: OpenSource, position: Position, *, back: bool) -> Iterator[Post]:
    """Top-level messages from a position on, or back from just before it, up to a long pause."""
    messages, key = source.index.messages, source.row.key
    last_ms = position[0]
    while True:
        start, end = (START, position) if back else (position, END)
        posts = messages.top_level(key, start, end, FETCH_ROWS, back=back)
        for post in posts[::-1] if back else posts:
            if abs(post.time_ms - last_ms) > PAUSE_MS:
                return
            yield post
            last_ms = post.time_ms
            position = post.position if back else (post.time_ms, post.id + "\x01")
        if len(posts) < FETCH_ROWS:
            return


def _read_document(
    source: OpenSource, file: FileRow, offset: int, arguments: ReadArguments, zone: tzinfo
) -> Page:
    assert file.key is not None
    budget, skip = arguments.budget_chars, 0
    if arguments.cursor:
        offset, skip = parse_cursor(arguments.cursor, int, int)
    else:
        offset = _lead_in(source, file.key, offset, budget)
    chunks = source.index.chunks.of_file(source.row.key, file.key, offset, FETCH_ROWS + 1)
    parts: list[str] = []
    cursor, room = None, budget
    for chunk in chunks:
        text = make_inert(chunk.body)[0 if parts else skip :]
        if parts and (len(text) + 2 > room or len(parts) == FETCH_ROWS):
            cursor = make_cursor(chunk.place.offset, 0)
            break
        room -= len(text) + 2 * bool(parts)
        parts.append(text[:budget])
        if room < 0:
            cursor = make_cursor(chunk.place.offset, skip + budget)
            break
    hit = document_hit(
        source,
        file,
        zone,
        text="\n\n".join(parts),
        offset=chunks[0].place.offset,
        locators=[chunk.place.locator for chunk in chunks[: len(parts)]],
    )
    return Page([hit | {"matched": ["ref"]}], cursor)


def _lead_in(source: OpenSource, file: int, offset: int, budget: int) -> int:
    """Where to start, so that the passage at `offset` is shown with some of what precedes it."""
    chunks = source.index.chunks.of_file(source.row.key, file, max(0, offset - budget), FETCH_ROWS)
    *earlier, target = [chunk for chunk in chunks if chunk.place.offset <= offset] or chunks[:1]
    room = min(budget * LEAD_IN_SHARE, budget - len(target.body) * 1.1)
    for chunk in reversed(earlier):
        room -= len(chunk.body) + 2
        if room < 0:
            break
        offset = chunk.place.offset
    return offset
