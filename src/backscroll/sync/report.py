"""What a run did, and how it shows its progress meanwhile."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from backscroll.index.sources import StoredFailure


@dataclass
class SourceReport:
    department: str
    source: str
    read: int = 0
    added: int = 0
    updated: int = 0
    removed: int = 0
    files_read: int = 0
    files_skipped: int = 0
    files_excluded: int = 0
    files: list[str] = field(default_factory=list)  # those that a dry run would download
    excluded: list[str] = field(default_factory=list)  # paths, which only a dry run may show


@dataclass
class Report:
    dry_run: bool = False
    sources: list[SourceReport] = field(default_factory=list)
    problems: list[tuple[str, StoredFailure]] = field(default_factory=list)  # with department
    failed_files: set[StoredFailure] = field(default_factory=set)  # those stored as failed
    warnings: list[str] = field(default_factory=list)
    misconfigured: bool = False
    embedded: int = 0
    tokens: Counter[str] = field(default_factory=Counter)  # by department; estimated in a dry run
    stored: int = 0  # an export's messages that the index now holds
    skipped: Counter[str] = field(default_factory=Counter)  # the others, by reason
    skipped_channels: dict[str, str] = field(default_factory=dict)

    @property
    def failures(self) -> list[StoredFailure]:
        return [failure for _, failure in self.problems]

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def is_current(self) -> bool:
        """Whether all was stored but some files' text, which leaves their source up to date."""
        return self.failed_files.issuperset(self.failures)

    @property
    def ran_to_end(self) -> bool:
        """Whether only single items failed."""
        return all(failure.item for failure in self.failures)

    @property
    def exit_status(self) -> int:
        return 2 if self.misconfigured else int(not self.ok)

    def fail(self, department: str, source: str, reason: str, item: str = "") -> None:
        problem = (department, StoredFailure(source, item, reason))
        if problem not in self.problems[-100:]:
            self.problems.append(problem)

    def fail_file(self, department: str, source: str, reason: str, path: str) -> None:
        self.fail(department, source, reason, path)
        self.failed_files.add(StoredFailure(source, path, reason))

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def begin(self, department: str, source: str) -> SourceReport:
        self.sources.append(SourceReport(department, source))
        return self.sources[-1]

    def log_lines(self) -> list[str]:
        """Describe each failure for a log. A file's name is indexed text, so it is left out."""
        return [f"{f.source}: {'an item failed.' if f.item else f.reason}" for f in self.failures]

    def summary(self) -> str:
        added, updated, removed = (
            sum(getattr(source, count) for source in self.sources)
            for count in ("added", "updated", "removed")
        )
        about = "about " if self.dry_run else ""
        return (
            f"{added:,} added, {updated:,} updated, {removed:,} removed, {len(self.problems):,} "
            f"failed; {self.embedded:,} chunks embedded with {about}{self.tokens.total():,} tokens."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "dry_run": self.dry_run,
            "sources": [
                vars(source) | {"excluded": source.excluded if self.dry_run else []}
                for source in self.sources
            ],
            "embedded": self.embedded,
            "tokens": self.tokens.total(),
            "failures": [
                {"department": department, **failure._asdict()}
                for department, failure in self.problems
            ],
            "warnings": self.warnings,
        }


class Stopped(BaseException):
    """Raised by a `ProgressReporter` to end a run. Like Ctrl-C, it is no failure of any source."""


class ProgressReporter:
    """Receives a run's progress. This base class shows nothing."""

    def begin(self, task: str, total: int | None = None) -> None:
        pass

    def expect(self, total: int) -> None:
        pass

    def advance(self, count: int) -> None:
        pass
