"""Hits as callers receive them: who, when, where, and a link."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

from backscroll.clock import iso_time, local_time
from backscroll.index.files import FileRow
from backscroll.index.messages import Origin, Post
from backscroll.links import permalink
from backscroll.lookup.reactions import shown_as
from backscroll.lookup.refs import file_ref, message_ref
from backscroll.lookup.sources import OpenSource
from backscroll.scope.inert import make_inert
from backscroll.text import some_of

Json = dict[str, Any]

MOST_REACTIONS = 10  # kinds shown on one line


class Line(NamedTuple):
    """A message, or the part of it from `offset`."""

    post: Post
    text: str
    offset: int = 0

    @classmethod
    def of(cls, post: Post, offset: int = 0) -> "Line":
        return cls(post, post.text[offset:], offset)


@lru_cache(maxsize=512)
def _minute(minutes: int, zone: tzinfo) -> str:
    return local_time(minutes * 60_000, zone).isoformat(" ", "minutes")[:16]


def speaker_of(post: Post) -> str:
    """Return what stands before a message's text, where the text cannot forge a reaction."""
    if not (post.own_bot or post.pinned or post.reactions):
        return post.speaker
    notes = ["bot answer"] * post.own_bot + ["pinned"] * post.pinned
    counts: Counter[str] = Counter()
    for name, count in post.reaction_counts.items():
        counts[shown_as(name)] += count
    if counts:
        shown = [f"{emoji} {count}" for emoji, count in counts.most_common()]
        notes.append(f"reactions {some_of(shown, MOST_REACTIONS)}")
    return f"{post.speaker} ({'; '.join(notes)})"


def link_to(source: OpenSource, item: Post | FileRow) -> str | None:
    """Return a message's permalink, which is also its uploads', or a file's own link."""
    if isinstance(item, FileRow):
        messages = source.index.messages
        post = messages.post(source.row.key, item.message_id) if item.message_id else None
        return link_to(source, post) if post else item.url
    if item.origin == Origin.PROVISIONAL:
        return None
    return permalink(source.row.source, item.id, item.root_id)


def _base(source: OpenSource, kind: str) -> Json:
    base: Json = {"department": source.index.department, "source": source.row.label, "kind": kind}
    # The Hermes plugin keeps what is so marked out of the bot's memory.
    return base | {"restricted": True} if source.restricted else base


@dataclass(slots=True, eq=False)
class Transcript:
    """Messages on their way to becoming one hit, whose length is always known."""

    source: OpenSource
    zone: tzinfo
    topic: str | None = None
    lines: list[Line] = field(default_factory=list)
    chars: int = 0
    _rendered: list[str] = field(default_factory=list)
    _day: str = ""  # of the last line, and the space after it

    def render(self, line: Line) -> str:
        """The line as it would stand next, not yet inert. The date is given when it changes."""
        post, text, _ = line
        moment = _minute(post.time_ms // 60_000, self.zone).removeprefix(self._day)
        # Indented, so that a message cannot pass for another person's line.
        text = text.replace("\n", "\n  ") if post.text else "(file)"
        return f"[{moment}] {speaker_of(post)}: {text}"

    def with_lines(self, lines: Iterable[Line], room: float = math.inf) -> "Transcript":
        """Return a transcript like this one, of as many of these lines as fit."""
        other = Transcript(self.source, self.zone, self.topic)
        for line in lines:
            if not other.add(line, room - other.chars):
                break
        return other

    def add(self, line: Line, room: float) -> bool:
        """Add the line if it fits in `room` more characters."""
        rendered = self.render(line)
        size = len(rendered) + bool(self.lines)
        if size <= room:
            self._append(line, rendered, size)
        return size <= room

    def add_start_of(self, line: Line, room: int) -> int:
        """Add what fits of a first line, one character at least. Returns where the rest begins."""
        size = max(1, min(len(line.text), room))
        while (
            size > 1
            and (excess := len(self.render(line._replace(text=line.text[:size]))) - room) > 0
        ):
            size = max(1, size - (excess + 2) // 3)  # a line break shows as three characters
        part = line._replace(text=line.text[:size])
        rendered = self.render(part)[-room:]
        self._append(part, rendered, len(rendered))
        return line.offset + size

    def _append(self, line: Line, rendered: str, size: int) -> None:
        self.lines.append(line)
        self._rendered.append(rendered)
        self._day = _minute(line.post.time_ms // 60_000, self.zone)[:11]
        self.chars += size

    def hit(self, cited: Post | None = None) -> Json:
        """`cited` is the message to link to, when that is not the first."""
        source, first = self.source, self.lines[0]
        posts = [line.post for line in self.lines]
        times = [post.time_ms for post in posts]
        hit: Json = {
            "ref": message_ref(source, first.post.id, first.offset),
            **_base(source, "conversation"),
            "title": make_inert(source.row.source.title),
            "url": link_to(source, cited or first.post),
            "time": iso_time(min(times), self.zone),
            "end_time": iso_time(max(times), self.zone),
            "authors": list(map(make_inert, dict.fromkeys([post.speaker for post in posts]))),
            "locator": None,
            "text": make_inert("\n".join(self._rendered)),
            "items": list(dict.fromkeys([post.id for post in posts])),
            "score": 0.0,
            "matched": [],
        }
        if self.topic:
            hit["topic"] = make_inert(self.topic)
        sharing = [post.id for post in posts if post.has_uploads]
        if sharing and (uploads := source.index.files.uploads(source.row.key, *sharing)):
            hit["files"] = [
                {"ref": file_ref(file), "title": make_inert(file.name)}
                for file in uploads
                if file.state != "forgotten"
            ]
        return hit


def document_hit(
    source: OpenSource,
    file: FileRow,
    zone: tzinfo,
    *,
    text: str,
    offset: int,
    locators: Sequence[str | None],
) -> Json:
    """`text` is inert already, since its length had to be known."""
    index = source.index
    places = list(dict.fromkeys(filter(None, locators)))
    hit: Json = {
        "ref": file_ref(file, offset),
        **_base(source, "document"),
        "title": make_inert(file.name),
        "url": link_to(source, file),
        "time": iso_time(file.time_ms, zone),
        "end_time": iso_time(file.time_ms, zone),
        "authors": []
        if file.author is None
        else [make_inert(index.authors.get(file.author).label)],
        "locator": make_inert(" to ".join(places[:1] + places[1:][-1:])) or None,
        "text": text,
        "items": [file.id],
        "score": 0.0,
        "matched": [],
    }
    if file.state == "skipped":
        hit["note"] = f"Only its name is known ({file.reason.partition(':')[0]})."
    elif file.state == "failed":
        hit["note"] = "Its latest version could not be fetched."
    return hit


class Page(NamedTuple):
    hits: list[Json]
    next_cursor: str | None = None


Pager = Callable[[int], Page]  # makes the page asked for, with at most so many characters of text
