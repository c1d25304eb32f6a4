"""`forget`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from backscroll.cli.common import (
    ConfigOption,
    JsonOption,
    OnlyDepartmentOption,
    example,
    print_json,
    settings,
)
from backscroll.errors import UsageError
from backscroll.text import clean

if TYPE_CHECKING:
    from backscroll.config import Settings
    from backscroll.sync.forgetting import Forgetting, Kind

app = typer.Typer()


@app.command(epilog=example("forget https://chat.example.com/acme/pl/8xk3f9 --yes"))
def forget(
    target: Annotated[
        str | None, typer.Argument(help="A message's or document's ref or URL, or a source.")
    ] = None,
    source: Annotated[str | None, typer.Option(help="Forget a whole source.")] = None,
    author: Annotated[str | None, typer.Option(help="Forget all that a person wrote.")] = None,
    keep_files: Annotated[
        bool, typer.Option("--keep-files", help="With --author: keep their uploads and documents.")
    ] = False,
    search: Annotated[
        str | None,
        typer.Option(metavar="WORDS", help="Forget each message that holds all these words."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do it. Otherwise it is a preview.")] = False,
    list_rules: Annotated[bool, typer.Option("--list", help="List what was forgotten.")] = False,
    lift: Annotated[
        int | None, typer.Option(metavar="RULE", help="Lift a rule; the next sync fetches again.")
    ] = None,
    department: OnlyDepartmentOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Erase a source, an author, a message or a document, and keep it from coming back."""
    from backscroll.cli.printing import print_table, print_troubles
    from backscroll.sync import forgetting

    names: dict[Kind | None, str | None] = {None: target, "source": source, "author": author}
    given = [(kind, name) for kind, name in names.items() if name]
    if len(given) + list_rules + (lift is not None) + (search is not None) != 1:
        raise UsageError(
            "Say one thing: a ref or URL, --source, --author, --search, --list or --lift."
        )
    if keep_files and not author:
        raise UsageError("--keep-files goes with --author; leave it out.")
    loaded = settings()
    if list_rules:
        rules = forgetting.list_rules(loaded)
        if as_json:
            print_json({"rules": rules})
        else:
            print_table(("Rule", "Kind", "What", "Since"), [list(rule.values()) for rule in rules])
    elif lift is not None:
        label = forgetting.lift(loaded, lift)
        if as_json:
            print_json({"lifted": lift, "what": label})
        else:
            print(clean(f"{label} is no longer forgotten; the next sync or import brings it back."))
    else:
        if search is not None:
            from backscroll.retrieval.words import query_words

            words = [word.is_in for word in query_words(clean(search))]
            outcome = forgetting.forget_matches(loaded, words, department=department, confirmed=yes)
        else:
            outcome = forgetting.forget(
                loaded, *given[0], department=department, confirmed=yes, keep_files=keep_files
            )
        (print_json if as_json else _print_outcome)(_as_json(loaded, outcome))
        print_troubles(outcome.report)
        raise typer.Exit(outcome.report.exit_status)


def _as_json(loaded: "Settings", outcome: "Forgetting") -> dict[str, Any]:
    from backscroll.clock import iso_time
    from backscroll.index.opening import storage_of
    from backscroll.sync.forgetting import ELSEWHERE

    if outcome.rule_id is not None:
        for affected in outcome.affected:
            affected.examples.clear()  # it is forgotten, so it goes into no terminal or log either
    return {
        "what": outcome.label,
        "rule": outcome.rule_id,
        "erased": outcome.rule_id is not None and outcome.report.ok,
        "affected": list(map(vars, outcome.affected)),
        "documents_left": [
            {"ref": ref, "path": path} for ref, path in outcome.documents_left.items()
        ],
        "shown_to": [
            {
                "time": iso_time(call.time_ms, loaded.zone),
                "department": call.department,
                "asker": call.asker,
                "channel": call.channel,
            }
            for call in outcome.shown
        ],
        "copies_may_remain_in": [*storage_of(loaded).remnants(), *ELSEWHERE],
    }


def _print_outcome(outcome: dict[str, Any]) -> None:
    done = outcome["rule"] is not None
    verb = "Forgot" if outcome["erased"] else "Hid" if done else "Would forget"
    lines = [f"{verb} {outcome['what']}:"]
    for one in outcome["affected"]:
        counts = f"{one['messages']:,} messages, {one['documents']:,} documents"
        lines.append(f"  {one['source']} in {one['department']}: {counts}")
        lines += [f"    {example}" for example in one["examples"]]
    if outcome["documents_left"]:
        lines.append("These documents hold the words too, and stay unless you forget each by ref:")
        lines += [f"  {one['ref']} {one['path']}" for one in outcome["documents_left"]]
    last_shown = {(call["department"], call["asker"]): call["time"] for call in outcome["shown_to"]}
    lines.append("It was shown to:" if last_shown else "The audit log has no call that showed it.")
    for (department, asker), time in last_shown.items():
        lines.append(f"  {asker or 'an unnamed asker'} through {department}, last at {time}")
    lines += ["Copies may remain in:", *(f"  {place}" for place in outcome["copies_may_remain_in"])]
    if done and not outcome["erased"]:
        lines.append("Erasing it did not finish; the next sync does that.")
    undo = f"To undo it: backscroll forget --lift {outcome['rule']}"
    lines.append(undo if done else "Nothing was changed. Add --yes to do it.")
    print(clean("\n".join(lines)))
