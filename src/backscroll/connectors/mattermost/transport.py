"""The driver's HTTP client, replaced: pooled, timed, retried, streamed, and with plain errors."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import IO, Any, TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from mattermostdriver import Client, Driver

from backscroll.config import MattermostConnection
from backscroll.connectors import web
from backscroll.deadline import deadline
from backscroll.errors import BackscrollError
from backscroll.retrying import Transient, retrying

T = TypeVar("T")

API_PATH = "/api/v4"
# Gateways also answer in JSON, with ids such as `not_found`.
_ERROR_ID = re.compile(r"[\w-]+(\.[\w-]+)+", re.ASCII)
_UNKNOWN_ROUTE = "api.context.404.app_error"
_NO_SUCH_FILE = ("file_info.get.app_error", "get_file_info.app_error")
_MFA_REQUIRED = "api.context.mfa_required.app_error"


class Refused(BackscrollError):
    """Mattermost itself, and no proxy before it, called something forbidden or unknown."""

    def __init__(self, message: str, status: int, error_id: str) -> None:
        super().__init__(message)
        self.status = status
        self.error_id = error_id

    @property
    def no_such_channel(self) -> bool:
        """Whether the channel's row is gone. One that is closed to us gives 403."""
        return self.status == 404 and self.error_id.endswith("channel.get.existing.app_error")

    @property
    def no_such_file(self) -> bool:
        """Whether the file's row is gone. A storage failure gives 404 under another name."""
        return self.status == 404 and self.error_id.endswith(_NO_SUCH_FILE)


class UnknownRoute(BackscrollError):
    """The server lacks what was asked for: it is no Mattermost, or one without that call."""


def site_address(url: str) -> str:
    """The server's address with no trailing slash, even if the API's own was given."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix(API_PATH)}"


def network_settings(site: str) -> tuple[dict[str, str], Any]:
    """The environment's proxies for this server, and its file of authorities or True."""
    with requests.Session() as session:
        found = session.merge_environment_settings(site, {}, None, None, None)
    return dict(found["proxies"]), found["verify"]


def make_driver(connection: MattermostConnection, token: str) -> Driver:
    parts = urlsplit(site_address(connection.url))
    host = parts.hostname or ""
    options = {
        "scheme": parts.scheme,
        "url": f"[{host}]" if ":" in host else host,
        "port": parts.port or (443 if parts.scheme == "https" else 80),
        "basepath": parts.path + API_PATH,
        "token": token.strip(),
        "connection": connection,
    }
    return Driver(options, client_cls=Transport)


