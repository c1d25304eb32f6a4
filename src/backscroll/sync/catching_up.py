"""Fetching one thread, and what is new in its source, while a caller waits."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from backscroll.config import Settings
from backscroll.config.platforms import has_change_feed
from backscroll.connectors import connect
from backscroll.connectors.protocol import Connector, LocatesItems, ReadsItems
from backscroll.errors import AccessLost, Busy, describe_error
from backscroll.sync.live import LiveWriter, Target
from backscroll.sync.report import ProgressReporter, Report, Stopped

log = logging.getLogger("backscroll")

LONGEST_SECONDS = 30.0  # it goes on after the caller has given up, for the sake of the next call
MOST_GUESSES = 3  # sources that are tried for an id, where the platform cannot say which has it
SCRUB_TRIES, SCRUB_RETRY_SECONDS = 20, 0.5


class Wanted(NamedTuple):
    """A message on one connection. No source is read but `targets`."""

    item_id: str
    targets: Sequence[Target]
    located: bool  # whether the message is known to be in the first of them, if anywhere
    lagging: frozenset[str]  # the handles of those to read from their cursors
    live: frozenset[str]


class CatchUp(ProgressReporter):
    """It runs on a thread of its own, so that no slow server holds the caller past a deadline."""

    def __init__(self, settings: Settings, wanted: Wanted) -> None:
        self.current: frozenset[str] = frozenset()  # sources in which the conversation is current
        self.ok = False
        self._settings, self._wanted = _without_retries(settings), wanted
        self._give_up = time.monotonic() + LONGEST_SECONDS
        self._thread = threading.Thread(target=self._run, name="catch-up", daemon=True)

    def start(self) -> None:
        try:
            # A new one has cached nothing, so it sees a channel that has gone private.
            connector = connect(self._settings, self._wanted.targets[0].connection, frequent=True)
        except Exception as error:
            log.info("A thread was not caught up. %s", describe_error(error))
        else:
            assert connector is not None
            self._connector = connector
            self._thread.start()

    def wait(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))

    def advance(self, count: int) -> None:
        if time.monotonic() > self._give_up:
            raise Stopped

    def _run(self) -> None:
        try:
            with closing(self._connector), closing(LiveWriter(self._settings, self)) as writer:
                with suppress(Stopped, Busy):
                    outcomes = [self._read(writer, target) for target in self._holders()]
                    self.ok = all(outcomes)
                for _ in range(SCRUB_TRIES):
                    if not writer.needs_scrub or writer.scrub().ok:
                        break
                    time.sleep(SCRUB_RETRY_SECONDS)
        except Exception as error:
            log.info("A thread was not caught up. %s", describe_error(error))

    def _holders(self) -> Sequence[Target]:
        item_id, targets, located, _, _ = self._wanted
        if located:
            return targets[:1]
        if isinstance(self._connector, LocatesItems):
            source_id = self._connector.locate(item_id)
            return [target for target in targets if target.source.current_id == source_id]
        return targets[:MOST_GUESSES]

    def _read(self, writer: LiveWriter, target: Target) -> bool:
        connector, wanted = self._connector, self._wanted
        if not _check_access(writer, connector, target):
            return False
        if isinstance(connector, ReadsItems):
            if not _succeeded(writer.read_items(target, connector, {}, [wanted.item_id])):
                return False
            if (is_in_thread := writer.is_in_thread(target, wanted.item_id)) is None:
                return writer.report.ok
            if is_in_thread or target.handle in wanted.live:
                self.current |= {target.handle}
                if not has_change_feed(target.source.platform):
                    return True
        # A message outside a thread is shown with those around it.
        if target.handle in wanted.lagging and _succeeded(writer.read_changes(target, connector)):
            self.current |= {target.handle}
        return target.handle in self.current


def _check_access(writer: LiveWriter, connector: Connector, target: Target) -> bool:
    """Store any change in a source's name or privacy, and return whether it may be read."""
    try:
        (source,) = connector.resolve(target.source.current_id)
    except AccessLost:
        writer.resolve([target.connection])
        return False
    if (source.name, source.public) == (target.source.name, target.source.public):
        return True
    writer.resolve([target.connection])
    stored = {one.handle: one.source.public for one in writer.targets()}
    return stored.get(target.handle) == source.public


def _succeeded(report: Report) -> bool:
    for line in () if report.is_current else report.log_lines():
        log.info("A thread was not caught up. %s", line)
    return report.is_current


def _without_retries(settings: Settings) -> Settings:
    connections = {
        name: table.model_copy(update={"retries": 0}) if hasattr(table, "retries") else table
        for name, table in settings.connections.items()
    }
    return settings.model_copy(update={"connections": connections})
