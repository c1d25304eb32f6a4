"""One bounded HTTP exchange, whose errors and logs never repeat what was sent."""

import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

import requests
import urllib3
from requests.cookies import RequestsCookieJar

from backscroll.erp.executor import WORKER_NAME, Deadline
from backscroll.errors import BackscrollError
from backscroll.text import decode

MAX_ANSWER_BYTES = 10_000_000
ABSENT: Any = object()

# These log whole URLs, and some ERPs want the session id in the query.
for _logger in ("urllib3.connection", "urllib3.connectionpool", "urllib3.response"):
    logging.getLogger(_logger).addFilter(lambda record: record.threadName != WORKER_NAME)


class Answer(NamedTuple):
    status: int
    document: Any  # ABSENT unless the body is JSON
    cookies: RequestsCookieJar


class _Client(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        # Even with `allow_redirects=False`, requests reads a redirect's body without a limit.
        return None


class Transport:
    def __init__(self, name: str, ca_file: Path | None) -> None:
        self._name = name
        self._ca_file = ca_file

    def send(
        self,
        url: str,
        *,
        query: str,
        headers: dict[str, str],
        body: str | None,
        cookies: RequestsCookieJar,
        deadline: Deadline,
    ) -> Answer:
        if self._ca_file and not self._ca_file.is_file():
            raise BackscrollError(f"The `ca_file` of ERP `{self._name}` is missing; correct it.")
        try:
            # A client of its own, since requests does not promise that threads can share one.
            with (
                _Client() as client,
                client.request(
                    "GET" if body is None else "POST",
                    url,
                    params=query,
                    headers=headers,
                    data=body,
                    cookies=cookies,
                    auth=lambda request: request,  # or ~/.netrc would replace the declared header
                    verify=str(self._ca_file) if self._ca_file else True,
                    timeout=deadline.seconds_left(),
                    stream=True,
                ) as response,
            ):
                content = self._read(response)
                return Answer(response.status_code, _parse(content), response.cookies)
        except requests.exceptions.SSLError:
            problem = "has no trusted certificate; check `url`, or name its issuer in `ca_file`"
        except ValueError:
            problem = "cannot be sent this request; check `url`, and that headers are plain ASCII"
        except (OSError, urllib3.exceptions.HTTPError):
            problem = "could not be reached, or hung up; check `url` and that it is running"
        # Raised out here so that the library's error, which quotes the URL, is not attached.
        if deadline.passed:
            raise deadline.error()
        raise BackscrollError(f"ERP `{self._name}` {problem}.")

    def _read(self, response: requests.Response) -> bytes:
        content = bytearray()
        while piece := response.raw.read1(65_536, decode_content=True):
            content += piece
            if len(content) > MAX_ANSWER_BYTES:
                raise BackscrollError(
                    f"ERP `{self._name}` sent over {MAX_ANSWER_BYTES:,} bytes; narrow the request."
                )
        return bytes(content)


def _parse(content: bytes) -> Any:
    try:
        return json.loads(decode(content), strict=False)
    except (ValueError, RecursionError):
        return ABSENT
