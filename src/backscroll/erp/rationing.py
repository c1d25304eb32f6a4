"""Keeping log-ins and calls within an ERP's limits, across processes and restarts.

ERPs lock an account, or a whole office's address, after a few failed log-ins. So each connection
has a small record in the store, which `serve`, `doctor` and `erp call` use under one lock.
"""

import base64
import hashlib
import json
import logging
import math
import secrets
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import sleep
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel, ValidationError
from requests.cookies import RequestsCookieJar

from backscroll.config.erp import HttpConnection
from backscroll.erp.executor import Deadline
from backscroll.errors import BackscrollError, Busy
from backscroll.index.store import Storage

KIND = "erp"
FIRST_PAUSE_SECONDS = 60
MAX_REFUSALS = 3  # failures after which refused credentials are not sent again
MAX_FAILURES = 6  # of any kind and with any credentials; Ecount blocks an address at ten
# Enough to notice that credentials changed, and far too short to identify them.
FINGERPRINT_HEX_DIGITS = 4

_COOKIE_FIELDS = ("name", "value", "domain", "path", "secure", "expires")
log = logging.getLogger("backscroll")


@dataclass
class Session:
    kept: dict[str, Any] = field(default_factory=dict)
    cookies: RequestsCookieJar = field(default_factory=RequestsCookieJar)
    sealed: str = ""  # as it is stored, if it is shared


class LoginFailed(Exception):
    """The ERP answered a log-in, but gave no session. The message is a clause without secrets."""

    def __init__(self, problem: str, *, refused: bool) -> None:
        super().__init__(problem)
        self.refused = refused  # for its credentials, not for a quota or a fault of its own


class _Record(BaseModel, extra="forbid"):
    failures: int  # since the last success
    refused: bool = False
    problem: str = ""
    fingerprint: str = ""
    tried_at: float = 0
    pause_seconds: float = 0
    sealed_session: str = ""

    @property
    def pause_left(self) -> float:
        # A clock that was set back must not stretch the pause.
        return self.pause_seconds - abs(time.time() - self.tried_at)

    def is_stopped(self, fingerprint: str) -> bool:
        hopeless = self.refused and fingerprint == self.fingerprint
        return self.failures >= (MAX_REFUSALS if hopeless else MAX_FAILURES)


