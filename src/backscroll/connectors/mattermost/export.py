"""A Mattermost bulk export: a JSON object a line, with a thread's replies inside its first post."""

import hashlib
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import islice
from typing import IO

from backscroll.connectors.exports.archive import MAX_WRAPPING, UPLOADS_FOLDER, Archive, Damaged
from backscroll.connectors.exports.streams import TOO_LONG, lines, parse
from backscroll.connectors.mattermost.annotations import mentions, reactions, with_title
from backscroll.connectors.mattermost.render import Json, post_author, post_text
from backscroll.connectors.validation import MALFORMED, check
from backscroll.errors import Unreadable, UsageError
from backscroll.records import Failure, File, Message, Record, Skipped, Source
from backscroll.text import clean, decode

_LAST_TIME_MS = 10**14  # a later time cannot be shown as a date
_SECONDS = range(10**9, 10**11)  # 2001 onwards; as milliseconds, 1970 to 1973
_SNIFFED_FILES = 100
_SNIFFED_BYTES = 2**16
_SNIFFED_LINES = 5  # the first may be the damaged one
_LINE_TYPES = ("team", "channel", "user", "post", "role", "scheme", "emoji")
_DIRECT_LINE = re.compile(rb'\{\s*"type"\s*:\s*"direct_')
_FILE_ID = re.compile(r"(?:^|/)users/[^/]+/([^/]+)/[^/]+$")
_USER_FIELDS = ("username", "first_name", "last_name", "nickname")
# Exports from before posts had a `type` give these no other mark.
_UNTYPED_SYSTEM = re.compile(
    r"(?P<subject>\S+) (joined|left) the (channel|team)\."
    r"|\S+ added to the (channel|team) by (?P<agent>\S+)\."
)


def find_bulk_file(archive: Archive, max_depth: int | None) -> str | None:
    """The least deeply nested member that reads like a bulk export, whatever its name."""
    if archive.lone_file:
        return archive.lone_file if _is_bulk_file(archive, archive.lone_file) else None
    for depth in range((MAX_WRAPPING if max_depth is None else max_depth) + 1):
        level = [name for name in archive.members if name.count("/") == depth]
        level.sort(key=lambda name: (not name.lower().endswith(".jsonl"), name))
        found = [name for name in level[:_SNIFFED_FILES] if _is_bulk_file(archive, name)]
        if len(found) > 1:
            raise UsageError(
                f"{archive.path} holds several Mattermost exports ({found[0]}, {found[1]});"
                " import one at a time"
            )
        if found:
            return found[0]
    return None


def _is_bulk_file(archive: Archive, name: str) -> bool:
    with suppress(Damaged), archive.open(name) as stream:
        for _, line in islice(lines(BytesIO(stream.read(_SNIFFED_BYTES))), _SNIFFED_LINES):
            with suppress(*MALFORMED):
                entry = _entry(line)
                kind = entry["type"]
                if kind in ("version", *_LINE_TYPES) and entry.get(kind) and "ts" not in entry:
                    return True
    return False


