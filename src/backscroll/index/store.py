"""The interface of a store: where a site's data is kept, and one thread's access to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from backscroll.errors import StorageError
from backscroll.findings import Finding
from backscroll.index.audit import AuditLog
from backscroll.index.database import Mode
from backscroll.index.department import Index
from backscroll.index.ledger import Ledger
from backscroll.index.live_status import LiveStatus, LiveStatusPublisher
from backscroll.index.scratch import Scratch
from backscroll.index.sources import SourceRow


class Lag(NamedTuple):
    """How a department has fallen behind the ledger's record of it."""

    message: str
    misses_removals: bool  # so it holds text that has since been deleted, edited or withdrawn


class Backup(NamedTuple):
    files: list[Path]
    kept: list[Path]  # earlier copies, renamed because they may hold what the new ones lack


class Recovery(Protocol):
    """What is left of a lost ledger. Only `rebuild` writes."""

    bindings: dict[str, list[str]]
    rules: int
    lost_rules: int

    def stored_sources(self) -> list[SourceRow]: ...

    def rebuild(self) -> None: ...


class Inbox(Protocol):
    """Notes between the running writers that opened an inbox of one kind. Use it under the lock."""

    def take(self) -> list[str]:
        """Return the notes that have come since the last call."""

    def send(self, note: Callable[[], str]) -> None:
        """Make a one-line note if there are other inboxes, and put it in each."""


class KeyValues(Protocol):
    """Small texts that every process of a site shares. A fault is `StorageError` or `OSError`."""

    def lock(self, name: str, seconds: float) -> AbstractContextManager[object]:
        """Raise `Busy` after waiting that long. Read and write only under a lock."""

    def get(self, key: str) -> str | None: ...

    def all(self) -> dict[str, str]: ...

    def put(self, key: str, value: str) -> None:
        """Store it durably."""


class Store(ABC):
    """One thread's connections. Writers hold `lock` for each transaction, and no longer."""

    lock: AbstractContextManager[None]

    def __init__(self, storage: "Storage", mode: Mode, *, background: bool) -> None:
        """A `background` writer opens departments as needed, and never replaces a lost one."""
        self.storage = storage
        self.mode = mode
        self.background = background
        self.warnings: list[str] = []  # of losses that a writer carried on from

    @property
    @abstractmethod
    def ledger(self) -> Ledger: ...

    @abstractmethod
    def index(self, department: str) -> Index: ...

    @abstractmethod
    def audit(self) -> AuditLog:
        """The caller closes it."""

    @abstractmethod
    def departments(self) -> list[str]:
        """Every stored department, whether or not it is still configured."""

    @abstractmethod
    def lag(self, department: str) -> Lag | None:
        """How the department is behind the ledger's record. Call it before any snapshot."""

    def check_current(self, department: str) -> str | None:
        """Refuse a restored department that holds removed text, and warn of one just behind."""
        lag = self.lag(department)
        if lag and lag.misses_removals:
            raise StorageError(lag.message)
        return lag and lag.message

    @abstractmethod
    def adopt(self, department: str) -> None:
        """Accept a restored department, once what the ledger knows has been applied to it."""

    @abstractmethod
    def check_audit(self, *, thoroughly: bool = False) -> None:
        """Raise if the audit log has lost calls."""

    @abstractmethod
    def seal(self, removed_from: Collection[str] = ()) -> None:
        """Record what this run wrote. `removed_from` are departments whose text was removed."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Storage(ABC):
    """Where a site's data is. It is safe to share between threads, and quick to make."""

    ledger_name: str  # for reports
    audit_name: str
    has_replicas: bool  # whether several `serve`s are meant to share it

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = Scratch(folder)

    @property
    def exists(self) -> bool:
        """False if there is no such place until a writer makes it."""
        return True

    @abstractmethod
    def open(self, mode: Mode, *, background: bool = False) -> Store: ...

    @abstractmethod
    def holds(self, department: str) -> bool: ...

    @abstractmethod
    def open_ledger(self, mode: Mode) -> Ledger:
        """Open the ledger alone, without the writers' lock. The caller closes it."""

    @abstractmethod
    def audit_for_logging(self, opened: AuditLog | None) -> AuditLog:
        """Return the log to add calls to: `opened`, or if that no longer serves, a new one."""

    @abstractmethod
    def claim(self, job: str, *, wait: bool = True) -> AbstractContextManager[object]:
        """Keep a job from other writers until the block or this process ends.

        Without `wait`, raise `Busy` if another has it. No commit ever waits for a claim.
        """

    @abstractmethod
    def inbox(self, kind: str) -> AbstractContextManager[Inbox]: ...

    @abstractmethod
    def lead(self) -> AbstractContextManager[None]:
        """Be the replica that schedules and listens, or raise `Busy` if another is.

        Once the lead is lost or given up, neither this block nor any `threads.heir` that was made
        in it can commit.
        """

    @abstractmethod
    def renew_lead(self) -> bool:
        """Return whether this thread's leader still leads here. Unless asked often, it will not."""

    @abstractmethod
    def key_values(self, kind: str) -> KeyValues: ...

    @abstractmethod
    def live_status(self) -> LiveStatus:
        """Return what a running `serve` last published, if it can still be believed."""

    @abstractmethod
    def live_status_publisher(self) -> LiveStatusPublisher: ...

    @abstractmethod
    def caution(self) -> str | None:
        """Return what a writer should warn of about the place itself."""

    @abstractmethod
    def examine(self) -> Iterator[Finding]:
        """Check the place for `doctor`."""

    def is_superseded(self) -> bool:
        """Whether the site has moved on from here, so that this may hold what it has erased."""
        return False

    def remnants(self) -> list[str]:
        """Name the places here that keep what has been erased."""
        return []

    @abstractmethod
    def back_up(self, departments: Iterable[str], folder: Path) -> Backup: ...

    @abstractmethod
    def recovery(self) -> AbstractContextManager[Recovery | None]:
        """Hold the writers' lock, and yield None if the ledger is sound."""
