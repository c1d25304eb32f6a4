"""Making a lost ledger again, from what is left of it and what the other files know."""

import json
from contextlib import closing, suppress
from pathlib import Path

from backscroll.errors import StorageError
from backscroll.index.ledger import ForgetRule
from backscroll.index.marks import advance_mark
from backscroll.index.sources import SourceRow
from backscroll.index.sqlite.backup import set_aside
from backscroll.index.sqlite.database import Damaged
from backscroll.index.sqlite.department import SqliteIndex
from backscroll.index.sqlite.losses import (
    check_ledger,
    department_files,
    inspect,
    read_spare,
    save_spare,
    witnesses,
)
from backscroll.index.sqlite.site_files import (
    LEDGER_FILE,
    LedgerFile,
)


class LedgerRecovery:
    """Use it under the writers' lock. Only `rebuild` writes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / LEDGER_FILE
        self._damaged = False
        self.bindings: dict[str, list[str]] = {}
        kept: list[ForgetRule] = []
        try:
            with closing(LedgerFile(self._path, "rehearse")) as old:
                old.check()
                kept, self.bindings = old.rules(), old.bindings()
        except Damaged:
            self._damaged = True
        spare = read_spare(folder)
        self.bindings |= spare.bindings if spare else {}
        self._first_ids = spare.first_ids if spare else {}
        # A rule is known by when it was made, since a restored ledger gives its number out again.
        made = {rule.created_ms for rule in kept}
        self._found = [r for r in (spare.rules if spare else ()) if r.created_ms not in made]
        made.update(rule.created_ms for rule in self._found)
        applied = [stamp.split("@") for one in witnesses(folder) for stamp in one.applied]
        self._last_id = max([0, *(rule.id for rule in kept), *(int(n) for n, _ in applied)])
        self.rules = len(made)
        self.lost_rules = len({int(created) for _, created in applied} - made)

    @property
    def needed(self) -> bool:
        with suppress(StorageError):
            check_ledger(self._folder)
            return self._damaged
        return True

    def stored_sources(self) -> list[SourceRow]:
        rows = []
        for file in department_files(self._folder):
            with suppress(StorageError), closing(SqliteIndex(file, "rehearse")) as index:
                rows += index.sources.all()
        return rows

    def rebuild(self) -> None:
        if self._damaged:
            set_aside(self._path, "damaged")
        with closing(LedgerFile(self._path, "write")) as ledger:
            database = ledger.database
            with database.transaction():
                # No new rule may take the number of one that a source has applied.
                database.run("DELETE FROM sqlite_sequence WHERE name = 'rules'")
                database.run("INSERT INTO sqlite_sequence VALUES ('rules', ?)", (self._last_id,))
                for rule in self._found:
                    ledger.add_rule(rule)
                ledger.save_bindings(self.bindings)
                ledger.save_first_ids(ledger.first_ids() | self._first_ids)
                advance_mark(database, rebuilt=True)
            mark = json.dumps(save_spare(ledger))
        for file in department_files(self._folder):
            with suppress(StorageError), closing(inspect(file)) as found:
                if found.on_disk:  # an emptied file must stay so, to be noticed
                    with closing(SqliteIndex(file, "write")) as index:
                        index.database.set_setting("ledger", mark)
