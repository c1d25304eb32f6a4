"""The few Drive calls that a sync makes, with their pages joined and their answers typed."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from googleapiclient.discovery import build

from backscroll.connectors.drive.transport import Refused, Transport
from backscroll.errors import BackscrollError
from backscroll.records import Author

NATIVE = "application/vnd.google-apps."
FOLDER = NATIVE + "folder"
SHORTCUT = NATIVE + "shortcut"

_ITEM_FIELDS = (
    "id,name,mimeType,parents,driveId,trashed,version,md5Checksum,size,modifiedTime,webViewLink,"
    "lastModifyingUser(displayName,emailAddress,permissionId),shortcutDetails(targetId),"
    "capabilities(canDownload,canListChildren)"
)
_EVERYWHERE = {"supportsAllDrives": True, "includeItemsFromAllDrives": True, "pageSize": 1000}


class Item(NamedTuple):
    """A file, folder or shortcut that is out of the trash and open to us."""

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

    @property
    def is_file(self) -> bool:
        return self.mime_type not in (FOLDER, SHORTCUT)


class Listing(NamedTuple):
    items: list[Item]
    complete: bool


class Change(NamedTuple):
    item: Item | None  # None once deleted, trashed or unshared
    time: str | None


class Changes(NamedTuple):
    latest: dict[str, Change]  # by item id
    drive_ids: set[str]  # shared drives that changed as a whole
    next_token: str


class Api:
    def __init__(self, transport: Transport, url: str | None) -> None:
        self.transport = transport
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

    def account(self) -> str:
        about = self._service.about().get(fields="user(emailAddress)").execute()
        return str(about.get("user", {}).get("emailAddress", "an unnamed account"))

    def get(self, item_id: str) -> Item | None:
        """None only when Drive itself says that the item is gone or closed to us."""
        try:
            return _item(self._metadata(item_id, _ITEM_FIELDS))
        except Refused as error:
            if error.gone:
                return None
            raise

    def children(self, folder_id: str, drive_id: str | None) -> Listing:
        # One parent at a time: Drive silently omits files when such clauses are joined by `or`.
        query = f"'{folder_id}' in parents and trashed = false"
        corpus = {"corpora": "drive", "driveId": drive_id} if drive_id else {}
        try:
            return self._search(query, corpus)
        except Refused as error:
            if error.status != 400:
                raise
            return self._search(query, corpus)  # a rejected page token: start again

    def shared_folders(self) -> list[Item]:
        return self._search(f"sharedWithMe and mimeType = '{FOLDER}' and trashed = false", {}).items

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

    def changes(self, token: str, drive_id: str | None) -> Changes:
        entry = f"changeType,driveId,fileId,removed,time,file({_ITEM_FIELDS})"
        fields = f"newStartPageToken,changes({entry})"
        latest: dict[str, Change] = {}
        drive_ids = set()
        for page in _pages(
            self._service.changes().list, fields, token, driveId=drive_id, **_EVERYWHERE
        ):
            for change in page.get("changes", ()):
                if change.get("changeType") == "drive":
                    drive_ids.add(change["driveId"])
                else:
                    alive = change.get("file") and not change.get("removed")
                    item = _item(change["file"]) if alive else None
                    latest[change["fileId"]] = Change(item, change.get("time"))
        return Changes(latest, drive_ids, _required(page, "newStartPageToken"))

    def media_url(self, item_id: str) -> str:
        return str(self._files.get_media(fileId=item_id, supportsAllDrives=True).uri)

    def export_url(self, item_id: str, mime_type: str) -> str:
        return str(self._files.export_media(fileId=item_id, mimeType=mime_type).uri)

    def export_link(self, item_id: str, mime_type: str) -> str | None:
        """The editor's own download address, which has no 10 MB limit."""
        links: dict[str, str] = self._metadata(item_id, "exportLinks").get("exportLinks", {})
        return links.get(mime_type)

    def _metadata(self, item_id: str, fields: str) -> Any:
        return self._files.get(fileId=item_id, fields=fields, supportsAllDrives=True).execute()

    def _search(self, query: str, corpus: dict[str, str]) -> Listing:
        items: list[Item] = []
        complete = True
        fields = f"incompleteSearch,files({_ITEM_FIELDS})"
        for page in _pages(self._files.list, fields, None, q=query, **corpus, **_EVERYWHERE):
            items += filter(None, map(_item, page.get("files", ())))
            complete &= not page.get("incompleteSearch")
        return Listing(items, complete)


def _pages(
    method: Callable[..., Any], fields: str, token: str | None = None, **options: Any
) -> Iterator[Any]:
    """A page may be short or empty: only a missing token ends a listing."""
    seen = {token}
    while True:
        page = method(pageToken=token, fields=f"nextPageToken,{fields}", **options).execute()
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


def _item(file: dict[str, Any]) -> Item | None:
    mime_type = _required(file, "mimeType")
    may = file.get("capabilities", {})
    if file.get("trashed") or (mime_type == FOLDER and not may.get("canListChildren", True)):
        return None
    modified = file.get("modifiedTime")
    return Item(
        id=file["id"],
        name=file.get("name") or file["id"],
        mime_type=mime_type,
        parent=next(iter(file.get("parents", ())), None),
        drive_id=file.get("driveId"),
        # Native files have no checksum, and a restore or an upload can leave the time as it was.
        revision=file.get("md5Checksum") or f"{file.get('version')}@{modified}",
        can_download=may.get("canDownload", True),
        time_ms=round(datetime.fromisoformat(modified).timestamp() * 1000) if modified else 0,
        # A native file's size is what it takes of the quota, not that of its export.
        size_bytes=None if mime_type.startswith(NATIVE) else int(file.get("size", 0)),
        author=_author(file.get("lastModifyingUser")),
        url=file.get("webViewLink"),
        target=file.get("shortcutDetails", {}).get("targetId"),
    )


def _author(user: dict[str, str] | None) -> Author | None:
    if not user:
        return None
    username = user.get("emailAddress", "").partition("@")[0]
    return Author(user.get("permissionId", ""), username, user.get("displayName", ""))
