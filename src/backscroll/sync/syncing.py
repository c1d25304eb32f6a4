"""`sync` and `backfill`: resolve the sources, settle what is stored, then read each."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from shlex import quote
from typing import NamedTuple

from backscroll.config import Selector, Settings, matches_pattern
from backscroll.errors import BackscrollError, UsageError
from backscroll.index.department import Index
from backscroll.index.messages import Origin
from backscroll.index.sources import SourceRow
from backscroll.scope.identities import ItemKeys, former_name_key, source_probes
from backscroll.scope.routing import SEEN_PUBLIC, WENT_PRIVATE, Routing, channel_key, named_by
from backscroll.sync import embedding
from backscroll.sync.claims import RESOLVING
from backscroll.sync.discovery import Discovery, Found
from backscroll.sync.editor import SourceGone
from backscroll.sync.placing import Held, same_source, settle, sole_owner, stored_sources
from backscroll.sync.reading import GUARDED_REMOVALS, Depth, read_source
from backscroll.sync.report import ProgressReporter, Report
from backscroll.sync.status import plan_gap, went_private
from backscroll.sync.writer import Writer, open_writer
from backscroll.text import fold, some_of


class Task(NamedTuple):
    department: str
    found: Found


def sync(
    settings: Settings,
    *,
    department: str | None = None,
    full: bool = False,
    dry_run: bool = False,
    allow_removal: bool = False,
    progress: ProgressReporter | None = None,
) -> Report:
    if department is not None:
        settings.department(department)
    departments = [department] if department else list(settings.departments)
    wanted = {selector for name, selector in settings.selectors() if name in departments}
    with open_writer(settings, progress, dry_run=dry_run) as writer:
        with closing(Discovery(writer)) as discovery:
            tasks = [
                one for one in plan(writer, discovery, wanted) if one.department in departments
            ]
            settle(writer, set(departments) if department else None)
            deleted = [
                each for each in discovery.deleted_sources() if each[0].department in departments
            ]
            erase_deleted(writer, deleted, allow_removal=allow_removal)
            depth: Depth = "full" if full or allow_removal else "changes"
            _read_sources(writer, discovery, tasks, departments, depth, allow_removal)
        writer.finish("sync", departments, None)
        if department is None and writer.report.ok:
            writer.store.ledger.note_clean_sync(writer.started_ms)
        return writer.report


def backfill(
    settings: Settings,
    source: str,
    *,
    dry_run: bool = False,
    allow_removal: bool = False,
    progress: ProgressReporter | None = None,
) -> Report:
    try:
        asked = Selector.parse(source)
    except ValueError as error:
        raise UsageError(f"Please {error}.") from None
    entries = {selector for _, selector in settings.selectors()}
    near = {selector for selector in entries if selector.connection == asked.connection}
    unlisted = UsageError(f"{asked} is in no department; add it to `sources` in {settings.file}.")
    if not near:
        raise unlisted
    with open_writer(settings, progress, dry_run=dry_run) as writer:
        with closing(Discovery(writer)) as discovery:
            tasks = plan(writer, discovery, {asked} & entries or near)
            chosen = [
                found.source
                for by_entry in discovery.found.values()
                for entry, found in by_entry.items()
                if entry == asked
            ]
            deleted = [
                (index, row)
                for index, row in discovery.deleted_sources()
                if asked in discovery.deleted[row.source.platform, row.source.id]
                or str(asked) == row.label
            ]
            erase_deleted(writer, deleted, allow_removal=allow_removal)
            if asked not in entries:
                listed = [task.found.source for task in tasks]
                chosen = named_by(asked.path, listed) or [
                    one
                    for one in listed
                    if asked.is_pattern and matches_pattern(asked.path, one.name)
                ]
                if not (chosen or deleted) and writer.report.ok:
                    raise unlisted
                if allow_removal and len(chosen) > 1 and not asked.is_pattern:
                    names = some_of([one.name for one in chosen])
                    raise UsageError(f"{asked} fits several sources; give one of {names}.")
            picked = set(chosen)
            tasks = [task for task in tasks if task.found.source in picked]
            owners = [task.department for task in tasks] + [
                index.department for index, _ in deleted
            ]
            departments = list(dict.fromkeys(owners))
            settle(writer, set(departments))
            depth: Depth = "full" if allow_removal else "resume"
            _read_sources(writer, discovery, tasks, departments, depth, allow_removal)
        tried = {str(asked), embedding.LABEL, *(tally.source for tally in writer.report.sources)}
        failed = [department for department, _ in writer.report.problems if department]
        writer.finish("backfill", list(dict.fromkeys(departments + failed)), tried)
        return writer.report


def plan(writer: Writer, discovery: Discovery, wanted: set[Selector]) -> list[Task]:
    """Resolve these entries of `sources`, and return the sources to read with their owners."""
    # One writer at a time, or an older answer could reopen a channel that has gone private.
    with writer.claim(RESOLVING):
        discovery.discover(wanted)
        with writer.store.lock:
            return _store_discovery(writer, discovery)


def _store_discovery(writer: Writer, discovery: Discovery) -> list[Task]:
    """Update the stored sources' names and access, and return a task for each source found."""
    held = stored_sources(writer)
    for index, row in held:
        if (row.source.platform, row.source.id) in discovery.lost and not row.withdrawn:
            with writer.contained(index.department, row.label):
                index.sources.withdraw(row.key)
            if (row.source.platform, row.source.id) not in discovery.deleted:
                writer.report.warn(
                    f"{row.label} can no longer be read, so it is withdrawn from search."
                )
    known = [found for by_entry in discovery.found.values() for found in by_entry.values()]
    routing = Routing(writer.settings, _note_privacy(writer, held, known), known)
    by_id: dict[tuple[str, str], list[Held]] = defaultdict(list)
    without_id: dict[str, list[Held]] = defaultdict(list)
    for index, row in held:
        if row.source.id:
            by_id[row.source.platform, row.source.id].append((index, row))
        else:
            without_id[fold(row.source.name)].append((index, row))
    tasks = []
    for identity, by_entry in discovery.found.items():
        found = next(iter(by_entry.values()))
        route = routing.route(*found)
        found = next((by_entry[entry] for entry in route.selectors if entry in by_entry), found)
        label = f"{found.connection}:{found.source.name}"
        if route.went_private and route.departments:
            writer.report.warn(f"{label}: {went_private(route.departments[0])}")
        for index, row in by_id.get(identity) or without_id.get(fold(found.source.name), []):
            if same_source(row, *found):
                with writer.contained(index.department, row.label):
                    _describe(writer, index, row, found, routed=bool(route.departments))
        with writer.contained(route.departments[0] if route.departments else "", label):
            if owner := sole_owner(route, label):
                if writer.rules(owner).forgets(source_probes(found.source)):
                    writer.report.warn(
                        f"{label} was forgotten; `backscroll forget --lift` undoes that."
                    )
                else:
                    tasks.append(Task(owner, found))
    return tasks


