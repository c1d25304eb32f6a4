"""Who sent a request."""

from urllib.parse import unquote

from starlette.requests import Request

from backscroll.service.limits import MAX_HEADER_CHARS
from backscroll.service.registry import Refusal, Registry
from backscroll.text import clean


def authenticate(registry: Registry, request: Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    department = registry.department(token.strip()) if scheme.lower() == "bearer" else None
    if department is None:
        message = "The token is missing or wrong; send a department's as `Authorization: Bearer`."
        raise Refusal(401, "unauthorized", message)
    return department


def header(request: Request, name: str) -> str | None:
    """Percent-decoded, since a header cannot carry Korean as it is."""
    return (
        " ".join(clean(unquote(request.headers.get(name, ""))).split())[:MAX_HEADER_CHARS] or None
    )
