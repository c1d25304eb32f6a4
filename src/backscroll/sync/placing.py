"""Keeping each source in the file of the department that owns it, and in no other."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from backscroll.errors import BackscrollError, UsageError
from backscroll.index.department import Index
from backscroll.index.files import FileRow
from backscroll.index.messages import MessageRow, Origin
from backscroll.index.sources import SourceRow
from backscroll.index.vectors import PAGE_ROWS
from backscroll.records import Author, Source
from backscroll.scope.identities import source_probes
from backscroll.scope.routing import Route
from backscroll.sync.claims import SETTLING, cursor_claim
from backscroll.sync.editor import SLICE_UNITS, Editor
from backscroll.sync.writer import Writer
from backscroll.text import fold

Held = tuple[Index, SourceRow]

# A checkpoint that marks a source's copy as incomplete, while it is being moved.
MOVING = "sync:moving"


def stored_sources(writer: Writer) -> list[Held]:
    held: list[Held] = []
    for index in writer.indexes():
        with writer.contained(index.department, ""):
            held += [(index, row) for row in index.sources.all()]
    return held


def same_source(row: SourceRow, connection: str, source: Source) -> bool:
    """Compare by id, or by name where either side came from an export that had none."""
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


def settle(writer: Writer, departments: set[str] | None = None) -> None:
    """Move what has changed hands, then apply today's rules to what these departments hold."""
    with writer.claim(SETTLING):
        _settle(writer, departments)


def update_source(writer: Writer, editor: Editor) -> None:
    """Bring a source's records and chunks up to date with the rules and the chunker."""
    writer.rules(editor.index.department).apply(editor)
    editor.update_chunks()


def _settle(writer: Writer, departments: set[str] | None) -> None:
    for index in writer.indexes():
        with writer.contained(index.department, ""):
            if writer.store.lag(index.department):
                _catch_up(writer, index)
    _merge_exported_copies(writer)
    held = stored_sources(writer)
    routing = writer.routing([row for _, row in held])
    for index, row in held:
        with writer.contained(index.department, row.label):
            if writer.rules(index.department).forgets(source_probes(row.source)):
                writer.report.begin(index.department, row.label).removed = index.item_count(row.key)
                writer.editor(index, row).remove_source()
                continue
            owner = routing.route(row.connection, row.source).department or index.department
            if owner != index.department:
                moved = f"{row.label} was moved from {index.department} to {owner}."
                index, row = _move(writer, index, row, writer.store.index(owner))
                writer.report.warn(moved)
            elif departments is not None and owner not in departments:
                continue
            editor = writer.editor(index, row)
            update_source(writer, editor)
            if editor.tally.removed or editor.tally.updated:
                writer.report.sources.append(editor.tally)


def _merge_exported_copies(writer: Writer) -> None:
    """Join a channel and the copy that an export made under a name that no sync had seen yet."""
    held = stored_sources(writer)
    by_name = {(r.connection, fold(r.source.name)): (index, r) for index, r in held if r.source.id}
    for origin, row in held:
        if row.source.id or not (real := by_name.get((row.connection, fold(row.source.name)))):
            continue
        with writer.contained(origin.department, row.label):
            editor = writer.editor(*real)
            # A name alone may be that of an earlier channel, which could have been private.
            if _shares_a_message(writer, origin, row, editor):
                with writer.store.lock, editor.index.transaction():
                    _copy_missing_history(writer, origin, row, editor)
                    writer.rules(editor.index.department).apply(editor)
                _copy_vectors(origin, row.key, editor)
                writer.editor(origin, row).remove_source()


def _shares_a_message(writer: Writer, origin: Index, row: SourceRow, editor: Editor) -> bool:
    authors = origin.authors.of(row.key)
    return any(
        _is_buried(writer, editor, message, authors[message.author])
        or any(
            fold(editor.author(other.author).username) == fold(authors[message.author].username)
            for other in editor.index.messages.at(editor.key, message.time_ms)
        )
        for message in origin.messages.scan(row.key)
    )


def _catch_up(writer: Writer, index: Index) -> None:
    """Erase from a restored file what has been deleted since, and call for a full read."""
    for row in index.sources.all():
        editor = writer.editor(index, row)
        if writer.store.ledger.has_tombstones():
            editor.in_slices(
                index.messages.ids(row.key), partial(_remove_if_buried, writer, editor)
            )
        with editor.batch():
            editor.update(reconciled_ms=None, pass_unfinished=False)
    writer.store.adopt(index.department)
    writer.report.warn(
        f"The index of {index.department} was restored from an earlier copy, so its sources are "
        "read in full; repeat any `import` made since."
    )


