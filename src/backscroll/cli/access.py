"""`why`, and the caller that `--as` stands for."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from backscroll.cli.common import (
    ConfigOption,
    DepartmentOption,
    JsonOption,
    example,
    print_json,
    settings,
)

if TYPE_CHECKING:
    from backscroll.config import Settings
    from backscroll.scope.access import Caller

app = typer.Typer()

PREVIEW_SECONDS = 300  # an operator would rather wait than see part of a view

Channel = Annotated[
    str | None,
    typer.Option(help="Ask as if inside the channel with this id, which may be restricted."),
]
Asker = Annotated[
    str | None,
    typer.Option(
        "--as",
        help="Ask as this user name, id or e-mail address: in a direct message, unless --channel "
        "is given.",
    ),
]


def caller_for(
    loaded: "Settings", department: str, asker: str | None, channel: str | None
) -> "Caller":
    from backscroll.scope.access import Caller

    if asker is None:
        return Caller(department, channel=channel, operator=True)
    return _identified(loaded, Caller(department, asker.strip(), channel, direct=channel is None))


def _identified(loaded: "Settings", caller: "Caller") -> "Caller":
    from backscroll.directory import Directory
    from backscroll.index.opening import storage_of
    from backscroll.index.readers import Readers

    with (
        closing(Readers(storage_of(loaded))) as readers,
        closing(Directory(loaded, readers, deadline_seconds=PREVIEW_SECONDS)) as directory,
    ):
        return directory.identify(caller)


@app.command(epilog=example("why https://chat.example.com/acme/pl/8xk3f9 -d dev --as mina"))
def why(
    item: Annotated[str, typer.Argument(help="A ref, a permalink, or a source's name or pattern.")],
    department: DepartmentOption,
    asker: Asker = None,
    channel: Channel = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Explain why a person is or is not shown an item. Without --as, a call that names nobody."""
    from backscroll.retrieval.explaining import explain
    from backscroll.text import clean

    loaded = settings()
    result = explain(loaded, caller_for(loaded, department, asker or "", channel), clean(item))
    if as_json:
        print_json(result)
    else:
        print(clean("\n".join(_lines(result))))


def _lines(result: dict[str, Any]) -> list[str]:
    lines = [f"Rule: {result['rule']}"]
    for one in result["accounts"]:
        marks = "".join(f", {mark}" for mark in ("guest", "outside") if one[mark])
        lines.append(f"Account: @{one['username']} on {one['connection']} ({one['id']}{marks})")
    if result["emails"]:
        lines.append(f"E-mail: {', '.join(result['emails'])}")
    for one in result["verdicts"]:
        what = " ".join(filter(None, (one["source"], one["item"])))
        lines.append(
            f"{what}: {'shown' if one['shown'] else 'not shown'}, because {one['reason']}."
        )
    return lines
