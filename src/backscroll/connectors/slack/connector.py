"""Slack's channels, found by name, id, URL or pattern."""

import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from backscroll.config import SlackConnection
from backscroll.config.selectors import is_pattern, matches_pattern
from backscroll.connectors import Context
from backscroll.connectors.longevity import Staleness
from backscroll.connectors.protocol import Event, Inventory, NotWatched
from backscroll.connectors.slack.api import Api, Refused, missing_scope
from backscroll.connectors.slack.items import ItemRead, paces
from backscroll.connectors.slack.members import SlackMembers
from backscroll.connectors.slack.render import Json, Renderer, user_author
from backscroll.connectors.slack.scan import Scan
from backscroll.connectors.validation import is_id
from backscroll.errors import AccessLost, BackscrollError, SourceArchived, UsageError
from backscroll.records import Author, Checkpoint, Record, Source
from backscroll.text import fold

if TYPE_CHECKING:
    from backscroll.connectors.slack.events import EventStream

REQUIRED_SCOPES = ("channels:history", "channels:read", "files:read", "users:read")
EVENT_SCOPES = ("pins:read", "reactions:read")
USER_LOOK_UPS = 50  # for single messages; after so many, listing everyone is cheaper
ID_PROBES = 5  # stored messages looked for in a channel that may be the same under a new id

_REMOVED = "removed"  # a checkpoint: the app was taken out of the channel while it was open
_ARCHIVED = (
    "The channel is archived, which removes apps from it. What is stored stays searchable; to"
    " read more, unarchive it and /invite the app, or use a user token or `backscroll import`."
)
_SHARED_APP = (
    "Slack gives each event to only one of an app's connections, so Backscroll and a chat bot would"
    " take each other's; make Backscroll an app of its own."
)
_CHANNEL_ID = re.compile(r"[CG][A-Z0-9]{2,}")
_CHANNEL_URL = re.compile(r"https?://.*/(?:archives|messages|client/\w+)/([A-Z][A-Z0-9]+)")