def _remove_if_buried(writer: Writer, editor: Editor, message_id: str) -> None:
    message = editor.index.messages.get(editor.key, message_id)
    if message and _is_buried(writer, editor, message, editor.author(message.author)):
        editor.remove_message(message)


def _is_buried(writer: Writer, editor: Editor, message: MessageRow, author: Author) -> bool:
    provisional = message.origin == Origin.PROVISIONAL
    keys = editor.keys.probes(message.id, message.time_ms, author.username, provisional=provisional)
    return writer.store.ledger.is_buried(keys)


def _move(writer: Writer, origin: Index, row: SourceRow, target: Index) -> Held:
    """Copy a source and then erase the original, so that a kill leaves at least one whole."""
    if origin.shares_tables_with(target):
        raise UsageError(
            f"{origin.department} and {target.department} are one file on this disk; "
            f"rename it to {target.department}.db."
        )
    original = writer.editor(origin, row)
    with writer.claim(cursor_claim(row.handle)):
        with original.batch():  # for its row as the last read left it
            row = original.row
        copy = target.sources.by_handle(row.handle)
        if copy and target.sources.checkpoint(copy.key, MOVING):
            writer.editor(target, copy).remove_source()
            copy = None
        if copy is None:
            editor = _copy_source(writer, origin, row, target)
        else:
            editor = writer.editor(target, copy)
            with writer.store.lock, target.transaction():
                _copy_missing_history(writer, origin, row, editor)
                writer.rules(target.department).apply(editor)
            _copy_vectors(origin, row.key, editor)
        original.remove_source()
    return target, editor.row


def _copy_source(writer: Writer, origin: Index, row: SourceRow, target: Index) -> Editor:
    """Copy a source in slices, withdrawn until it is whole and under its new owner's rules."""
    with writer.store.lock, target.transaction():
        editor = writer.editor(target, target.sources.add(row.connection, row.source, row.handle))
        editor.update(withdrawn=True, rules=row.rules)
        target.sources.save_checkpoint(editor.key, MOVING, True)
    try:
        messages = (origin.messages.get(row.key, one) for one in origin.messages.ids(row.key))
        _copy_records(origin, row, editor, filter(None, messages), origin.files.of(row.key))
        with editor.batch():
            for key, value in origin.sources.checkpoints(row.key).items():
                target.sources.save_checkpoint(editor.key, key, value)
            state = ("hidden_until_ms", "synced_ms", "reconciled_ms", "pass_unfinished", "notices")
            editor.update(**{name: getattr(row, name) for name in state})
        writer.rules(target.department).apply(editor)
        _copy_vectors(origin, row.key, editor)
        with editor.batch():
            editor.update(withdrawn=origin.sources.get(row.key).withdrawn)
            target.sources.save_checkpoint(editor.key, MOVING, None)
    except Exception:
        with suppress(BackscrollError):  # otherwise the next move removes it
            editor.remove_source()
        raise
    return editor


def _copy_missing_history(writer: Writer, origin: Index, row: SourceRow, editor: Editor) -> None:
    """Copy the messages that only `origin` has into a copy that was read afresh."""
    authors = origin.authors.of(row.key)

    def is_lacking(message: MessageRow) -> bool:
        messages, provisional = editor.index.messages, message.origin == Origin.PROVISIONAL
        if messages.get(editor.key, message.id):
            return False
        if _is_buried(writer, editor, message, authors[message.author]):
            return False
        # Under a made-up id on either side, only the moment tells that it is the same message.
        return not any(
            provisional or other.origin == Origin.PROVISIONAL
            for other in messages.at(editor.key, message.time_ms)
        )

    lacking = list(filter(is_lacking, origin.messages.scan(row.key)))
    if lacking:
        writer.rules(editor.index.department).apply(editor)  # before its stamp is replaced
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

    def copy_message(message: MessageRow) -> None:
        author = editor.author_key(authors[message.author])
        editor.put_message(message._replace(author=author), None)

    def copy_file(file: FileRow) -> None:
        assert file.key is not None
        by = None if file.author is None else editor.author_key(authors[file.author])
        moved = file._replace(key=None, source=editor.key, author=by)
        editor.put_file(moved, None, origin.files.sections(file.key))

    editor.in_slices(messages, copy_message)
    editor.in_slices(files, copy_file, SLICE_UNITS)


def _copy_vectors(origin: Index, source: int, editor: Editor) -> None:
    space, target = origin.vectors.space, editor.index
    if space is None or target.vectors.space not in (None, space):
        return
    vectors = origin.vectors.of_source(source)
    for start in range(0, len(vectors), PAGE_ROWS):
        keys, hashes = zip(*vectors[start : start + PAGE_ROWS], strict=True)
        with editor.batch():
            target.vectors.add(space, hashes, origin.vectors.get(keys).astype("float32"))
