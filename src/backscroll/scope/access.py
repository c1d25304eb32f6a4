"""Who is asking, and the most that they may read."""

import hashlib
import hmac
from dataclasses import dataclass

from backscroll.config import Settings
from backscroll.errors import UsageError
from backscroll.records import Source
from backscroll.scope.routing import Route


@dataclass(frozen=True, slots=True)
class Caller:
    department: str
    asker: str | None = None
    channel: str | None = None  # the id of the channel in which the question was asked

    def departments(self, settings: Settings) -> list[str]:
        return list(dict.fromkeys([self.department, *settings.department(self.department).reads]))

    def may_read(self, holder: str, source: Source, route: Route) -> bool:
        """Whether a source in the file of `holder`, one of `departments`, is open to this call."""
        asked_inside = bool(source.id) and self.channel in (source.id, source.current_id)
        return route.department == holder and (asked_inside or not route.restricted)


class Tokens:
    def __init__(self, settings: Settings, *, strict: bool = True) -> None:
        """A token that two departments share is an error or, unless `strict`, opens neither."""
        self._departments: dict[bytes, str] = {}
        shared = set()
        for name, department in settings.departments.items():
            if token := settings.optional_secret(department.token_env):
                other = self._departments.setdefault(_digest(token), name)
                if other == name:
                    continue
                if strict:
                    raise UsageError(f"{other} and {name} have the same token; give each its own.")
                shared.add(_digest(token))
        for digest in shared:
            del self._departments[digest]

    def __len__(self) -> int:
        return len(self._departments)

    def department(self, token: str) -> str | None:
        """Compares digests, and all of them, so that timing tells nothing of any token."""
        offered = _digest(token)
        found = [
            name for known, name in self._departments.items() if hmac.compare_digest(known, offered)
        ]
        return found[0] if found else None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
