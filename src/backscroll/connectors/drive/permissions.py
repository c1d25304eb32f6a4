"""Drive's permission entries, as grants of a file's content."""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from backscroll.connectors.validation import MALFORMED
from backscroll.records import ANYONE, END_OF_TIME, Grant

Permission = dict[str, Any]

FIELDS = (
    "type,role,emailAddress,domain,deleted,expirationTime,view,allowFileDiscovery,"
    "inheritedPermissionsDisabled,permissionDetails(inherited,permissionType,role)"
)
_READING_ROLES = ("owner", "organizer", "fileOrganizer", "writer", "commenter", "reader")
_UNLIMITED_ROLES = ("owner", "organizer")
_DIGESTED = ("type", "role", "emailAddress", "domain", "expirationTime", "allowFileDiscovery")


def checked(entry: Any) -> Permission:
    """Return an entry of Drive's answer. May raise `MALFORMED`."""
    return dict(entry) | {"permissionDetails": list(map(dict, entry.get("permissionDetails", ())))}


def grants_of(permissions: Iterable[Permission], *, members_only: bool = False) -> set[Grant]:
    """`members_only`: the file is in a shared drive that is closed to all but its members."""
    grants = set()
    for permission in permissions:
        try:
            if _opens_content(permission, members_only) and (principal := _principal(permission)):
                grants.add(Grant(principal, _expiry_ms(permission)))
        except MALFORMED:
            continue
    return grants


def digest_of(permissions: Iterable[Permission]) -> str:
    entries = (
        json.dumps([_direct_roles(permission), *map(permission.get, _DIGESTED)])
        for permission in permissions
    )
    return hashlib.sha256("".join(sorted(entries)).encode()).hexdigest()[:16]


def handed_down(permissions: Iterable[Permission]) -> list[Permission]:
    """Return a folder's permissions as Drive lists them on a file that has none of its own."""
    return [
        permission
        | {
            "inheritedPermissionsDisabled": False,
            "permissionDetails": [
                detail | {"inherited": True} for detail in permission.get("permissionDetails", ())
            ],
        }
        for permission in permissions
        if permission.get("view") != "metadata" and _passes_limit(permission)
    ]


def _direct_roles(permission: Permission) -> list[str | None]:
    details = permission.get("permissionDetails", ())
    return [detail.get("role") for detail in details if detail.get("inherited") is False]


def _passes_limit(permission: Permission) -> bool:
    limited = permission.get("inheritedPermissionsDisabled")
    return (
        not limited or permission.get("role") in _UNLIMITED_ROLES or bool(_direct_roles(permission))
    )


def _opens_content(permission: Permission, members_only: bool) -> bool:
    role, details = permission["role"], permission.get("permissionDetails", ())
    if role not in _READING_ROLES or permission.get("view") or permission.get("deleted"):
        return False
    if members_only and all(detail.get("permissionType") != "member" for detail in details):
        return False
    return _passes_limit(permission)


def _principal(permission: Permission) -> str | None:
    kind = permission["type"]
    if kind in ("user", "group"):
        return f"{kind}:{permission['emailAddress'].lower()}"
    if permission.get("allowFileDiscovery") is not True:  # by link only
        return None
    if kind == "domain":
        return f"domain:{permission['domain'].lower()}"
    return ANYONE if kind == "anyone" else None


def _expiry_ms(permission: Permission) -> int:
    if (time := permission.get("expirationTime")) is None:
        return END_OF_TIME
    return round(datetime.fromisoformat(time).timestamp() * 1000)
