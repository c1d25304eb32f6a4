"""The routes."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic import TypeAdapter
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from backscroll.index.opening import storage_of
from backscroll.messages import translate_fields, with_codes
from backscroll.scope.access import Caller
from backscroll.service.callers import authenticate, header, page_language, viewing
from backscroll.service.console import console_routes
from backscroll.service.limits import MAX_BODY_BYTES
from backscroll.service.mcp import McpEndpoint
from backscroll.service.metrics import MEDIA_TYPE, metrics_text
from backscroll.service.registry import Refusal, Registry

NO_STORE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_CHARS: TypeAdapter[int | None] = TypeAdapter(int | None)  # read as the tool read it


def make_app(registry: Registry) -> Starlette:
    mcp = McpEndpoint(registry)

    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def list_tools(request: Request) -> Response:
        department = authenticate(registry, request)
        return JSONResponse({"tools": registry.tools(department)}, headers=NO_STORE)

    def confirm_asker(request: Request) -> Response:
        caller = Caller(authenticate(registry, request), header(request, "Backscroll-Asker"))
        return JSONResponse({"confirmed": registry.confirms(caller)}, headers=NO_STORE)

    def metrics(request: Request) -> Response:
        with viewing(registry, Caller(authenticate(registry, request), anonymous=True)) as view:
            leads = registry.listener.is_started if storage_of(view.settings).has_replicas else None
            text = metrics_text(view, registry.calls, leads=leads)
        return Response(text, headers=NO_STORE, media_type=MEDIA_TYPE)

    async def call_tool(request: Request) -> Response:
        caller = Caller(
            authenticate(registry, request),
            asker=header(request, "Backscroll-Asker"),
            channel=header(request, "Backscroll-Channel"),
            direct=header(request, "Backscroll-Direct") == "1",
            message=header(request, "Backscroll-Message"),
            unlisted=header(request, "Backscroll-Unlisted") == "1",
        )
        arguments = await read_json(request)
        name = request.path_params["name"]
        result = await registry.answer(caller, name, arguments)
        if name.startswith("rag_"):  # an ERP's rows are not our messages
            result = with_codes(result, _CHARS.validate_python(arguments.get("max_result_chars")))
        return JSONResponse(result, headers=NO_STORE)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with mcp.running():
            yield

    return Starlette(
        routes=[
            Route("/healthz", health),
            Route("/metrics", metrics),
            Route("/v1/tools", list_tools),
            Route("/v1/tools/{name}", call_tool, methods=["POST"]),
            Route("/v1/asker", confirm_asker),
            Route("/mcp", mcp),
            *console_routes(registry, read_json),
        ],
        exception_handlers=dict.fromkeys((Refusal, HTTPException, Exception), _refuse),
        lifespan=lifespan,
    )


async def read_json(request: Request) -> Any:
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > MAX_BODY_BYTES:
                raise Refusal(
                    413, "too_large", f"The body is over {MAX_BODY_BYTES:,} bytes; send less."
                )
        return json.loads(body) if body.strip() else {}
    except (ValueError, RecursionError, ClientDisconnect):
        raise Refusal(
            422, "invalid_argument", "The body is not JSON; send a JSON object."
        ) from None


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = "not_found" if error.status_code == 404 else "bad_request"
        error = Refusal(error.status_code, code, f"{error.detail}; GET /v1/tools lists the tools.")
    elif not isinstance(error, Refusal):
        error = Refusal.unavailable()  # Starlette raises it again, and then it is logged
    headers = dict(NO_STORE)
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if error.wait_seconds:
        headers["Retry-After"] = str(error.wait_seconds)
    body = with_codes(error.as_json())
    if request.url.path.startswith("/console/"):
        body = translate_fields(body, page_language(request))
    return JSONResponse(body, error.status, headers)
