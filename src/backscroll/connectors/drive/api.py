"""The few Drive calls that a sync makes, with their pages joined and their answers typed."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from googleapiclient.discovery import build

from backscroll.connectors.drive import permissions
from backscroll.connectors.drive.permissions import Permission
from backscroll.connectors.drive.transport import Refused, Transport
from backscroll.connectors.validation import MALFORMED, is_id, is_storable
from backscroll.errors import BackscrollError
from backscroll.records import Author

NATIVE = "application/vnd.google-apps."
FOLDER = NATIVE + "folder"
SHORTCUT = NATIVE + "shortcut"
NOT_A_MEMBER = ("teamDriveMembershipRequired", "notFound", "insufficientFilePermissions")

_MALFORMED_SHARING = "Drive's account of who may read it is malformed; check `url` and any proxy."
_ITEM_FIELDS = (
    "id,name,mimeType,parents,driveId,trashed,version,md5Checksum,size,modifiedTime,webViewLink,"
    "lastModifyingUser(displayName,emailAddress,permissionId),resourceKey,"
    "shortcutDetails(targetId,targetResourceKey),capabilities(canDownload,canListChildren)"
)
_SHARING_FIELDS = (
    "id,hasAugmentedPermissions,inheritedPermissionsDisabled,capabilities(canEdit),"
    f"permissions({permissions.FIELDS})"
)
_TOKEN = re.compile(r"[\w-]+", re.ASCII)  # an id or a key, which go into queries and headers
_EVERYWHERE = {"supportsAllDrives": True, "includeItemsFromAllDrives": True, "pageSize": 1000}


class Item(NamedTuple):
    """A file, folder or shortcut that is out of the trash and visible to us."""

    id: str
    name: str
    mime_type: str
    parent: str | None
    drive_id: str | None  # its shared drive
    revision: str
    can_download: bool
    time_ms: int
    size_bytes: int | None
    author: Author | None
    url: str | None
    target: str | None  # a shortcut's
    limited: bool  # a folder that we can see but not open

    @property
    def is_file(self) -> bool:
        """A limited folder counts as a file that cannot be read, so that `status` lists it."""
        return self.limited or self.mime_type not in (FOLDER, SHORTCUT)

    def differs_only_in_version(self, revision: str) -> bool:
        """Whether this native file has another version than that, and the same time."""
        (version, _, time), (other, _, other_time) = (
            each.partition("@") for each in (self.revision, revision)
        )
        return bool(time) and time == other_time and version != other


class Sharing(NamedTuple):
    """What a listing tells of a file's permissions."""

    permissions: list[Permission] | None  # given only outside shared drives, to who may share it
    only_inherits: bool  # told only in shared drives
    view_only: bool  # for us


class Listing(NamedTuple):
    items: list[Item]
    complete: bool


class Change(NamedTuple):
    item: Item | None  # None once deleted, trashed or unshared
    time: str | None
    malformed: bool = False  # then `item` says nothing


class Changes(NamedTuple):
    latest: dict[str, Change]  # by item id
    drive_ids: set[str]  # shared drives that changed as a whole
    next_token: str


