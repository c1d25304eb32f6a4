"""The same tools over MCP. It cannot tell in which channel a question was asked, so restricted
sources are never open to it. The SDK takes 30 MB, and is loaded by the first MCP request."""

from __future__ import annotations

import json
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup, TaskStatus
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from backscroll.scope.access import Caller
from backscroll.service.callers import authenticate, check_origin, header
from backscroll.service.limits import MAX_BODY_BYTES
from backscroll.service.registry import Refusal, Registry

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager


def _server(registry: Registry, caller_of: Callable[[Any], Caller]) -> Server[Any]:
    from mcp import types
    from mcp.server.lowlevel import Server

    async def list_tools(context: Any, _: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=tool["name"],
                description=tool["description"],
                input_schema=tool["parameters"],
                annotations=types.ToolAnnotations(read_only_hint=True),
            )
            for tool in registry.tools(caller_of(context).department)
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = (caller_of(context), call.name, call.arguments or {})
        try:
            result, failed = await registry.answer(*arguments), False
        except Refusal as refusal:
            result, failed = refusal.as_json(), True
        text = types.TextContent(type="text", text=json.dumps(result, ensure_ascii=False))
        return types.CallToolResult(content=[text], structured_content=result, is_error=failed)

    return Server("backscroll", on_list_tools=list_tools, on_call_tool=call_tool)


def serve_stdio(registry: Registry, department: str) -> None:
    from mcp.server.stdio import stdio_server

    async def run() -> None:
        server = _server(registry, lambda _: Caller(department))
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    # An orderly stop would wait for one more line of input, and there is nothing to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    anyio.run(run)


class McpEndpoint:
    """Stateless, so that every request is judged by its own token."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._manager: StreamableHTTPSessionManager | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._starting = anyio.Lock()
        async with anyio.create_task_group() as tasks:
            self._tasks: TaskGroup = tasks
            yield
            tasks.cancel_scope.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        check_origin(request)
        department = authenticate(self._registry, request)
        if request.method != "POST":
            raise Refusal(405, "bad_request", "This server opens no stream; use POST.")
        scope["caller"] = Caller(department, asker=header(request, "Backscroll-Asker"))
        async with self._starting:
            manager = self._manager = self._manager or await self._tasks.start(self._manage)
        await manager.handle_request(scope, receive, send)

    async def _manage(self, task_status: TaskStatus[StreamableHTTPSessionManager]) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        manager = StreamableHTTPSessionManager(
            _server(self._registry, lambda context: context.request.scope["caller"]),
            json_response=True,
            stateless=True,
            max_request_body_size=MAX_BODY_BYTES,
        )
        async with manager.run():
            task_status.started(manager)
            await anyio.sleep_forever()
