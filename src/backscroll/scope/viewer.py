"""What the platforms say about an asker, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Standing(StrEnum):
    NOBODY = "no asker"
    CONFIRMED = "confirmed"
    UNKNOWN = "unknown asker"
    DEACTIVATED = "deactivated asker"
    UNCONFIRMED = "unconfirmed asker"  # the platform could not be asked


class Account(NamedTuple):
    id: str
    username: str
    email: str = ""  # empty where the platform hides it
    active: bool = True
    guest: bool = False
    outside: bool = False  # of another organisation, present through a shared channel
    teams: frozenset[str] = frozenset()  # Mattermost's teams, or Slack's workspaces


class Channel(NamedTuple):
    """A channel as it is now, which may be newer than the last sync."""

    public: bool
    open_to: frozenset[str] = frozenset()  # the teams whose full members read it without joining
    tells_members: bool = True  # whether the token may ask who is in it

    def admits(self, account: Account) -> bool:
        """Whether this account may read it without being a member."""
        return not (account.guest or account.outside or self.open_to.isdisjoint(account.teams))


@dataclass(frozen=True, slots=True)
class ChatFacts:
    """One connection's answers. Whatever is missing could not be found out."""

    channels: Mapping[str, Channel] | None = None  # by id: all that the token can see
    account: Account | None = None  # None: the asker has no active account there
    member_of: Mapping[str, bool] = field(default_factory=dict)  # by the channel's id


@dataclass(frozen=True, slots=True)
class Viewer:
    standing: Standing = Standing.NOBODY
    emails: frozenset[str] = frozenset()  # in lower case
    chats: Mapping[str, ChatFacts] = field(default_factory=dict)  # by connection