class Api:
    def __init__(self, transport: Transport, url: str | None) -> None:
        self.transport = transport
        self.resource_keys: dict[str, str] = {}  # by item id; each answer adds to them
        if url:
            url = url.rstrip("/") + ("/" if urlsplit(url).path.strip("/") else "/drive/v3/")
        # Given `http`, the client looks for no credentials of its own.
        self._service = build(
            "drive",
            "v3",
            http=transport,
            client_options={"api_endpoint": url},
            static_discovery=True,
            cache_discovery=False,
        )
        self._files = self._service.files()  # slow to make, so made once

    @cached_property
    def _permissions(self) -> Any:
        return self._service.permissions()

    def account(self) -> str:
        about = self._service.about().get(fields="user(emailAddress)").execute()
        return str(about.get("user", {}).get("emailAddress", "an unnamed account"))

    def get(self, item_id: str) -> Item | None:
        """None only when Drive itself says that the item is gone or closed to us."""
        try:
            return self._item(self._metadata(item_id, _ITEM_FIELDS))
        except Refused as error:
            if error.gone:
                return None
            raise
        except MALFORMED:
            raise BackscrollError(
                "Drive's description of it is malformed; check `url` and any proxy."
            ) from None

    def children(self, folder_id: str, drive_id: str | None) -> Listing:
        # One parent at a time: Drive silently omits files when such clauses are joined by `or`.
        query = f"'{folder_id}' in parents and trashed = false"
        corpus = {"corpora": "drive", "driveId": drive_id} if drive_id else {}
        headers = self._key_header(folder_id)
        try:
            return self._search(query, corpus, headers)
        except Refused as error:
            if error.status != 400:
                raise
            return self._search(query, corpus, headers)  # a rejected page token: start again

    def sharing_in(self, folder_id: str, drive_id: str | None) -> dict[str, Sharing]:
        corpus = {"corpora": "drive", "driveId": drive_id} if drive_id else {}
        pages = _pages(
            self._files.list,
            f"files({_SHARING_FIELDS})",
            None,
            self._key_header(folder_id),
            q=f"'{folder_id}' in parents and trashed = false",
            **corpus,
            **_EVERYWHERE,
        )
        try:
            return {file["id"]: _sharing(file) for page in pages for file in page.get("files", ())}
        except MALFORMED:
            raise BackscrollError(_MALFORMED_SHARING) from None

    def permissions(self, item_id: str) -> list[Permission] | None:
        """An item's own and inherited ones, or None if Drive will not tell us."""
        pages = _pages(
            self._permissions.list,
            f"permissions({permissions.FIELDS})",
            None,
            self._key_header(item_id),
            fileId=item_id,
            supportsAllDrives=True,
            pageSize=100,
        )
        try:
            return [
                permissions.checked(entry)
                for page in pages
                for entry in page.get("permissions", ())
            ]
        except Refused as error:
            if error.gone or error.reason in NOT_A_MEMBER:
                return None
            raise
        except MALFORMED:
            raise BackscrollError(_MALFORMED_SHARING) from None

    def is_for_members_only(self, drive_id: str) -> bool:
        """A shared drive that refuses us, yet shares a folder with us, evidently is not."""
        call = self._service.drives().get(driveId=drive_id, fields="restrictions(driveMembersOnly)")
        try:
            return bool(call.execute().get("restrictions", {}).get("driveMembersOnly"))
        except Refused as error:
            if error.reason in NOT_A_MEMBER:
                return False
            raise

    def shared_folders(self) -> list[Item]:
        query = f"sharedWithMe and mimeType = '{FOLDER}' and trashed = false"
        return [item for item in self._search(query, {}, {}).items if not item.limited]

    def shared_drives(self) -> dict[str, str]:
        """The id and name of each that the account is a member of."""
        pages = _pages(self._service.drives().list, "drives(id,name)", pageSize=100)
        return {drive["id"]: drive["name"] for page in pages for drive in page.get("drives", ())}

    def drive_name(self, drive_id: str) -> str:
        return str(self._service.drives().get(driveId=drive_id, fields="name").execute()["name"])

    def start_token(self, drive_id: str | None) -> str:
        """The present end of a shared drive's log of changes, or of the account's own."""
        call = self._service.changes().getStartPageToken(driveId=drive_id, supportsAllDrives=True)
        return str(_required(call.execute(), "startPageToken"))

    def changes(self, token: str, drive_id: str | None) -> Changes | None:
        """None if an entry does not say what it is about."""
        entry = f"changeType,driveId,fileId,removed,time,file({_ITEM_FIELDS})"
        fields = f"newStartPageToken,changes({entry})"
        latest: dict[str, Change] = {}
        drive_ids = set()
        sound = True
        for page in _pages(
            self._service.changes().list, fields, token, None, driveId=drive_id, **_EVERYWHERE
        ):
            for change in page.get("changes", ()):
                match change:
                    case {"changeType": "drive", "driveId": str(changed_drive)}:
                        drive_ids.add(changed_drive)
                    case {"fileId": str(item_id)} if _TOKEN.fullmatch(item_id):
                        latest[item_id] = self._change(change)
                    case _:
                        sound = False
        next_token = _required(page, "newStartPageToken")
        return Changes(latest, drive_ids, next_token) if sound else None

    def download(
        self, item_id: str, url: str, consume: Callable[[requests.Response], object]
    ) -> None:
        self.transport.download(url, consume, self._key_header(item_id))

    def media_url(self, item_id: str) -> str:
        return str(self._files.get_media(fileId=item_id, supportsAllDrives=True).uri)

    def export_url(self, item_id: str, mime_type: str) -> str:
        return str(self._files.export_media(fileId=item_id, mimeType=mime_type).uri)

    def export_link(self, item_id: str, mime_type: str) -> str | None:
        """The editor's own download address, which has no 10 MB limit."""
        links: dict[str, str] = self._metadata(item_id, "exportLinks").get("exportLinks", {})
        return links.get(mime_type)

    def _metadata(self, item_id: str, fields: str) -> Any:
        call = self._files.get(fileId=item_id, fields=fields, supportsAllDrives=True)
        call.headers |= self._key_header(item_id)
        return call.execute()

    def _key_header(self, item_id: str) -> dict[str, str]:
        key = self.resource_keys.get(item_id)
        return {"X-Goog-Drive-Resource-Keys": f"{item_id}/{key}"} if key else {}

    def _change(self, change: dict[str, Any]) -> Change:
        time = str(change["time"]) if change.get("time") else None
        try:
            item = None if change.get("removed") else self._item(change["file"])
        except MALFORMED:
            return Change(None, time, malformed=True)
        return Change(item, time)

    def _item(self, file: dict[str, Any]) -> Item | None:
        """Note the resource keys in a description, and return its item. May raise `MALFORMED`."""
        if item := _parse_item(file):
            target_key = file.get("shortcutDetails", {}).get("targetResourceKey")
            for item_id, key in ((item.id, file.get("resourceKey")), (item.target, target_key)):
                if item_id and key and _TOKEN.fullmatch(key):
                    self.resource_keys[item_id] = key
        return item

    def _search(self, query: str, corpus: dict[str, str], headers: dict[str, str]) -> Listing:
        items: list[Item] = []
        complete = True
        fields = f"incompleteSearch,files({_ITEM_FIELDS})"
        for page in _pages(
            self._files.list, fields, None, headers, q=query, **corpus, **_EVERYWHERE
        ):
            for file in page.get("files", ()):
                try:
                    items += filter(None, [self._item(file)])
                except MALFORMED:
                    complete = False
            complete &= not page.get("incompleteSearch")
        return Listing(items, complete)


