"""Slack's Web API and file hosts, with every failure turned into one of ours."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from http.client import HTTPException
from typing import IO, Any, TypeVar
from urllib.parse import urljoin, urlsplit
from urllib.request import Request, proxy_bypass

import requests
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from backscroll.config import SlackConnection
from backscroll.connectors import web
from backscroll.connectors.slack.render import Json, is_canvas
from backscroll.deadline import deadline
from backscroll.errors import AccessLost, BackscrollError, Unreadable, UsageError
from backscroll.retrying import LONGEST_WAIT_SECONDS, Transient, retrying

T = TypeVar("T")
Check = Callable[[Json], None]  # raises `Transient` for an answer that cannot be right

FILE_HOSTS = ("files.slack.com", "files-origin.slack.com", "files.slack-gov.com")
MAX_REDIRECTS = 5
RATE_LIMIT_WAITS = 20  # for one call; being told to wait is routine, so it uses up no `retries`

_CONTENT: dict[str, tuple[str, type]] = {
    "apps.connections.open": ("url", str),
    "auth.teams.list": ("teams", list),
    "conversations.history": ("messages", list),
    "conversations.info": ("channel", dict),
    "conversations.list": ("channels", list),
    "conversations.replies": ("messages", list),
    "files.info": ("file", dict),
    "users.conversations": ("channels", list),
    "users.info": ("user", dict),
    "users.list": ("members", list),
    "users.lookupByEmail": ("user", dict),
}
_TRANSIENT_ERRORS = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_TOKEN_ERRORS = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_LOGIN_PAGE = (
    "Slack sent a login page instead of the file, which means a missing scope;"
    " add files:read to the app and reinstall it"
)
# The SDK logs response bodies, which hold messages and file links.
_SILENT = logging.Logger("slack_sdk", logging.CRITICAL + 1)


class Refused(BackscrollError):
    """Slack answered with the error `code`."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code
        self.blames_token = code in (*_TOKEN_ERRORS, "missing_scope", "not_allowed_token_type")


class _RateLimited(BackscrollError):
    def __init__(self, what: str, headers: Mapping[str, Any]) -> None:
        super().__init__(f"Slack keeps rate limiting {what}; try again later")
        wait = web.retry_after_seconds(headers)
        self.wait_seconds = 5 if wait is None else wait


class _Client(WebClient):
    def _perform_urllib_http_request_internal(self, url: str, req: Request) -> dict[str, Any]:
        # urllib would hand the token to whichever host a redirect names.
        if token := req.headers.pop("Authorization", None):
            req.add_unredirected_header("Authorization", token)
        return super()._perform_urllib_http_request_internal(url, req)