class Transport(Client):  # type: ignore[misc]
    """Answers the `get` and `post` calls of the driver's endpoints. It raises only our errors."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self.token = options["token"]
        self.before_request: Callable[[], None] | None = None
        self.last_headers: requests.structures.CaseInsensitiveDict[str]
        self.last_headers = requests.structures.CaseInsensitiveDict()
        self._connection: MattermostConnection = options["connection"]
        self._site = site_address(self._connection.url)
        self._session = requests.Session()
        self._session.auth = self._authorize  # a plain header would lose to ~/.netrc
        # Read once, since `requests` would go through the whole environment for every call.
        self._session.proxies, self._session.verify = network_settings(self._site)
        self._session.trust_env = False

    def get(self, endpoint: str, options: None = None, params: Any = None) -> Any:
        return self._call("GET", endpoint, self._parse, params=params)

    def post(self, endpoint: str, options: Any = None) -> Any:
        """Only look-ups are posted, so another try is always safe."""
        return self._call("POST", endpoint, self._parse, json=options)

    def download(self, endpoint: str, sink: IO[bytes]) -> None:
        self._call("GET", endpoint, lambda response: web.save_body(response, sink), download=True)

    def server_time_ms(self) -> int:
        """The server's clock at its last answer, or ours if a proxy dropped the header."""
        try:
            return int(parsedate_to_datetime(self.last_headers["Date"]).timestamp() * 1000)
        except (KeyError, ValueError):
            return int(time.time() * 1000)

    def close(self) -> None:
        self._session.close()

    def not_mattermost(self) -> UnknownRoute:
        return UnknownRoute(
            f"{self._site} does not answer as Mattermost does; set `url` to the server's address, "
            "with its sub-path if it has one and without a team or channel."
        )

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if not (self.token.isascii() and self.token.isprintable()):
            raise self._bad_token()  # http.client's own complaint would quote it
        request.headers.update(self.auth_header())
        return request

    def _call(
        self,
        method: str,
        endpoint: str,
        consume: Callable[[requests.Response], T],
        *,
        download: bool = False,
        **options: Any,
    ) -> T:
        seconds = self._connection.timeout_seconds

        def exchange() -> T:
            with self._session.request(
                method,
                self.url + endpoint,
                timeout=seconds,
                allow_redirects=False,  # one would turn a POST into a GET, or drop the token
                stream=True,
                **options,
            ) as response:
                if response.status_code != 200:
                    raise self._status_error(response)
                self.last_headers = response.headers
                return consume(response)

        def attempt() -> T:
            if self.before_request:
                self.before_request()
            with deadline(seconds, download=download) as limit:
                try:
                    return exchange()
                except requests.RequestException as error:
                    raise self._network_error(error, late=limit.passed) from None

        return retrying(attempt, retries=self._connection.retries)

    def _parse(self, response: requests.Response) -> Any:
        try:
            return response.json()
        except requests.JSONDecodeError:
            if "json" in response.headers.get("Content-Type", ""):
                raise  # cut short, so worth another try
            raise self.not_mattermost() from None

    def _bad_token(self) -> BackscrollError:
        return BackscrollError(
            f"{self._site} does not accept the token in {self._connection.token_env}; "
            "put a current bot token or personal access token there (the token, not its id)."
        )

    def _network_error(self, error: requests.RequestException, *, late: bool) -> BackscrollError:
        if isinstance(error, requests.exceptions.SSLError):
            return Transient(
                f"No secure connection to {self._site} could be made; check `url`, and name a "
                "private authority's certificate in REQUESTS_CA_BUNDLE."
            )
        if late or isinstance(error, requests.Timeout):
            return Transient(
                f"{self._site} did not answer within {self._connection.timeout_seconds:g} seconds; "
                "check that it is running, or raise `timeout_seconds`."
            )
        if isinstance(error, requests.ConnectionError):
            return Transient(f"Cannot reach {self._site}; check `url` and that it is running.")
        return Transient(f"An answer from {self._site} arrived damaged; run again.")

    def _status_error(self, response: requests.Response) -> BackscrollError:
        status, error_id = response.status_code, _error_id(response)
        if status == 429:
            return Transient(
                f"{self._site} keeps limiting our request rate; run again, or raise `retries`.",
                wait_seconds=web.retry_after_seconds(response.headers),
            )
        if web.is_passing(status):
            return Transient(f"{self._site} failed with HTTP {status}; run again once it is well.")
        if response.is_redirect:
            target = urlsplit(urljoin(response.url, response.headers["Location"]))
            return BackscrollError(
                f"{self._site} redirects to {target.scheme}://{target.hostname}; set `url` to the "
                "address at which Mattermost itself answers."
            )
        if error_id is None and status in (401, 403, 407):
            return BackscrollError(
                f"A proxy or firewall before {self._site} answered HTTP {status}; "
                f"check `url`, and let this machine through to {API_PATH}."
            )
        if error_id is None or error_id == _UNKNOWN_ROUTE:
            return self.not_mattermost()
        if status == 401:
            return self._bad_token()
        if error_id == _MFA_REQUIRED:
            return BackscrollError(
                f"The account behind {self._connection.token_env} must first set up multi-factor "
                "authentication; do that, or use a bot's token."
            )
        message = f"{self._site} refused a request ({error_id}); check the account's permissions."
        if status in (403, 404):
            return Refused(message, status, error_id)
        return BackscrollError(message)


def _error_id(response: requests.Response) -> str | None:
    """Mattermost's name for its error. None means that something else answered."""
    with suppress(ValueError):
        body = response.json()
        if isinstance(body, dict) and {"message", "status_code"} & body.keys():
            error_id = str(body.get("id"))
            return error_id if _ERROR_ID.fullmatch(error_id) else None
    return None
