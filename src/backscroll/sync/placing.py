"""Keeping each source in the file of the department that owns it, and in no other."""

from collections.abc import Iterable

from backscroll.errors import UsageError
from backscroll.index.checks import same_file
from backscroll.index.department import Index
from backscroll.index.files import FileRow
from backscroll.index.messages import MessageRow, Origin
from backscroll.index.sources import SourceRow
from backscroll.index.vectors import PAGE_ROWS
from backscroll.records import Source
from backscroll.scope.identities import source_probes
from backscroll.scope.routing import Route
from backscroll.sync.context import Run
from backscroll.sync.editor import Editor
from backscroll.text import fold

Held = tuple[Index, SourceRow]


def stored_sources(run: Run) -> list[Held]:
    held: list[Held] = []
    for index in run.indexes():
        with run.contained(index.department, ""):
            held += [(index, row) for row in index.sources.all()]
    return held


def same_source(row: SourceRow, connection: str, source: Source) -> bool:
    """By id, or by name where either side came from an export that had none."""
    if row.source.platform != source.platform:
        return False
    if row.source.id and source.id:
        return row.source.id == source.id
    return row.connection == connection and fold(row.source.name) == fold(source.name)


def sole_owner(route: Route, label: str) -> str | None:
    if len(route.departments) > 1:
        raise UsageError(
            f"{label} is claimed by {' and '.join(route.departments)}, so none of them can search "
            "it; name it in one, and give the others `reads`."
        )
    return route.department


def settle(run: Run, departments: set[str] | None = None) -> None:
    """Move what has changed hands, then apply today's rules to what these departments hold."""
    for index in run.indexes():
        with run.contained(index.department, ""):
            if run.store.lag(index.department):
                _catch_up(run, index)
    held = stored_sources(run)
    routing = run.routing([row for _, row in held])
    for index, row in held:
        with run.contained(index.department, row.label):
            if run.rules(index.department).forgets(source_probes(row.source)):
                run.report.begin(index.department, row.label).removed = index.item_count(row.key)
                index.remove_source(row)
                continue
            owner = routing.route(row.connection, row.source).department or index.department
            if owner != index.department:
                moved = f"{row.label} was moved from {index.department} to {owner}."
                index, row = _move(run, index, row, run.store.index(owner))
                run.report.warn(moved)
            elif departments is not None and owner not in departments:
                continue
            editor = run.editor(index, row)
            with editor.batch():
                run.rules(owner).apply(editor)
            if editor.tally.removed or editor.tally.updated:
                run.report.sources.append(editor.tally)


def _catch_up(run: Run, index: Index) -> None:
    """Erase from a restored file what has been deleted since, and call for a full read."""
    ledger = run.store.ledger
    for row in index.sources.all():
        editor = run.editor(index, row)
        with editor.batch():
            for message in index.messages.scan(row.key) if ledger.has_tombstones() else ():
                username = editor.author(message.author).username
                provisional = message.origin == Origin.PROVISIONAL
                keys = editor.keys.probes(
                    message.id, message.time_ms, username, provisional=provisional
                )
                if ledger.is_buried(keys):
                    editor.remove_message(message)
            editor.update(reconciled_ms=None, pass_unfinished=False)
    run.store.adopt(index.department)
    run.report.warn(
        f"The index of {index.department} was restored from an earlier copy, so its sources are "
        "read in full; repeat any `import` made since."
    )


def _move(run: Run, origin: Index, row: SourceRow, target: Index) -> Held:
    """The copy commits first, so a kill leaves two, and the next run drops the old one."""
    if same_file(origin, target):
        raise UsageError(
            f"{origin.department} and {target.department} are one file on this disk; "
            f"rename it to {target.department}.db."
        )
    with target.transaction():
        copy = next((other for other in target.sources.all() if other.handle == row.handle), None)
        editor = run.editor(
            target, copy or target.sources.add(row.connection, row.source, row.handle)
        )
        with editor.batch():
            if copy is None:
                _copy_source(origin, row, editor)
            else:
                _copy_missing_history(run, origin, row, editor)
            # The new owner may exclude more, and must never be shown it meanwhile.
            run.rules(target.department).apply(editor)
        _copy_vectors(origin, row.key, target)
    origin.remove_source(row)
    return target, editor.row


def _copy_source(origin: Index, row: SourceRow, editor: Editor) -> None:
    for key, value in origin.sources.checkpoints(row.key).items():
        editor.index.sources.save_checkpoint(editor.key, key, value)
    _copy_records(origin, row, editor, origin.messages.scan(row.key), origin.files.of(row.key))
    state = ("withdrawn", "hidden_until_ms", "synced_ms", "reconciled_ms", "pass_unfinished")
    editor.update(**{name: getattr(row, name) for name in (*state, "rules", "notices")})


def _copy_missing_history(run: Run, origin: Index, row: SourceRow, editor: Editor) -> None:
    """After a move that failed, the new owner reads afresh, and lacks what only `origin` has."""
    authors, ledger = origin.authors.of(row.key), run.store.ledger

    def is_lacking(message: MessageRow) -> bool:
        username, provisional = (
            authors[message.author].username,
            message.origin == Origin.PROVISIONAL,
        )
        keys = editor.keys.probes(message.id, message.time_ms, username, provisional=provisional)
        messages = editor.index.messages
        if messages.get(editor.key, message.id) or ledger.is_buried(keys):
            return False
        # Under a made-up id on either side, only the moment tells that it is the same message.
        return not any(
            provisional or other.origin == Origin.PROVISIONAL
            for other in messages.at(editor.key, message.time_ms)
        )

    lacking = list(filter(is_lacking, origin.messages.scan(row.key)))
    if lacking:
        run.rules(editor.index.department).apply(editor)  # before its stamp is replaced
        uploads = origin.files.uploads(row.key, *(message.id for message in lacking))
        _copy_records(origin, row, editor, lacking, uploads)
        editor.update(rules=row.rules, reconciled_ms=None, pass_unfinished=False)


def _copy_records(
    origin: Index,
    row: SourceRow,
    editor: Editor,
    messages: Iterable[MessageRow],
    files: Iterable[FileRow],
) -> None:
    authors = origin.authors.of(row.key)
    for message in messages:
        author = editor.author_key(authors[message.author])
        editor.put_message(message._replace(author=author), None)
    for file in files:
        assert file.key is not None
        by = None if file.author is None else editor.author_key(authors[file.author])
        moved = file._replace(key=None, source=editor.key, author=by)
        editor.put_file(moved, None, origin.files.sections(file.key))


def _copy_vectors(origin: Index, source: int, target: Index) -> None:
    space = origin.vectors.space
    if space is None or target.vectors.space not in (None, space):
        return
    vectors = origin.vectors.of_source(source)
    for start in range(0, len(vectors), PAGE_ROWS):
        keys, hashes = zip(*vectors[start : start + PAGE_ROWS], strict=True)
        target.vectors.add(space, hashes, origin.vectors.get(keys).astype("float32"))
