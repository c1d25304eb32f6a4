"""Keeping a source's grants, for the departments that read it under person access."""

from backscroll.clock import HOUR_MS, age_ms, now_ms
from backscroll.connectors.grants import FileGrants, GrantsUnknown, ReadsGrants, unread_groups
from backscroll.errors import BackscrollError
from backscroll.index.department import Index
from backscroll.index.grants import GrantRead, Group
from backscroll.records import Checkpoint, Failure
from backscroll.scope.grants import max_age_ms
from backscroll.sync.batch import IndexInventory
from backscroll.sync.editor import Editor
from backscroll.sync.writer import Writer

# How often `serve` reads again what no log of changes reports. A run always reads everything.
ALL_FILES_EVERY_MS = HOUR_MS
GROUPS_EVERY_MS = 10 * 60_000
BATCH_FILES = 500


def read_grants(writer: Writer, editor: Editor, connector: ReadsGrants, *, live: bool) -> None:
    """Read the grants of a source's stored files, and the members of the groups among them."""
    started_ms, grants = now_ms(), editor.index.grants
    last = grants.last_read(editor.key) if live else None
    every_ms = min(ALL_FILES_EVERY_MS, max_age_ms(writer.settings, editor.row) / 2)
    if last and age_ms(last.checked_ms) >= every_ms:
        last = None
    cursor = _read_files(writer, editor, connector, last.cursor if last else None)
    _read_groups(writer, editor, connector, GROUPS_EVERY_MS if last else 0)
    with editor.batch():
        grants.save_read(editor.key, GrantRead(last.checked_ms if last else started_ms, cursor))
    if not live:
        for warning in grant_warnings(editor.index, editor.key):
            writer.report.warn(f"{editor.row.label}: {warning}")


def drop_grants(editor: Editor) -> None:
    """Grants that are not kept up must not be trusted after a later change of `access`."""
    if editor.index.grants.holds_any(editor.key):
        with editor.batch():
            editor.index.grants.clear(editor.key)


def grant_warnings(index: Index, source: int) -> list[str]:
    """Say which stored grants deny more than the platform would."""
    warnings = []
    if count := index.grants.unreadable_count(source):
        warnings.append(
            f"Files shown to nobody, as the account may not read their sharing: {count:,}; make "
            "it an editor of the folder, or a member of the shared drive."
        )
    groups = index.grants.groups(source)
    if unread := [name.partition(":")[2] for name in groups if groups[name].members is None]:
        warnings.append(unread_groups(unread))
    return warnings


def _read_files(writer: Writer, editor: Editor, connector: ReadsGrants, cursor: object) -> object:
    """Return the next cursor."""
    inventory = IndexInventory(editor.index, editor.key)
    batch: list[FileGrants | GrantsUnknown] = []
    try:
        for record in connector.read_grants(editor.row.source, inventory, cursor):
            if isinstance(record, Checkpoint):
                cursor = record.value
            elif isinstance(record, Failure):
                _fail(writer, editor, record)
            else:
                batch.append(record)
                if len(batch) >= BATCH_FILES:
                    _store(editor, batch)
    finally:
        _store(editor, batch)  # a removal that was seen holds even if the read then fails
    return cursor


def _store(editor: Editor, batch: list[FileGrants | GrantsUnknown]) -> None:
    if not batch:
        return
    index = editor.index
    with editor.batch():
        for record in batch:
            for file in index.files.copies(editor.key, record.file_id):
                assert file.key is not None
                if isinstance(record, GrantsUnknown):
                    index.grants.drop(file.key)
                elif file.state == "forgotten":
                    index.grants.put(editor.key, file.key, (), "")  # keeps nobody's address
                else:
                    index.grants.put(editor.key, file.key, record.grants, record.digest)
    batch.clear()


def _read_groups(writer: Writer, editor: Editor, connector: ReadsGrants, every_ms: int) -> None:
    grants, source = editor.index.grants, editor.key
    used, stored = grants.groups_in_use(source), grants.groups(source)
    for principal in stored.keys() - used:
        with editor.batch():
            grants.drop_group(source, principal)
    failed = False
    for principal in sorted(used):
        if principal in stored and age_ms(stored[principal].read_ms) < every_ms:
            continue
        group = Group(0, None)  # denies, and is due again at once
        if not failed:  # in an outage, do not wait on every group in turn
            try:
                group = Group(now_ms(), connector.group_members(principal.partition(":")[2]))
            except BackscrollError as error:
                failed = True
                _fail(writer, editor, Failure("(groups)", str(error)))
        with editor.batch():
            grants.put_group(source, principal, group)


def _fail(writer: Writer, editor: Editor, failure: Failure) -> None:
    department = editor.index.department
    item = writer.rules(department).text(failure.item)
    writer.report.fail(department, editor.row.label, failure.reason, item)
