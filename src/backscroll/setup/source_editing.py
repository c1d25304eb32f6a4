"""`source add` and `source remove`. Each changes a draft, and returns what to tell the operator."""

from contextlib import closing
from pathlib import Path
from shlex import quote

from backscroll.config import Selector, Settings
from backscroll.config.platforms import is_chat, needs_connection
from backscroll.connectors import connect
from backscroll.errors import UsageError
from backscroll.index.opening import open_store
from backscroll.records import Source
from backscroll.scope.routing import Known, Routing, named_by
from backscroll.setup.draft import Draft
from backscroll.setup.servers import impatient
from backscroll.text import clean, fold, some_of


def add_source(draft: Draft, department: str, written: str) -> list[str]:
    settings = draft.existing(department)
    selector, source = _resolve(draft, settings, _selector(settings, department, written))
    bindings, known = _stored(settings)
    owners = [name for name, one in settings.selectors() if fold(str(one)) == fold(str(selector))]
    notes = []
    if source is not None:
        others = [one for one in known if one[1].id != source.id]
        routing = Routing(settings, bindings, [*others, (selector.connection, source)])
        route = routing.route(selector.connection, source)
        if route.restricted or any(not one.is_pattern for one in route.selectors):
            owners += route.departments
        elif route.department not in (None, department):
            notes.append(f"It leaves {route.department}, which had it by a pattern.")
    if department in owners:
        return [f"{selector} is in {department} already."]
    if owners:
        raise UsageError(
            f"{selector} belongs to {owners[0]} already; remove it there first, or put "
            f"{owners[0]} in the `reads` of {department}."
        )
    private = source is not None and is_chat(source.platform) and not source.public
    key = "restricted" if private else "sources"
    title = source.title if source and source.title != selector.path.rpartition("/")[2] else ""
    draft.add_entry(department, key, str(selector), title)
    if private:
        notes.append("It is private, so it is not open to the whole department.")
    return [" ".join([f"Added {selector} to `{key}` of {department}.", *notes])]


def _selector(settings: Settings, department: str, written: str) -> Selector:
    """Read `CONNECTION:PATH`, or a channel alone where only one connection can be meant."""
    prefix = written.partition(":")[0].strip()
    if ":" not in written or prefix in ("http", "https"):
        chats = [name for name in settings.connections if is_chat(settings.platform(name))]
        used = {one.connection for one in settings.department(department).selectors}
        if len(meant := [name for name in chats if name in used] or chats) != 1:
            names = some_of([*settings.connections, "folder"])
            raise UsageError(f"Write `{written}` as CONNECTION:PATH, with one of {names}.")
        written = f"{meant[0]}:{written}"
    try:
        return Selector.parse(written)
    except ValueError as error:
        raise UsageError(f"Please {error}.") from None


def _resolve(draft: Draft, settings: Settings, asked: Selector) -> tuple[Selector, Source | None]:
    """Check that a source can be read. Return its entry, and itself unless it is a pattern."""
    if asked.connection == "folder":
        (entry,) = draft.folder_entry(Path(asked.path))
        path = Selector.parse(entry).path
        return Selector.parse(entry), Source("folder", path, path, "")
    if (connector := connect(impatient(settings), asked.connection)) is None:
        if needs_connection(asked.connection):
            names = some_of([*settings.connections, "folder"])
            raise UsageError(f"There is no connection `{asked.connection}`; use one of {names}.")
        return asked, None  # only `import` fills it
    with closing(connector):
        found = connector.resolve(asked.path)
        chat = is_chat(settings.platform(asked.connection))
        readable = {one.id for one in (connector.available() if chat else found)}
    if not found or not all(one.id in readable for one in found):
        raise UsageError(
            f"{asked} cannot be read; check the name, and add the token's account to the channel."
        )
    if asked.is_pattern:
        return asked, None
    return Selector(asked.connection, found[0].name if chat else found[0].id), found[0]


def remove_source(draft: Draft, department: str, written: str) -> list[str]:
    """It asks no server, since the source may be gone."""
    settings = draft.existing(department)
    bindings, known = _stored(settings)
    before = Routing(settings, bindings, known)
    entries = _entries_meant(settings, before, known, department, clean(written).strip())
    held = [one for one in known if not entries.isdisjoint(before.route(*one).selectors)]
    # Other entries may name the same channel in other words.
    if not any(entry.is_pattern for entry in entries):
        entries |= {
            entry for one in held for entry in before.route(*one).selectors if not entry.is_pattern
        }
    draft.remove_entries(department, entries)
    after = Routing(draft.existing(department), bindings, known)
    lines = [f"Removed {some_of(sorted(map(str, entries)))} from {department}."]
    for connection, source in held:
        label, route = f"{connection}:{source.name}", after.route(connection, source)
        if not route.departments:
            lines.append(
                f"{label} is out of search at once. Its data stays on disk, and comes back if it "
                f"is added again. To erase it: backscroll forget --source {quote(label)} --yes"
            )
        elif before.route(connection, source).restricted and not route.restricted:
            raise UsageError(
                f"Nothing was changed, as {route.selectors[0]} would open {label} to all of "
                f"{route.departments[0]}; narrow that entry first, or `forget` the channel."
            )
        else:
            lines.append(
                f"{label} stays indexed, as {route.selectors[0]} in {route.departments[0]} "
                "covers it too."
            )
    return lines if held else [*lines, "Nothing of it is stored."]


def _entries_meant(
    settings: Settings, routing: Routing, known: list[Known], department: str, written: str
) -> set[Selector]:
    own = settings.department(department).selectors
    meant = [one for one in own if fold(written) in (fold(str(one)), fold(one.path))]
    if not meant:
        prefix, _, path = written.partition(":")
        is_whole = any(one.connection == prefix for one in own)
        routes = {
            source: route
            for via, source in known
            if department in (route := routing.route(via, source)).departments
            if via == prefix or not is_whole
        }
        named = named_by(path if is_whole else written, routes)
        meant = [routes[source].selectors[0] for source in named]
        if len(meant) == 1 and meant[0].is_pattern:
            raise UsageError(
                f"{department} has `{written}` by the pattern {meant[0]}; remove the pattern, or "
                "keep the channel out with `backscroll forget --source`."
            )
    if len(meant) != 1:
        listed = ", ".join(map(str, meant or own)) or "none"
        raise UsageError(f"`{written}` is not one source of {department}, which has {listed}.")
    return set(meant)


def _stored(settings: Settings) -> tuple[dict[str, list[str]], list[Known]]:
    with open_store(settings, "read") as store:
        rows = [row for name in store.departments() for row in store.index(name).sources.all()]
        return store.ledger.bindings(), [(row.connection, row.source) for row in rows]
