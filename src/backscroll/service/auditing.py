"""Writing each call to the audit log, and letting old entries go."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from backscroll.clock import DAY_MS, HOUR_MS, now_ms
from backscroll.config import Settings
from backscroll.errors import StorageError
from backscroll.index.audit import NO_HITS, WEAK, AuditLog, Call
from backscroll.index.opening import storage_of
from backscroll.links import linked_item
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.hits import Json
from backscroll.scope.access import Caller
from backscroll.scope.decision import call_rule
from backscroll.service.state import State
from backscroll.text import clean

log = logging.getLogger("backscroll")

MAX_VALUE_CHARS = 2000
MAX_ARGUMENTS = 30
RETRY_MS = 60_000
LOGGERS_AT_ONCE = 4  # where each takes a connection


def _only_asks(settings: Settings, hit: Json, asking: str | None, earlier: set[str]) -> bool:
    """Whether a hit matched this very question, or an earlier one that nobody has answered."""
    if asking not in hit["items"] and earlier.isdisjoint(hit["items"]):
        return False
    matched = linked_item(settings.platform(hit["source"].partition(":")[0]), hit["url"] or "")
    if matched is None or matched.item_id not in hit["items"]:
        return False
    rest = hit["items"][hit["items"].index(matched.item_id) :]
    return matched.item_id == asking or set(rest) <= {asking, *earlier}


class Auditor:
    """Its own trouble is only logged: a full disk must not silence the bots."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # of `_log`
        self._loggers = threading.Semaphore(LOGGERS_AT_ONCE)
        self._expiring = threading.Lock()
        self._log: AuditLog | None = None
        self._next_expiry_ms = 0
        self._days: int | None = None

    def record(
        self,
        state: State,
        caller: Caller,
        tool: str,
        arguments: Any,
        outcome: str,
        refs: list[str],
    ) -> None:
        def redacted(value: Any) -> Any:
            if value is None or isinstance(value, bool):
                return value
            text = state.redactor.redact(clean(str(value)))[:MAX_VALUE_CHARS]
            return value if isinstance(value, int) and text == str(value) else text

        self.expire(state.settings, at_ms=now_ms())
        if not state.settings.service.audit_days:
            return
        given = list(arguments.items())[:MAX_ARGUMENTS] if isinstance(arguments, dict) else []
        call = Call(
            *(now_ms(), caller.department, caller.asker, caller.channel, redacted(tool), outcome),
            {redacted(name): redacted(value) for name, value in given},
            refs,
            call_rule(state.settings, caller) if tool.startswith("rag_") else "department",
            caller.message,
            caller.unlisted or caller.direct,
        )
        try:
            with self._opened(state.settings) as audit:
                audit.add(call)
        except (StorageError, OSError) as error:
            log.error("A call is missing from the audit log. %s", error)

    def outcome(self, settings: Settings, caller: Caller, arguments: Any, result: Json) -> str:
        """Return how well a call was answered. Only the first page of a query can fall short."""
        if not isinstance(arguments, SearchArguments) or not arguments.query or arguments.cursor:
            return "ok"
        hits = result["hits"]
        questions: set[str] = set()
        if hits and settings.service.audit_days:
            with suppress(StorageError, OSError), self._opened(settings) as audit:
                items = (item for hit in hits for item in hit["items"])
                questions = audit.questions(items)
        hits = [hit for hit in hits if not _only_asks(settings, hit, caller.message, questions)]
        return NO_HITS if not hits else WEAK if all(hit.get("weak") for hit in hits) else "ok"

    def expire(self, settings: Settings, *, at_ms: int) -> None:
        days = settings.service.audit_days
        with self._expiring:
            if 0 < self._next_expiry_ms - at_ms <= HOUR_MS and days == self._days:
                return
            self._next_expiry_ms, self._days = at_ms + RETRY_MS, days
        try:
            with self._opened(settings) as audit:
                audit.expire(max(0, at_ms - days * DAY_MS))
        except (StorageError, OSError):
            log.warning("The audit log is busy or unwritable, so old calls stay a while.")
        else:
            self._next_expiry_ms = at_ms + HOUR_MS

    @contextmanager
    def _opened(self, settings: Settings) -> Iterator[AuditLog]:
        storage = storage_of(settings)
        if storage.has_replicas:  # it takes several writers, so none waits for another's commit
            with self._loggers, closing(storage.audit_for_logging(None)) as audit:
                yield audit
            return
        with self._lock:
            if (current := storage.audit_for_logging(self._log)) is not self._log:
                self._close()
                self._log = current
            yield current

    def _close(self) -> None:
        if self._log is not None:
            self._log.close()
            self._log = None

    def close(self) -> None:
        with self._lock:
            self._close()