class SlackConnector:
    def __init__(
        self,
        connection: SlackConnection,
        token: str,
        *,
        frequent: bool = False,
        secret: Callable[[str], str] | None = None,
    ) -> None:
        """`frequent` says that syncs run more than once a day. `secret` gives the app's token."""
        self._secret = secret
        self._connection, self._token = connection, token
        self._frequent = frequent
        self._has_bot_token = token.strip().startswith("xoxb-")
        self._api = Api(connection, token)
        self._renderer = Renderer(self._user, self._public_name)
        self._lists_private = True
        self._users: dict[str, Author | None] = {}
        self._users_listed = False
        self._look_ups_before_listing = 0
        self._staleness = Staleness()
        self._paces = paces()

    def resolve(self, path: str) -> list[Source]:
        self._refresh()
        if is_pattern(path):
            return [s for s in self.available() if s.public and matches_pattern(path, s.name)]
        wanted = url[1] if (url := _CHANNEL_URL.match(path)) else path
        name = fold(wanted).lstrip("#")
        named = self._by_name.get(name, [])
        if len(named) > 1:
            raise UsageError(
                f"Several workspaces have a Slack channel `{path}`; give its id, or set team_id"
            )
        channel = self._channels.get(wanted) or next(iter(named), None)
        if channel is None and _CHANNEL_ID.fullmatch(wanted):
            # Absence from a listing that changed while it was paged confirms nothing.
            channel = self._info(wanted)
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
        self._refresh()
        self._look_ups_before_listing = 0
        channel_id, removed = source.current_id, inventory.checkpoint(_REMOVED)
        if not self._is_frozen(self._channels.get(channel_id, {})):
            scan = Scan(self._api, self._renderer, self._connection, channel_id, inventory)
            try:
                yield from scan.run(full=full, frequent=self._frequent)
            except AccessLost:
                if not self._is_frozen(self._info(channel_id)):  # archived since the listing?
                    yield Checkpoint(True, _REMOVED)
                    raise
            else:
                if removed:
                    yield Checkpoint(None, _REMOVED)
                return
        if removed:  # archiving must not reopen what was withdrawn
            raise AccessLost(
                "the Slack app was out of this channel before it was archived;"
                " unarchive it and /invite the app, or use a user token"
            )
        raise SourceArchived(_ARCHIVED)

    def read_items(
        self,
        source: Source,
        inventory: Inventory,
        items: Mapping[str, str | None],
        threads: Collection[str] = (),
    ) -> Iterator[Record]:
        self._refresh()
        self._look_ups_before_listing = USER_LOOK_UPS
        channel_id, removed = source.current_id, inventory.checkpoint(_REMOVED)
        read = ItemRead(
            self._api, self._paces, self._renderer, self._connection, channel_id, inventory
        )
        try:
            yield from read.run(items, threads)
        except AccessLost:
            if not removed and self._is_frozen(self._info(channel_id)):
                raise SourceArchived(_ARCHIVED) from None
            yield Checkpoint(True, _REMOVED)
            raise

    def watch(self, stop: threading.Event) -> Iterator[Event]:
        return self._noting(self._event_stream(), stop)

    def covers(self, source: Source) -> bool:
        """Events come from the channels that the app's bot is in, which a user's token hides."""
        self._refresh()
        channel = self._channels.get(source.current_id, {})
        return bool(self._connection.app_token_env and self._is_bot and channel.get("is_member"))

    def check_events(self) -> list[str]:
        others = self._event_stream().other_connections()
        warnings = []
        if not self._is_bot:
            warnings.append("With a user's token every channel is polled; use the bot's token.")
        scopes = self._api.scopes or frozenset(EVENT_SCOPES)
        if "chat:write" in scopes:
            warnings.append(f"This app can post, as a chat bot's does. {_SHARED_APP}")
        elif others > 1:  # one may be `serve`
            warnings.append(f"This app has {others} other connections. {_SHARED_APP}")
        if missing := [scope for scope in EVENT_SCOPES if scope not in scopes]:
            warnings.append(
                f"The app lacks {' and '.join(missing)}, and perhaps its event subscriptions;"
                " update it from config/slack-manifest.yaml and reinstall it."
            )
        return warnings

    def members(self) -> SlackMembers:
        return SlackMembers(self._connection, self._token)

    def new_id(self, old_id: str, name: str, inventory: Inventory | None) -> str | None:
        """Sharing a private channel by Slack Connect changes its id, as a rule from G… to C…."""
        self._refresh()
        if old_id in self._channels:
            return None
        twin = f"C{old_id[1:]}" if f"C{old_id[1:]}" in self._channels else None
        namesakes = [
            channel["id"]
            for channel in self._channels.values()
            if name == channel["name"] or name in (channel.get("previous_names") or ())
        ]
        if not (twin or namesakes) or self._exists(old_id):
            return None
        if twin or inventory is None:
            return twin
        stored = [message.id for message in inventory.messages() if message.root_id is None]
        return next((one for one in namesakes if self._holds_any(one, stored[-ID_PROBES:])), None)

    def available(self) -> list[Source]:
        self._refresh()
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

    def _event_stream(self) -> "EventStream":
        if not (self._connection.app_token_env and self._secret):
            raise NotWatched(
                "Slack sends events only with an app-level token; name one in `app_token_env`,"
                " from an app that no chat bot uses."
            )
        # Imported here, so that a sync loads no websocket library.
        from backscroll.connectors.slack.events import EventStream

        return EventStream(self._connection, self._secret(self._connection.app_token_env))

    def _noting(self, stream: "EventStream", stop: threading.Event) -> Iterator[Event]:
        from backscroll.connectors.sockets import follow

        with closing(follow(stream.session, stop)) as events:
            for event in events:
                self._staleness.note(event)
                yield event

    def _refresh(self) -> None:
        if (users := self._staleness.take_users()) is None:
            self._users, self._users_listed = {}, False
        for user_id in users or ():
            self._users.pop(user_id, None)
        if self._staleness.take_channels():
            self._lists_private = True
            for cached in ("_identity", "_teams", "_channels", "_by_name"):
                vars(self).pop(cached, None)

    def _info(self, channel_id: str) -> Json:
        channel: Json = self._api.call("conversations.info", channel=channel_id)["channel"]
        return channel

    def _exists(self, channel_id: str) -> bool:
        try:
            return bool(self._info(channel_id))
        except AccessLost:
            return False

    def _holds_any(self, channel_id: str, timestamps: list[str]) -> bool:
        with suppress(AccessLost):
            for ts in timestamps:
                page = self._api.call(
                    "conversations.history", channel=channel_id, latest=ts, inclusive=True, limit=1
                )
                if any(raw["ts"] == ts for raw in page["messages"]):
                    return True
        return False

    def _is_frozen(self, channel: Json) -> bool:
        """Archiving ejects the bots of a public channel. A private one keeps its members."""
        ejected = channel.get("is_archived") and not channel.get("is_member")
        return bool(ejected and not channel.get("is_private") and self._is_bot)

    @cached_property
    def _teams(self) -> list[str | None]:
        """The workspaces to list. A token for a whole Enterprise Grid must name each in turn."""
        if self._connection.team_id or not self._identity.get("is_enterprise_install"):
            return [self._connection.team_id]
        pages = self._api.pages("auth.teams.list", limit=100)
        if teams := [team["id"] for page in pages for team in page["teams"]]:
            return teams
        raise BackscrollError("the Slack app is in no workspace of the organisation; add it to one")

    @cached_property
    def _by_name(self) -> dict[str, list[Json]]:
        named: dict[str, list[Json]] = {}
        for channel in self._channels.values():
            named.setdefault(fold(channel["name"]), []).append(channel)
        return named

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
        return {
            channel["id"]: channel
            for team in self._teams
            for page in self._api.pages("conversations.list", types=types, team_id=team, limit=999)
            for channel in page["channels"]
            if not _is_direct(channel)
        }

    def _source(self, channel: Json) -> Source:
        workspace = str(self._identity.get("url") or "https://slack.com").rstrip("/")
        return Source(
            platform="slack",
            id=channel["id"],
            name=channel["name"],
            title=channel["name"],
            link_base=f"{workspace}/archives/{channel['id']}/",
            public=not channel.get("is_private"),
            archived=self._is_frozen(channel),
        )

    def _public_name(self, channel_id: str) -> str | None:
        channel = self._channels.get(channel_id)
        return channel["name"] if channel and not channel.get("is_private") else None

    def _list_users(self) -> dict[str, Author | None]:
        return {
            user["id"]: self._author(user)
            for team in self._teams
            for page in self._api.pages("users.list", team_id=team, limit=500)
            for user in page["members"]
        }

    def _user(self, user_id: str) -> Author | None:
        if user_id not in self._users and not self._users_listed:
            self._look_ups_before_listing -= 1
            if self._look_ups_before_listing < 0:
                self._users, self._users_listed = self._users | self._list_users(), True
        if user_id not in self._users:  # someone from another workspace, or new since the listing
            if not is_id(user_id):  # such as no request could carry
                return None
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


def connect(context: Context) -> SlackConnector:
    connection, token = context.connection, context.secret(context.connection.token_env)
    return SlackConnector(connection, token, frequent=context.frequent, secret=context.secret)


def _is_direct(channel: Json) -> bool:
    return bool(channel.get("is_im") or channel.get("is_mpim"))
