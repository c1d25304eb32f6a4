"""`drive:` sources."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from backscroll.config import DriveConnection
from backscroll.connectors import Context
from backscroll.connectors.drive.api import FOLDER, Api
from backscroll.connectors.drive.credentials import GROUPS_SCOPE, load_credentials
from backscroll.connectors.drive.groups import ADMIN_HOST, Groups
from backscroll.connectors.drive.permissions import grants_of
from backscroll.connectors.drive.reading import Reading, open_root
from backscroll.connectors.drive.sharing import SharingRead
from backscroll.connectors.drive.transport import Refused, Transport
from backscroll.connectors.grants import GrantRecord, unread_groups
from backscroll.connectors.protocol import Inventory
from backscroll.errors import UsageError
from backscroll.records import Record, Source

_BARE_ID = re.compile(r"([\w-]+)/?(?:[?#].*)?", re.ASCII)
_ID_IN_URL = re.compile(r"(?:/folders/|/d/|[?&]id=)([\w-]+)", re.ASCII)
_KEY_IN_URL = re.compile(r"[?&]resourcekey=([\w-]+)", re.ASCII | re.IGNORECASE)


class DriveConnector:
    def __init__(
        self, connection: DriveConnection, credentials_path: Path, configured: Iterable[str] = ()
    ) -> None:
        """`configured` is the path of every Drive source, whatever its department or connection."""
        credentials = load_credentials(credentials_path, connection.subject)
        self._api = Api(Transport(connection, credentials), connection.url)
        self._connection, self._credentials_path = connection, credentials_path
        self._follow = connection.follow_shortcuts
        self._configured = frozenset(filter(None, map(self._note_folder, configured)))

    def resolve(self, path: str) -> list[Source]:
        if not (folder_id := self._note_folder(path)):
            raise UsageError(
                f"`{path}` is not a Drive folder's id or address; open the folder in a browser "
                "and paste its address."
            )
        root = open_root(self._api, folder_id)
        if root.mime_type != FOLDER:
            raise UsageError(f"{root.id} is a file or a shortcut; name a Drive folder instead.")
        title = root.name
        if root.id == root.drive_id:  # as a file, the top of every shared drive is called "Drive"
            with suppress(Refused):
                title = self._api.drive_name(root.id)
        return [_source(root.id, title)]

    def read(self, source: Source, inventory: Inventory, *, full: bool) -> Iterator[Record]:
        others = self._configured - {source.id}
        reading = Reading(self._api, source.id, inventory, follow=self._follow, others=others)
        return reading.records(full=full)

    def read_grants(
        self, source: Source, inventory: Inventory, cursor: object
    ) -> Iterator[GrantRecord]:
        return SharingRead(self._api, source.id, inventory).records(cursor)

    def group_members(self, address: str) -> list[str] | None:
        return self._groups.members(address)

    def check_grants(self, source: Source) -> list[str]:
        if (permissions := self._api.permissions(source.id)) is None:
            return [
                "The account may not read its sharing, so its files are shown to nobody; make "
                "the account an editor of the folder, or a member of the shared drive."
            ]
        groups = sorted({grant.address for grant in grants_of(permissions) if grant.to_group})
        unread = [address for address in groups if self.group_members(address) is None]
        return [unread_groups(unread)] if unread else []

    @cached_property
    def _groups(self) -> Groups:
        """It has a token of its own, since asking for a scope that is not delegated gets none."""
        connection = self._connection
        subject = connection.groups_subject or connection.subject
        credentials = load_credentials(self._credentials_path, subject, GROUPS_SCOPE)
        return Groups(Transport(connection, credentials, (ADMIN_HOST,)), connection)

    def available(self) -> list[Source]:
        titles = self._api.shared_drives()
        titles |= {folder.id: folder.name for folder in self._api.shared_folders()}
        return [_source(folder_id, title) for folder_id, title in titles.items()]

    def check(self) -> str:
        return self._api.account()

    def close(self) -> None:
        self._api.transport.close()
        if "_groups" in vars(self):
            self._groups.transport.close()

    def _note_folder(self, path: str) -> str | None:
        """Return the id in a folder's address, and keep any resource key that comes with it."""
        if not (match := _BARE_ID.fullmatch(path) or _ID_IN_URL.search(path)):
            return None
        if key := _KEY_IN_URL.search(path):
            self._api.resource_keys[match[1]] = key[1]
        return match[1]


def _source(folder_id: str, title: str) -> Source:
    return Source("drive", folder_id, folder_id, title)


def connect(context: Context) -> DriveConnector:
    connection, settings = context.connection, context.settings
    paths = [
        selector.path
        for _, selector in settings.selectors()
        if settings.platform(selector.connection) == "drive"
    ]
    return DriveConnector(connection, settings.path(connection.credentials_file), paths)
