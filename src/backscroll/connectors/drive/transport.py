"""HTTP under Google's client: the token, time-outs, retries, streaming and errors.

`requests` takes httplib2's place, since httplib2 holds a whole export in memory.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httplib2
import requests
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request

from backscroll.config import DriveConnection
from backscroll.connectors import web
from backscroll.deadline import deadline
from backscroll.errors import BackscrollError
from backscroll.retrying import Transient, retrying

T = TypeVar("T")

# Named one by one, because others under google.com serve what their users write.
GOOGLE_HOSTS = ("www.googleapis.com", "docs.google.com", "drive.google.com")
_RATE_LIMITS = ("rateLimitExceeded", "userRateLimitExceeded")
_REMEDIES = {
    "accessNotConfigured": "enable the Drive API in the credentials' Cloud project",
    "domainPolicy": "ask the Workspace administrator to allow Drive apps",
    "insufficientPermissions": "grant the credentials the drive.readonly scope",
    "dailyLimitExceeded": "sync again tomorrow",
    "downloadQuotaExceeded": "sync again tomorrow",
}


class Refused(BackscrollError):
    """Drive said no, and would say so again. `reason` is empty if the answer was not Drive's."""

    def __init__(self, status: int, reason: str) -> None:
        remedy = _REMEDIES.get(reason, "check the connection with `backscroll doctor`")
        super().__init__(f"Drive answered {f'{status} {reason}'.strip()}; {remedy}.")
        self.status = status
        self.reason = reason

    @property
    def gone(self) -> bool:
        """Deleted or unshared. A proxy's bare 404 says neither."""
        return self.reason in ("notFound", "insufficientFilePermissions")


class SignInRefused(BackscrollError):
    """Google gives these credentials no token."""


class Transport:
    def __init__(
        self,
        connection: DriveConnection,
        credentials: Credentials,
        hosts: tuple[str, ...] = GOOGLE_HOSTS,
    ) -> None:
        self._hosts = hosts
        self._connection = connection
        self._credentials = credentials
        self._session = requests.Session()
        self._token_transport = Request(self._session)

    def request(self, uri: str, method: str = "GET", **options: Any) -> tuple[Any, bytes]:
        """httplib2's interface, through which Google's client sends its calls."""
        body, headers = options.get("body"), options.get("headers")
        content = self._fetch(uri, _json_body, method, body, headers, download=False)
        return httplib2.Response({"status": 200}), content

    def download(
        self, url: str, consume: Callable[[requests.Response], object], headers: dict[str, str]
    ) -> None:
        """Pass a sound response to `consume`, which is called anew if the body breaks off."""
        self._fetch(url, consume, "GET", None, headers, download=True)

    def _fetch(
        self,
        url: str,
        consume: Callable[[requests.Response], T],
        method: str,
        body: str | None,
        headers: dict[str, str] | None,
        *,
        download: bool,
    ) -> T:
        if not web.may_receive_token(url, self._hosts, self._connection.url):
            raise BackscrollError("Drive gave a link to a host that is not Google's; check `url`.")

        def send() -> requests.Response:
            # A redirect to another host is followed without the token.
            return self._session.request(
                method,
                url,
                data=body,
                headers=headers,
                auth=self._authorize,
                stream=True,
                timeout=self._connection.timeout_seconds,
            )

        def attempt() -> T:
            # The deadline also covers any refresh of the token.
            with _network_errors(), deadline(self._connection.timeout_seconds, download=download):
                response = send()
                if response.status_code == 401:  # a token can be revoked before it expires
                    response.close()
                    self._credentials.token = None
                    response = send()
                with response:
                    _raise_if_busy(response.status_code, response.headers)
                    if response.status_code != 200:
                        raise _refusal(response)
                    return consume(response)

        return retrying(attempt, retries=self._connection.retries)

    def close(self) -> None:
        self._session.close()

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # Not `before_request`, which also calls Google's IAM service from a thread of its own.
        if not self._credentials.valid:
            try:
                self._credentials.refresh(self._ask_for_token)  # type: ignore[no-untyped-call]
            except TransportError:
                raise Transient(
                    "Google's sign-in service did not answer; check the network and sync again."
                ) from None
            except (GoogleAuthError, TypeError, ValueError) as error:
                code = re.match(r"[a-z]+_[a-z_]+(?=:)", str(error.args[0]) if error.args else "")
                raise SignInRefused(
                    f"Google refused the credentials ({code[0] if code else 'no token'}); check "
                    "the key or OAuth token, any `subject`'s delegation and this machine's clock."
                ) from None
        request.headers["Authorization"] = f"Bearer {self._credentials.token}"
        return request

    def _ask_for_token(self, **options: Any) -> Any:
        options["timeout"] = self._connection.timeout_seconds
        response = self._token_transport(**options)
        _raise_if_busy(response.status, response.headers)  # before the library's own retries
        return response


@contextmanager
def _network_errors() -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:  # its text may hold a signed link
        raise Transient(
            f"Drive did not answer in full ({type(error).__name__}); check the network and sync "
            "again."
        ) from None


def _raise_if_busy(status: int, headers: Any) -> None:
    if web.is_passing(status):
        raise _busy(str(status), headers)


def _busy(answer: str, headers: Any) -> Transient:
    return Transient(
        f"Google answered {answer}; sync again later.",
        wait_seconds=web.retry_after_seconds(headers),
    )


def _refusal(response: requests.Response) -> BackscrollError:
    try:
        error = json.loads(response.content)["error"]
        unexplained = [{"reason": "notFound" if error.get("code") == 404 else ""}]
        reason = re.sub(r"\W", "", (error.get("errors") or unexplained)[0]["reason"])
    except (ValueError, LookupError, TypeError, AttributeError):
        reason = ""
    if reason in _RATE_LIMITS:
        return _busy(f"{response.status_code} {reason}", response.headers)
    return Refused(response.status_code, reason)


def _json_body(response: requests.Response) -> bytes:
    """Google's client would hand a proxy's HTML page on as a result."""
    try:
        if isinstance(json.loads(response.content), dict):
            return response.content
    except ValueError:
        pass
    raise Transient("The answer was not Drive's; check `url` and any proxy.")
