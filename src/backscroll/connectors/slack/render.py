"""Slack's message objects to records, in the same way for the API and for an export."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, Any

from backscroll.connectors.blocks import BlockReader, link
from backscroll.records import Author, File, Message

Json = dict[str, Any]

# Unknown subtypes are kept: Slack adds new ones, and most carry something that a person wrote.
_SYSTEM_SUBTYPES = frozenset(
    {f"{kind}_{event}" for kind in ("channel", "group") for event in ("join", "leave", "name")}
    | {f"{kind}_{event}" for kind in ("channel", "group") for event in ("archive", "unarchive")}
    | {f"bot_{event}" for event in ("add", "remove", "enable", "disable")}
    | {"channel_convert_to_private", "channel_convert_to_public", "pinned_item", "unpinned_item"}
)
_TS = re.compile(r"([0-9]{1,11})(?:\.([0-9]{1,6}))?")
_MARKUP = re.compile(r"<([^<>|\n]+)(?:\|([^<>]*))?>")
_SCHEME = re.compile(r"[A-Za-z][\w+.-]*:")
_SLACK_URL = re.compile(
    r"(https?://[\w.-]{0,99}slack[\w-]{0,9}\.com/[^\s?<>|]{0,2000})\?([^\s<>|)]*)"
)
_SECRET_PARAMETER = re.compile(r"(amp;)?(t|token|pub_secret)=")
_TOKEN_PARAMETER = re.compile(r"[?&](amp;)?\w+=xox[a-z][.-][\w.%-]*")
_NOT_WORD = re.compile(r"[\W_]+")


def ts_ms(ts: str) -> int:
    """A `ts` in whole milliseconds, rounded down. A float would round some of them up."""
    match = _TS.fullmatch(ts)
    if match is None:
        raise ValueError("not a Slack timestamp")
    return int(match[1] + (match[2] or "").ljust(3, "0")[:3])


def ms_ts(time_ms: int) -> str:
    """The first `ts` of a millisecond."""
    return f"{time_ms // 1000}.{time_ms % 1000:03}000"


def root_of(raw: Json) -> str | None:
    root = raw.get("thread_ts")
    return str(root) if root and root != raw["ts"] else None


def is_system(raw: Json) -> bool:
    return str(raw.get("subtype")) in _SYSTEM_SUBTYPES


def is_tombstone(raw: Json) -> bool:
    """What is left of a deleted message that has replies."""
    return raw.get("subtype") == "tombstone"


def without_tokens(text: str) -> str:
    """An export's file links each carry a token that opens the workspace's files."""
    if "=" not in text:
        return text

    def strip(match: re.Match[str]) -> str:
        kept = "&".join(pair for pair in match[2].split("&") if not _SECRET_PARAMETER.match(pair))
        return f"{match[1]}?{kept}" if kept else match[1]

    return _TOKEN_PARAMETER.sub("", _SLACK_URL.sub(strip, text))


def user_author(user: Json, *, own_bot: bool = False) -> Author:
    """From a member of `users.list` or `users.json`."""
    profile = user.get("profile") or {}
    return Author(
        id=str(user["id"]),
        username=str(user.get("name") or user["id"]),
        full_name=str(profile.get("real_name") or user.get("real_name") or ""),
        nickname=str(profile.get("display_name") or ""),
        own_bot=own_bot,
        title=str(profile.get("title") or ""),
    )


def uploads(raw: Json) -> list[Json]:
    """The file objects of a message, without deleted ones."""
    if not ("files" in raw or "file" in raw or "attachments" in raw):
        return []
    found = list(raw.get("files") or ())
    if raw.get("file") and raw.get("subtype") != "file_comment":
        found.append(raw["file"])
    for attachment in _attachments(raw):
        found += attachment.get("files") or ()
    live = (file for file in found if file and file.get("id") and file.get("mode") != "tombstone")
    return list({file["id"]: file for file in live}.values())


def is_external(file: Json) -> bool:
    """A link to Drive or the like: Slack holds no bytes for it."""
    return file.get("mode") == "external" or bool(file.get("is_external"))


def is_canvas(file: Json) -> bool:
    return file.get("filetype") in ("quip", "canvas")


def upload_record(file: Json, message: Message, download: Callable[[IO[bytes]], None]) -> File:
    size = file.get("size")
    return File(
        id=str(file["id"]),
        path=_file_name(file) or str(file["id"]),
        fingerprint=f"{size}:{file.get('updated') or file.get('timestamp') or ''}",
        time_ms=message.time_ms,
        download=download,
        size_bytes=size if isinstance(size, int) else None,
        author=message.author,
        url=without_tokens(str(file.get("permalink") or "")) or None,
        export_suffix=".html" if is_canvas(file) else "",
        hidden=file.get("mode") == "hidden_by_limit",
    )


class Renderer:
    """Turns messages into records, given ways to look up a user and a public channel's name."""

    def __init__(
        self, user: Callable[[str], Author | None], channel_name: Callable[[str], str | None]
    ) -> None:
        self._user = user
        self._channel_name = channel_name
        self._blocks = BlockReader(self._plain, self._inline)
        self._mentioned: dict[str, None] = {}  # user names in the message being rendered

    def message(self, raw: Json) -> Message:
        """The message without its `files`, whose bytes only the caller can reach."""
        edited = raw.get("edited")
        self._mentioned.clear()
        text = without_tokens(self._text(raw))
        return Message(
            id=raw["ts"],
            time_ms=ts_ms(raw["ts"]),
            author=self._author(raw),
            text=text,
            root_id=root_of(raw),
            edited_ms=ts_ms(edited["ts"]) if edited and edited.get("ts") else 0,
            mentions=tuple(self._mentioned),
            pinned=bool(raw.get("pinned_to")),
            reactions=_reactions(raw) if "reactions" in raw else (),
        )

    def _author(self, raw: Json) -> Author:
        user_id = raw.get("user") or (raw.get("comment") or {}).get("user")
        if user_id and not (raw.get("subtype") == "bot_message" and raw.get("username")):
            if author := self._user(user_id):
                return author
            profile = raw.get("user_profile") or {}
            name = profile.get("name") or (raw.get("bot_profile") or {}).get("name")
            return user_author({"id": user_id, "name": name, "profile": profile})
        # A webhook picks any name it likes, so that name is never taken for a user name.
        name = raw.get("username") or (raw.get("bot_profile") or {}).get("name") or ""
        bot_id = str(raw.get("bot_id") or "")
        return Author(bot_id, bot_id, str(name))

    def _text(self, raw: Json) -> str:
        text = self._plain(raw.get("text"))
        extras: list[str] = []
        for block in raw.get("blocks") or ():
            # A person's `rich_text` repeats `text`; an app's `text` may be a mere notification.
            if not text or block.get("type") != "rich_text" or raw.get("bot_id"):
                extras += self._blocks.lines(block)
        for attachment in _attachments(raw):
            extras += self._attachment(attachment)
        if comment := raw.get("comment"):
            extras.append(self._plain(comment.get("comment")))
        lines = _without_repeats(text, extras) if extras else [text]
        # An upload's name stays out of the text, where `exclude` could not reach it.
        for file in filter(is_external, uploads(raw)):
            if name := _file_name(file):
                url = file.get("external_url") or file.get("url_private")
                lines.append(f"[file: {link(url, name) if url else name}]")
        return "\n".join(filter(None, lines))

    def _plain(self, markup: object) -> str:
        text = "" if markup is None else str(markup)
        if "<" in text:
            text = _MARKUP.sub(self._resolve, text)
        if "&" in text:
            text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        return text

    def _resolve(self, match: re.Match[str]) -> str:
        target, label = match[1], match[2] or ""
        if target[0] == "@":
            return self._mention(target[1:], label)
        if target[0] == "#":
            return self._channel(target[1:], label)
        if target[0] == "!":
            return label or "@" + target[1:].removeprefix("subteam^")
        return link(target, label) if _SCHEME.match(target) else match[0]

    def _mention(self, user_id: str, label: str = "") -> str:
        if author := self._user(user_id):
            self._mentioned[author.username] = None
        return "@" + (author.label if author else label or user_id)

    def _channel(self, channel_id: str, label: str = "") -> str:
        return "#" + (label or self._channel_name(channel_id) or channel_id)

    def _attachment(self, attachment: Json) -> list[str]:
        title, url = self._plain(attachment.get("title")), attachment.get("title_link")
        body = [
            self._plain(attachment.get("pretext")),
            link(url, title) if url and title else title,
            self._plain(attachment.get("text")),
        ]
        for field in attachment.get("fields") or ():
            parts = (self._plain(field.get("title")), self._plain(field.get("value")))
            body.append(": ".join(filter(None, parts)))
        body += self._blocks.lines(attachment.get("blocks"))
        if not attachment.get("text"):
            for shared in attachment.get("message_blocks") or ():
                body += self._blocks.lines((shared.get("message") or {}).get("blocks"))
        if not any(body):
            body = [self._plain(attachment.get("fallback"))]
        author, footer = attachment.get("author_name"), attachment.get("footer")
        return [self._plain(author), *body, self._plain(footer)]

    def _inline(self, element: Json) -> str | None:
        match element.get("type"):
            case "user":
                return self._mention(element.get("user_id") or "")
            case "channel":
                return self._channel(element.get("channel_id") or "")
            case "broadcast" | "usergroup":
                return f"@{element.get('range') or element.get('usergroup_id')}"
        return None


def _attachments(raw: Json) -> list[Json]:
    """All but previews of linked messages, whose text belongs to another channel."""
    return [
        attachment
        for attachment in raw.get("attachments") or ()
        if attachment and (attachment.get("is_share") or not attachment.get("is_msg_unfurl"))
    ]


def _reactions(raw: Json) -> tuple[tuple[str, int], ...]:
    """Skin tones count as one emoji. A reaction of an odd shape must not cost the message."""
    counts: Counter[str] = Counter()
    for each in raw["reactions"] if isinstance(raw["reactions"], list) else ():
        with suppress(TypeError, KeyError, AttributeError):
            counts[each["name"].partition("::")[0]] += each.get("count") or len(each["users"])
    return tuple(sorted((+counts).items()))


def _file_name(file: Json) -> str:
    return str(file.get("name") or file.get("title") or "")


def _without_repeats(text: str, extras: Iterable[str]) -> list[str]:
    """Apps say the same in `text` and in blocks, with different formatting."""
    said = " ".join(_NOT_WORD.split(text)).strip()
    lines = [text]
    for line in extras:
        words = " ".join(_NOT_WORD.split(line)).strip()
        if line and f" {words} " not in f" {said} ":
            lines.append(line)
    return lines
