"""Mattermost's REST API as a `Connector`."""

from collections.abc import Iterator

from backscroll.config import MattermostConnection
from backscroll.connectors.mattermost.api import Api
from backscroll.connectors.mattermost.channels import Directory
from backscroll.connectors.mattermost.history import History
from backscroll.connectors.mattermost.transport import Refused, site_address
from backscroll.connectors.protocol import Inventory
from backscroll.errors import AccessLost, BackscrollError, SourceDeleted
from backscroll.records import Record, Source


class MattermostConnector:
    def __init__(self, connection: MattermostConnection, token: str) -> None:
        self._site = site_address(connection.site_url or connection.url)
        self._api = Api(connection, token)
        self._directory = Directory(self._api, self._site)

    def resolve(self, path: str) -> list[Source]:
        return self._directory.resolve(path)

    def read(self, source: Source, inventory: Inventory, *, full: bool) -> Iterator[Record]:
        history = History(self._api, source, inventory, self._directory.message_count(source.id))
        try:
            yield from history.read(full=full)
        except Refused:
            self._confirm_access(source)  # the refusal may have been of something else
            raise

    def available(self) -> list[Source]:
        return self._directory.available()

    def check(self) -> str:
        name = f"@{self._api.me['username']}"
        teams = sorted(team["name"] for team in self._api.my_teams())
        if not teams:
            raise BackscrollError(f"{name} is in no team at {self._site}; add it to one.")
        return f"{name} at {self._site}, in {', '.join(teams)}"

    def close(self) -> None:
        self._api.close()

    def _confirm_access(self, source: Source) -> None:
        try:
            self._api.page(source.id, size=1)
        except Refused as refusal:
            if refusal.no_such_channel:
                raise SourceDeleted(
                    f"{source.name} was permanently deleted as it was read; sync again to erase it."
                ) from None
            raise AccessLost(
                f"@{self._api.me['username']} may not read {source.name}; add that account to the "
                "channel, and if it is archived, let users view archived channels."
            ) from None
