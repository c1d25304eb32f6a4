"""The tools that a caller has, and the one way in which they are called."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from anyio import to_thread
from pydantic import BaseModel

from backscroll.connectors.protocol import Event
from backscroll.erp import LiveTool
from backscroll.errors import (
    BackscrollError,
    NotFound,
    Outage,
    StorageError,
    UsageError,
    describe_error,
)
from backscroll.lookup.refs import refs_in
from backscroll.retrieval.arguments import (
    CountArguments,
    ReadArguments,
    SearchArguments,
    check_arguments,
)
from backscroll.retrieval.guidance import COUNT_DESCRIPTION, READ_DESCRIPTION, SEARCH_DESCRIPTION
from backscroll.scope.access import Caller
from backscroll.scope.inert import make_inert, make_result_inert, revive
from backscroll.scope.viewer import Standing
from backscroll.service.auditing import Auditor
from backscroll.service.fresh_reading import FreshReader
from backscroll.service.limits import RateLimiter, TooManyRequests
from backscroll.service.listener import Listener
from backscroll.service.memory import Bursts
from backscroll.service.metrics import CallTally
from backscroll.service.relay import Relay
from backscroll.service.state import LiveState, State

log = logging.getLogger("backscroll")

Json = dict[str, Any]


class Tool(NamedTuple):
    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Caller, Any], Json]

    def as_json(self) -> Json:
        schema = self.arguments.model_json_schema()
        return {"name": self.name, "description": self.description, "parameters": schema}


class Refusal(Exception):
    """A call that was not answered, as the caller is to be told."""

    def __init__(self, status: int, code: str, message: str, wait_seconds: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.wait_seconds = wait_seconds

    def as_json(self) -> Json:
        return {"error": {"code": self.code, "message": make_inert(str(self))}}

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        if isinstance(error, Refusal):
            return error
        if isinstance(error, NotFound):
            return cls(404, "not_found", str(error))
        if isinstance(error, UsageError):
            return cls(422, "invalid_argument", str(error))
        if isinstance(error, TooManyRequests):
            return cls(429, "rate_limited", str(error), error.wait_seconds)
        if isinstance(error, BackscrollError) and not isinstance(error, StorageError):
            return cls(502, "upstream_failed", str(error))
        log.error("A call failed. %s", describe_error(error))
        if isinstance(error, Outage):
            return cls(503, "unavailable", str(error))
        return cls.unavailable()

    @classmethod
    def unavailable(cls) -> "Refusal":
        return cls(503, "unavailable", "This tool is unavailable; the service's log says why.")


def check_open(state: State, department: str) -> None:
    if state.doubt and department in state.doubt.departments:
        raise Refusal(
            503,
            "unavailable",
            "The latest configuration has an error, and may take access away from this "
            "department; it is closed until the file is corrected.",
        )


class Registry:
    def __init__(self, config: Path) -> None:
        self.live = LiveState(config)
        self.relay = Relay(self.live, self._notice)
        self.listener = self._new_listener()
        self._reader = FreshReader(lambda handle: self.listener.is_behind(handle))
        self.auditor = Auditor()
        self.calls = CallTally()
        self._bursts = Bursts()
        self._limiter = RateLimiter()

    def _new_listener(self) -> Listener:
        listener = Listener(self.live)
        listener.subscribe(self._notice)
        listener.subscribe(self.relay.send)
        return listener

    def retire_listener(self) -> None:
        """Stop listening, and leave a listener that can be started."""
        retired, self.listener = self.listener, self._new_listener()
        retired.stop()

    def department(self, token: str) -> str | None:
        with self.live.current() as state:
            return state.tokens.department(token)

    def tools(self, department: str) -> list[Json]:
        with self.live.current() as state:
            return [tool.as_json() for tool in _tools(state, department, self._reader).values()]

    def confirms(self, caller: Caller) -> bool:
        """Whether the department's access is by person, and the asker is a current user."""
        with self.live.current() as state:
            if state.settings.department(caller.department).access != "person":
                return False
            try:
                self._limiter.admit(caller.department, state.settings.service.requests_per_minute)
                check_open(state, caller.department)
                viewer = state.directory.identify(caller, self.listener.is_live).viewer
            except Exception as error:
                raise Refusal.of(error) from None
            return viewer.standing is Standing.CONFIRMED

    async def answer(self, caller: Caller, name: str, arguments: Any) -> Json:
        """`call`, off the event loop. An ERP call can wait for minutes, so it gets a thread of its
        own: one from the pool would be taken from search, and waited for at exit."""
        if name.startswith("rag_"):
            with self._bursts.call():
                return await to_thread.run_sync(self.call, caller, name, arguments)
        outcome: Future[Json] = Future()
        outcome.set_running_or_notify_cancel()

        def attempt() -> None:
            try:
                outcome.set_result(self.call(caller, name, arguments))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, name="live call", daemon=True).start()
        return await asyncio.wrap_future(outcome)

    def call(self, caller: Caller, name: str, arguments: Any) -> Json:
        """Raises `Refusal`, and nothing else."""
        started = time.monotonic()
        with self.live.current() as state:
            tools = _tools(state, caller.department, self._reader)

            def tally(outcome: str) -> None:
                known = name if name in tools else "unknown"  # a caller cannot add series
                self.calls.add(caller.department, known, outcome, time.monotonic() - started)

            try:
                self._limiter.admit(caller.department, state.settings.service.requests_per_minute)
                check_open(state, caller.department)
                if name not in tools:
                    raise NotFound(f"You have no such tool; yours are {', '.join(tools)}.")
                checked = check_arguments(tools[name].arguments, _with_names_revived(arguments))
                if name.startswith("rag_"):
                    caller = state.directory.identify(caller, self.listener.is_live)
                result = tools[name].run(caller, checked)
            except Exception as error:
                refusal = Refusal.of(error)
                tally(refusal.code)
                if not refusal.wait_seconds:  # or a looping bot would fill the disk
                    self.auditor.record(state, caller, name, arguments, refusal.code, [])
                raise refusal from None
            refs = refs_in(result) if name.startswith("rag_") else []
            outcome = self.auditor.outcome(state.settings, caller, checked, result)
            tally(outcome)
            self.auditor.record(state, caller, name, arguments, outcome, refs)
            if state.doubt is not None and "warnings" in result:
                result["warnings"].append(
                    "The latest configuration has an error, and is not in use."
                )
            inert: Json = make_result_inert(result)
            return inert

    def _notice(self, connection: str, event: Event) -> None:
        with self.live.current() as state:
            state.directory.notice(connection, event)

    def close(self) -> None:
        self.live.close()
        self.auditor.close()


def _tools(state: State, department: str, reader: FreshReader) -> dict[str, Tool]:
    tools = [
        Tool("rag_search", SEARCH_DESCRIPTION, SearchArguments, state.searcher.search),
        Tool("rag_read", READ_DESCRIPTION, ReadArguments, partial(reader.read, state.searcher)),
        Tool("rag_count", COUNT_DESCRIPTION, CountArguments, state.searcher.count),
        *(
            Tool(tool.name, tool.description, tool.arguments, partial(_call_erp, tool))
            for tool in state.erp.for_department(department)
            if not (state.doubt and state.doubt.erp)
        ),
    ]
    return {tool.name: tool for tool in tools}


def _call_erp(tool: LiveTool, caller: Caller, arguments: BaseModel) -> Json:
    return tool.call(arguments, asker=caller.asker)


def _with_names_revived(arguments: Any) -> Any:
    """A bot filters by a source's name as a result showed it."""
    if isinstance(arguments, dict) and isinstance(source := arguments.get("source"), str):
        return arguments | {"source": revive(source)}
    return arguments
