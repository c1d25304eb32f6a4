"""The declared tools, as the service and the command line see them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from pydantic import BaseModel, ConfigDict, Field, create_model

from backscroll.config import Settings
from backscroll.config.erp import SECRET_PREFIX, HttpConnection, SqlConnection, Tool, names_in
from backscroll.erp.executor import Deadline, Executor, Workers
from backscroll.erp.results import Cache, build_result
from backscroll.errors import BackscrollError, UsageError
from backscroll.index.opening import storage_of
from backscroll.text import clean

CHECK_TIMEOUT_SECONDS = 15
MAX_CALLS_UNDER_WAY = 32  # on one connection, with those that wait: each holds a thread


class _Link:
    """A connection, whose executor and libraries are loaded on first use."""

    def __init__(
        self, name: str, connection: HttpConnection | SqlConnection, settings: Settings
    ) -> None:
        self.workers = Workers()
        address = settings.postgres and settings.optional_secret(settings.postgres.url_env)
        self.basis = (connection, _secrets_used(name, settings), settings.data_path, address)
        self._places = threading.BoundedSemaphore(MAX_CALLS_UNDER_WAY)
        self._name = name
        self._connection = connection
        self._settings = settings
        self._lock = threading.Lock()
        self._executor: Executor | None = None

    @contextmanager
    def admitted(self) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            raise BackscrollError(f"ERP `{self._name}` is busy with other calls; try again later.")
        try:
            yield
        finally:
            self._places.release()

    def executor(self) -> Executor:
        with self._lock:
            self._executor = self._executor or self._build()
            return self._executor

    def close(self) -> None:
        with self._lock:
            self._executor = None

    def _build(self) -> Executor:
        if isinstance(self._connection, HttpConnection):
            from backscroll.erp.http import HttpExecutor

            return HttpExecutor(self._name, self._connection, self._settings)
        if not find_spec("sqlalchemy"):
            raise BackscrollError(
                f"ERP `{self._name}` needs SQLAlchemy; install Backscroll with its `sql` extra, "
                "or `postgresql` for that driver too."
            )
        from backscroll.erp.sql import SqlExecutor

        return SqlExecutor(self._name, self._connection, self._settings)


def _secrets_used(connection_name: str, settings: Settings) -> dict[str, str | None]:
    assert settings.erp
    connection = settings.erp.connections[connection_name]
    if isinstance(connection, SqlConnection):
        variables = {connection.password_env} if connection.password_env else set()
    else:
        tools = [tool for tool in settings.erp.tools.values() if tool.connection == connection_name]
        logins = [[step.url, step.headers, step.templates] for step in connection.login]
        own = [connection.url, connection.headers, connection.query]
        names = names_in([own, logins, [tool.templates for tool in tools]])
        variables = {n.removeprefix(SECRET_PREFIX) for n in names if n.startswith(SECRET_PREFIX)}
    return {variable: settings.optional_secret(variable) for variable in variables}


class LiveTool:
    def __init__(self, name: str, tool: Tool, link: _Link, settings: Settings) -> None:
        self.name = name
        self.description = tool.description.strip()
        self._tool = tool
        self._link = link
        self._zone = settings.zone
        self.basis = (tool, link, settings.timezone)
        self._cache = Cache(tool.cache_seconds)
        self._turns_lock = threading.Lock()
        self._turns: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()

    @cached_property
    def arguments(self) -> type[BaseModel]:
        # Aliases let a parameter have a name that BaseModel uses, such as `schema` or `copy`.
        fields: dict[str, Any] = {
            f"argument_{number}": (
                parameter.annotation(),
                Field(
                    ... if parameter.default is None else parameter.default,
                    alias=name,
                    description=parameter.description,
                    validate_default=True,
                ),
            )
            for number, (name, parameter) in enumerate(self._tool.parameters.items())
        }
        config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)
        return create_model(self.name, __config__=config, **fields)

    def call(self, arguments: BaseModel, *, asker: str | None) -> dict[str, Any]:
        tool = self._tool
        values = self._values(arguments, asker)
        key = repr(values)  # holds the asker exactly when the request does
        executor = self._link.executor()
        deadline = Deadline(tool.connection, tool.timeout_seconds)
        with self._link.admitted(), self._turn(key, deadline):
            if cached := self._cache.get(key):
                return cached
            fetched = self._link.workers.run(
                lambda: executor.fetch(tool, values, deadline), deadline
            )
            result = build_result(fetched, self._zone)
            self._cache.put(key, result)
            return result

    def clear_cache(self) -> None:
        self._cache.clear()

    def _values(self, arguments: BaseModel, asker: str | None) -> dict[str, Any]:
        used = self._tool.names_used
        asker = clean(asker or "").strip()
        if "asker" in used and not asker:
            raise UsageError(f"`{self.name}` needs to know who is asking; call it from a chat.")
        values = arguments.model_dump() | {
            "asker": asker,
            "limit": self._tool.max_rows + 1,  # the extra row shows whether there are more
            "today": datetime.now(self._zone).date(),
        }
        return {name: value for name, value in values.items() if name in used}

    @contextmanager
    def _turn(self, key: str, deadline: Deadline) -> Iterator[None]:
        """Equal calls of a cached tool go one by one, so that only the first spends quota."""
        turn = threading.Semaphore()
        if self._tool.cache_seconds:
            with self._turns_lock:
                turn = self._turns.setdefault(key, turn)
        if not turn.acquire(timeout=deadline.seconds_left()):
            raise deadline.error()
        try:
            yield
        finally:
            turn.release()


_Part = TypeVar("_Part", _Link, LiveTool)


def _carried_over(new: dict[str, _Part], old: dict[str, _Part]) -> dict[str, _Part]:
    return new | {
        name: old[name] for name in new if name in old and old[name].basis == new[name].basis
    }


class LiveTools:
    """Every tool of one configuration. Safe to share between threads."""

    def __init__(self, settings: Settings, earlier: "LiveTools | None" = None) -> None:
        """What is unchanged from `earlier` keeps its session and cache: ERPs ration log-ins."""
        connections = settings.erp.connections if settings.erp else {}
        self._settings = settings
        self._declared = settings.erp.tools if settings.erp else {}
        links = {name: _Link(name, each, settings) for name, each in connections.items()}
        self._links: dict[str, _Link] = _carried_over(links, earlier._links if earlier else {})
        tools = {
            name: LiveTool(name, tool, self._links[tool.connection], settings)
            for name, tool in self._declared.items()
        }
        self._tools: dict[str, LiveTool] = _carried_over(tools, earlier._tools if earlier else {})

    def for_department(self, name: str) -> list[LiveTool]:
        """A department's `reads` grants it no tools."""
        tools = self._tools.values()
        return [tool for tool in tools if name in self._declared[tool.name].departments]

    def check(self, connection_name: str) -> str:
        """Log in or connect, and say in a few words what that showed."""
        if not (link := self._links.get(connection_name)):
            raise UsageError(f"There is no [erp.connections.{connection_name}]; declare it.")
        executor = link.executor()
        deadline = Deadline(connection_name, CHECK_TIMEOUT_SECONDS)
        return link.workers.run(lambda: executor.check(deadline), deadline)

    def resume(self, connection_name: str) -> bool:
        """Allow a log-in again after failed ones. False if none had failed."""
        from backscroll.erp.rationing import Rations

        declared = self._settings.erp.connections if self._settings.erp else {}
        with_login = {
            name: each
            for name, each in declared.items()
            if isinstance(each, HttpConnection) and each.login
        }
        if connection_name not in with_login:
            raise UsageError(
                f"No ERP connection called `{connection_name}` logs in; those that do: "
                f"{', '.join(with_login) or 'none'}."
            )
        rations = Rations(connection_name, with_login[connection_name], storage_of(self._settings))
        return rations.resume(Deadline(connection_name, CHECK_TIMEOUT_SECONDS))

    def close(self) -> None:
        """Forget sessions and cached results. Calls under way still finish."""
        for link in self._links.values():
            link.close()
        for tool in self._tools.values():
            tool.clear_cache()
