"""Results as people read them. Indexed text is never taken for markup or terminal codes."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import typer

from backscroll.cli.common import localised, print_json, say, tell
from backscroll.cli.terminal import spell_out_controls
from backscroll.text import clean

if TYPE_CHECKING:
    from backscroll.sync.report import Report

_BOLD, _DIM, _MATCH, _PLAIN = "\x1b[1m", "\x1b[2m", "\x1b[1;33m", "\x1b[0m"


def _styled(text: str, style: str) -> str:
    return (
        f"{style}{text}{_PLAIN}" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text
    )


def _cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return spell_out_controls(re.sub(r"\s", " ", clean(str(value))))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns line up by the cells that text takes on screen: two for each Hangul syllable."""
    from rich.cells import cell_len

    values: list[Sequence[object]] = [list(map(localised, headings)), *rows]
    cells = [list(map(_cell, row)) for row in values]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = [
        any(isinstance(value, int) for value in column) for column in zip(*values, strict=True)
    ]
    for number, row in enumerate(cells):
        padded = []
        for cell, width, right in zip(row, widths, numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if right else cell + padding)
        line = "  ".join(padded).rstrip()
        print(line if number else _styled(line, _BOLD))


def print_hits(result: dict[str, Any], query: str | None = None) -> None:
    from backscroll.retrieval.highlight import split_at_matches

    for hit in result["hits"]:
        when = hit["time"][:16].replace("T", " ")
        title = hit["title"] if hit["kind"] == "document" else hit.get("topic")
        print(
            _styled(
                clean(" · ".join(filter(None, (hit["source"], title, hit["locator"], when)))), _BOLD
            )
        )
        parts = split_at_matches(clean(hit["text"]), query or "")
        text = "".join(_styled(part, _MATCH) if matched else part for part, matched in parts)
        print("  " + text.replace("\n", "\n  "))
        why = "+".join(hit["matched"]) + (" (weak)" if hit.get("weak") else "")
        notes = (hit.get("note") and localised(hit["note"]), hit["url"], f"ref {hit['ref']}", why)
        print(_styled(clean("  " + " · ".join(filter(None, notes))), _DIM))
        for one in hit.get("later", ()):
            when, who = one["time"][:16].replace("T", " "), one.get("author") or one["title"]
            print(_cell(f"  {localised('Later')}, {when} · {who}: {one['text']}"))
            print(_styled(_cell(f"    {one['url'] or 'ref ' + one['ref']}"), _DIM))
        print()
    sys.stdout.flush()
    if not result["hits"]:
        tell("Nothing was found.")
    if result["next_cursor"]:
        tell(f"There is more: add --cursor {result['next_cursor']}")
    for warning in result["warnings"]:
        tell(f"Warning: {warning}")


def print_count(result: dict[str, Any], by: str | None) -> None:
    total, documents = result["total"], result["documents"]
    say(f"Total: {total:,} (messages: {total - documents:,}, documents: {documents:,})")
    for end in ("first", "last") if total else ():
        when, url, ref = (result[end][field] for field in ("time", "url", "ref"))
        label = localised("First" if end == "first" else "Last")
        print(_cell(f"{label}: {when[:16].replace('T', ' ')} · {url or f'ref {ref}'}"))
    if by and total:
        rows = [(group["key"], group["count"], group["refs"][-1]) for group in result["groups"]]
        print_table((by.capitalize(), "Count", "Latest ref"), rows)
    sys.stdout.flush()
    for warning in result["warnings"]:
        tell(f"Warning: {warning}")


def finish_run(report: "Report", *, as_json: bool, extra: dict[str, Any] | None = None) -> None:
    """Print a run's report, and exit with its status."""
    if as_json:
        print_json(report.as_json() | (extra or {}))
    else:
        if report.sources:
            print_table(
                ("Department", "Source", "Read", "Added", "Updated", "Removed", "Files skipped"),
                [
                    (s.department, s.source, s.read, s.added, s.updated, s.removed, s.files_skipped)
                    for s in report.sources
                ],
            )
        for source in report.sources:
            for path in source.files:
                say(f"Would download from {source.source}: {path}")
        _print_excluded(report)
        say(("Dry run, so nothing was stored: " if report.dry_run else "") + report.summary())
    print_troubles(report)
    raise typer.Exit(report.exit_status)


def _print_excluded(report: "Report") -> None:
    if report.dry_run:
        named = ((source.source, path) for source in report.sources for path in source.excluded)
        for label, path in dict.fromkeys(named):
            say(_cell(f"Would exclude from {label}: {path}"))
        return
    for source in report.sources:
        if source.files_excluded:
            count = f"Files excluded from {source.source}: {source.files_excluded:,}"
            say(_cell(f"{count}. `backscroll sync --dry-run --full` names them."))


def print_troubles(report: "Report") -> None:
    sys.stdout.flush()
    for warning in report.warnings:
        tell(f"Warning: {warning}")
    for department, (source, item, reason) in report.problems:
        place = " ".join(filter(None, (source or department, item)))
        tell(labelled("Failed", place, reason))


def labelled(label: str, subject: str, message: str) -> str:
    """Translated part by part, since the subject may be a file's name with a colon in it."""
    return f"{localised(label)}: {subject}: {localised(message)}"
