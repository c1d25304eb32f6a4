"""One connection's answers about people and channels, kept for as long as they can be trusted."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

from backscroll.connectors.protocol import (
    Event,
    Gap,
    ListsChannelMembers,
    ListsOwnChannels,
    Members,
    MembersChanged,
    SourceChanged,
)
from backscroll.deadline import TimeLimit, deadline
from backscroll.errors import AccessLost, BackscrollError, describe_error
from backscroll.scope.viewer import Account, Channel

log = logging.getLogger("backscroll")

T = TypeVar("T")

FRESH_SECONDS = 55.0  # from when it was asked for, so that a removal shows within a minute
FALLBACK_SECONDS = 900.0  # the age at which a membership may stand in, when too many are due
MOST_RENEWED = 60  # memberships that a call waits for when older answers could stand in
BACKGROUND_PAUSE_SECONDS = 0.15  # leaves room in the request budget for calls
BACKGROUND_TIMEOUT_SECONDS = 5.0
SLOW_FAILURE_SECONDS = 2.0
REST_SECONDS = 10.0  # after a slow failure, so that not every call waits out its deadline
LEAST_SECONDS_LEFT = 0.3  # a request started with less would only time out


class Unanswered(BackscrollError):
    """The platform failed, or the call's time for asking ran out."""


class _Key(NamedTuple):
    kind: str
    channel: str = ""
    person: str = ""


class _Answer(NamedTuple):
    value: Any
    asked_at: float