def _note_privacy(writer: Writer, held: list[Held], known: list[Found]) -> dict[str, list[str]]:
    """Record which channels have gone private, before more is read from them.

    The ledger keeps this, so that a rebuilt or restored index does not open them again.
    """
    bindings = writer.store.ledger.bindings()
    stored = [row.source for _, row in held if row.source.id]
    public_now = {channel_key(source) for _, source in known if source.public}
    private_now = {channel_key(source) for _, source in known if not source.public}
    ever_public = {channel_key(source) for source in stored if source.public}
    ever_public.update(public_now, bindings.get(SEEN_PUBLIC, ()))
    # An export without ids knows a channel by its name alone.
    exported = {fold(r.source.name) for _, r in held if r.source.public and not r.source.id}
    ever_public.update(channel_key(one) for _, one in known if fold(one.name) in exported)
    closed = (set(bindings.get(WENT_PRIVATE, ())) - public_now) | (private_now & ever_public)
    bindings |= {SEEN_PUBLIC: sorted(ever_public), WENT_PRIVATE: sorted(closed)}
    writer.store.ledger.save_bindings(bindings)
    return bindings


def _describe(writer: Writer, index: Index, row: SourceRow, found: Found, *, routed: bool) -> None:
    if (row.connection, row.source) == found:
        return
    if not routed:
        writer.report.warn(f"{row.label} no longer matches `sources`, so it is left out of search.")
    elif row.source.name != found.source.name:
        writer.report.warn(
            f"{row.label} was renamed to {found.source.name}; it keeps syncing under its id."
        )
    if row.source.name != found.source.name:
        writer.store.ledger.bury([former_name_key(row.handle, row.source.name)])
    index.sources.describe(row.key, *found)


def erase_deleted(writer: Writer, deleted: Iterable[Held], *, allow_removal: bool) -> None:
    """Erase each source, unless the mass-removal guard holds it back. It is withdrawn already."""
    for index, row in deleted:
        with writer.contained(index.department, row.label):
            # A restored or mistaken server answers just as it does for a deleted channel.
            most = max(index.messages.count(row.key), index.files.count(row.key))
            items = index.item_count(row.key)
            if most >= GUARDED_REMOVALS and not allow_removal:
                with writer.store.lock:
                    index.sources.set_closure(row.key, "deleted")
                raise BackscrollError(
                    f"It was permanently deleted, so its {items:,} items are withdrawn from "
                    f"search; run `backscroll backfill {quote(row.label)} --allow-removal` to "
                    "erase them."
                )
            _bury_messages(writer, index, row)
            writer.editor(index, row).remove_source()
            writer.report.begin(index.department, row.label).removed = items
            writer.report.warn(f"{row.label} was permanently deleted, so it is erased.")


def _bury_messages(writer: Writer, index: Index, row: SourceRow) -> None:
    """Write tombstones, so that an old export does not bring the messages back."""
    keys, authors = ItemKeys(row.handle, row.source), index.authors.of(row.key)
    writer.store.ledger.bury(
        [
            key
            for message in index.messages.scan(row.key)
            for key in keys.of_message(
                message.id,
                message.time_ms,
                authors[message.author].username,
                provisional=message.origin == Origin.PROVISIONAL,
            )
        ]
    )


def _read_sources(
    writer: Writer,
    discovery: Discovery,
    tasks: list[Task],
    departments: list[str],
    depth: Depth,
    allow_removal: bool,
) -> None:
    with embedding.embedding_alongside(writer, departments):
        for task in tasks:
            label = f"{task.found.connection}:{task.found.source.name}"
            with writer.contained(task.department, label):
                index, row = add_source(writer, task)
                writer.progress.begin(label)
                editor = writer.editor(index, row, writer.report.begin(task.department, label))
                connector = discovery.connector(task.found.connection)
                assert connector is not None
                read_source(writer, editor, connector, depth, allow_removal=allow_removal)
                if hidden := editor.row.hidden_until_ms:
                    writer.report.warn(f"{label}: {plan_gap(hidden, writer.settings)}")
        writer.scrub()  # now, since embedding may take hours


def add_source(writer: Writer, task: Task) -> Held:
    """Return a source's row, which is added if the source is new."""
    index, (connection, source) = writer.store.index(task.department), task.found
    with writer.store.lock:
        if writer.rules(task.department).forgets(source_probes(source)):
            raise SourceGone(f"{connection}:{source.name}")
        return index, index.sources.by_id(source) or index.sources.add(connection, source)
