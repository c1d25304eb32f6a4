"""Standing for the lead, and scheduling and listening for as long as this replica has it."""

import logging
import threading

from backscroll.errors import Busy, describe_error
from backscroll.index.opening import storage_of
from backscroll.service.nightly import Nightly
from backscroll.service.registry import Registry

log = logging.getLogger("backscroll")

LOOK_EVERY_SECONDS = 0.5  # for a vacancy
RENEW_EVERY_SECONDS = 1.0
STOP_WAIT_SECONDS = 10


class Leadership:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._stand, name="leadership", daemon=True)
        self._said = ""

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(STOP_WAIT_SECONDS)

    def _stand(self) -> None:
        while not self._stopping.is_set():
            try:
                storage = storage_of(self._registry.live.settings)
                with storage.lead():
                    if storage.has_replicas:
                        self._say(logging.INFO, "This replica leads.")
                    self._lead()
                continue
            except Busy:
                self._say(logging.INFO, "This replica stands by, as another leads.")
            except Exception as error:
                self._say(logging.ERROR, f"This replica cannot lead yet. {describe_error(error)}")
            self._stopping.wait(LOOK_EVERY_SECONDS)

    def _lead(self) -> None:
        live, nightly = self._registry.live, Nightly(self._registry.live)
        try:
            self._registry.listener.start()
            nightly.start()
            while not self._stopping.wait(RENEW_EVERY_SECONDS):
                if not storage_of(live.settings).renew_lead():
                    self._say(logging.WARNING, "This replica no longer leads.")
                    break
                nightly.follow_schedule()
        finally:
            # First, as a sync may be waiting for a source that it reads.
            self._registry.retire_listener()
            # A deposed sync can commit nothing, so the next election does not wait for it.
            nightly.stop(wait=self._stopping.is_set())

    def _say(self, level: int, line: str) -> None:
        if line != self._said:
            log.log(level, "%s", line)
        self._said = line
