"""Who may read what on Mattermost, as far as a plain bot's token can find out."""

import re
import sys
from collections.abc import Iterable

from backscroll.config import MattermostConnection
from backscroll.connectors.longevity import Pace
from backscroll.connectors.mattermost.api import PAGE_SIZE, Api
from backscroll.connectors.mattermost.render import Json
from backscroll.connectors.mattermost.transport import Refused
from backscroll.errors import AccessLost, UsageError
from backscroll.scope.viewer import Account, Channel

# Below the server's own limiter, which by default allows 10 a second after a burst of 100.
REQUESTS_PER_SECOND = 9
BURST = 90

_ID = re.compile(r"[a-z0-9]{26}")
_USERNAME = re.compile(r"[a-z0-9][a-z0-9._:-]{0,63}")
_EMAIL = re.compile(r"[^@\s/]+@[^@\s/]+")


class MattermostMembers:
    def __init__(self, connection: MattermostConnection, token: str) -> None:
        self._members_only = connection.members_only
        self._api = Api(
            connection.model_copy(update={"retries": 0}),
            token,
            before_request=Pace(REQUESTS_PER_SECOND, BURST).wait,
        )
        self._team_ids: list[str] | None = None

    def is_id(self, written: str) -> bool:
        return _ID.fullmatch(written) is not None

    def account(self, written: str) -> Account | None:
        if (user := self._user(written)) is None:
            return None
        active = not user["delete_at"]  # a deactivated account keeps its memberships
        guest = "system_guest" in user["roles"].split()
        return Account(
            user["id"],
            user["username"],
            (user.get("email") or "").lower(),
            active,
            guest,
            outside=bool(user.get("remote_id")),
            teams=self._teams_of(user["id"]) if active and not guest else frozenset(),
        )

    def channels(self) -> dict[str, Channel]:
        self._api.forget_login_error()
        if "system_guest" in self._api.me.get("roles", "").split():
            raise UsageError("The token's account is a guest, who sees few people; use a member's.")
        teams = self._list_teams()
        joined = _by_id(one for team in teams for one in self._api.my_channels(team))
        found = _by_id(one for team in teams for one in self._api.listed_channels(team)) | joined
        current = {key: one for key, one in found.items() if not one.get("delete_at")}
        # Server-wide settings can close unjoined or archived channels, so one of each is tried.
        members_only = (
            self._members_only
            or self._api.client_settings().get("EnableCompliance") == "true"
            or self._first_is_refused(key for key in current if key not in joined)
        )
        archived = [key for key in joined if key not in current] or [
            key for key in found if key not in current
        ]
        if self._first_is_refused(archived):
            found = current
        open_to = {team: frozenset(() if members_only else [team]) for team in teams}
        return {
            key: Channel(True, open_to[one["team_id"]], key in joined)
            if one["type"] == "O"
            else Channel(False, tells_members=key in joined)
            for key, one in found.items()
        }

    def members_of(self, channel_id: str) -> frozenset[str] | None:
        """Pages are unordered, so paging could miss people: only a single page is trusted."""
        members = self._members(channel_id, None)
        return members if len(members) < PAGE_SIZE else None

    def is_member(self, channel_id: str, account_id: str) -> bool:
        return account_id in self._members(channel_id, [account_id])

    def check(self) -> list[str]:
        server, warnings = self._api.client_settings(), []
        if server.get("ShowEmailAddress") == "false":
            warnings.append(
                "The server hides e-mail addresses, so its users get nothing from Drive or other "
                "platforms; turn on Show Email Address, or give `emails` in `[people]`."
            )
        elif server.get("RequireEmailVerification") == "false":
            warnings.append(
                "The server does not verify e-mail addresses, so a user who signs in by password "
                "can take an unused one, and with it that address's access on Drive and other "
                "platforms; turn on Require Email Verification."
            )
        return warnings

    def close(self) -> None:
        self._api.close()

    def _user(self, written: str) -> Json | None:
        if self.is_id(written):
            return self._api.user(written)
        if _EMAIL.fullmatch(written):
            return self._api.user(written.lower(), by="email")
        return self._api.user(written, by="username") if _USERNAME.fullmatch(written) else None

    def _list_teams(self) -> list[str]:
        self._team_ids = [team["id"] for team in self._api.my_teams()]
        return self._team_ids

    def _teams_of(self, user_id: str) -> frozenset[str]:
        """A former member's row stays, with `delete_at` set."""
        return frozenset(
            team
            for team in self._team_ids or self._list_teams()
            for row in self._api.team_members(team, [user_id])
            if row["user_id"] == user_id and not (row["delete_at"] or row.get("scheme_guest"))
        )

    def _members(self, channel_id: str, among: list[str] | None) -> frozenset[str]:
        try:
            rows = self._api.channel_members(channel_id, among)
        except Refused:
            raise AccessLost("The token's account is not in the channel; add it.") from None
        return frozenset(sys.intern(row["user_id"]) for row in rows)

    def _first_is_refused(self, channel_ids: Iterable[str]) -> bool:
        try:
            if first := next(iter(channel_ids), None):
                self._api.page(first, size=1)
        except Refused:
            return True
        return False


def _by_id(channels: Iterable[Json]) -> dict[str, Json]:
    return {one["id"]: one for one in channels if one["type"] in ("O", "P")}
