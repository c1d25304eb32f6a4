"""Departments proposed from the Mattermost settings of a Hermes home's profiles."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from backscroll.config import MattermostConnection
from backscroll.connectors.mattermost.api import Api
from backscroll.errors import BackscrollError, UsageError
from backscroll.hermes.profiles import DEFAULT_PROFILE, Profile, read_profiles
from backscroll.records import Source
from backscroll.setup.draft import Draft, variable_name
from backscroll.setup.servers import Server

COMPANY = "company"


class Bot(NamedTuple):
    profile: Profile
    username: str
    server: Server
    channels: list[Source]  # those in which it answers


class Proposals:
    """A channel belongs to one department, so one that several bots answer in gets its own.

    Only those bots read it: no proposal opens a channel to a bot that is not in it.
    """

    def __init__(
        self, draft: Draft, home: Path, only: Collection[str], site_url: str | None
    ) -> None:
        self._draft = draft
        profiles = read_profiles(home)
        self._names = [profile.name for profile in profiles]
        for name in set(only) - set(self._names):
            raise UsageError(f"{home} has no profile `{name}`; it has {', '.join(self._names)}.")
        self._bots: list[Bot] = []
        self.offered: list[Bot] = []
        for profile in profiles:
            wanted = not only or profile.name in only
            wanted &= (profile.department or profile.name) not in draft.departments
            if bot := self._meet(profile, site_url, wanted):
                self._bots.append(bot)
                if profile.name == DEFAULT_PROFILE:
                    draft.notes.append(
                        "The default profile cannot be connected; move its bot to a named one."
                    )
                elif wanted:
                    self.offered.append(bot)
        if not self._bots:
            raise UsageError(
                f"No profile in {home} has a Mattermost bot; set MATTERMOST_URL and "
                "MATTERMOST_TOKEN in one, or run `backscroll init` without --home."
            )

    def accept(self, bot: Bot, reads: Collection[str] = ()) -> None:
        draft, name = self._draft, bot.profile.name
        owners, reads = draft.owners(bot.server), list(reads)
        groups: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for channel in bot.channels:
            if (owner := owners.get(channel)) is None:
                groups[self._sharing(channel)][channel.name] = channel.title
            elif self._may_read(bot, owner, owners):
                reads.append(owner)
            else:
                draft.notes.append(
                    f"The {name} bot cannot search {channel.name}, which belongs to {owner}; "
                    "move it to a department that both have in `reads`."
                )
        own = draft.entries(bot.server, groups.pop((name,), {}), name)
        for sharers, titles in groups.items():
            shared = self._shared_name(sharers)
            draft.add_department(shared, draft.entries(bot.server, titles, name), token=False)
            reads.append(shared)
        draft.add_department(name, own, dict.fromkeys(reads))

    def finish(self) -> None:
        if self._draft.settings is not None:
            self._draft.add_bots(bot.username for bot in self._bots)

    def _meet(self, profile: Profile, site_url: str | None, wanted: bool) -> Bot | None:
        notes = self._draft.notes
        if not (profile.mattermost_url and profile.mattermost_token):
            if profile.problem or (wanted and profile.name != DEFAULT_PROFILE):
                why = profile.problem or "it has no Mattermost settings."
                notes.append(f"The {profile.name} profile was left out: {why}")
            return None
        variable = variable_name("MATTERMOST", profile.name)
        url, token = profile.mattermost_url, profile.mattermost_token
        server = Server("mattermost", url, token, variable, site_url)
        try:
            server.look()
            username, joined = _account(server)
        except BackscrollError as error:
            if wanted and profile.name != DEFAULT_PROFILE:
                hint = "Or choose the other profiles with --profile."
                raise type(error)(f"The {profile.name} profile: {error} {hint}") from None
            notes.append(f"The {profile.name} profile was left out: {error}")
            return None
        ids = set(profile.allowed_channels) or joined
        channels = [channel for channel in server.channels if channel.id in ids & joined]
        if wanted and profile.allowed_channels and len(channels) < len(ids):
            notes.append(
                f"@{username} cannot read {len(ids) - len(channels)} of its "
                "MATTERMOST_ALLOWED_CHANNELS; add it to them, and them to `sources`."
            )
        return Bot(profile, username, server, channels)

    def _sharing(self, channel: Source) -> tuple[str, ...]:
        inside = (bot for bot in self._bots if channel.id in (one.id for one in bot.channels))
        return tuple(bot.profile.name for bot in inside if bot.profile.name != DEFAULT_PROFILE)

    def _shared_name(self, sharers: tuple[str, ...]) -> str:
        everyone = {bot.profile.name for bot in self._bots} - {DEFAULT_PROFILE}
        name = COMPANY if set(sharers) == everyone else "-".join(sharers)[:50]
        while name in self._names or name in self._draft.departments:
            name += "-shared"
        return name

    def _may_read(self, bot: Bot, owner: str, owners: dict[Source, str]) -> bool:
        """Whether the bot is in every one of that department's sources."""
        assert self._draft.settings is not None
        department = self._draft.settings.department(owner)
        inside = sum(owners.get(channel) == owner for channel in bot.channels)
        patterned = any(selector.is_pattern for selector in department.selectors)
        return not department.token_env and not patterned and inside == len(department.selectors)


def _account(server: Server) -> tuple[str, set[str]]:
    """The token's user name, and the ids of the channels that it has joined."""
    connection = server.connection
    assert isinstance(connection, MattermostConnection)
    with closing(Api(connection, server.token)) as api:
        joined = {each["id"] for team in api.my_teams() for each in api.my_channels(team["id"])}
        return api.me["username"], joined
