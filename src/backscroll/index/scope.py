"""What one call may read. The index applies it before it computes any statistic."""

from dataclasses import dataclass
from typing import NamedTuple

from backscroll.index.grants import GrantTable


@dataclass(frozen=True, slots=True)
class Granted:
    """The only files of some sources that a person may read."""

    table: GrantTable
    sources: frozenset[int]  # keys
    slots: int  # of the table, one bit each

    def denies(self, source: int, file: int) -> bool:
        slot = self.table.slot_of_file.get(file, 0)
        return source in self.sources and not self.slots >> slot & 1


@dataclass(frozen=True, slots=True)
class Hidden:
    """Stored items of one department that a call must treat as absent."""

    messages: frozenset[tuple[int, str]] = frozenset()  # the source's key, and the message's id
    files: frozenset[int] = frozenset()  # keys; a hidden message's uploads must be listed too
    granted: Granted | None = None  # every other file of its sources is hidden

    def __bool__(self) -> bool:
        return bool(self.messages or self.files or self.granted)

    def __or__(self, other: "Hidden") -> "Hidden":
        assert not (self.granted and other.granted)
        granted = self.granted or other.granted
        return Hidden(self.messages | other.messages, self.files | other.files, granted)

    def has_file(self, source: int, key: int) -> bool:
        return key in self.files or (self.granted is not None and self.granted.denies(source, key))


class HiddenSql(NamedTuple):
    """Conditions that leave hidden items out. Each is empty, or ends with `AND `."""

    messages: str = ""  # of `messages m`
    files: str = ""


@dataclass(frozen=True, slots=True)
class DepartmentScope:
    """The open sources of one department, less its hidden items.

    A chunk that holds a hidden message, or quotes one as its thread's topic, is out of scope.
    """

    department: str
    sources: frozenset[int]  # keys
    hidden: Hidden = Hidden()


Scope = tuple[DepartmentScope, ...]