class Api:
    def __init__(
        self, connection: SlackConnection, token: str, *, rate_limit_waits: int | None = None
    ) -> None:
        self._connection = connection
        self._waits = RATE_LIMIT_WAITS if rate_limit_waits is None else rate_limit_waits
        self._token = token.strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise UsageError(f"{connection.token_env} is not a Slack token; paste it again")
        self._client = _Client(
            self._token,
            base_url=connection.url,
            timeout=connection.timeout_seconds,  # type: ignore[arg-type]  # urllib takes a float
            logger=_SILENT,
            retry_handlers=[],
        )
        self._downloads = requests.Session()
        self.scopes: frozenset[str] | None = None  # the token's, once Slack has named them

    def close(self) -> None:
        self._downloads.close()

    def proxy_for(self, url: str) -> str | None:
        """The proxy that a call to this address would go through."""
        return None if proxy_bypass(urlsplit(url).netloc) else self._client.proxy

    def call(self, method: str, check: Check | None = None, /, **arguments: Any) -> Json:
        """An answer that says `ok` but lacks its content, or fails `check`, is tried again."""
        given = {name: value for name, value in arguments.items() if value is not None}
        key, kind = _CONTENT.get(method, ("ok", bool))

        def attempt() -> Json:
            answer = self._call_once(method, given)
            if not isinstance(answer.get(key), kind) or answer[key] == {}:
                raise incomplete(method)
            if check:
                check(answer)
            return answer

        return self._patiently(attempt)

    def pages(self, method: str, check: Check | None = None, **arguments: Any) -> Iterator[Json]:
        """Every page. A short or empty page is not the last."""
        cursor = None
        while True:
            page = self.call(method, check, cursor=cursor, **arguments)
            previous, cursor = cursor, next_cursor(page)
            stuck = cursor == previous if cursor else page.get("has_more")
            if stuck:
                raise incomplete(method)
            yield page
            if not cursor:
                return

    def download(self, file: Json, out: IO[bytes]) -> None:
        url = str(file.get("url_private_download") or file.get("url_private") or "")
        if not web.may_receive_token(url, FILE_HOSTS, self._connection.url):
            raise Unreadable("forbidden", "it is not on one of Slack's file hosts")
        self._patiently(partial(self._download_once, url, file, out))

    def _patiently(self, attempt: Callable[[], T]) -> T:
        """Calls are made one at a time, so waiting as told honours each method's own limit."""
        for _ in range(self._waits):
            try:
                return retrying(attempt, retries=self._connection.retries)
            except _RateLimited as limit:
                time.sleep(min(limit.wait_seconds, LONGEST_WAIT_SECONDS))
        return retrying(attempt, retries=self._connection.retries)

    def _call_once(self, method: str, arguments: Json) -> Json:
        try:
            with deadline(self._connection.timeout_seconds):
                response = self._client.api_call(method, params=arguments)
        except SlackApiError as error:
            raise self._translate(method, error.response) from None
        except (OSError, HTTPException, ValueError, AttributeError) as error:
            raise Transient(
                f"Slack did not answer {method} ({type(error).__name__});"
                " check the network and the connection's url"
            ) from None
        if scopes := web.header(response.headers, "X-OAuth-Scopes"):
            self.scopes = frozenset(scope.strip() for scope in scopes.split(","))
        return dict(response.data)  # type: ignore[arg-type]  # bytes come only from admin methods

    def _translate(self, method: str, response: Any) -> BackscrollError:
        status = response.status_code
        body = response.data if isinstance(response.data, dict) else {}
        code = str(body.get("error", ""))
        if not code.isidentifier():  # the SDK puts the start of a body that is not JSON here
            code = ""
        if status == 429 or code in ("ratelimited", "rate_limited"):
            return _RateLimited(method, response.headers)
        if web.is_passing(status) or code in _TRANSIENT_ERRORS or (status == 200 and not code):
            return Transient(f"Slack failed on {method} ({code or f'HTTP {status}'}); try again")
        if code in ("not_in_channel", "is_archived"):
            return AccessLost("the Slack app is not in this channel; /invite it there")
        if code == "channel_not_found":
            return AccessLost("Slack shows this token no such channel; /invite the app there")
        if code == "missing_scope":
            return Refused(missing_scope(str(body.get("needed") or f"for {method}")), code)
        if code in _TOKEN_ERRORS:
            variable = self._connection.token_env
            return Refused(
                f"Slack rejected the token ({code}); put a valid one in {variable}", code
            )
        if code == "team_access_not_granted":
            return Refused("the Slack app is not in this workspace; add it, or fix team_id", code)
        if code == "not_allowed_token_type":
            return Refused(f"Slack refuses {method} to this kind of token; use a user token", code)
        return Refused(
            f"Slack refused {method} ({code or f'HTTP {status}'}); check the app and the url", code
        )

    def _download_once(self, url: str, file: Json, out: IO[bytes]) -> None:
        try:
            with deadline(self._connection.timeout_seconds, download=True):
                for _ in range(MAX_REDIRECTS + 1):
                    with self._get(url) as response:
                        if not response.is_redirect:
                            _save(response, file, out)
                            return
                        url = urljoin(url, response.headers["Location"])
        except (requests.RequestException, ValueError) as error:
            # The error's own text names the URL, which may hold a token.
            raise Transient(f"the download failed ({type(error).__name__}); try again") from None
        raise BackscrollError("Slack redirected the download too often; try again later")

    def _get(self, url: str) -> requests.Response:
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            if web.may_receive_token(url, FILE_HOSTS, self._connection.url):
                request.headers["Authorization"] = f"Bearer {self._token}"
            return request

        timeout = self._connection.timeout_seconds
        return self._downloads.get(
            url, auth=authorize, stream=True, allow_redirects=False, timeout=timeout
        )


def missing_scope(scope: str) -> str:
    return f"the Slack token is missing the scope {scope}; add it to the app and reinstall it"


def incomplete(method: str) -> Transient:
    return Transient(f"Slack sent an incomplete answer to {method}; try again")


def next_cursor(page: Json) -> str | None:
    return (page.get("response_metadata") or {}).get("next_cursor") or None


def _save(response: requests.Response, file: Json, out: IO[bytes]) -> None:
    status = response.status_code
    if status == 429:
        raise _RateLimited("downloads", response.headers)
    if status != 200:
        kind = Transient if web.is_passing(status) else BackscrollError
        remedy = "check that the app has files:read" if status in (401, 403) else "try again later"
        raise kind(f"Slack answered HTTP {status} for the file; {remedy}")
    start = web.save_body(response, out)
    if web.is_web_page(response) and _is_login_page(file, start, out.tell()):
        raise BackscrollError(_LOGIN_PAGE)


def _is_login_page(file: Json, start: bytes, size_bytes: int) -> bool:
    """An uploaded page has the size that Slack listed. A canvas is a page of any size."""
    if is_canvas(file) or (not file.get("size") and file.get("mimetype") == "text/html"):
        return re.search(rb"<form|<script|<title>[^<]*slack", start, re.IGNORECASE) is not None
    return size_bytes != file.get("size")
