"""Mattermost's REST API as a `Connector`."""

import re
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing

from backscroll.config import MattermostConnection
from backscroll.connectors import Context
from backscroll.connectors.longevity import Pace, Staleness
from backscroll.connectors.mattermost import items as item_reads
from backscroll.connectors.mattermost.api import Api
from backscroll.connectors.mattermost.channels import Directory
from backscroll.connectors.mattermost.history import History
from backscroll.connectors.mattermost.members import MattermostMembers
from backscroll.connectors.mattermost.transport import Refused, site_address
from backscroll.connectors.protocol import Event, Inventory
from backscroll.errors import AccessLost, BackscrollError, SourceDeleted
from backscroll.records import Record, Source

_POST_ID = re.compile(r"[a-z0-9]{26}")


class MattermostConnector:
    def __init__(self, connection: MattermostConnection, token: str) -> None:
        self._site = site_address(connection.site_url or connection.url)
        self._api = Api(connection, token)
        self._directory = Directory(self._api, self._site)
        self._connection, self._token = connection, token
        self._staleness = Staleness()
        self._pace = Pace(item_reads.REQUESTS_PER_SECOND, item_reads.BURST)

    def resolve(self, path: str) -> list[Source]:
        self._refresh()
        return self._directory.resolve(path)

    def read(self, source: Source, inventory: Inventory, *, full: bool) -> Iterator[Record]:
        self._api.forget_users(self._staleness.take_users())
        history = History(self._api, source, inventory, self._directory.message_count(source.id))
        yield from self._checking_access(source, history.read(full=full))

    def read_items(
        self,
        source: Source,
        inventory: Inventory,
        items: Mapping[str, str | None],
        threads: Collection[str] = (),
    ) -> Iterator[Record]:
        self._refresh()
        read = item_reads.ItemRead(self._api, self._pace, source, inventory)
        yield from self._checking_access(source, read.run(items, threads))

    def locate(self, item_id: str) -> str | None:
        posts = self._api.posts_by_ids([item_id]).posts if _POST_ID.fullmatch(item_id) else []
        return posts[0]["channel_id"] if posts else None

    def watch(self, stop: threading.Event) -> Iterator[Event]:
        # Imported here, so that a sync loads no websocket library.
        from backscroll.connectors.mattermost.events import EventStream
        from backscroll.connectors.sockets import follow

        with closing(follow(EventStream(self._connection, self._token).session, stop)) as events:
            for event in events:
                self._staleness.note(event)
                yield event

    def covers(self, source: Source) -> bool:
        self._refresh()
        return self._directory.is_joined(source.id)

    def check_events(self) -> list[str]:
        from backscroll.connectors.mattermost.events import EventStream

        EventStream(self._connection, self._token).probe()
        return []

    def members(self) -> MattermostMembers:
        return MattermostMembers(self._connection, self._token)

    def available(self) -> list[Source]:
        self._refresh()
        return self._directory.available()

    def check(self) -> str:
        name = f"@{self._api.me['username']}"
        teams = sorted(team["name"] for team in self._api.my_teams())
        if not teams:
            raise BackscrollError(f"{name} is in no team at {self._site}; add it to one.")
        return f"{name} at {self._site}, in {', '.join(teams)}"

    def close(self) -> None:
        self._api.close()

    def _refresh(self) -> None:
        self._api.forget_users(self._staleness.take_users())
        if self._staleness.take_channels():
            self._api.forget_login_error()
            self._directory = Directory(self._api, self._site)

    def _checking_access(self, source: Source, records: Iterator[Record]) -> Iterator[Record]:
        try:
            yield from records
        except Refused:
            self._confirm_access(source)  # the refusal may have been of something else
            raise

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


def connect(context: Context) -> MattermostConnector:
    return MattermostConnector(context.connection, context.secret(context.connection.token_env))
