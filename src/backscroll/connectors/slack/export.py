"""A Slack workspace export: channel and user lists, and a file for each channel's day."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import IO, Any, NamedTuple

from backscroll.connectors.exports.archive import MAX_WRAPPING, Archive, Damaged, redecode
from backscroll.connectors.exports.streams import array_items, holds
from backscroll.connectors.slack import render
from backscroll.connectors.slack.render import Json, Renderer, ts_ms
from backscroll.connectors.validation import MALFORMED, check, is_id
from backscroll.errors import Unreadable, UsageError
from backscroll.records import (
    Author,
    Failure,
    File,
    Message,
    Record,
    Removal,
    Skipped,
    Source,
)
from backscroll.text import clean

_CHANNEL_LISTS = ("channels.json", "groups.json")
_DAY_FILE = re.compile(r"(.*/)?([^/]+)/\d{4}-\d\d-\d\d\.json")
_DIRECT_FOLDER = re.compile(r"D[A-Z0-9]{6,}|mpdm-.*")
# slackdump adds the files' bytes, in one of two layouts.
_UPLOAD = re.compile(r"(?:^|/)(?:__uploads/(F\w+)/|attachments/(F[A-Z0-9]+)-)[^/]*$")
_CHANGES = ("message_changed", "message_deleted")
_CONTENT = ("text", "blocks", "attachments")
_EDIT_KEYS = (*_CONTENT, "files", "user", "user_profile", "thread_ts", "bot_id", "username")


class _Change(NamedTuple):
    """The last thing that happened to a message."""

    deleted: bool
    time_ms: int
    message: Json


def find_workspaces(archive: Archive) -> list[str]:
    """The folders that hold a list of channels, each empty or ending in `/`."""
    if archive.lone_file:
        return []
    lists = (name.rpartition("/") for name in archive.members if name.endswith(_CHANNEL_LISTS))
    folders = {folder + slash for folder, slash, name in lists if name in _CHANNEL_LISTS}
    return sorted(
        folder
        for folder in folders
        if folder.count("/") <= MAX_WRAPPING and "__uploads/" not in folder
    )


class SlackExport:
    platform = "slack"

    def __init__(self, archive: Archive, workspaces: list[str]) -> None:
        self._archive = archive
        self._failures = list(archive.failures)
        self._users: dict[str, Author] = {}
        self._sources: dict[str, Source] = {}
        self._days: dict[Source, list[str]] = defaultdict(list)
        self._other_days: dict[str, list[str]] = defaultdict(list)  # by the reason to skip them
        self._renderer = Renderer(self._users.get, self._public_name)
        self._workspaces = workspaces
        self._sort_days({folder: self._list_channels(folder) for folder in workspaces})
        if not self._sources and len(self._failures) > len(archive.failures):
            raise UsageError(
                f"{self._failures[-1].item} in {archive.path} is not a Slack export's list of"
                " channels, each with an id and a name; export the workspace again"
            )

    def sources(self) -> list[Source]:
        return list(self._sources.values())

    def read(self, wanted: frozenset[Source]) -> Iterator[tuple[Source | None, Record]]:
        self._load_users()
        for failure in self._failures:
            yield None, failure
        for source in self.sources():
            if source in wanted:
                for record in self._read_channel(self._days[source]):
                    yield source, record
            else:
                yield source, Skipped("not wanted", self._count(self._days[source]))
        for reason, days in self._other_days.items():
            yield None, Skipped(reason, self._count(days))

    def close(self) -> None:
        self._archive.close()

    def _items(self, name: str) -> Iterator[Any]:
        with self._archive.open(name) as stream:
            yield from array_items(stream)

    def _sound_items(self, name: str) -> Iterator[Any]:
        """Up to the first fault, in a file whose faults do not matter or are reported elsewhere."""
        with suppress(Damaged):
            yield from self._items(name)

    def _load_list(self, name: str, load: Callable[[Json], None], loss: str) -> None:
        """Pass each entry of a list to `load`. A faulty one costs only itself."""
        damaged = False
        try:
            for entry in self._items(name):
                try:
                    load(entry)
                except MALFORMED:
                    damaged = True
        except Damaged:
            damaged = True
        if damaged:
            self._failures.append(Failure(name, f"it is damaged, so {loss}; export it again"))

    def _count(self, days: list[str]) -> int:
        return sum(1 for day in days for _ in self._sound_items(day))

    # The lists

    def _list_channels(self, workspace: str) -> dict[str, Source | None]:
        """Each channel under the names that its folder may have. None is a direct conversation."""
        found: dict[str, Source | None] = {}

        def add(channel: Json, *, public: bool) -> None:
            if not is_id(channel["id"]):
                raise ValueError("not a channel's id")
            source = None
            if not (channel.get("is_im") or channel.get("is_mpim")):
                source = _source(channel, public=public)
                source = self._sources.setdefault(source.id, source)
            found[channel["id"]] = found[clean(channel.get("name") or "")] = source

        for name in (workspace + each for each in _CHANNEL_LISTS):
            if name in self._archive.members:
                load = partial(add, public=name.endswith("channels.json"))
                self._load_list(name, load, "some channels are left out")
        for name in (workspace + "dms.json", workspace + "mpims.json"):
            for direct in self._sound_items(name) if name in self._archive.members else ():
                with suppress(*MALFORMED):
                    found.setdefault(clean(direct.get("name") or direct["id"]), None)
        return {_loose(name): source for name, source in found.items()} | found

    def _sort_days(self, channels: dict[str, dict[str, Source | None]]) -> None:
        folders: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name in sorted(self._archive.members):
            if match := _DAY_FILE.fullmatch(name):
                folders[match[1] or "", match[2]].append(name)
        for (workspace, folder), days in folders.items():
            known = channels.get(workspace, {})
            # An unzip program may have garbled the name in the way that `redecode` undoes.
            key = next((k for k in (folder, _loose(redecode(folder))) if k in known), None)
            if key is not None and (source := known[key]):
                self._days[source] += days
            elif key is not None or _DIRECT_FOLDER.fullmatch(folder):
                self._other_days["direct message"] += days
            elif folder.startswith(("FC:", "FC_")):
                self._other_days["canvas comment"] += days
            else:
                self._other_days[f"folder {folder} is not in the list of channels"] += days

    def _load_users(self) -> None:
        for name in self._archive.members:
            folder, slash, file = name.rpartition("/")
            if file in ("users.json", "org_users.json") and any(
                workspace.startswith(folder + slash) for workspace in self._workspaces
            ):
                self._load_list(name, self._add_user, "some authors show as ids")

    def _add_user(self, user: Json) -> None:
        self._users[user["id"]] = render.user_author(user)

    def _public_name(self, channel_id: str) -> str | None:
        source = self._sources.get(channel_id)
        return source.name if source and source.public else None

    # A channel's messages

    def _read_channel(self, days: list[str]) -> Iterator[Record]:
        changes = self._final_changes(days)
        unapplied = dict(changes)
        skipped: Counter[str] = Counter()
        broadcasts: set[str] = set()
        for day in days:
            seen: set[str] = set()
            try:
                for number, raw in enumerate(self._items(day), start=1):
                    try:
                        if raw.get("subtype") in _CHANGES:
                            _change(raw)  # a faulty one is reported here
                            skipped["edit or deletion record"] += 1
                            continue
                        ts = raw["ts"]
                        if ts in seen or ts in broadcasts:
                            skipped["duplicate"] += 1
                            continue
                        (broadcasts if raw.get("subtype") == "thread_broadcast" else seen).add(ts)
                        record = self._record(raw, changes.get(ts), skipped)
                        check(record)
                        unapplied.pop(ts, None)
                    except MALFORMED:
                        skipped["damaged"] += 1
                        record = Failure(f"{day}, record {number}", "it is not a Slack message")
                    if record:
                        yield record
            except Damaged as error:
                yield Failure(day, str(error))
        for ts, change in unapplied.items():  # the message is older than the export
            if change.deleted:
                yield Removal("message", ts)
                continue
            try:
                message = self._message(change.message)
                check(message)
            except MALFORMED:
                yield Failure(f"the edit of message {ts}", "it is not a Slack message")
            else:
                skipped["edit or deletion record"] -= 1
                yield message
        for reason, count in (+skipped).items():
            yield Skipped(reason, count)

    def _final_changes(self, days: list[str]) -> dict[str, _Change]:
        """A change lies in the file of its own day, so all are found before anything is stored."""
        changes: dict[str, _Change] = {}
        for day in filter(self._may_hold_changes, days):
            for raw in self._sound_items(day):
                if isinstance(raw, dict) and raw.get("subtype") in _CHANGES:
                    with suppress(*MALFORMED):
                        ts, change = _change(raw)
                        if (
                            ts not in changes or change[:2] >= changes[ts][:2]
                        ):  # deletion beats edits
                            changes[ts] = change
        return changes

    def _may_hold_changes(self, day: str) -> bool:
        with suppress(Damaged), self._archive.open(day) as stream:
            return holds(stream, b'"message_')
        return True

    def _record(self, raw: Json, change: _Change | None, skipped: Counter[str]) -> Record | None:
        if render.is_tombstone(raw) or (change and change.deleted):
            skipped["deleted"] += 1
            return Removal("message", str(raw["ts"]))
        if render.is_system(raw):
            skipped["system message"] += 1
            return None
        if change and change.time_ms >= ts_ms((raw.get("edited") or {}).get("ts") or "0"):
            raw = raw | dict.fromkeys(_CONTENT) | change.message
        return self._message(raw)

    def _message(self, raw: Json) -> Message:
        message = self._renderer.message(raw)
        if files := render.uploads(raw):
            uploads = (file for file in files if not render.is_external(file))
            message.files = tuple(self._upload(file, message) for file in uploads)
        return message

    def _upload(self, file: Json, message: Message) -> File:
        record = render.upload_record(file, message, partial(self._copy_upload, file["id"]))
        if file["id"] in self._uploads:
            return record
        # The body of a mail that was sent into Slack, or the first lines of a snippet or a post.
        mail = file.get("plain_text")
        if isinstance(body := mail or file.get("preview"), str) and body:
            is_cut = not mail and (
                file.get("preview_is_truncated")
                or file.get("lines_more")
                or (record.size_bytes or 0)
                > len(body.replace("\n", "\r\n").encode(errors="replace")) + 2
            )
            data = body.encode(errors="replace")
            # A fingerprint of its own, so that a sync by API still fetches the whole file.
            return replace(
                record,
                fingerprint="mail body" if mail else "preview",
                download=partial(_write, data),
                size_bytes=len(data),
                export_suffix=".html" if file.get("mode") in ("post", "space") else ".txt",
                gap="the export holds only its first lines (sync by API)" if is_cut else "",
            )
        return replace(record, fingerprint="")

    @cached_property
    def _uploads(self) -> dict[str, str]:
        found = ((_UPLOAD.search(name), name) for name in self._archive.members)
        return {match[1] or match[2]: name for match, name in found if match}

    def _copy_upload(self, file_id: str, out: IO[bytes]) -> None:
        if file_id not in self._uploads:
            raise Unreadable("no text", "Slack's exports hold no files; sync by API to read it")
        self._archive.copy(self._uploads[file_id], out)


def _write(data: bytes, out: IO[bytes]) -> None:
    out.write(data)


def _source(channel: Json, *, public: bool) -> Source:
    name = clean(channel["name"])
    return Source(
        platform="slack",
        id=str(channel["id"]),
        name=name,
        title=name,
        # An export does not name its workspace; Slack sends whoever is signed in on to theirs.
        link_base=f"https://slack.com/archives/{channel['id']}/",
        public=public and not channel.get("is_private"),
    )


def _loose(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _change(raw: Json) -> tuple[str, _Change]:
    """The message that a change record is about, and its new state. Exports have several forms."""
    nested = raw.get("message") or {}
    earlier = raw.get("original") or raw.get("previous_message") or raw.get("previous") or {}
    ts = raw.get("original_ts") or raw.get("deleted_ts") or nested.get("ts") or earlier.get("ts")
    ts = ts or raw["ts"]
    time_ms = max(ts_ms(ts), ts_ms(raw["ts"]))
    if raw["subtype"] == "message_deleted" or render.is_tombstone(nested):
        return ts, _Change(True, time_ms, {})
    kept = {key: earlier[key] for key in ("user", "thread_ts") if earlier.get(key)}
    new = nested or {key: value for key, value in raw.items() if key in _EDIT_KEYS}
    return ts, _Change(False, time_ms, kept | new | {"ts": ts, "edited": {"ts": raw["ts"]}})
