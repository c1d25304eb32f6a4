"""`gaps` and `feedback`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from backscroll.cli.common import (
    ConfigOption,
    DepartmentOption,
    JsonOption,
    example,
    print_json,
    settings,
    tell,
)
from backscroll.text import clean

if TYPE_CHECKING:
    from backscroll.retrieval.view import View

app = typer.Typer()

Days = Annotated[int, typer.Option(min=1, max=36_500, help="How far back to look.")]
Limit = Annotated[int, typer.Option(min=1, max=10_000, help="The most rows in each list.")]
Channel = Annotated[
    str | None, typer.Option(help="A private or restricted channel's id, to add its questions.")
]


@contextmanager
def _view(department: str, channel: str | None) -> Iterator["View"]:
    from backscroll.retrieval.searcher import Searcher
    from backscroll.scope.access import Caller

    caller = Caller(department, channel=channel, operator=True)
    with closing(Searcher(settings())) as searcher, searcher.view(caller) as view:
        yield view


@app.command(epilog=example("gaps -d sales", "gaps -d sales --days 7 --json"))
def gaps(
    department: DepartmentOption,
    days: Days = 30,
    limit: Limit = 100,
    channel: Channel = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List what people looked for and did not find, with likely glossary entries."""
    import json

    from backscroll.cli.printing import print_table
    from backscroll.evaluation.gaps import gaps as gather

    with _view(department, channel) as view:
        result = gather(view, days=days, limit=limit)
    if as_json:
        print_json(result)
        return
    _warn(result)
    if not result["gaps"]:
        print(f"No gaps in the {result['searches']:,} searches of the last {result['days']} days.")
        return
    found = {"no_hits": "nothing", "weak": "weak hits"}
    print_table(
        ("Asked", "Last", "Found", "Query"),
        [
            (gap["count"], gap["last_asked"][:10], found[gap["outcome"]], gap["query"])
            for gap in result["gaps"]
        ],
    )
    if words := [f"{one['word']} ({one['count']})" for one in result["unknown_words"]]:
        print(clean(f"Words that occur nowhere: {', '.join(words)}"))
    if groups := [one["words"] for one in result["glossary"]]:
        print(
            clean(f"Likely glossary entries: synonyms = {json.dumps(groups, ensure_ascii=False)}")
        )


@app.command(epilog=example("feedback -d sales", "feedback -d sales --export questions.csv"))
def feedback(
    department: DepartmentOption,
    days: Days = 30,
    limit: Limit = 100,
    channel: Channel = None,
    export: Annotated[
        Path | None, typer.Option(help="Write the rated questions to this new file, for `eval`.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show the thumbs up and down on the bot's answers, and the disliked questions."""
    from backscroll.cli.printing import print_table
    from backscroll.evaluation.feedback import export_feedback
    from backscroll.evaluation.feedback import feedback as gather

    with _view(department, channel) as view:
        result = gather(view, days=days, limit=limit)
        if export:
            _write_new(export, export_feedback(view, days=days))
    if as_json:
        print_json(result)
        return
    _warn(result)
    if not result["answers"]:
        print(f"No answer of the last {result['days']} days is indexed and tied to a call.")
        return
    print_table(
        ("Week", "Answers", "Liked", "Disliked", "Rate"),
        [
            (
                *(week[column] for column in ("start", "answers", "liked", "disliked")),
                "-" if week["rate"] is None else f"{week['rate']:.0%}",
            )
            for week in result["weeks"]
        ],
    )
    for one in result["disliked_questions"]:
        print(clean(f"Disliked: {one['time'][:10]} {one['question']} {one['url'] or ''}".rstrip()))


def _write_new(path: Path, text: str) -> None:
    """An earlier export may hold answers that someone has filled in by hand."""
    from backscroll.errors import UsageError

    try:
        with path.open("xb") as file:
            file.write(text.encode())
    except OSError as error:
        raise UsageError(f"{path} cannot be made ({error.strerror}); give a new name.") from None
    tell(f"Wrote {path}. Fill in `expected` for the disliked questions that have an answer.")


def _warn(result: dict[str, Any]) -> None:
    for warning in result["warnings"]:
        tell(f"Warning: {warning}")
