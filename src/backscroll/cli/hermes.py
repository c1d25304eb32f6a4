"""`hermes install` and `hermes uninstall`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

if TYPE_CHECKING:
    from backscroll.hermes.installer import Outcome

Home = Annotated[Path, typer.Option(help="The Hermes home: the folder that holds profiles/.")]
ProfileName = Annotated[str, typer.Option(help="The Hermes profile, other than the default one.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the changes, and write nothing.")]

_INSTALL_EXAMPLE = example(
    "hermes install --home ~/.hermes --profile sales -d sales --url http://backscroll:8750 "
    "--lockdown"
)
app = typer.Typer(help="Connect Hermes Agent bots.", epilog=_INSTALL_EXAMPLE, no_args_is_help=True)


@app.command(epilog=_INSTALL_EXAMPLE)
def install(
    home: Home,
    profile: ProfileName,
    department: DepartmentOption,
    url: Annotated[str, typer.Option(help="The address of `serve`, as Hermes sees it.")],
    lockdown: Annotated[
        bool | None,
        typer.Option(
            help="Keep the bot out of other profiles. This SWITCHES OFF ITS MEMORY, terminal and "
            "other tools, but for --keep. Default: as it was last installed."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="What --lockdown spares: any of memory,terminal,skills."),
    ] = None,
    recall: Annotated[
        bool | None,
        typer.Option(
            help="Add strong hits to each message before the bot answers. Hermes stores them. "
            "Default: as it was last installed, at first off."
        ),
    ] = None,
    mounted_at: Annotated[
        Path | None,
        typer.Option(help="The path of --home inside Hermes' container, if it differs."),
    ] = None,
    dry_run: DryRun = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Give one Hermes profile a department's tools."""
    from backscroll.hermes import installer
    from backscroll.hermes.advice import SOUL_LINE
    from backscroll.hermes.plugin.files import split_list

    outcome = installer.install(
        settings(),
        home=home.expanduser(),
        profile=profile,
        department=department,
        url=url,
        lockdown=lockdown,
        keep=split_list(",".join(keep or ())),
        recall=recall,
        mounted_at=mounted_at,
        dry_run=dry_run,
    )
    hint = f"You may add this line to the profile's SOUL.md:\n  {SOUL_LINE}"
    _print(outcome, profile, hint, dry_run=dry_run, as_json=as_json)


@app.command(epilog=example("hermes uninstall --home ~/.hermes --profile sales"))
def uninstall(
    home: Home,
    profile: ProfileName,
    dry_run: DryRun = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Take the plugin, skill, token and lockdown out of a profile."""
    from backscroll.hermes import installer

    outcome = installer.uninstall(home=home.expanduser(), profile=profile, dry_run=dry_run)
    hint = "If the profile's SOUL.md mentions rag_search, remove that line."
    _print(outcome, profile, hint, dry_run=dry_run, as_json=as_json)


def _print(outcome: "Outcome", profile: str, hint: str, *, dry_run: bool, as_json: bool) -> None:
    from backscroll.hermes.advice import restart_commands

    if as_json:
        print_json(asdict(outcome) | {"backup": outcome.backup and str(outcome.backup)})
        return
    print("\n".join(outcome.changes) or f"Nothing to change in {profile}.")
    if outcome.backup:
        print(f"The earlier files are in {outcome.backup}.")
    if dry_run:
        print("Dry run, so nothing was written.")
    elif outcome.changes:
        print(f"Restart the gateway: {restart_commands(profile)}.")
    print(hint)
    sys.stdout.flush()
    for warning in outcome.warnings:
        tell(f"\nWarning: {warning}")
