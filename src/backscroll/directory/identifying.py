"""From a caller's asker to a `Viewer`."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from backscroll.config import Settings
from backscroll.config.platforms import find_platform
from backscroll.config.settings import Person
from backscroll.connectors import connect
from backscroll.connectors.protocol import Event, Gap, KnowsMembers, Members
from backscroll.deadline import TimeLimit
from backscroll.directory.cache import FRESH_SECONDS, MembersCache, Unanswered
from backscroll.errors import Outage, StorageError
from backscroll.index.readers import Readers
from backscroll.records import Source
from backscroll.scope.access import Caller
from backscroll.scope.decision import by_person, needs_membership
from backscroll.scope.routing import Known, Routing
from backscroll.scope.viewer import Account, ChatFacts, Standing, Viewer

DEADLINE_SECONDS = 5.0  # for all the requests of one call

_Channels = dict[str, list[tuple[Source, bool]]]  # by connection, with whether each is restricted


class _Stored(NamedTuple):
    version: object
    read_at: float
    channels: _Channels


class _Identity(NamedTuple):
    standing: Standing
    accounts: dict[str, Account]  # by connection
    emails: frozenset[str] = frozenset()
    unanswered: frozenset[str] = frozenset()  # connections


def member_connections(settings: Settings) -> list[str]:
    """Return the connections that can confirm an asker."""
    return [
        name
        for name, connection in settings.connections.items()
        if (platform := find_platform(connection.type)) and "members" in platform.abilities
    ]


def open_members(settings: Settings, name: str) -> Members:
    connector = connect(settings, name)
    assert connector is not None
    with closing(connector):
        assert isinstance(connector, KnowsMembers)
        return connector.members()


class Directory:
    """Safe to share between threads. Under department access it asks and loads nothing."""

    def __init__(
        self,
        settings: Settings,
        readers: Readers,
        *,
        deadline_seconds: float = DEADLINE_SECONDS,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings = settings
        self._readers = readers
        self._deadline_seconds = deadline_seconds
        self._clock = clock
        self._caches = {
            name: MembersCache(name, partial(open_members, settings, name), clock)
            for name in member_connections(settings)
        }
        self._stored: dict[str, _Stored] = {}
        self._people: dict[str, Person] = {}  # by CONNECTION:ID and CONNECTION:USERNAME
        for name, person in settings.people.items():
            accounts = person.accounts or [f"{one}:{name.lstrip('@')}" for one in self._caches]
            if person.accounts or person.emails:
                self._people |= dict.fromkeys(accounts, person)

    def identify(self, caller: Caller, is_live: Callable[[str], bool] | None = None) -> Caller:
        """Return the caller with its viewer. `is_live` says whether a connection's events arrive.

        It may wait on the network, so call it outside any turn or snapshot.
        """
        if (needed := self._needed(caller)) is None:
            return caller
        limit = TimeLimit(self._deadline_seconds, download=False)
        if caller.anonymous or not caller.asker:
            chats = {name: self._public_facts(name, needed[name], limit) for name in needed}
            return replace(caller, viewer=Viewer(chats=chats))
        identity = self._identity(caller.asker, limit)
        if identity.standing is not Standing.CONFIRMED:
            return replace(caller, viewer=Viewer(identity.standing))
        chats = {}
        # The asker's own platform first, so that trouble on another costs it no time.
        for name in sorted(needed, key=lambda name: name not in identity.accounts):
            with suppress(Unanswered):
                channels = self._caches[name].channels(limit)
                if caller.direct and caller.channel in channels:  # then it is no direct message
                    caller = replace(caller, direct=False)
                facts = ChatFacts(channels, self._account_on(name, identity, limit))
                live = is_live is not None and is_live(name)
                chats[name] = self._with_memberships(name, facts, caller, needed[name], limit, live)
        return replace(caller, viewer=Viewer(identity.standing, identity.emails, chats))

    def notice(self, connection: str, event: Event) -> None:
        """Take in one of the listener's events. It does not wait."""
        if (cache := self._caches.get(connection)) is None:
            return
        cache.notice(event)
        personal = any(one.access == "person" for one in self._settings.departments.values())
        if personal and isinstance(event, Gap):
            threading.Thread(target=self._prepare, args=(connection,), daemon=True).start()

    def close(self) -> None:
        for cache in self._caches.values():
            cache.close()

    def _prepare(self, connection: str) -> None:
        """Fetch the members of private channels before anybody waits for them."""
        cache = self._caches[connection]
        for department in self._settings.departments:
            with suppress(Unanswered, Outage):
                if stored := (self._needed(Caller(department)) or {}).get(connection):
                    channels = cache.channels(TimeLimit(self._deadline_seconds, download=False))
                    cache.fetch_later(
                        source.current_id
                        for source, restricted in stored
                        if (channel := channels.get(source.current_id)) and channel.tells_members
                        if restricted or not channel.open_to
                    )

    # Which channels matter

    def _needed(self, caller: Caller) -> _Channels | None:
        """Return the stored channels that person access governs, or None if it governs nothing."""
        settings = self._settings
        holders = [one for one in caller.departments(settings) if by_person(settings, caller, one)]
        needed: _Channels = defaultdict(list)
        for holder in holders:
            try:
                for name, channels in self._stored_channels(caller.department, holder).items():
                    needed[name] += channels
            except Outage:  # which may be over before the view meets it
                raise
            except StorageError:  # the view reports it
                pass
        return needed if holders else None

    def _stored_channels(self, department: str, holder: str) -> _Channels:
        with self._readers.borrow(department) as store:
            store.check_current(holder)
            index, now = store.index(holder), self._clock()
            with index.snapshot():
                version, stored = (index.identity, index.version[0]), self._stored.get(holder)
                if stored and stored.version == version and now - stored.read_at < FRESH_SECONDS:
                    return stored.channels
                known: list[Known] = [(row.connection, row.source) for row in index.sources.all()]
            routing = Routing(self._settings, store.ledger.bindings(), known)
        channels: _Channels = defaultdict(list)
        for connection, source in known:
            route = routing.route(connection, source)
            if connection in self._caches and source.id and route.department == holder:
                channels[connection].append((source, route.restricted))
        self._stored[holder] = _Stored(version, now, channels)
        return channels

    # Who is asking

    def _identity(self, asker: str, limit: TimeLimit) -> _Identity:
        accounts, unanswered = self._own_accounts(asker, limit)
        if not accounts:
            return _Identity(Standing.UNCONFIRMED if unanswered else Standing.UNKNOWN, {})
        if not all(account.active for account in accounts.values()):
            return _Identity(Standing.DEACTIVATED, {})
        emails: set[str] = set()
        for person in list(self._entries(accounts)):
            emails.update(person.emails)
            for name, _, written in (entry.partition(":") for entry in person.accounts):
                try:
                    if name not in accounts and name in self._caches:
                        other = self._caches[name].account(written, limit)
                        accounts |= {name: other} if other and other.active else {}
                except Unanswered:
                    unanswered.add(name)
        # Another organisation's server says what its people's addresses are.
        emails.update(one.email for one in accounts.values() if one.email and not one.outside)
        return _Identity(Standing.CONFIRMED, accounts, frozenset(emails), frozenset(unanswered))

    def _own_accounts(self, asker: str, limit: TimeLimit) -> tuple[dict[str, Account], set[str]]:
        """An id is looked for wherever it could be one; a name, until a connection has it."""
        prefix, _, rest = asker.partition(":")
        names, written = ([prefix], rest) if prefix in self._caches else ([*self._caches], asker)
        written = written.removeprefix("@")
        by_id: list[str] = []
        unanswered: set[str] = set()
        for name in names:
            try:
                by_id += [name] if self._caches[name].is_id(written) else []
            except Unanswered:
                unanswered.add(name)
        accounts: dict[str, Account] = {}
        for name in by_id or names:
            try:
                if account := self._caches[name].account(written, limit):
                    accounts[name] = account
            except Unanswered:
                unanswered.add(name)
            if not by_id and (accounts or unanswered):  # a later one's namesake is somebody else
                break
        return accounts, unanswered

    def _entries(self, accounts: dict[str, Account]) -> Iterator[Person]:
        for name, account in accounts.items():
            person = self._people.get(f"{name}:{account.id}")
            if person is None and not account.outside:
                person = self._people.get(f"{name}:{account.username}")
            if person:
                yield person

    def _account_on(self, name: str, identity: _Identity, limit: TimeLimit) -> Account | None:
        own = identity.accounts.get(name)
        if own and not own.outside:
            return own
        if name in identity.unanswered:
            raise Unanswered(f"{name} did not answer.")
        for email in sorted(identity.emails):
            found = self._caches[name].account(email, limit)
            if found and found.active and not found.outside:
                return found
        return own

    # What they may read

    def _public_facts(
        self, name: str, stored: list[tuple[Source, bool]], limit: TimeLimit
    ) -> ChatFacts:
        """With no answer, a channel is public only if the last listing and the last sync agree."""
        with suppress(Unanswered):
            return ChatFacts(self._caches[name].channels(limit))
        if (last := self._caches[name].last_channels) is None:
            return ChatFacts()
        public = {source.current_id for source, _ in stored if source.public}
        return ChatFacts({key: channel for key, channel in last.items() if key in public})

    def _with_memberships(
        self,
        name: str,
        facts: ChatFacts,
        caller: Caller,
        stored: list[tuple[Source, bool]],
        limit: TimeLimit,
        live: bool,
    ) -> ChatFacts:
        if (account := facts.account) is None or facts.channels is None:
            return facts
        wanted = [
            source.current_id
            for source, restricted in stored
            if (channel := facts.channels.get(source.current_id)) and channel.tells_members
            if needs_membership(caller, source, restricted, channel, account)
        ]
        member_of = self._caches[name].memberships(account, wanted, limit, live=live)
        return replace(facts, member_of=member_of)
