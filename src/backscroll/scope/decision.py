"""Whether a source is shown to a call, and by which rule."""

from enum import Enum

from backscroll.config import Settings
from backscroll.config.platforms import is_chat
from backscroll.index.sources import SourceRow
from backscroll.records import Source
from backscroll.scope.access import Caller
from backscroll.scope.routing import Route
from backscroll.scope.viewer import Account, Channel, ChatFacts, Standing

_NO_FACTS = ChatFacts()


class Rule(Enum):
    """Each value completes "shown, because" or "not shown, because"."""

    DEPARTMENT = "the department reads it, and access is by department"
    ASKED_INSIDE = "it is restricted, and the question is asked inside it"
    FOLDER = "a folder is open to everyone who can ask"
    EXPORTED = "it is known only from an export, as a public channel"
    PUBLIC = "it is a public channel, and the call names no asker"
    READABLE = "it is a public channel that they can read"
    MEMBER_INSIDE = "they are a member, and ask inside it"
    MEMBER_DIRECT = "they are a member, and ask in a direct message"
    BY_GRANT = "each file's own grants decide"

    RESTRICTED = "it is restricted, and the question is not asked inside it"
    NO_ASKER = "it is not public, and the call names no asker"
    NOT_CONFIRMED = "the asker is unknown or deactivated, or cannot be confirmed"
    NO_EMAIL = "no e-mail address is known for them; give one in `[people]`"
    NO_ACCOUNT = "no active account of theirs is known on its platform"
    NOT_LISTED = "its platform does not show the channel to Backscroll's token"
    WRONG_PLACE = "it is private or restricted, so they must ask inside it or in a direct message"
    NOT_MEMBER = "they are not a member, and it is private or restricted"
    NOT_READABLE = "they are not a member, and the platform does not let them read it unjoined"
    IN_DOUBT = "its platform could not confirm that they may read it"

    def __init__(self, reason: str) -> None:
        self.reason = reason
        # Plain attributes, since every search reads them for every source.
        self.private = self.name in ("ASKED_INSIDE", "MEMBER_INSIDE", "MEMBER_DIRECT", "BY_GRANT")
        shared = self.name in ("DEPARTMENT", "FOLDER", "EXPORTED", "PUBLIC", "READABLE")
        self.shows = shared or self.private


def by_person(settings: Settings, caller: Caller, holder: str) -> bool:
    """Whether person access governs this call's reading of `holder`'s sources.

    Either department can call for it, or `reads` would be a way around the holder's choice.
    """
    modes = (settings.departments[name].access for name in (caller.department, holder))
    return not caller.operator and "person" in modes


def decide(personal: bool, caller: Caller, row: SourceRow, route: Route, connected: bool) -> Rule:
    """`personal` is what `by_person` gives. `connected`: the row's connection is configured."""
    source, viewer = row.source, caller.viewer
    if not personal:
        if not route.restricted:
            return Rule.DEPARTMENT
        return Rule.ASKED_INSIDE if _is_inside(caller, source) else Rule.RESTRICTED
    if source.platform == "folder":
        return Rule.FOLDER
    shared = source.public and not route.restricted
    if shared and not (source.id and (connected or row.reconciled_ms is not None)):
        return Rule.EXPORTED if is_chat(source.platform) else Rule.NOT_LISTED
    facts = viewer.chats.get(row.connection, _NO_FACTS)
    if viewer.standing is Standing.NOBODY:
        return _for_nobody(source, route, facts)
    if viewer.standing is not Standing.CONFIRMED:
        return Rule.NOT_CONFIRMED
    if not is_chat(source.platform):
        return Rule.BY_GRANT if viewer.emails else Rule.NO_EMAIL
    if not connected:
        return Rule.NOT_LISTED
    return _for_person(caller, source, route, facts)


def _is_inside(caller: Caller, source: Source) -> bool:
    return bool(source.id) and caller.channel in (source.id, source.current_id)


def _for_nobody(source: Source, route: Route, facts: ChatFacts) -> Rule:
    """While the platform has never answered, the last sync says what is public."""
    if route.restricted or not is_chat(source.platform):
        return Rule.NO_ASKER
    if facts.channels is None:
        return Rule.PUBLIC if source.public else Rule.NO_ASKER
    if (channel := facts.channels.get(source.current_id)) is None:
        return Rule.NOT_LISTED
    return Rule.PUBLIC if channel.public else Rule.NO_ASKER


def _for_person(caller: Caller, source: Source, route: Route, facts: ChatFacts) -> Rule:
    if facts.channels is None:
        return Rule.IN_DOUBT
    if facts.account is None:
        return Rule.NO_ACCOUNT
    channel_id = source.current_id
    if (channel := facts.channels.get(channel_id)) is None:
        return Rule.NOT_LISTED
    shared = channel.public and not route.restricted
    if not needs_membership(caller, source, route.restricted, channel, facts.account):
        return Rule.READABLE if shared else Rule.WRONG_PLACE
    if (member := facts.member_of.get(channel_id)) is None:
        return Rule.IN_DOUBT
    if shared:
        return Rule.READABLE if member else Rule.NOT_READABLE
    if not member:
        return Rule.NOT_MEMBER
    return Rule.MEMBER_INSIDE if _is_inside(caller, source) else Rule.MEMBER_DIRECT


def needs_membership(
    caller: Caller, source: Source, restricted: bool, channel: Channel, account: Account
) -> bool:
    """Whether being a member decides it. The directory asks about no other channel."""
    if channel.public and not restricted:
        return not channel.admits(account)
    return caller.direct or _is_inside(caller, source)


def call_rule(settings: Settings, caller: Caller) -> str:
    """Name the case of the access table that a whole call falls under, for the audit log."""
    if not any(by_person(settings, caller, name) for name in caller.departments(settings)):
        return "department"
    if caller.viewer.standing is not Standing.CONFIRMED:
        return caller.viewer.standing.value
    return "person, in a direct message" if caller.direct else "person, in a channel"
