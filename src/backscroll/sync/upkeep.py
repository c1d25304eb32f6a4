"""`verify`, `reindex`, `backup` and `recover`."""

from collections.abc import Iterator
from pathlib import Path

from backscroll.chunking import CHUNKER_VERSION
from backscroll.config import Settings, is_pattern
from backscroll.errors import StorageError, UsageError
from backscroll.index.checks import disagreements, mend_records
from backscroll.index.department import Index
from backscroll.index.ledger import ForgetRule
from backscroll.index.opening import open_store, storage_of
from backscroll.index.store import Backup, Recovery, Store
from backscroll.scope.forgotten import hidden_items, is_forgotten
from backscroll.scope.routing import Routing
from backscroll.sync import embedding
from backscroll.sync.claims import BULK_RUN
from backscroll.sync.derive import Changes, Deriver, Recipe
from backscroll.sync.editor import UNFINISHED
from backscroll.sync.placing import settle
from backscroll.sync.report import ProgressReporter, Report
from backscroll.sync.writer import open_writer
from backscroll.text import some_of


def _chosen(settings: Settings, store: Store, department: str | None) -> list[str]:
    if department is None:
        return store.departments()
    settings.department(department)
    return [department]


def verify(settings: Settings, department: str | None = None) -> dict[str, list[str]]:
    """Return each department's problems. It only reads, so it can run beside a sync."""
    problems: dict[str, list[str]] = {}
    with open_store(settings, "read") as store:
        names = _chosen(settings, store, department)
        try:
            store.ledger.check()
            rules = store.ledger.rules()
        except StorageError as error:
            return {store.storage.ledger_name: [str(error)]}  # the others need it
        for name in dict.fromkeys([*names, *([] if department else settings.departments)]):
            try:
                index, lag = store.index(name), store.lag(name)
                if name in names:
                    with index.transaction():
                        problems[name] = [*_problems(index), *_unerased(index, rules)]
                    problems[name] += [lag.message] if lag else []
            except StorageError as error:
                problems[name] = [str(error)]
        try:
            store.check_audit(thoroughly=True)
        except StorageError as error:
            problems[store.storage.audit_name] = [str(error)]
    return problems


def _unerased(index: Index, rules: list[ForgetRule]) -> Iterator[str]:
    for row in index.sources.all():
        if is_forgotten(row, rules) or hidden_items(index, [row], rules):
            yield f"Forgotten text of {row.label} is still on disk; run `backscroll sync`."


def _problems(index: Index) -> Iterator[str]:
    faults = dict(disagreements(index))
    for row in index.sources.all():
        # The next sync makes an earlier release's chunks again, and finishes an unfinished job.
        finished = row.derivation and not row.derivation.startswith(UNFINISHED)
        if finished and (recipe := Recipe.parse(row.derivation)).version == CHUNKER_VERSION:
            everything = Changes()
            everything.note_everything(index, row.key)
            differences = Deriver(index, row.key, recipe).differences(everything)
            wrong = sum(max(len(stale), len(fresh)) for stale, fresh in differences)
            faults[f"chunks of {row.label} that differ from its records"] = wrong
    for fault, count in faults.items():
        if count:
            yield f"{fault.capitalize()}: {count:,}; run `backscroll reindex`."


def reindex(
    settings: Settings,
    *,
    department: str | None = None,
    vectors: bool = False,
    progress: ProgressReporter | None = None,
) -> Report:
    """Make chunks and terms again from the stored records. Unchanged text keeps its vector."""
    with open_writer(settings, progress) as writer:
        departments = _chosen(settings, writer.store, department)
        for name in departments:
            with writer.contained(name, ""):
                index = writer.store.index(name)
                with writer.store.lock, index.transaction():  # one, so that searches see it whole
                    mend_records(index)
                    index.chunks.clear()
                    if vectors:
                        index.vectors.clear()
                    for row in index.sources.all():
                        writer.progress.begin(row.label)
                        editor = writer.editor(index, row, writer.report.begin(name, row.label))
                        editor.chunk_everything_again()
                        editor.tally.read = index.item_count(row.key)
                    index.vectors.drop_strays()
        settle(writer, set(departments))
        embedding.embed_missing(writer, departments)
        writer.finish("reindex", departments, {embedding.LABEL})
        return writer.report


def backup(settings: Settings, folder: Path) -> Backup:
    """Copy every data file as of one moment, replacing an earlier backup file by file."""
    if folder.resolve().is_relative_to(settings.data_path.resolve()):
        raise UsageError(f"{folder} is inside the data folder; choose a place outside it.")
    return storage_of(settings).back_up(settings.departments, folder)


def recover(settings: Settings, *, confirmed: bool) -> list[str]:
    """Make a lost ledger again. Returns what the operator should know; nothing if it is sound."""
    storage = storage_of(settings)
    if not storage.exists:
        return []
    with storage.claim(BULK_RUN, wait=False), storage.recovery() as recovery:
        if recovery is None:
            return []
        _check_restricted(settings, recovery)
        if confirmed:
            recovery.rebuild()
    notes = [
        f"Forget rules in the rebuilt ledger: {recovery.rules:,}. Its record of deleted messages "
        "may be incomplete, so an earlier export could bring some back."
    ]
    if recovery.lost_rules:
        notes.append(
            f"Forget rules that cannot be found: {recovery.lost_rules:,}. The next sync fetches "
            "what they erased, so repeat each `forget` before you start `serve`."
        )
    return notes


def _check_restricted(settings: Settings, recovery: Recovery) -> None:
    """Raise if a restricted entry fits no stored channel, which may have been renamed."""
    known = [(row.connection, row.source) for row in recovery.stored_sources()]
    routing = Routing(settings, recovery.bindings, known)
    placed = {str(selector) for one in known for selector in routing.route(*one).selectors}
    placed.update(recovery.bindings)
    entries = [entry for table in settings.departments.values() for entry in table.restricted]
    if doubtful := [entry for entry in entries if entry not in placed and not is_pattern(entry)]:
        raise UsageError(
            f"No stored channel is called {some_of(doubtful)}, so a renamed one could be opened; "
            "write its present name or id in `restricted`, and run this again."
        )
