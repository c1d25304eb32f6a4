"""Whether each connection signs in, and each source can be read."""

from collections.abc import Iterator
from contextlib import closing, suppress

from backscroll.config import Selector, Settings
from backscroll.config.platforms import is_chat
from backscroll.connectors import connect
from backscroll.connectors.protocol import ChecksEvents, Connector, NotWatched, Watches
from backscroll.errors import BackscrollError, StorageError, UsageError
from backscroll.findings import Finding, guarded
from backscroll.index.opening import open_store
from backscroll.records import Source
from backscroll.scope.routing import Known, Routing, channel_key
from backscroll.setup.access_checks import check_access
from backscroll.setup.grant_checks import check_grants
from backscroll.setup.servers import impatient
from backscroll.sync.moved_ids import MovedIds
from backscroll.sync.status import went_private
from backscroll.text import some_of


def check_sources(settings: Settings) -> Iterator[Finding]:
    settings = impatient(settings)
    connections = settings.connections
    bindings: dict[str, list[str]] = {}
    moved = MovedIds({})
    with suppress(StorageError), open_store(settings, "read") as store:  # reported later
        bindings, moved = store.ledger.bindings(), MovedIds(store.ledger.first_ids())
    known: list[Known] = []
    joined: list[Known] = []
    for name in dict.fromkeys([*connections, *(one.connection for _, one in settings.selectors())]):
        findings = _connection(settings, name, bindings, moved, known, joined)
        yield from guarded(f"connection {name}", findings)
    routing = Routing(settings, bindings, known)
    yield from _unindexed(Routing(settings, bindings, known + joined), joined)
    for connection, source in dict.fromkeys(known):
        route, label = routing.route(connection, source), f"{connection}:{source.name}"
        if len(route.departments) > 1:
            owners = " and ".join(route.departments)
            problem = f"It belongs to {owners}; keep it in one and use `reads`."
            yield Finding("failed", source.name, problem)
        elif route.department and is_chat(source.platform) and not source.public:
            if route.went_private:
                yield Finding("warning", label, went_private(route.department))
            elif not (
                route.restricted
                or settings.department(route.department).access == "person"
                or routing.shares(route.departments, connection, source)
            ):
                advice = (
                    'set `access = "person"`, put it under `restricted`, or name it in '
                    "`share_private` if that is meant"
                )
                problem = f"It is private, yet all of {route.department} can search it; {advice}."
                yield Finding("warning", label, problem)
    yield from check_access(settings, routing, known)
    yield from check_grants(settings, routing, known)


def _unindexed(routing: Routing, joined: list[Known]) -> Iterator[Finding]:
    """It is no warning, since leaving a channel out may be meant."""
    labels = {
        channel_key(source): f"{connection}:{source.name}"
        for connection, source in joined
        if not source.archived
    }
    indexed = {channel_key(one[1]) for one in joined if routing.route(*one).departments}
    if left := sorted(label for key, label in labels.items() if key not in indexed):
        advice = "To index one: backscroll source add -d DEPARTMENT SOURCE"
        yield Finding("ok", "channels that nobody indexes", f"{', '.join(left)}. {advice}")


def _is_in(connector: Connector, channel: Source) -> bool:
    """Mattermost lets a bot read channels that it has not joined, but sends no events from them."""
    if channel.platform == "mattermost" and isinstance(connector, Watches):
        return connector.covers(channel)
    return True


def _events(name: str, connector: Connector, poll_seconds: float) -> Iterator[Finding]:
    """Trouble is only a warning, since polling takes over."""
    if not isinstance(connector, ChecksEvents):
        return
    subject, polled = f"events of {name}", f"`serve` polls every {poll_seconds:g} seconds."
    try:
        warnings = connector.check_events()
    except NotWatched as error:
        yield Finding("ok", subject, f"{polled} {error}")
    except BackscrollError as error:
        yield Finding("warning", subject, f"{error} Until then, {polled}")
    else:
        yield from (Finding("warning", subject, warning) for warning in warnings)
        if not warnings:
            yield Finding("ok", subject, "the websocket is open to us")


def _connection(
    settings: Settings,
    name: str,
    bindings: dict[str, list[str]],
    moved: MovedIds,
    known: list[Known],
    joined: list[Known],
) -> Iterator[Finding]:
    """Adds the configured sources to `bindings` and `known`, and the account's own to `joined`."""
    selectors = [selector for _, selector in settings.selectors() if selector.connection == name]
    if (connector := connect(settings, name)) is None:
        for selector in selectors:
            yield Finding("ok", str(selector), "no connection, so only `import` fills it")
        return
    with closing(connector):
        identity = connector.check()
        if name != "folder":
            yield Finding("ok", f"connection {name}", identity)
            if settings.connections[name].live:
                yield from _events(name, connector, settings.connections[name].poll_seconds)
        channels = connector.available() if is_chat(settings.platform(name)) else []
        joined += [(name, moved.as_first_known(one)) for one in channels if _is_in(connector, one)]
        listed = {source.id for source in channels}

        def check(selector: Selector) -> Iterator[Finding]:
            entry = str(selector)
            # As `sync` does, follow a channel through a rename.
            bound = [] if selector.is_pattern else bindings.get(entry, [])
            sources = connector.resolve(moved.current(bound[0]) if bound else selector.path)
            for source in sources:
                if source.archived:
                    yield Finding("warning", entry, "It is archived, so only its history is found.")
                elif is_chat(source.platform) and source.id not in listed:
                    raise UsageError(
                        "The token's account is not in this channel; add it, or /invite the app."
                    )
            sources = list(map(moved.as_first_known, sources))
            bindings[entry] = [source.id for source in sources]
            known.extend((name, source) for source in sources)
            if sources:
                yield Finding("ok", entry, some_of([source.title for source in sources]))
            else:
                advice = "It matches no public channel that can be read; check the pattern."
                yield Finding("warning", entry, advice)

        for selector in selectors:
            yield from guarded(str(selector), check(selector))
