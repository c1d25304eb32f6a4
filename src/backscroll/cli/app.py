"""The list of commands."""

import logging
from typing import Annotated

import typer

from backscroll.cli import (
    access,
    demo,
    erp,
    evaluate,
    forget,
    hermes,
    ingest,
    look_after,
    search,
    serve,
    setup,
    sources,
    transfer,
    usage,
)
from backscroll.cli.common import ConfigOption, example
from backscroll.cli.help import PlainFlagsGroup

app = typer.Typer(
    cls=PlainFlagsGroup,
    help="The whole history of a department's channels and drives, for its chat bot.",
    epilog=example("demo"),
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they print local variables, secrets among them
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"backscroll {version('backscroll')}")
        raise typer.Exit


@app.callback()
def _options(
    config: ConfigOption = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    debug: Annotated[
        bool,
        typer.Option(
            "--debug",
            envvar="BACKSCROLL_DEBUG",
            help="Log every frame of an unforeseen error, without its text.",
        ),
    ] = False,
) -> None:
    if debug:
        logging.getLogger("backscroll").setLevel(logging.DEBUG)


for group in (
    *(demo, setup, ingest, search, access, evaluate, usage),
    *(look_after, transfer, forget, serve),
):
    app.add_typer(group.app)
app.add_typer(sources.app, name="source")
app.add_typer(hermes.app, name="hermes")
app.add_typer(erp.app, name="erp")
