"""Who sent a request, and what they may see."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from starlette.requests import Request

from backscroll.messages import Language, accepted_language
from backscroll.retrieval.searcher import Searcher
from backscroll.retrieval.view import View
from backscroll.scope.access import Caller
from backscroll.service.limits import MAX_HEADER_CHARS
from backscroll.service.registry import Refusal, Registry, check_open
from backscroll.text import clean


def authenticate(registry: Registry, request: Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    department = registry.department(token.strip()) if scheme.lower() == "bearer" else None
    if department is None:
        message = "The token is missing or wrong; send a department's as `Authorization: Bearer`."
        raise Refusal(401, "unauthorized", message)
    return department


@contextmanager
def searching(registry: Registry, caller: Caller) -> Iterator[tuple[Searcher, Caller]]:
    """Yield the searcher and the identified caller, outside any tool. Errors become a `Refusal`."""
    with registry.live.current() as state:
        check_open(state, caller.department)
        try:
            yield state.searcher, state.directory.identify(caller)
        except Exception as error:
            raise Refusal.of(error) from None


@contextmanager
def viewing(registry: Registry, caller: Caller) -> Iterator[View]:
    """Open the caller's view, as `searching` does."""
    with searching(registry, caller) as (searcher, who), searcher.view(who) as view:
        yield view


def check_origin(request: Request) -> None:
    """Refuse a web page's request, unless the page is on this machine or this very address.

    A name that matches `Host` proves nothing, since DNS rebinding makes it so.
    """
    for origin in request.headers.getlist("Origin"):
        try:
            parts = urlsplit(origin)
            is_own = parts.hostname == "localhost" or (
                ip_address(parts.hostname or "").is_loopback
                or parts.netloc == request.headers.get("Host")
            )
        except ValueError:
            is_own = False
        if not is_own:
            raise Refusal(403, "forbidden", "A web page may not call this; send no `Origin`.")


def page_language(request: Request) -> Language:
    return accepted_language(request.headers.get("Accept-Language", ""))


def header(request: Request, name: str) -> str | None:
    """Percent-decoded, since a header cannot carry Korean as it is."""
    return (
        " ".join(clean(unquote(request.headers.get(name, ""))).split())[:MAX_HEADER_CHARS] or None
    )
