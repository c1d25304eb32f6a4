"""Who is asking, and the most that they may read."""

import hashlib
import hmac
from dataclasses import dataclass, field

from backscroll.config import Settings
from backscroll.errors import UsageError
from backscroll.scope.viewer import Viewer


@dataclass(frozen=True, slots=True)
class Caller:
    department: str
    asker: str | None = None
    channel: str | None = None  # the id of the channel in which the question was asked
    direct: bool = False  # that channel is a direct message between the asker and the bot
    message: str | None = field(default=None, compare=False)  # the id of the one that asks
    unlisted: bool = field(default=False, compare=False)  # keep its question out of `gaps`
    operator: bool = False  # at the command line, where person access does not apply
    anonymous: bool = False  # `asker` is only a label for the audit log
    viewer: Viewer = field(default_factory=Viewer, compare=False)  # from `Directory.identify`

    def departments(self, settings: Settings) -> list[str]:
        return list(dict.fromkeys([self.department, *settings.department(self.department).reads]))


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
