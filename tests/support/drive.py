"""A Drive v3 test server with Google's token endpoint, as awkward as Drive is reported to be."""

import base64
import functools
import hashlib
import itertools
import json
import re
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support import drive_permissions
from tests.support.drive_state import EXPORT_TYPES, FOLDER, NATIVE, USER_LOG, DriveState
from tests.support.loopback import LoopbackServer, Response

ACCOUNT = "reader@fictional.iam.gserviceaccount.com"
SCOPE = "https://www.googleapis.com/auth/drive.readonly"
GROUPS_SCOPE = "https://www.googleapis.com/auth/admin.directory.group.member.readonly"
MODIFIED = "2026-07-15T01:02:03.000Z"  # never advances, as after a move, restore or upload
_USER_SECRETS = {"client_id": "fake", "client_secret": "fake", "refresh_token": "fake-refresh"}
_DEFAULT_FILE_FIELDS = "id,name,mimeType"


class DriveServer(LoopbackServer, DriveState):
    def __init__(self):
        DriveState.__init__(self)
        self.page_size = 1000
        self.empty_pages = False  # every other page is empty, yet has a token
        self.incomplete = set()  # folders that list nothing, with `incompleteSearch`
        self.omitted = set()  # items that listings leave out without a word
        self.falsely_removed = set()  # items that the log of changes calls removed
        self.rejected_page_tokens = 0
        self.change_epoch = 0  # raise it to have all earlier change tokens rejected
        self.export_limit_bytes = 10 * 2**20
        self.link_origin = None  # where export links point, if not here
        self.link_answer = None  # what they answer in place of the export
        self.refusal = None  # the status and reason that every Drive call gets
        self.delegated = set()  # users whom the service account may act for
        self.directory_readers = set()  # accounts for which it may read groups
        self.directory_refusal = None
        self.editor = True  # a viewer may not read the sharing of what is outside a shared drive
        self.sharing_refusals = {}  # by item: the status and reason that `permissions.list` gets
        self.revoked = False
        self._directory_tokens = {}
        self.tokens = {}
        self.downloads = []
        self.before = lambda request: None  # lets a test change things in mid-sync
        LoopbackServer.__init__(self)
        self.url = self.origin + "/drive/v3/"

    def write_key(self, path):
        pem = _key().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        info = {"type": "service_account", "client_email": ACCOUNT, "private_key": pem.decode()}
        return self._write(path, info)

    def write_user_token(self, path):
        return self._write(path, {"type": "authorized_user", **_USER_SECRETS})

    def connection(self, credentials, **options):
        """The TOML of a connection to this server."""
        keys = {"credentials_file": str(credentials), "url": self.url, "retries": 1} | options
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        return "[connections.drive]\n" + "".join(lines)

    def respond(self, request):
        if request.path == "/token":
            return self._token(dict(parse_qsl(request.body.decode())))
        self.before(request)
        user = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if request.path.startswith("/link/"):
            return self._link(request.path.removeprefix("/link/"), user)
        if request.path.startswith("/admin/directory/v1/groups/"):
            return self._members(request)
        if not request.path.startswith("/drive/v3/"):
            return Response("Not Found", 404)
        if user is None:
            return error(401, "authError")
        if self.refusal:
            return error(*self.refusal)
        if self._lacks_key(request):
            return error(404, "notFound")
        answer = self._route(request.path.split("/")[3:], request.query, user)
        return answer if isinstance(answer, Response) else Response(answer)

    def _lacks_key(self, request):
        named = request.path.split("/") + request.query.get("q", "").split("'")
        given = request.headers.get("X-Goog-Drive-Resource-Keys", "").split(",")
        entries = (self.entries[item] for item in named if item in self.entries)
        return any(e.resource_key and f"{e.id}/{e.resource_key}" not in given for e in entries)

    def _write(self, path, info):
        path.write_text(json.dumps(info | {"token_uri": self.origin + "/token"}))
        return path

    def _token(self, form):
        if form["grant_type"] == "refresh_token":
            user = "owner@example.com" if _USER_SECRETS.items() <= form.items() else None
        else:
            claims = _verified(form["assertion"])
            if claims.get("scope") == GROUPS_SCOPE:
                return self._directory_token(claims.get("sub", ACCOUNT))
            user = claims.get("sub", ACCOUNT) if claims.get("scope") == SCOPE else None
            if user not in (None, ACCOUNT, *self.delegated):
                return Response({"error": "unauthorized_client", "error_description": "No."}, 401)
        if user is None or self.revoked:
            return Response({"error": "invalid_grant", "error_description": "Revoked."}, 400)
        token = f"fake-access-{next(self._numbers)}"
        self.tokens[token] = user
        return Response({"access_token": token, "expires_in": 3599, "token_type": "Bearer"})

    def _directory_token(self, user):
        if user not in (ACCOUNT, *self.directory_readers):
            return Response({"error": "unauthorized_client", "error_description": "No."}, 401)
        token = f"fake-access-{next(self._numbers)}"
        self._directory_tokens[token] = user
        return Response({"access_token": token, "expires_in": 3599, "token_type": "Bearer"})

    def _members(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self._directory_tokens.get(token) not in self.directory_readers:
            return error(403, "forbidden")
        if self.directory_refusal:
            return error(*self.directory_refusal)
        if (group := unquote(request.path.split("/")[-2]).lower()) not in self.groups:
            return error(404, "notFound")
        query = request.query
        derived = query.get("includeDerivedMembership") == "true"
        members = drive_permissions.members(self, group, derived=derived)
        size = {"pageSize": min(200, int(query.get("maxResults", 200)))}
        page, token = self._page(members, query.get("pageToken", "0"), size)
        return Response(({"members": page} if page else {}) | _next(token))

    def _permissions(self, entry, query):
        if refusal := self.sharing_refusals.get(entry.id):
            return error(*refusal)
        in_own_drive = self.visible(self.drive_of(entry.id))
        if not (self.editor or in_own_drive):
            return error(403, "insufficientFilePermissions")
        size = {"pageSize": min(100, int(query.get("pageSize", 100)))}
        entries = drive_permissions.entries(self, entry)
        page, token = self._page(entries, query.get("pageToken", "0"), size)
        fields = query.get("fields", "nextPageToken,permissions(id,type,role)")
        return _mask({"permissions": page} | _next(token), fields)

    def _route(self, parts, query, user):
        fields = query.get("fields")
        drive = query.get("driveId")
        if drive and not self.visible(drive):
            return error(403, "teamDriveMembershipRequired")
        match parts:
            case ["about"]:
                return _mask({"user": {"emailAddress": user}}, fields)
            case ["drives"]:
                drives = [e for e in self.entries.values() if e.is_drive and e.shared]
                return {"drives": [{"id": e.id, "name": e.name} for e in drives]}
            case ["drives", item] if self.visible(item):
                entry = self.entries[item]
                restrictions = {"driveMembersOnly": entry.members_only}
                return _mask({"name": entry.name, "restrictions": restrictions}, fields or "name")
            case ["changes", "startPageToken"]:
                return {"startPageToken": f"{self.change_epoch}-{len(self.logs[drive])}"}
            case ["changes"]:
                return self._changes(query, drive)
            case ["files"]:
                return self._list(query)
            case ["files", item, *rest] if self.visible(item):
                entry = self.entries[item]
                if rest == ["export"]:
                    return self._export(entry, query["mimeType"])
                if self.drive_of(item) and query.get("supportsAllDrives") != "true":
                    return error(404, "notFound")
                if rest == ["permissions"]:
                    return self._permissions(entry, query)
                if query.get("alt") != "media":
                    return _mask(self._describe(entry), fields or _DEFAULT_FILE_FIELDS)
                if entry.mime_type.startswith(NATIVE):
                    return error(403, "fileNotDownloadable")
                return self._content(entry, entry.mime_type)
        return error(404, "notFound")

    def _list(self, query):
        incomplete = False
        if match := re.fullmatch(r"'([\w-]+)' in parents( and trashed = false)?", query["q"]):
            folder = self.entries.get(match[1])  # a deleted one lists as empty
            if folder and folder.refusal:
                return error(*folder.refusal)
            incomplete = match[1] in self.incomplete
            found = list(folder.children.values()) if folder and not incomplete else []
        elif query["q"].startswith(f"sharedWithMe and mimeType = '{FOLDER}'"):
            shared = (e for e in self.entries.values() if e.shared and not e.is_drive)
            found = [entry for entry in shared if entry.mime_type == FOLDER]
        else:
            return error(400, "invalid")
        found = [
            entry
            for entry in found
            if self.visible(entry.id)
            and entry.id not in self.omitted
            and not ("trashed = false" in query["q"] and self.in_trash(entry.id))
            and (_all_drives(query) or not self.drive_of(entry.id))
        ]
        if "pageToken" in query and self.rejected_page_tokens:
            self.rejected_page_tokens -= 1
            return error(400, "invalid")
        page, token = self._page(found, query.get("pageToken", "0"), query)
        files = [self._describe(e, "permissions(" in query.get("fields", "")) for e in page]
        body = {"files": files, "incompleteSearch": incomplete} | _next(token)
        return _mask(body, query.get("fields", f"nextPageToken,files({_DEFAULT_FILE_FIELDS})"))

    def _changes(self, query, log):
        epoch, _, start = query["pageToken"].partition("-")
        if epoch != str(self.change_epoch):
            return error(400, "invalid")
        page, token = self._page(self.logs[log], start, query)
        changes = []
        for item, is_drive, number in page:
            time = datetime.fromtimestamp(1_784_000_000 + number, UTC).isoformat()
            if is_drive:
                changes.append({"changeType": "drive", "driveId": item, "time": time})
            elif _all_drives(query) or (log is USER_LOG and not self.drive_of(item)):
                there = self.visible(item) and self.log_of(item) == log
                there &= item not in self.falsely_removed
                change = {"changeType": "file", "fileId": item, "removed": not there, "time": time}
                changes.append(
                    change | ({"file": self._describe(self.entries[item])} if there else {})
                )
        body = {"changes": changes}
        body["nextPageToken" if token else "newStartPageToken"] = (
            f"{epoch}-{token or len(self.logs[log])}"
        )
        return _mask(body, query["fields"])

    def _page(self, rows, token, query):
        start = int(token.rstrip("e"))
        if self.empty_pages and not token.endswith("e"):
            return [], f"{start}e"
        end = start + min(self.page_size, int(query.get("pageSize", 100)))
        return rows[start:end], str(end) if end < len(rows) else None

    def _export(self, entry, mime_type):
        if EXPORT_TYPES.get(entry.mime_type) != mime_type:
            return error(403, "fileNotExportable")
        if len(entry.content) > self.export_limit_bytes:
            return error(403, "exportSizeLimitExceeded")
        return self._content(entry, mime_type)

    def _link(self, item, user):
        if user is None:
            return Response("<html>Sign in</html>", headers={"Content-Type": "text/html"})
        entry = self.entries[item]
        return self.link_answer or self._content(entry, EXPORT_TYPES[entry.mime_type])

    def _content(self, entry, mime_type):
        if entry.refusal or not entry.can_download:
            return error(*entry.refusal or (403, "cannotDownloadFile"))
        self.downloads.append(entry.id)
        return Response(entry.content, headers={"Content-Type": mime_type})

    def _describe(self, entry, with_permissions=False):
        file = {
            "id": entry.id,
            "name": "Drive" if entry.is_drive else entry.name,
            "mimeType": entry.mime_type,
            "trashed": self.in_trash(entry.id),
            "version": str(entry.version),
            "modifiedTime": MODIFIED,
            "webViewLink": f"https://drive.example.com/file/d/{entry.id}/view",
            "lastModifyingUser": {"displayName": "김가상", "emailAddress": "kim@example.com"},
            "capabilities": {
                "canDownload": entry.can_download,
                "canListChildren": entry.mime_type == FOLDER
                and (entry.shared or not entry.limited),
                "canEdit": self.editor,
            },
            "inheritedPermissionsDisabled": entry.limited or entry.closed,
        }
        if self.visible(entry.parent):
            file["parents"] = [entry.parent]
        if drive := self.drive_of(entry.id):
            file["driveId"] = drive
            file["hasAugmentedPermissions"] = bool(entry.shares)
        elif with_permissions and self.editor and entry.id not in self.sharing_refusals:
            file["permissions"] = drive_permissions.entries(self, entry)
        if entry.target:
            file["shortcutDetails"] = {"targetId": entry.target}
            if (target := self.entries.get(entry.target)) and target.resource_key:
                file["shortcutDetails"]["targetResourceKey"] = target.resource_key
        if entry.resource_key:
            file["resourceKey"] = entry.resource_key
        if not entry.mime_type.startswith(NATIVE):
            file["md5Checksum"] = hashlib.md5(entry.content).hexdigest()
            file["size"] = str(len(entry.content))
        if mime_type := EXPORT_TYPES.get(entry.mime_type):
            file["exportLinks"] = {mime_type: f"{self.link_origin or self.origin}/link/{entry.id}"}
        return file


def error(status, reason):
    body = {"error": {"code": status, "message": reason, "errors": [{"reason": reason}]}}
    return Response(body, status)


def _next(token):
    return {"nextPageToken": token} if token else {}


def _all_drives(query):
    return query.get("supportsAllDrives") == query.get("includeItemsFromAllDrives") == "true"


def _mask(value, fields):
    """Keep only what `fields` names: a client gets nothing that it did not ask for."""
    if isinstance(value, list):
        return [_mask(member, fields) for member in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _mask(value[name], inner) if inner else value[name]
        for name, inner in _split(fields)
        if name in value
    }


@functools.cache
def _split(fields):
    depths = itertools.accumulate((c == "(") - (c == ")") for c in fields)
    marked = "".join(";" if c == "," and not d else c for c, d in zip(fields, depths, strict=True))
    return [(name, rest[:-1]) for name, _, rest in (f.partition("(") for f in marked.split(";"))]


@functools.cache
def _key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def _verified(assertion):
    signed, _, signature = assertion.rpartition(".")
    try:
        _key().public_key().verify(
            _unbase(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
        )
    except InvalidSignature:
        return {}
    return json.loads(_unbase(signed.split(".")[1]))


def _unbase(text):
    return base64.urlsafe_b64decode(text + "==")