class MattermostExport:
    platform = "mattermost"

    def __init__(self, archive: Archive, name: str) -> None:
        self._archive = archive
        self._name = name
        self._folder = name[: name.rfind("/") + 1]
        self._users: dict[str, Json] = {}
        self._sources: dict[tuple[str, str], Source] = {}
        self._tied: frozenset[int] = frozenset()
        self._by_server = False
        self._survey()

    def sources(self) -> list[Source]:
        return list(self._sources.values())

    def read(self, wanted: frozenset[Source]) -> Iterator[tuple[Source | None, Record]]:
        for failure in self._archive.failures:
            yield None, failure
        skipped: Counter[tuple[Source | None, str]] = Counter(
            {(source, "not wanted"): 0 for source in self.sources() if source not in wanted}
        )
        ordinals: Counter[tuple[object, ...]] = Counter()
        try:
            for number, line in self._lines():
                try:
                    records = self._records(self._entry(line), number, wanted, ordinals)
                except MALFORMED:
                    cause = TOO_LONG if line is None else "it is not a valid line of a bulk export"
                    yield None, Failure(f"{self._name}, line {number}", f"{cause}; export it again")
                    continue
                for source, record in records:
                    if isinstance(record, Skipped):
                        skipped[source, record.reason] += record.count
                    else:
                        yield source, record
        except Damaged as error:
            yield None, Failure(self._name, str(error))
        for (source, reason), count in skipped.items():
            yield source, Skipped(reason, count)

    def close(self) -> None:
        self._archive.close()

    def _lines(self) -> Iterator[tuple[int, bytes | None]]:
        with self._archive.open(self._name) as stream:
            yield from lines(stream)

    def _entry(self, line: bytes | None) -> Json:
        """A converter may write seconds. What the server wrote must match its API, even in 1970."""
        entry = _entry(line)
        if entry.get("type") == "post" and not self._by_server:
            for post in (entry["post"], *(entry["post"].get("replies") or ())):
                with suppress(*MALFORMED):  # it is reported when it is read
                    if (time := int(post["create_at"])) in _SECONDS:
                        post["create_at"] = time * 1000
        return entry

    def _survey(self) -> None:
        """Find the channels, the users and the posts that tie. `read` reports what is damaged."""
        keys = array("q")  # eight bytes a post, where a set would take ten times that
        with suppress(Damaged):
            for _, line in self._lines():
                if line is None or _DIRECT_LINE.match(line):
                    continue
                with suppress(*MALFORMED):
                    match self._entry(line):
                        case {"type": "version", "info": {"generator": "mattermost-server"}}:
                            self._by_server = True
                        case {"type": "post", "post": post}:
                            self._source(post)
                            keys.append(hash(_tie_key(post)))
                        case {"type": "channel", "channel": channel}:
                            self._sources[channel["team"], channel["name"]] = _source(channel)
                        case {"type": "user", "user": user}:
                            names = {key: clean(user.get(key) or "") for key in _USER_FIELDS}
                            self._users[user["username"]] = names | {
                                "position": user.get("position")
                            }
                        case {"type": "bot", "bot": bot}:  # the API shows this as a first name
                            user = {"username": bot["username"], "first_name": bot["display_name"]}
                            self._users[bot["username"]] = user
        self._tied = _repeated(keys)

    def _source(self, post: Json) -> Source:
        """A channel that the export does not describe counts as private."""
        key = post["team"], post["channel"]
        if key not in self._sources:
            self._sources[key] = _source({"team": key[0], "name": key[1]})
        return self._sources[key]

    def _records(
        self,
        entry: Json,
        number: int,
        wanted: frozenset[Source],
        ordinals: Counter[tuple[object, ...]],
    ) -> list[tuple[Source | None, Record]]:
        """All of one line's records. A faulty reply fails alone, and any other fault raises."""
        kind = entry["type"]
        if kind not in ("post", "direct_post"):
            if entry.get("post"):
                raise ValueError("a post under another type would vanish unreported")
            return []
        post = entry[kind]
        replies = post.get("replies") or []
        if not isinstance(replies, list):
            raise TypeError("not a list of replies")
        if kind == "direct_post":
            return [(None, Skipped("direct message", 1 + len(replies)))]
        source = self._source(post)
        if source not in wanted:
            return [(source, Skipped("not wanted", 1 + len(replies)))]
        key = _tie_key(post)
        root_id = _made_up_id(post, "", ordinals[key])
        if hash(key) in self._tied:
            ordinals[key] += 1
        records = [self._message(post, root_id, None)]
        in_thread: Counter[tuple[str, int]] = Counter()
        for reply in sorted(replies, key=_reply_order):
            try:
                tie = reply["user"], _time_ms(reply)
                reply_id = _made_up_id(reply, root_id, in_thread[tie])
                records.append(self._message(reply, reply_id, root_id))
                in_thread[tie] += 1
            except MALFORMED:
                reason = "a reply in it is not valid; export it again"
                records += Failure(f"{self._name}, line {number}", reason), Skipped("damaged")
        return [(source, record) for record in records]

    def _message(self, post: Json, message_id: str, root_id: str | None) -> Record:
        text = post_text(post)
        if text is None or _is_untyped_system(post, text):
            return Skipped("system message")
        user = self._users.get(post["user"]) or {"username": clean(post["user"])}
        message = Message(
            id=message_id,
            time_ms=_time_ms(post),
            author=with_title(post_author(post, user), post, user),
            text=text,
            root_id=root_id,
            edited_ms=_time_ms(post, "edit_at") if post.get("edit_at") else 0,
            provisional=True,
            mentions=mentions(text),
            pinned=post.get("is_pinned") is True,
            reactions=reactions(post.get("reactions")),
        )
        if attachments := post.get("attachments"):
            message.files = tuple(self._upload(each["path"], message) for each in attachments)
        check(message)
        return message

    def _upload(self, path: str, message: Message) -> File:
        path = clean(path)
        places = (self._folder + UPLOADS_FOLDER + path, self._folder + path)
        member = next((name for name in places if name in self._archive.members), None)
        file_id = match[1] if (match := _FILE_ID.search(path)) else _digest(message.id, path)
        return File(
            id=file_id,
            path=path.rpartition("/")[2],
            fingerprint=file_id if member else "",  # an upload's bytes never change
            time_ms=message.time_ms,
            download=partial(self._copy, member),
            size_bytes=self._archive.size_bytes(member) if member else None,
            author=message.author,
        )

    def _copy(self, member: str | None, out: IO[bytes]) -> None:
        if member is None:
            raise Unreadable("no text", "the export lacks this file; export with attachments")
        self._archive.copy(member, out)