class Rations:
    """One connection's allowance of log-ins and calls."""

    def __init__(self, name: str, connection: HttpConnection, storage: Storage) -> None:
        self._name = name
        self._login_interval = connection.login_interval_seconds
        self._call_interval = connection.call_interval_seconds
        self._kept = storage.key_values(KIND)
        self._stem = hashlib.sha256(name.encode()).hexdigest()[:16]

    def session(
        self,
        log_in: Callable[[], Session],
        credentials: bytes,
        deadline: Deadline,
        *,
        expired: Session | None,
        checking: bool,
    ) -> Session:
        """The shared session, or else a new one if a log-in is allowed."""
        fingerprint = hashlib.sha256(credentials).hexdigest()[:FINGERPRINT_HEX_DIGITS]
        with self._locked(".login-lock", deadline):
            record = self._read()
            if expired and expired.sealed and expired.sealed == record.sealed_session:
                record.sealed_session = ""
                self._write(record)
            # An old session proves nothing about the credentials, so a check logs in if it may.
            shared = _unseal(record.sealed_session, credentials)
            if shared and (record.pause_left > 0 or not checking):
                return shared
            if record.is_stopped(fingerprint):
                raise BackscrollError(self._explain(record))
            if record.pause_left > 0 and fingerprint == record.fingerprint:
                wait = f"next try in {math.ceil(record.pause_left)} seconds"
                raise BackscrollError(f"{self._failure(record.problem)} ({wait}).")
            return self._attempt(log_in, record, credentials, fingerprint, deadline)

    def resume(self, deadline: Deadline) -> bool:
        """Allow one more log-in, at once. False if none had failed."""
        with self._locked(".login-lock", deadline):
            if failures := self._read().failures:
                self._write(_Record(failures=min(failures, MAX_REFUSALS - 1)))
        return bool(failures)

    @contextmanager
    def paced(self, deadline: Deadline) -> Iterator[None]:
        """One call at a time, spaced from the end of the last, whose arrival time is unknown."""
        if not self._call_interval:
            yield
            return
        stamp = f"{self._stem}.last-call"
        with self._locked(".call-lock", deadline):
            last = _seconds(self._kept.get(stamp))
            wait = self._call_interval - abs(time.time() - last)
            if wait >= deadline.seconds_left():
                raise BackscrollError(
                    f"ERP `{self._name}` allows one call every {self._call_interval:g} seconds; "
                    f"try again in {math.ceil(wait)}."
                )
            sleep(max(wait, 0))
            self._kept.put(stamp, str(time.time()))
            try:
                yield
            finally:
                self._kept.put(stamp, str(time.time()))

    def _attempt(
        self,
        log_in: Callable[[], Session],
        before: _Record,
        credentials: bytes,
        fingerprint: str,
        deadline: Deadline,
    ) -> Session:
        def failed(problem: str, *, refused: bool = False) -> _Record:
            return _Record(
                failures=before.failures + 1,
                refused=refused,
                problem=problem,
                fingerprint=fingerprint,
                tried_at=time.time(),
                pause_seconds=max(FIRST_PAUSE_SECONDS * 2**before.failures, self._login_interval),
            )

        # Written first, so that no log-in is sent that could not be counted. An ERP that rations
        # log-ins may have counted one whose answer we never saw.
        self._write(failed("gave no answer") if self._login_interval else before)
        try:
            session = log_in()
        except LoginFailed as failure:
            record = failed(str(failure), refused=failure.refused)
            self._write(record)
            if record.is_stopped(fingerprint):
                log.error("%s", self._explain(record))
            raise BackscrollError(self._explain(record)) from None
        except BackscrollError:
            if not deadline.passed:  # an outage, which says nothing about the credentials
                self._write(before)
            raise
        record = _Record(failures=0)
        if self._login_interval:
            session.sealed = record.sealed_session = _seal(session, credentials)
            record.problem = f"allows one log-in every {self._login_interval:g} seconds"
            record.fingerprint, record.tried_at = fingerprint, time.time()
            record.pause_seconds = self._login_interval
        self._write(record)
        return session

    def _explain(self, record: _Record) -> str:
        failure = f"{self._failure(record.problem)}."
        if not record.is_stopped(record.fingerprint):
            return failure
        return (
            f"{failure} Log-ins are stopped, since more failures could lock the account or block "
            "the office's address; mend the cause, then run "
            f"`backscroll erp resume {shlex.quote(self._name)}`."
        )

    def _failure(self, problem: str) -> str:
        return f"Logging in to ERP `{self._name}` failed: it {problem}"

    def _read(self) -> _Record:
        if (stored := self._kept.get(f"{self._stem}.json")) is None:
            return _Record(failures=0)
        try:
            return _Record.model_validate_json(stored)
        except ValidationError:
            return _Record(failures=MAX_FAILURES, problem="has a damaged record of its log-ins")

    def _write(self, record: _Record) -> None:
        self._kept.put(f"{self._stem}.json", record.model_dump_json())

    @contextmanager
    def _locked(self, suffix: str, deadline: Deadline) -> Iterator[None]:
        try:
            with self._kept.lock(self._stem + suffix, deadline.seconds_left()):
                yield
        except Busy:
            raise deadline.error() from None
        except OSError as error:
            raise BackscrollError(
                f"The use of ERP `{self._name}` cannot be counted, as the data folder cannot be "
                f"written ({error.strerror}); check its owner and its disk."
            ) from None


def _seconds(stamp: str | None) -> float:
    try:
        return float(stamp or 0)
    except ValueError:
        return 0


def _cipher(credentials: bytes, salt: str) -> Fernet:
    """Keyed by the credentials, so only someone who could log in can read the session."""
    key = hashlib.scrypt(credentials, salt=salt.encode(), n=2**14, r=8, p=1, dklen=32)
    return Fernet(base64.urlsafe_b64encode(key))


def _seal(session: Session, credentials: bytes) -> str:
    cookies = [{name: getattr(each, name) for name in _COOKIE_FIELDS} for each in session.cookies]
    salt, plain = secrets.token_hex(16), json.dumps([session.kept, cookies]).encode()
    return f"{salt}.{_cipher(credentials, salt).encrypt(plain).decode()}"


def _unseal(sealed: str, credentials: bytes) -> Session | None:
    if not sealed:
        return None
    salt, _, token = sealed.partition(".")
    try:
        kept, cookies = json.loads(_cipher(credentials, salt).decrypt(token.encode()))
    except InvalidToken:  # sealed with other credentials
        return None
    session = Session(kept, sealed=sealed)
    for cookie in cookies:
        session.cookies.set(**cookie)
    return session
