"""`status`, `verify`, `backup`, `recover`, `reindex` and `audit`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from backscroll.cli.common import (
    ConfigOption,
    JsonOption,
    OnlyDepartmentOption,
    example,
    localised,
    print_json,
    say,
    settings,
    tell,
)
from backscroll.text import clean

app = typer.Typer()

MONTHS_SHOWN = 12


def _minute(time: str | None) -> str:
    return time[:16].replace("T", " ") if time else localised("never")


@app.command(epilog=example("status -d sales", "status --check"))
def status(
    department: OnlyDepartmentOption = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 if anything is failing, stale or unread.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what is stored, how fresh it is, and what could not be read."""
    from backscroll.cli.printing import labelled
    from backscroll.retrieval.balance import measure_balance
    from backscroll.sync.status import status as gather

    loaded = settings()
    result = gather(loaded, department)
    balances = {name: measure_balance(loaded, name) for name in result["departments"]}
    for name, balance in balances.items():
        result["departments"][name]["balance"] = balance and balance._asdict()
    if as_json:
        print_json(result)
    else:
        _print_status(result["departments"])
        for name, connection in result["connections"].items():
            state = {"live": "live", "polling": "not live, polled", "off": "not live"}
            since = f" since {_minute(connection['since'])}" if connection["since"] else ""
            line = labelled("Connection", name, state[connection["state"]] + since)
            print(clean(f"{line}. {localised(connection['reason'] or '')}".rstrip()))
        for name, balance in balances.items():
            if balance:
                print(labelled("Balance", name, str(balance)) + ".")
    readable = all(one["readable"] for one in result["departments"].values())
    raise typer.Exit(0 if (result["healthy"] if check else readable) else 1)


def _state(source: dict[str, Any]) -> str:
    from backscroll.sync.status import UNROUTED

    is_plain = source["health"] == "ok" or source["state"] in UNROUTED
    return localised(source["state" if is_plain else "health"])


def _synced(source: dict[str, Any]) -> str:
    return localised("live") if source["live"] else _minute(source["synced_at"])


def _print_status(departments: dict[str, Any]) -> None:
    from backscroll.cli.printing import labelled, print_table

    columns = ("messages", "documents", "chunks", "unembedded")
    print_table(
        ("Department", "Source", "State", *map(str.capitalize, columns), "Synced"),
        [
            (name, source["source"], _state(source), *map(source.get, columns), _synced(source))
            for name, department in departments.items()
            for source in department["sources"]
        ],
    )
    for name, department in departments.items():
        if not department["sources"] and department["readable"]:
            say(f"{name} holds nothing of its own yet.")
        for entry in department["unread"]:
            say(f"Not read yet: {entry}")
        for source in department["sources"]:
            if count := source["files_excluded"]:
                say(f"Files excluded from {source['source']}: {count:,}")
            for notice in source["notices"]:
                print(clean(labelled("Note", source["source"], notice)))
        if months := list(department["tokens_by_month"].items())[-MONTHS_SHOWN:]:
            spent = "; ".join(f"{month}: {tokens:,}" for month, tokens in months)
            say(f"Tokens embedded for {name}: {spent}")
        for failure in department["failures"]:
            place = " ".join(filter(None, (failure["source"] or name, failure["item"])))
            word = "Skipped" if failure["permanent"] else "Failed"
            print(clean(labelled(word, place, failure["reason"])))


@app.command(epilog=example("verify"))
def verify(
    department: OnlyDepartmentOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Check that records, chunks, terms and vectors agree."""
    from backscroll.sync import upkeep

    problems = upkeep.verify(settings(), department)
    ok = not any(problems.values())
    if as_json:
        print_json({"ok": ok, "problems": problems})
    elif not problems:
        tell("There is no index yet; run `backscroll sync`.")
    else:
        for name, found in problems.items():
            for line in found or ["records, chunks, terms and vectors agree."]:
                print(clean(f"{name}: {localised(line)}"))
    raise typer.Exit(0 if ok else 1)


@app.command(epilog=example("backup /backups/monday"))
def backup(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put the copy.")],
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Copy the data files as of one moment. It is safe during a sync."""
    from backscroll.sync import upkeep

    made = upkeep.backup(settings(), folder)
    files, kept = list(map(str, made.files)), list(map(str, made.kept))
    for path in kept:
        tell(
            f"Warning: the earlier copy may hold what today's file lacks, so it is kept as {path}."
        )
    if as_json:
        print_json({"files": files, "kept": kept})
    else:
        print("\n".join(files))


@app.command(epilog=example("recover --yes"))
def recover(
    yes: Annotated[bool, typer.Option("--yes", help="Do it. Otherwise it is a preview.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Make a lost ledger again, with its forget rules."""
    from backscroll.sync import upkeep

    notes = upkeep.recover(settings(), confirmed=yes)
    if as_json:
        print_json({"done": yes, "notes": notes})
    elif notes:
        last = "Run `backscroll sync` next." if yes else "Nothing was changed. Add --yes to do it."
        print(clean("\n".join(map(localised, [*notes, last]))))
    else:
        say("The ledger is sound; `backscroll verify` checks the rest.")


@app.command(epilog=example("reindex -d dev"))
def reindex(
    department: OnlyDepartmentOption = None,
    vectors: Annotated[
        bool, typer.Option("--vectors", help="Embed everything again too, and pay for it again.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Make chunks and terms again from the stored records, fetching nothing."""
    from backscroll.cli.printing import finish_run
    from backscroll.cli.progress import showing_progress
    from backscroll.sync import upkeep

    with showing_progress() as progress:
        report = upkeep.reindex(
            settings(), department=department, vectors=vectors, progress=progress
        )
    finish_run(report, as_json=as_json)


@app.command(epilog=example("audit -d finance --limit 20"))
def audit(
    department: OnlyDepartmentOption = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most calls.")] = 50,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show the latest tool calls: who asked for what, and which refs they got."""
    from backscroll.cli.printing import print_table
    from backscroll.clock import iso_time
    from backscroll.errors import StorageError
    from backscroll.index.opening import open_store

    loaded = settings()
    with open_store(loaded, "read") as store, closing(store.audit()) as log:
        calls = [call._asdict() for call in log.recent(department, limit)]
        try:
            store.check_audit()
        except StorageError as error:
            tell(f"Warning: {error}")
    for call in calls:
        del call["message"], call["unlisted"]
        call["time"] = iso_time(call.pop("time_ms"), loaded.zone)
    if as_json:
        print_json({"calls": calls})
        return
    print_table(
        ("Time", "Department", "Asker", "Rule", "Tool", "Outcome", "Items", "Arguments"),
        [
            (
                *(_minute(call["time"]), call["department"], call["asker"] or "-", call["rule"]),
                *(
                    call["tool"],
                    call["outcome"],
                    len(call["refs"]),
                    json.dumps(call["arguments"], ensure_ascii=False),
                ),
            )
            for call in calls
        ],
    )
