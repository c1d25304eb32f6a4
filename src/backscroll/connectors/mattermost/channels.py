"""From what people write in `sources` to channels."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from urllib.parse import unquote, urlsplit

from backscroll.config import is_pattern, matches_pattern
from backscroll.connectors.mattermost.api import Api
from backscroll.connectors.mattermost.render import Json
from backscroll.connectors.mattermost.transport import Refused
from backscroll.errors import AccessLost, BackscrollError, SourceDeleted
from backscroll.links import linked_item
from backscroll.records import Source
from backscroll.text import fold

_ID = re.compile(r"[a-z0-9]{26}")
_CHANNEL_URL = re.compile(r"/([^/]+)/channels/([^/]+)(?:/[^/]+)?/?$")
_PUBLIC, _PRIVATE = "O", "P"  # the other types are direct and group messages
_LOOK_UPS_BEFORE_LISTING = 1  # of unjoined channels, which would otherwise cost a request each


class Directory:
    """The channels that the token can see. Each listing is fetched once, and only if needed."""

    def __init__(self, api: Api, site_url: str) -> None:
        self._api = api
        self._site_url = site_url
        self._seen: dict[str, Json] = {}
        self._other_teams: dict[str, Json] = {}
        self._absent_ids: set[str] = set()
        self._look_ups = 0
        self._readable_kinds = {(True, False)}  # (joined, archived)

    def resolve(self, path: str) -> list[Source]:
        if is_pattern(path):
            sources = map(self._source, self._everything())
            return self._readable(s for s in sources if s.public and matches_pattern(path, s.name))
        channel = self._by_url(path) if "://" in path else self._by_id(path) or self._by_name(path)
        if channel is None and path in self._absent_ids:
            raise SourceDeleted(
                f"Mattermost has no channel {path}: it was permanently deleted, or the id is "
                "wrong; take it out of `sources`."
            )
        if channel is None:
            raise AccessLost(
                f"Mattermost shows @{self._api.me['username']} no channel {path}; check the name, "
                "and add that account to the team and, if it is private, to the channel."
            )
        return [self._source(channel)]

    def available(self) -> list[Source]:
        return self._readable(map(self._source, self._everything()))

    def is_joined(self, channel_id: str) -> bool:
        return channel_id in self._joined

    def message_count(self, channel_id: str) -> int:
        """The server's own count, which is rough: deletions do not lower it."""
        return int(self._seen.get(channel_id, {}).get("total_msg_count") or 0)

    @cached_property
    def _teams(self) -> dict[str, Json]:
        return {team["id"]: team for team in self._api.my_teams()}

    @cached_property
    def _joined(self) -> dict[str, Json]:
        return self._keep(each for team in self._teams for each in self._api.my_channels(team))

    @cached_property
    def _listed(self) -> dict[str, Json]:
        return self._keep(each for team in self._teams for each in self._api.listed_channels(team))

    def _everything(self) -> list[Json]:
        return list((self._listed | self._joined).values())

    def _keep(self, channels: Iterable[Json]) -> dict[str, Json]:
        kept = {each["id"]: each for each in channels if each["type"] in (_PUBLIC, _PRIVATE)}
        self._seen |= kept
        return kept

    def _team(self, channel: Json) -> Json:
        team_id = channel["team_id"]
        if team_id in self._teams:
            return self._teams[team_id]
        if team_id not in self._other_teams:  # an administrator reads beyond their own teams
            self._other_teams[team_id] = self._api.team(team_id)
        return self._other_teams[team_id]

    def _source(self, channel: Json) -> Source:
        team = self._team(channel)["name"]
        return Source(
            platform="mattermost",
            id=channel["id"],
            name=f"{team}/{channel['name']}",
            title=channel.get("display_name") or channel["name"],
            link_base=f"{self._site_url}/{team}/pl/",
            public=channel["type"] == _PUBLIC,
        )

    def _by_id(self, channel_id: str) -> Json | None:
        if channel := self._joined.get(channel_id) or self._seen.get(channel_id):
            return channel
        if not _ID.fullmatch(channel_id):
            return None
        self._look_ups += 1
        if self._look_ups > _LOOK_UPS_BEFORE_LISTING and channel_id in self._listed:
            return self._listed[channel_id]
        try:
            channel = self._api.channel(channel_id)
        except Refused as refusal:
            if refusal.no_such_channel:
                self._absent_ids.add(channel_id)
            return None
        if not self._keep([channel]):
            raise _direct_message()
        return channel

    def _by_url(self, url: str) -> Json | None:
        with suppress(ValueError):
            path = unquote(urlsplit(url).path)
            if match := _CHANNEL_URL.search(path):
                return self._by_name(f"{match[1]}/{match[2]}") or self._by_id(match[2])
            if "/messages/" in path:
                raise _direct_message()
        if linked := linked_item("mattermost", url):
            for post in self._api.posts_by_ids([linked.item_id]).posts:
                return self._by_id(post["channel_id"])
        return None

    def _by_name(self, path: str) -> Json | None:
        """`team/channel` as in a URL wins. Any other spelling must fit one channel alone."""
        wanted = fold(path)

        def exact(channels: Iterable[Json]) -> Json | None:
            return next((c for c in channels if fold(self._source(c).name) == wanted), None)

        if channel := exact(self._joined.values()) or exact(self._listed.values()):
            return channel
        fitting = [each for each in self._everything() if wanted in self._spellings(each)]
        if len(fitting) > 1:
            names = ", ".join(sorted(self._source(each).name for each in fitting))
            raise BackscrollError(f"{path} fits several channels; write one of {names}.")
        return fitting[0] if fitting else None

    def _spellings(self, channel: Json) -> set[str]:
        team = self._team(channel)
        starts = ("", f"{team['name']}/", f"{team.get('display_name') or team['name']}/")
        names = (channel["name"], channel.get("display_name") or channel["name"])
        marks = ("", "~", "#")
        return {
            fold(channel["id"]),
            *(fold(s + m + n) for s in starts for m in marks for n in names),
        }

    def _readable(self, sources: Iterable[Source]) -> list[Source]:
        return sorted(filter(self._can_read, sources), key=lambda source: source.name)

    def _can_read(self, source: Source) -> bool:
        """Server-wide settings can close unjoined or archived channels, so one of each is tried."""
        kind = (source.id in self._joined, bool(self._seen[source.id].get("delete_at")))
        if kind not in self._readable_kinds:
            try:
                self._api.page(source.id, size=1)
            except Refused:
                return False
            self._readable_kinds.add(kind)
        return True


def _direct_message() -> AccessLost:
    return AccessLost("Direct and group messages are never indexed; name a channel instead.")
