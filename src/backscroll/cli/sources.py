"""`source add` and `source remove`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from backscroll.cli.common import ConfigOption, DepartmentOption, config_file, example
from backscroll.text import clean

if TYPE_CHECKING:
    from backscroll.setup.draft import Draft

app = typer.Typer(
    help="Add a source to a department, or remove one.",
    epilog=example("source add -d dev acme/releases"),
    no_args_is_help=True,
)

Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE...", help="CONNECTION:PATH, or a channel's name or address."),
]


@app.command(epilog=example("source add -d dev acme/releases folder:handbook"))
def add(sources: Sources, department: DepartmentOption, config: ConfigOption = None) -> None:
    """Check that each source can be read, and write it into the configuration."""
    from backscroll.setup.source_editing import add_source

    if _edit(add_source, department, sources):
        print(f"Next: backscroll sync -d {department}")


@app.command(epilog=example("source remove -d dev acme/releases"))
def remove(sources: Sources, department: DepartmentOption, config: ConfigOption = None) -> None:
    """Take sources out of the configuration, and so out of search. It erases nothing."""
    from backscroll.setup.source_editing import remove_source

    _edit(remove_source, department, sources)


def _edit(
    change: Callable[["Draft", str, str], list[str]], department: str, sources: list[str]
) -> bool:
    """Save every change or none, and return whether there was one."""
    from backscroll.setup.draft import Draft

    draft = Draft(config_file())
    lines = [line for one in dict.fromkeys(sources) for line in change(draft, department, one)]
    saved = draft.save()
    print(clean("\n".join(lines)))
    return saved