class MembersCache:
    """Safe to share between threads. Requests go one at a time; fresh answers wait for none."""

    def __init__(
        self, name: str, open_members: Callable[[], Members], clock: Callable[[], float]
    ) -> None:
        self._name = name
        self._open_members = open_members
        self._clock = clock
        self._members: Members | None = None
        self._answers: dict[_Key, _Answer] = {}
        self._lock = threading.Lock()  # of the fields; never held across a request
        self._asking = threading.Lock()
        self._events = 0
        self._swept_at = clock()
        self._rest_until = 0.0
        self._trouble = ""
        self._queued: dict[str, None] = {}
        self._worker: threading.Thread | None = None
        self._closed = threading.Event()
        self.last_channels: Mapping[str, Channel] | None = None  # of any age

    def is_id(self, written: str) -> bool:
        return self._platform().is_id(written)

    def account(self, written: str, limit: TimeLimit) -> Account | None:
        key = _Key("account", person=written)
        return self._get(key, lambda: self._platform().account(written), limit)

    def channels(self, limit: TimeLimit) -> Mapping[str, Channel]:
        self.last_channels = self._get(_Key("channels"), lambda: self._platform().channels(), limit)
        return self.last_channels

    def memberships(
        self, account: Account, channel_ids: Sequence[str], limit: TimeLimit, *, live: bool
    ) -> dict[str, bool]:
        """Return what can be found out in time. `live` says that events are arriving."""
        found: dict[str, bool] = {}
        with suppress(Unanswered):
            platform = self._platform()
            if not isinstance(platform, ListsOwnChannels):
                self._channel_by_channel(found, account.id, channel_ids, limit, live)
            elif channel_ids:
                key = _Key("joined", person=account.id)
                joined = self._get(key, lambda: platform.channels_of(account), limit)
                found = {one: one in joined for one in channel_ids}
        return found

    def fetch_later(self, channel_ids: Iterable[str]) -> None:
        """Have these channels' members fetched in the background."""
        if isinstance(self._platform(), ListsOwnChannels):
            return
        with self._lock:
            self._queued |= dict.fromkeys(channel_ids)
            if self._queued and self._worker is None:
                self._worker = threading.Thread(target=self._work, name="members", daemon=True)
                self._worker.start()

    def notice(self, event: Event) -> None:
        """Drop whatever the event may have outdated."""
        with self._lock:
            self._events += 1
            self._answers = {
                key: answer
                for key, answer in self._answers.items()
                if not _outdates(event, key, answer.value)
            }

    def close(self) -> None:
        self._closed.set()
        if self._members is not None:
            self._members.close()

    def _channel_by_channel(
        self,
        found: dict[str, bool],
        account_id: str,
        channel_ids: Sequence[str],
        limit: TimeLimit,
        live: bool,
    ) -> None:
        now = self._clock()
        due: dict[str, _Answer | None] = {}
        for channel_id in channel_ids:
            known = self._known(channel_id, account_id)
            if known and now - known.asked_at < FRESH_SECONDS:
                found[channel_id] = known.value
            else:
                due[channel_id] = known
        if not due:
            return
        later = []
        for channel_id, known in list(due.items()) if len(due) > MOST_RENEWED else ():
            # An old "no" can only withhold. An old "yes" needs events that would have undone it.
            recent = known is not None and now - known.asked_at < FALLBACK_SECONDS
            if known and ((live and recent) if known.value else (live or recent)):
                found[channel_id] = known.value
                del due[channel_id]
                if known.value or not (live and recent):
                    later.append(channel_id)
        try:
            # Likely members first, in case time runs out.
            for channel_id in sorted(due, key=lambda one: not ((old := due[one]) and old.value)):
                with suppress(AccessLost):
                    found[channel_id] = self._is_member(channel_id, account_id, limit)
                del due[channel_id]
        finally:
            self.fetch_later([*due, *later])

    def _known(self, channel_id: str, account_id: str) -> _Answer | None:
        roster = self._answers.get(_Key("roster", channel_id))
        if roster and roster.value is not None:
            return _Answer(account_id in roster.value, roster.asked_at)
        return self._answers.get(_Key("member", channel_id, account_id))

    def _is_member(self, channel_id: str, account_id: str, limit: TimeLimit) -> bool:
        """A small channel's roster serves everyone. A large one is asked about each person."""
        if (roster := self._roster(channel_id, limit)) is not None:
            return account_id in roster
        platform = cast(ListsChannelMembers, self._platform())
        key = _Key("member", channel_id, account_id)
        return self._get(key, lambda: platform.is_member(channel_id, account_id), limit)

    def _roster(self, channel_id: str, limit: TimeLimit) -> frozenset[str] | None:
        key, platform = _Key("roster", channel_id), cast(ListsChannelMembers, self._platform())
        if (earlier := self._answers.get(key)) and earlier.value is None:
            return None
        return self._get(key, lambda: platform.members_of(channel_id), limit)

    def _work(self) -> None:
        while not self._closed.wait(BACKGROUND_PAUSE_SECONDS):
            with self._lock:
                if (channel_id := next(iter(self._queued), None)) is None:
                    self._worker = None
                    return
                del self._queued[channel_id]
            try:
                with suppress(AccessLost):
                    self._roster(channel_id, TimeLimit(BACKGROUND_TIMEOUT_SECONDS, download=False))
            except Unanswered:
                with self._lock:
                    self._queued.clear()  # the next call that needs them asks again

    def _platform(self) -> Members:
        if self._members is None:
            try:
                self._members = self._open_members()
            except BackscrollError as error:
                raise self._failure(error) from None
        return self._members

    def _fresh(self, key: _Key) -> _Answer | None:
        answer = self._answers.get(key)
        return answer if answer and self._clock() - answer.asked_at < FRESH_SECONDS else None

    def _get(self, key: _Key, fetch: Callable[[], T], limit: TimeLimit) -> T:
        if (answer := self._fresh(key)) is None:
            patience = limit.seconds_left() - LEAST_SECONDS_LEFT
            if patience <= 0 or not self._asking.acquire(timeout=patience):
                raise Unanswered("There was no time left to ask.")
            try:
                answer = self._fresh(key) or self._ask(key, fetch, limit)
            finally:
                self._asking.release()
        return cast(T, answer.value)

    def _ask(self, key: _Key, fetch: Callable[[], Any], limit: TimeLimit) -> _Answer:
        events, asked_at, started = self._events, self._clock(), time.monotonic()
        if asked_at < self._rest_until:
            raise Unanswered(self._trouble)
        try:
            with deadline(limit.seconds_left()):
                answer = _Answer(fetch(), asked_at)
        except Exception as error:  # a malformed answer confirms nothing either
            if isinstance(error, AccessLost) and key.channel:
                raise
            slow = time.monotonic() - started > SLOW_FAILURE_SECONDS
            rest = getattr(error, "wait_seconds", None) or (REST_SECONDS if slow else 0)
            self._rest_until = self._clock() + min(rest, FRESH_SECONDS)
            raise self._failure(error) from None
        self._trouble = ""
        with self._lock:
            if events == self._events:  # or it may be from before a removal
                self._answers[key] = answer
            self._sweep(asked_at)
        return answer

    def _failure(self, error: Exception) -> Unanswered:
        if (trouble := describe_error(error)) != self._trouble:
            log.warning("%s cannot confirm who may read what. %s", self._name, trouble)
        self._trouble = trouble
        return Unanswered(trouble)

    def _sweep(self, now: float) -> None:
        """Only rosters stay for good, since channels are few and askers may be many."""
        if now - self._swept_at > FALLBACK_SECONDS:
            self._swept_at = now
            self._answers = {
                key: answer
                for key, answer in self._answers.items()
                if now - answer.asked_at < FALLBACK_SECONDS
                or (key.kind == "roster" and answer.value is not None)
            }


def _outdates(event: Event, key: _Key, value: Any) -> bool:
    match event:
        case Gap() | SourceChanged(None) | MembersChanged(None, None):
            return True
        case SourceChanged(channel_id):
            return key.channel == channel_id or key.kind in ("channels", "joined")
        case MembersChanged(channel_id, None):
            return key.channel == channel_id or key.kind == "joined"
        case MembersChanged(channel_id, user_id):
            if key.kind == "account":  # joining a channel may be the only sign of joining its team
                return value is None or value.id == user_id
            if key.kind == "roster" and value is not None:
                # Leaving a team leaves its channels, with no event for each.
                return key.channel == channel_id if channel_id else user_id in value
            return key.person == user_id
    return False
