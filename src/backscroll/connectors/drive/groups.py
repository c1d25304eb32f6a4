"""The members of Google groups, from the Admin SDK's Directory API."""

import json
from typing import Any
from urllib.parse import quote, urlencode, urljoin

from backscroll.config import DriveConnection
from backscroll.connectors.drive.transport import Refused, SignInRefused, Transport
from backscroll.connectors.validation import MALFORMED
from backscroll.errors import BackscrollError

ADMIN_HOST = "admin.googleapis.com"


class Groups:
    def __init__(self, transport: Transport, connection: DriveConnection) -> None:
        self.transport = transport
        base = connection.url or f"https://{ADMIN_HOST}"
        self._url = urljoin(base, "/admin/directory/v1/groups/")
        self._domain = (connection.groups_subject or connection.subject or "").partition("@")[2]

    def members(self, address: str) -> list[str] | None:
        """None when the credentials may not read the group, or it is not the organisation's."""
        query = {"includeDerivedMembership": "true", "maxResults": "200"}
        members: list[str | None] = []
        seen = set()
        try:
            while True:
                url = f"{self._url}{quote(address, safe='')}/members?{urlencode(query)}"
                page = json.loads(self.transport.request(url)[1])
                members += map(self._principal, page.get("members", ()))
                if not (token := page.get("nextPageToken")):
                    return list(filter(None, members))
                if token in seen:
                    raise ValueError("the pages go round in a circle")
                seen.add(token)
                query["pageToken"] = token
        except (Refused, SignInRefused):
            return None
        except MALFORMED:
            raise BackscrollError(
                "Google's list of a group's members is malformed; check `url` and any proxy."
            ) from None

    def _principal(self, member: dict[str, Any]) -> str | None:
        """A nested group needs none, since its members are listed too."""
        if member.get("type") == "CUSTOMER" and self._domain:  # everyone in the organisation
            return f"domain:{self._domain.lower()}"
        if member.get("type") == "USER" and member.get("status", "ACTIVE") != "SUSPENDED":
            return f"user:{member['email'].lower()}"
        return None