def _entry(line: bytes | None) -> Json:
    entry = parse(decode(line or b""))
    if not isinstance(entry, dict):
        raise TypeError("not an object")
    return entry


def _source(channel: Json) -> Source:
    name = clean(channel["name"])
    return Source(
        platform="mattermost",
        id="",
        name=f"{clean(channel['team'])}/{name}",
        title=clean(channel.get("display_name") or name),
        public=channel.get("type") == "O",
    )


def _time_ms(post: Json, key: str = "create_at") -> int:
    time_ms = int(post[key])
    if not 0 <= time_ms <= _LAST_TIME_MS:
        raise ValueError("not a time")
    return time_ms


def _reply_order(reply: Json) -> tuple[int, str]:
    """Replies come in no fixed order, so the text orders those that tie."""
    try:
        return _time_ms(reply), str(reply.get("message") or "")
    except MALFORMED:
        return 0, ""


def _tie_key(post: Json) -> tuple[object, ...]:
    return post["team"], post["channel"], post["user"], _time_ms(post)


def _repeated(keys: "array[int]") -> frozenset[int]:
    import numpy

    ordered = numpy.sort(numpy.asarray(keys, dtype=numpy.int64))
    return frozenset(ordered[1:][ordered[1:] == ordered[:-1]].tolist())


def _made_up_id(post: Json, root_id: str, ordinal: int) -> str:
    """Neither the text nor the channel goes in, so an edit or a rename leaves it alone."""
    return _digest(post["user"], _time_ms(post), root_id, ordinal)


def _digest(*parts: object) -> str:
    return "x" + hashlib.blake2b(ascii(parts).encode(), digest_size=10).hexdigest()


def _is_untyped_system(post: Json, text: str) -> bool:
    match = _UNTYPED_SYSTEM.fullmatch(text)
    if match is None or "type" in post:
        return False
    return bool((match["subject"] or match["agent"]).lstrip("@") == post["user"])
