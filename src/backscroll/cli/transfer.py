"""`transfer`."""

from typing import Annotated

import typer

from backscroll.cli.common import ConfigOption, JsonOption, example, print_json, say, settings, tell

app = typer.Typer()


@app.command(epilog=example("transfer", "transfer --back"))
def transfer(
    back: Annotated[
        bool, typer.Option("--back", help="Copy from PostgreSQL to the data folder instead.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Copy the site from the data folder to PostgreSQL, fetching and embedding nothing."""
    from backscroll.cli.printing import print_table
    from backscroll.cli.progress import showing_progress
    from backscroll.sync import transferring

    loaded = settings()
    with showing_progress() as progress:
        result = transferring.transfer(loaded, back=back, progress=progress)
    if as_json:
        print_json(result._asdict())
    else:
        print_table(
            ("Department", "Messages", "Documents", "Chunks", "Vectors"),
            [(name, *counts.values()) for name, counts in result.departments.items()],
        )
        say(f"Forget rules: {result.rules:,}. Calls in the audit log: {result.calls:,}.")
        if result.already_there:
            say("All of it had been transferred already.")
    if back:
        tell(
            "Now take [postgres] out of the configuration. Later deletions will not reach the "
            "database, so drop it once `backscroll verify` passes."
        )
    else:
        tell(
            f"The site is now in PostgreSQL. Later deletions will not reach the files in "
            f"{loaded.data_path}, so delete them once `backscroll verify` passes."
        )
