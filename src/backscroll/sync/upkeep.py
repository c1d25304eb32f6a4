"""`verify`, `reindex` and `backup`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from backscroll.chunking import CHUNKER_VERSION
from backscroll.config import Settings
from backscroll.errors import StorageError, UsageError
from backscroll.index.audit import AuditLog
from backscroll.index.checks import disagreements, mend_records
from backscroll.index.department import Index
from backscroll.index.store import LEDGER_FILE, Store
from backscroll.sync import embedding
from backscroll.sync.context import start_run
from backscroll.sync.derive import Changes, Deriver, Recipe
from backscroll.sync.placing import settle
from backscroll.sync.report import Progress, Report


def _chosen(settings: Settings, store: Store, department: str | None) -> list[str]:
    if department is None:
        return store.departments()
    settings.department(department)
    return [department]


def verify(settings: Settings, department: str | None = None) -> dict[str, list[str]]:
    """Each department's problems. It only reads, so it can run beside a sync."""
    problems: dict[str, list[str]] = {}
    with Store(settings.data_path, "read") as store:
        for name in _chosen(settings, store, department):
            try:
                index = store.index(name)
                with index.transaction():
                    problems[name] = list(_problems(index))
            except StorageError as error:
                problems[name] = [str(error)]
        try:
            store.ledger.database.check()
        except StorageError as error:
            problems[LEDGER_FILE] = [str(error)]
    return problems


def _problems(index: Index) -> Iterator[str]:
    index.vectors.load_extension()
    index.database.check()
    faults = dict(disagreements(index))
    for row in index.sources.all():
        # Chunks of an earlier release are made again by the next sync.
        if row.derivation and (recipe := Recipe.parse(row.derivation)).version == CHUNKER_VERSION:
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
    progress: Progress | None = None,
) -> Report:
    """Make chunks and terms again from the stored records. Unchanged text keeps its vector."""
    with start_run(settings, progress) as run:
        departments = _chosen(settings, run.store, department)
        for name in departments:
            with run.contained(name, ""):
                index = run.store.index(name)
                with index.transaction():
                    mend_records(index)
                    index.chunks.clear()
                    if vectors:
                        index.vectors.clear()
                    for row in index.sources.all():
                        run.progress.begin(row.label)
                        editor = run.editor(index, row, run.report.begin(name, row.label))
                        with editor.batch():
                            editor.chunk_everything_again()
                        editor.tally.read = index.item_count(row.key)
                    index.vectors.drop_strays()
        settle(run, set(departments))
        embedding.embed_alongside(run, iter(()), departments)
        run.finish("reindex", departments, {embedding.LABEL})
        return run.report


def backup(settings: Settings, folder: Path) -> list[Path]:
    """Copy every data file as of one moment, replacing an earlier backup file by file."""
    data = settings.data_path
    if folder.resolve().is_relative_to(data.resolve()):
        raise UsageError(f"{folder} is inside the data folder; choose a place outside it.")
    with Store(data, "read") as store, ExitStack() as stack:
        if not store.departments():
            raise UsageError(f"{data} holds no index yet; run `backscroll sync` first.")
        audit = stack.enter_context(closing(AuditLog(data, "read")))
        # The ledger last: it must know of every removal that the departments' files have seen.
        databases = [store.index(name).database for name in store.departments()]
        databases += [one for one in (store.ledger.database, audit.database) if one.on_disk]
        for database in databases:
            stack.enter_context(database.transaction())
            database.value("SELECT count(*) FROM sqlite_schema")  # begins the snapshot
        targets = [folder / database.path.name for database in databases]
        partials = [target.with_name(f"{target.name}.partial") for target in targets]
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for database, partial in zip(databases, partials, strict=True):
                partial.unlink(missing_ok=True)
                stack.callback(partial.unlink, missing_ok=True)
                database.copy_to(partial)
            for partial, target in zip(partials, targets, strict=True):
                # SQLite would apply a log left beside the earlier copy to this one.
                for suffix in ("-wal", "-journal"):
                    target.with_name(target.name + suffix).unlink(missing_ok=True)
                partial.replace(target)
        except OSError as error:
            raise StorageError(
                f"{folder} cannot be written ({error.strerror}); choose another folder."
            ) from None
        return targets
