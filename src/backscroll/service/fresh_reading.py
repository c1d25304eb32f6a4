"""`rag_read`, which first catches up a conversation that is not known to be current."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from backscroll.clock import age_ms, duration, iso_time
from backscroll.config.platforms import has_change_feed, is_chat
from backscroll.errors import NotFound
from backscroll.index.messages import Post
from backscroll.index.sources import SourceRow
from backscroll.links import linked_item
from backscroll.lookup.refs import find_targets
from backscroll.lookup.sources import OpenSource
from backscroll.retrieval.arguments import ReadArguments
from backscroll.retrieval.hits import Json
from backscroll.retrieval.reading import asked_channel_first
from backscroll.retrieval.searcher import Searcher
from backscroll.retrieval.view import View
from backscroll.scope.access import Caller
from backscroll.service.limits import RateLimiter, TooManyRequests
from backscroll.text import clean

if TYPE_CHECKING:
    from backscroll.sync.catching_up import CatchUp

DEADLINE_SECONDS = 4.0
CATCH_UPS_PER_MINUTE = 30  # for each department

# An id that is not one of our refs. A ref that finds nothing is of something deleted.
_BARE_ID = re.compile(r"(?![mf]-)\w[\w.-]{0,99}", re.ASCII)


class _Place(NamedTuple):
    """The open sources of one connection that may hold a message."""

    item_id: str
    sources: list[OpenSource]
    located: bool


class FreshReader:
    """Safe to share between threads."""

    def __init__(self, is_behind: Callable[[str], bool] = lambda handle: False) -> None:
        """`is_behind` says whether a live source has events that are not stored yet."""
        self._is_behind = is_behind
        self._limiter = RateLimiter()

    def read(self, searcher: Searcher, caller: Caller, arguments: ReadArguments) -> Json:
        if arguments.cursor:  # its first page was caught up
            return searcher.read(caller, arguments)
        with searcher.view(caller) as view:
            places = self._places(view, clean(arguments.ref).strip().strip("<>"))
        catch_ups = self._catch_up(view, places) if places else []
        current = frozenset(handle for one in catch_ups for handle in one.current)
        unchecked = [
            source.row
            for place in places
            for source in place.sources
            if source.row.handle not in current | view.live
        ]
        warnings = {row.handle: _unchecked(view, row) for row in unchecked}
        try:
            return searcher.read(caller, arguments, current=current, warnings=warnings)
        except NotFound as error:
            if unchecked and not (catch_ups and all(one.ok for one in catch_ups)):
                stalest = min(unchecked, key=lambda row: row.synced_ms or 0)
                raise NotFound(f"{error} {warnings[stalest.handle]}") from None
            raise

    def _places(self, view: View, written: str) -> list[_Place]:
        sources = asked_channel_first(view)
        readable = [
            source
            for source in sources
            if source.row.source.id and is_chat(source.row.source.platform)
            if source.row.connection in view.settings.connections
        ]
        if (found := next(find_targets(written, sources), None)) is None:
            return _possible_places(written, readable)
        source, row = found.source, found.source.row
        if not isinstance(found.item, Post) or source not in readable:
            return []
        is_current = row.handle in view.live and not self._is_behind(row.handle)
        if is_current and has_change_feed(row.source.platform):
            return []
        return [_Place(found.item.id, [source], located=True)]

    def _catch_up(self, view: View, places: list[_Place]) -> list["CatchUp"]:
        # Imported here, so that reading what is current loads no writer.
        from backscroll.sync.catching_up import CatchUp, Wanted
        from backscroll.sync.live import Target

        catch_ups = []
        with suppress(TooManyRequests):
            self._limiter.admit(view.caller.department, CATCH_UPS_PER_MINUTE)
            for item_id, sources, located in places:
                targets = [
                    Target(one.index.department, one.row.connection, one.row.source, one.row.handle)
                    for one in sources
                ]
                # The first read of a source is a backfill, which no caller should start.
                synced = frozenset(one.row.handle for one in sources if one.row.synced_ms)
                wanted = Wanted(item_id, targets, located, synced - view.live, view.live)
                catch_ups.append(CatchUp(view.settings, wanted))
                catch_ups[-1].start()
        deadline = time.monotonic() + DEADLINE_SECONDS
        for one in catch_ups:
            one.wait(deadline)
        return catch_ups


def _possible_places(written: str, sources: list[OpenSource]) -> list[_Place]:
    """Return where a permalink or an id that is not stored could be."""
    places: dict[str, _Place] = {}
    for source in sources:
        row = source.row
        item_id, source_id = linked_item(row.source.platform, written) or (written, None)
        if _BARE_ID.fullmatch(item_id) and source_id in (
            None,
            row.source.id,
            row.source.current_id,
        ):
            place = _Place(item_id, [], located=source_id is not None)
            places.setdefault(row.connection, place).sources.append(source)
    return list(places.values())


def _unchecked(view: View, row: SourceRow) -> str:
    stored = "it has never been read in full"
    if row.synced_ms is not None:
        time = iso_time(row.synced_ms, view.settings.zone)
        stored = f"what is stored is as of {time}, {duration(age_ms(row.synced_ms))} ago"
    return f"{row.label} could not be checked for newer messages just now; {stored}."
