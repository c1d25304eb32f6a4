"""Slack's channels, found by name, id, URL or pattern."""

import re
from collections.abc import Iterator
from functools import cached_property

from backscroll.config import SlackConnection
from backscroll.config.selectors import is_pattern, matches_pattern
from backscroll.connectors.protocol import Inventory
from backscroll.connectors.slack.api import Api, Refused, missing_scope
from backscroll.connectors.slack.render import Json, Renderer, user_author
from backscroll.connectors.slack.scan import Scan
from backscroll.errors import AccessLost, BackscrollError
from backscroll.records import Author, Record, Source
from backscroll.text import fold

REQUIRED_SCOPES = ("channels:history", "channels:read", "files:read", "users:read")

_CHANNEL_ID = re.compile(r"[CG][A-Z0-9]{2,}")
_CHANNEL_URL = re.compile(r"https?://.*/(?:archives|messages|client/\w+)/([A-Z][A-Z0-9]+)")


class SlackConnector:
    def __init__(self, connection: SlackConnection, token: str, *, frequent: bool = False) -> None:
        """`frequent` says that syncs are scheduled more than once a day."""
        self._connection = connection
        self._frequent = frequent
        self._has_bot_token = token.strip().startswith("xoxb-")
        self._api = Api(connection, token)
        self._renderer = Renderer(self._user, self._public_name)
        self._lists_private = True

    def resolve(self, path: str) -> list[Source]:
        if is_pattern(path):
            return [s for s in self.available() if s.public and matches_pattern(path, s.name)]
        wanted = url[1] if (url := _CHANNEL_URL.match(path)) else path
        name = fold(wanted).lstrip("#")
        channel = self._channels.get(wanted) or next(
            (each for each in self._channels.values() if fold(each["name"]) == name), None
        )
        if channel is None and _CHANNEL_ID.fullmatch(wanted):
            # Absence from a listing that changed while it was paged confirms nothing.
            channel = self._api.call("conversations.info", channel=wanted)["channel"]
        if channel is None and not self._lists_private:
            raise BackscrollError(
                f"Slack has no public channel `{path}`, and {missing_scope('groups:read')}"
            )
        if channel is None or _is_direct(channel):
            raise AccessLost(
                f"Slack shows this token no channel `{path}`;"
                " check the name, and /invite the app if the channel is private"
            )
        return [self._source(channel)]

    def read(self, source: Source, inventory: Inventory, *, full: bool) -> Iterator[Record]:
        scan = Scan(self._api, self._renderer, self._connection, source.id, inventory)
        return scan.run(full=full, frequent=self._frequent)

    def available(self) -> list[Source]:
        # A user's token reads every public channel; a bot's, only those that it is in.
        return [
            self._source(channel)
            for channel in self._channels.values()
            if channel.get("is_member", True) or not self._is_bot
        ]

    def check(self) -> str:
        identity = self._identity
        if self._api.scopes is not None and (
            missing := [scope for scope in REQUIRED_SCOPES if scope not in self._api.scopes]
        ):
            raise BackscrollError(missing_scope(", ".join(missing)))
        # Slack's pages disagree on whether a bot may read threads, so try it.
        for source in self.available()[:1]:
            history = self._api.call("conversations.history", channel=source.id, limit=1)
            for message in history["messages"][:1]:
                try:
                    self._api.call("conversations.replies", channel=source.id, ts=message["ts"])
                except Refused as error:
                    if error.code != "thread_not_found":
                        raise
        kind = "bot" if self._is_bot else "user"
        return f"{kind} {identity.get('user')} in {identity.get('team')}"

    def close(self) -> None:
        self._api.close()

    @cached_property
    def _identity(self) -> Json:
        return self._api.call("auth.test")

    @property
    def _is_bot(self) -> bool:
        return self._has_bot_token or bool(self._identity.get("bot_id"))

    @cached_property
    def _channels(self) -> dict[str, Json]:
        try:
            return self._list_channels("public_channel,private_channel")
        except Refused as error:
            if error.code != "missing_scope":
                raise
        self._lists_private = False
        return self._list_channels("public_channel")

    def _list_channels(self, types: str) -> dict[str, Json]:
        pages = self._api.pages("conversations.list", "channels", types=types, limit=999)
        return {c["id"]: c for page in pages for c in page["channels"] if not _is_direct(c)}

    def _source(self, channel: Json) -> Source:
        workspace = str(self._identity.get("url") or "https://slack.com").rstrip("/")
        return Source(
            platform="slack",
            id=channel["id"],
            name=channel["name"],
            title=channel["name"],
            link_base=f"{workspace}/archives/{channel['id']}/",
            public=not channel.get("is_private"),
        )

    def _public_name(self, channel_id: str) -> str | None:
        channel = self._channels.get(channel_id)
        return channel["name"] if channel and not channel.get("is_private") else None

    @cached_property
    def _users(self) -> dict[str, Author | None]:
        pages = self._api.pages("users.list", "members", limit=500)
        return {user["id"]: self._author(user) for page in pages for user in page["members"]}

    def _user(self, user_id: str) -> Author | None:
        if user_id not in self._users:  # someone from another workspace, or new since the listing
            try:
                user = self._api.call("users.info", user=user_id)["user"]
                self._users[user_id] = self._author(user)
            except Refused as error:
                if error.code not in ("user_not_found", "user_not_visible"):
                    raise
                self._users[user_id] = None
        return self._users[user_id]

    def _author(self, user: Json) -> Author:
        is_us = user["id"] == self._identity.get("user_id")
        return user_author(user, own_bot=self._is_bot and is_us)


def _is_direct(channel: Json) -> bool:
    return bool(channel.get("is_im") or channel.get("is_mpim"))
