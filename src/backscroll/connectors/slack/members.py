"""Who may read what on Slack."""

import re
from collections.abc import Iterator
from functools import cached_property

from backscroll.config import SlackConnection
from backscroll.connectors.slack.api import Api, Refused, missing_scope
from backscroll.connectors.slack.render import Json
from backscroll.scope.viewer import Account, Channel

_ID = re.compile(r"[UW][A-Z0-9]{2,}")
_USERNAME = re.compile(r"[\w.-]{1,80}")
_EMAIL_SCOPE = "users:read.email"
_NO_SUCH_USER = ("user_not_found", "users_not_found", "user_not_visible")


class SlackMembers:
    def __init__(self, connection: SlackConnection, token: str) -> None:
        self._team_id = connection.team_id
        self._api = Api(connection.model_copy(update={"retries": 0}), token, rate_limit_waits=0)
        self._workspace_ids: list[str] | None = None

    def is_id(self, written: str) -> bool:
        return _ID.fullmatch(written) is not None

    def account(self, written: str) -> Account | None:
        if (user := self._user(written)) is None:
            return None
        grid = user.get("enterprise_user") or {}
        teams = frozenset(grid.get("teams") or [user.get("team_id") or ""])
        organisation = self._identity.get("enterprise_id")
        ours = not teams.isdisjoint(self._workspaces()) or (
            organisation and grid.get("enterprise_id") == organisation
        )
        return Account(
            user["id"],
            user.get("name") or "",
            ((user.get("profile") or {}).get("email") or "").lower(),
            active=not user.get("deleted"),
            guest=bool(user.get("is_restricted") or user.get("is_ultra_restricted")),
            outside=bool(user.get("is_stranger") or not ours),
            teams=teams,
        )

    def channels(self) -> dict[str, Channel]:
        self._workspace_ids = None
        found: dict[str, Channel] = {}
        for workspace in self._workspaces():
            for one in self._conversations("conversations.list", workspace):
                # On Enterprise Grid one channel can be in several workspaces.
                earlier = found.get(one["id"], Channel(False)).open_to
                public = not one["is_private"]
                found[one["id"]] = Channel(public, earlier | {workspace} if public else earlier)
        return found

    def channels_of(self, account: Account) -> frozenset[str]:
        theirs = [one for one in self._workspaces() if one in account.teams]
        return frozenset(
            one["id"]
            for workspace in theirs or self._workspaces()
            for one in self._conversations("users.conversations", workspace, user=account.id)
        )

    def check(self) -> list[str]:
        _ = self._identity  # its answer names the scopes
        if self._api.scopes is None or _EMAIL_SCOPE in self._api.scopes:
            return []
        return [
            f"Its users get nothing from Drive or other platforms: {missing_scope(_EMAIL_SCOPE)}."
        ]

    def close(self) -> None:
        self._api.close()

    @cached_property
    def _identity(self) -> Json:
        return self._api.call("auth.test")

    def _workspaces(self) -> list[str]:
        if not self._identity.get("is_enterprise_install"):
            return [self._identity["team_id"]]
        if self._team_id:
            return [self._team_id]
        if self._workspace_ids is None:
            pages = self._api.pages("auth.teams.list", limit=100)
            self._workspace_ids = [team["id"] for page in pages for team in page["teams"]]
        return self._workspace_ids

    def _user(self, written: str) -> Json | None:
        user: Json | None
        try:
            if self.is_id(written):
                user = self._api.call("users.info", user=written)["user"]
            elif "@" in written:
                user = self._api.call("users.lookupByEmail", email=written)["user"]
            elif _USERNAME.fullmatch(written):
                user = next((one for one in self._users() if one.get("name") == written), None)
            else:
                user = None
        except Refused as error:
            if error.code in _NO_SUCH_USER or (error.code == "missing_scope" and "@" in written):
                return None
            raise
        return user

    def _users(self) -> Iterator[Json]:
        for workspace in self._workspaces():
            for page in self._api.pages("users.list", team_id=workspace, limit=500):
                yield from page["members"]

    def _conversations(self, method: str, workspace: str, **arguments: str) -> list[Json]:
        scopes = self._api.scopes
        private = ",private_channel" if scopes is None or "groups:read" in scopes else ""
        pages = self._api.pages(
            method,
            None,
            types=f"public_channel{private}",
            team_id=workspace,
            limit=999,
            **arguments,
        )
        return [one for page in pages for one in page["channels"]]
