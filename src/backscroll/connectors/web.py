"""What the connectors do alike over HTTP: waiting as told, guarding the token, saving a body."""

import math
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import IO
from urllib.parse import urlsplit

import requests

_CHUNK_BYTES = 1 << 16


def header(headers: Mapping[str, str], name: str) -> str:
    """Not every client's headers ignore case."""
    return next((str(value) for key, value in headers.items() if key.lower() == name.lower()), "")


def is_passing(status: int) -> bool:
    """Whether the same request may well succeed later."""
    return status in (408, 429) or status >= 500


def retry_after_seconds(headers: Mapping[str, str]) -> float | None:
    """A proxy may name a date where the platform would give seconds."""
    wait = header(headers, "Retry-After")
    with suppress(ValueError):
        return max(seconds, 0) if math.isfinite(seconds := float(wait)) else None
    with suppress(ValueError):
        return max(parsedate_to_datetime(wait).timestamp() - time.time(), 0)
    return None


def may_receive_token(url: str, hosts: Iterable[str], configured_url: str | None) -> bool:
    """Whole authorities are compared, so no user name, port or look-alike suffix gets through."""
    allowed = filter(None, [configured_url, *(f"https://{host}" for host in hosts)])
    try:
        return urlsplit(url.lower())[:2] in (urlsplit(each.lower())[:2] for each in allowed)
    except ValueError:
        return False


def is_web_page(response: requests.Response) -> bool:
    return response.headers.get("Content-Type", "").lower().startswith("text/html")


def save_body(response: requests.Response, sink: IO[bytes]) -> bytes:
    """Stream it in place of whatever an earlier try left, and return how it starts."""
    sink.seek(0)
    sink.truncate()
    start = b""
    for chunk in response.iter_content(_CHUNK_BYTES):
        start = start or chunk
        sink.write(chunk)
    return start
