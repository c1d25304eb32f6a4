"""The console's routes. Its files are open to all, since they hold no content."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from backscroll.errors import UsageError
from backscroll.evaluation.feedback import export_feedback, feedback
from backscroll.evaluation.gaps import gaps
from backscroll.lookup.refs import shown_refs
from backscroll.messages import translate_fields
from backscroll.retrieval.arguments import MAX_QUERY_CHARS
from backscroll.retrieval.highlight import split_at_matches
from backscroll.scope.access import Caller
from backscroll.service.callers import authenticate, page_language, searching, viewing
from backscroll.service.console.empty_result import explain_empty
from backscroll.service.console.overview import overview
from backscroll.service.registry import Json, Registry

ASKER = "console"  # in the audit log
MOST_ROWS = 100  # in each list of a report

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def console_routes(
    registry: Registry, read_json: Callable[[Request], Awaitable[Any]]
) -> list[Route]:
    def caller(request: Request) -> Caller:
        """Never with a person or a channel, so nothing private is ever open to the console."""
        return Caller(authenticate(registry, request), asker=ASKER, anonymous=True)

    def show_overview(request: Request) -> Response:
        with viewing(registry, caller(request)) as view:
            return _answer(request, overview(view))

    def show_report(report: Callable[..., Json], request: Request) -> Response:
        with viewing(registry, caller(request)) as view:
            result = report(view, days=_days(request), limit=MOST_ROWS)
        return _answer(request, result)

    def download_feedback(request: Request) -> Response:
        with viewing(registry, caller(request)) as view:
            table = export_feedback(view, days=_days(request))
        return Response(table, headers=_HEADERS, media_type="text/csv")

    async def call(tool: str, request: Request) -> Response:
        who, arguments = caller(request), await read_json(request)
        result = await run_in_threadpool(_call_for_page, registry, who, tool, arguments)
        return _answer(request, result)

    return [
        _file_route("/", _STATIC / "index.html", "text/html"),
        *(
            _file_route(f"/console/{file.name}", file, _MEDIA_TYPES[file.suffix])
            for file in _STATIC.iterdir()
            if file.suffix in _MEDIA_TYPES
        ),
        Route("/console/overview", show_overview),
        Route("/console/gaps", partial(show_report, gaps)),
        Route("/console/feedback", partial(show_report, feedback)),
        Route("/console/feedback.csv", download_feedback),
        Route("/console/search", partial(call, "rag_search"), methods=["POST"]),
        Route("/console/count", partial(call, "rag_count"), methods=["POST"]),
        Route("/console/read", partial(call, "rag_read"), methods=["POST"]),
    ]


def _answer(request: Request, result: Json) -> Response:
    return JSONResponse(translate_fields(result, page_language(request)), headers=_HEADERS)


def _days(request: Request) -> int:
    written = request.query_params.get("days", "30")
    if not re.fullmatch("[1-9][0-9]{0,4}", written):
        raise UsageError("`days` is not a number of days; give one from 1 to 99999.")
    return int(written)


def _file_route(path: str, file: Path, media_type: str) -> Route:
    return Route(path, lambda _: FileResponse(file, headers=_HEADERS, media_type=media_type))


def _call_for_page(registry: Registry, caller: Caller, tool: str, arguments: Any) -> Json:
    """Return the tool's own result, with what the page needs in order to draw it."""
    query = ""
    if isinstance(arguments, dict):
        given = arguments.pop("query", None) if tool == "rag_read" else arguments.get("query")
        query = given[:MAX_QUERY_CHARS] if isinstance(given, str) else ""
    result = registry.call(caller, tool, arguments)
    for hit in result.get("hits", ()):
        hit["parts"] = split_at_matches(hit["text"], query)
        hit["refs"] = shown_refs(hit | {"later": []})  # of its own text alone
    if tool == "rag_read" or arguments.get("cursor") or result.get("hits") or result.get("total"):
        return result
    with searching(registry, caller) as (searcher, who):
        empty = explain_empty(searcher, who, arguments, counting=tool == "rag_count")
    return result | {"empty": empty}