def _pages(
    method: Callable[..., Any],
    fields: str,
    token: str | None = None,
    headers: dict[str, str] | None = None,
    **options: Any,
) -> Iterator[Any]:
    """A page may be short or empty: only a missing token ends a listing."""
    seen = {token}
    while True:
        call = method(pageToken=token, fields=f"nextPageToken,{fields}", **options)
        call.headers |= headers or {}
        page = call.execute()
        yield page
        if not (token := page.get("nextPageToken")):
            return
        if token in seen:
            raise BackscrollError("Drive's pages go round in a circle; sync again later.")
        seen.add(token)


def _required(answer: dict[str, Any], field: str) -> Any:
    if field not in answer:
        raise BackscrollError(f"Drive's answer has no `{field}`; check `url` and any proxy.")
    return answer[field]


def _parse_item(file: dict[str, Any]) -> Item | None:
    mime_type = file["mimeType"]
    may = file.get("capabilities", {})
    if file.get("trashed") is True:
        return None
    modified = file.get("modifiedTime")
    item = Item(
        id=file["id"],
        name=file.get("name") or file["id"],
        mime_type=mime_type,
        parent=next(iter(file.get("parents", ())), None) or None,
        drive_id=file.get("driveId") or None,
        # Native files have no checksum, and a restore or an upload can leave the time as it was.
        revision=file.get("md5Checksum") or f"{file.get('version')}@{modified}",
        can_download=may.get("canDownload", True),
        time_ms=round(datetime.fromisoformat(modified).timestamp() * 1000) if modified else 0,
        # A native file's size is what it takes of the quota, not that of its export.
        size_bytes=None if mime_type.startswith(NATIVE) else int(file.get("size", 0)),
        author=_author(file.get("lastModifyingUser")),
        url=file.get("webViewLink") or None,
        target=file.get("shortcutDetails", {}).get("targetId") or None,
        limited=mime_type == FOLDER and may.get("canListChildren") is False,
    )
    ids = (item.id, *filter(None, (item.parent, item.drive_id, item.target)))
    names = (item.name, *(item.author or ())[:3])
    if not (
        isinstance(file.get("parents", []), list)
        and all(map(_TOKEN.fullmatch, ids))
        and all(isinstance(name, str) for name in names)
        and is_id(item.id)
        and all(map(is_storable, (item.revision, mime_type, item.url or "")))
    ):
        raise ValueError("a field is malformed")
    return item


def _sharing(file: dict[str, Any]) -> Sharing:
    inline = file.get("permissions")
    return Sharing(
        list(map(permissions.checked, inline)) if inline else None,
        file.get("hasAugmentedPermissions") is False
        and not file.get("inheritedPermissionsDisabled"),
        file.get("capabilities", {}).get("canEdit") is False,
    )


def _author(user: dict[str, str] | None) -> Author | None:
    if not user:
        return None
    username = user.get("emailAddress", "").partition("@")[0]
    return Author(user.get("permissionId", ""), username, user.get("displayName", ""))
