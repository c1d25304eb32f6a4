"""Sharing as Drive's `permissions.list` and the Directory's `members.list` present it."""

from datetime import UTC, datetime

from tests.support.drive_state import FOLDER, Share

_ROLES = ["publishedReader", "reader", "commenter", "writer", "fileOrganizer", "organizer", "owner"]
_OWNER = Share("user", "owner@fictional.example", "owner")


def entries(drive, item):
    """One for each grantee, with its highest role. Expired ones linger, as they may on Drive."""
    reaching, blocked = _reaching(drive, item)
    if not drive.drive_of(item.id):
        reaching = [(_OWNER, item), *reaching]
    found = {}
    for share, origin in reaching:
        found.setdefault(_grantee(share), []).append((share, origin))
    listed = [_entry(drive, item, pairs) for pairs in found.values()]
    if item.mime_type == FOLDER:  # those who may open its parent see a limited folder's name
        hidden = {_grantee(share): (share, origin) for share, origin in blocked}
        listed += [
            _entry(drive, item, [pair]) | {"role": "reader", "view": "metadata"}
            for grantee, pair in hidden.items()
            if grantee not in found
        ]
    return listed


def _reaching(drive, item):
    """Return the shares that open an item, and those that stop at it, each with its origin."""
    own = [(share, item) for share in item.shares]
    above = _reaching(drive, drive.entries[item.parent])[0] if item.parent else []
    if not (item.limited or item.closed):
        return own + above, []
    return own + [pair for pair in above if pair[0].role == "organizer"], above


def _grantee(share):
    return share.type, share.address.lower(), share.by_link, share.role == "publishedReader"


def _entry(drive, item, pairs):
    share = max((share for share, _ in pairs), key=lambda share: _ROLES.index(share.role))
    entry = {"id": "-".join(map(str, _grantee(share))), "type": share.type, "role": share.role}
    if share.type in ("user", "group"):
        entry |= {"emailAddress": share.address, "deleted": share.deleted}
    else:
        entry["allowFileDiscovery"] = not share.by_link
    if share.type == "domain":
        entry["domain"] = share.address
    if share.role == "publishedReader":
        entry["view"] = "published"
    if None not in (expiries := [share.expires for share, _ in pairs]):
        entry["expirationTime"] = f"{datetime.fromtimestamp(max(expiries), UTC):%FT%T}.000Z"
    entry["inheritedPermissionsDisabled"] = item.limited or item.closed
    entry["permissionDetails"] = [
        {
            "permissionType": "member" if origin.is_drive else "file",
            "role": share.role,
            "inherited": origin is not item,
        }
        | ({"inheritedFrom": origin.id} if origin is not item and drive.drive_of(item.id) else {})
        for share, origin in pairs
    ]
    return entry


def members(drive, group, *, derived):
    found, waiting = set(), [group]
    while waiting:
        new = drive.groups[waiting.pop()] - found
        found |= new
        waiting += [one for one in new if derived and one in drive.groups]
    return [
        {"email": one, "type": "GROUP" if one in drive.groups else "USER", "status": "ACTIVE"}
        for one in sorted(found)
    ]
