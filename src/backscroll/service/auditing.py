"""Writing each call to the audit log, and letting old entries go."""

import logging
import threading
from pathlib import Path
from typing import Any

from backscroll.clock import DAY_MS, HOUR_MS, now_ms
from backscroll.config import Settings
from backscroll.errors import StorageError
from backscroll.index.audit import AuditLog, Call
from backscroll.retrieval.refs import shown_refs
from backscroll.scope.access import Caller
from backscroll.service.state import State
from backscroll.text import clean

log = logging.getLogger("backscroll")

MAX_VALUE_CHARS = 2000
MAX_ARGUMENTS = 30


class Auditor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._logs: dict[Path, AuditLog] = {}
        self._expired_ms = 0

    def record(
        self,
        state: State,
        caller: Caller,
        tool: str,
        arguments: Any,
        outcome: str,
        hits: list[dict[str, Any]],
    ) -> None:
        def redacted(value: Any) -> Any:
            if value is None or isinstance(value, bool):
                return value
            text = state.redactor.redact(clean(str(value)))[:MAX_VALUE_CHARS]
            return value if text == str(value) else text

        self.expire(state.settings)
        if not state.settings.service.audit_days:
            return
        given = list(arguments.items())[:MAX_ARGUMENTS] if isinstance(arguments, dict) else []
        call = Call(
            *(now_ms(), caller.department, caller.asker, caller.channel, redacted(tool), outcome),
            {redacted(name): redacted(value) for name, value in given},
            [ref for hit in hits for ref in shown_refs(hit)],
        )
        try:
            self._log(state.settings).add(call)
        except (StorageError, OSError) as error:  # a full disk must not silence the bots
            log.error("A call is missing from the audit log. %s", error)

    def expire(self, settings: Settings) -> None:
        if now_ms() - self._expired_ms > HOUR_MS:
            self._expired_ms = now_ms()
            try:
                self._log(settings).expire(now_ms() - settings.service.audit_days * DAY_MS)
            except (StorageError, OSError) as error:
                log.error("Old calls are still in the audit log. %s", error)

    def _log(self, settings: Settings) -> AuditLog:
        folder = settings.data_path
        with self._lock:
            if folder not in self._logs:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._logs[folder] = AuditLog(folder, "write")
            return self._logs[folder]

    def close(self) -> None:
        for audit in self._logs.values():
            audit.close()
