"""What one call may read. The index applies it before it computes any statistic."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Hidden:
    """Stored items of one department that a call must treat as absent."""

    messages: frozenset[tuple[int, str]] = frozenset()  # the source's key, and the message's id
    files: frozenset[int] = frozenset()  # keys; a hidden message's uploads must be listed too

    def __bool__(self) -> bool:
        return bool(self.messages or self.files)

    def __or__(self, other: "Hidden") -> "Hidden":
        return Hidden(self.messages | other.messages, self.files | other.files)


@dataclass(frozen=True, slots=True)
class DepartmentScope:
    """The open sources of one department, less its hidden items.

    A chunk that holds a hidden message, or quotes one as its thread's topic, is out of scope.
    """

    department: str
    sources: frozenset[int]  # keys
    hidden: Hidden = Hidden()


Scope = tuple[DepartmentScope, ...]
