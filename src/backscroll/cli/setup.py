"""`init`, `doctor` and `rotate-token`."""

import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from backscroll.cli.common import (
    ConfigOption,
    DepartmentOption,
    JsonOption,
    config_file,
    example,
    localised,
    print_json,
    say,
    settings,
    tell,
)
from backscroll.cli.serve import DEFAULT_PORT

if TYPE_CHECKING:
    from backscroll.setup.draft import Draft

app = typer.Typer()

Home = Annotated[Path | None, typer.Option(help="A Hermes home: the folder that holds profiles/.")]

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@app.command(
    epilog=example(
        "init",
        "init --home ~/.hermes",
        "init --url https://chat.example.com -d dev --source acme/dev",
    )
)
def init(
    department: Annotated[
        str | None, typer.Option("--department", "-d", help="The department to add.")
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(help="A channel's name or address, or a pattern. Repeatable."),
    ] = None,
    folder: Annotated[list[Path] | None, typer.Option(help="A local folder. Repeatable.")] = None,
    reads: Annotated[
        list[str] | None, typer.Option(help="A department that it may search too. Repeatable.")
    ] = None,
    access: Annotated[
        Literal["department", "person"] | None,
        typer.Option(help="With `person`, each asker gets only what they could read themselves."),
    ] = None,
    platform: Annotated[
        Literal["mattermost", "slack"] | None, typer.Option(help="Default: mattermost.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="The chat server's address.")] = None,
    site_url: Annotated[
        str | None, typer.Option(help="Mattermost's address in a browser, if that differs.")
    ] = None,
    token_env: Annotated[
        str | None,
        typer.Option(
            help="The variable that holds the chat token. Default: MATTERMOST_TOKEN or SLACK_TOKEN."
        ),
    ] = None,
    list_channels: Annotated[
        bool, typer.Option("--list", help="Only list the channels that the token can read.")
    ] = False,
    home: Home = None,
    profile: Annotated[
        list[str] | None, typer.Option(help="Only this profile of --home. Repeatable.")
    ] = None,
    timezone: Annotated[str | None, typer.Option(help="Default: this machine's.")] = None,
    embedding_model: Annotated[
        str | None, typer.Option(help="Search by meaning too, with the key in OPENAI_API_KEY.")
    ] = None,
    embedding_url: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible server for that model.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
    config: ConfigOption = None,
) -> None:
    """Write a configuration and its .env, or add a department to them. It overwrites nothing."""
    from backscroll.cli.interview import interview, print_channels
    from backscroll.setup.draft import Draft
    from backscroll.setup.starting import Wishes, follow_flags, open_server

    wishes = Wishes(
        department=department,
        platform=platform,
        url=url,
        site_url=site_url,
        token_env=token_env,
        channels=source or [],
        folders=folder or [],
        reads=reads or [],
        home=home and home.expanduser(),
        profiles=profile or [],
        timezone=timezone,
        embedding_model=embedding_model,
        embedding_url=embedding_url,
    )
    draft = Draft(config_file())
    draft.access = access
    wishes.check(draft)
    if list_channels:
        print_channels(draft, open_server(draft, wishes))
        return
    asks = sys.stdin.isatty() and not (yes or source or folder)
    (interview if asks else follow_flags)(draft, wishes)
    if draft.save():
        _print_next_steps(draft, wishes.home)
    else:
        print("There was nothing to add.", flush=True)
    for note in draft.notes:
        tell(f"Warning: {note}")


def _print_next_steps(draft: "Draft", home: Path | None) -> None:
    from backscroll.sync.notifying import WEBHOOK_ADVICE
    from backscroll.text import clean

    assert draft.settings is not None
    print(f"{'Wrote' if draft.is_new else 'Added to'} {draft.file} and the .env beside it.")
    installs = []
    for name, sources in draft.added.items():
        added = draft.settings.department(name)
        notes = [", ".join(sources) or "no source of its own"]
        notes += [f"reads {', '.join(added.reads)}"] if added.reads else []
        if added.token_env:
            notes.append(f"token in {added.token_env}")
            where = f"{shlex.quote(str(home))} --profile {name}" if home else "DIR --profile NAME"
            url = f"http://127.0.0.1:{DEFAULT_PORT}"
            installs.append(f"hermes install --home {where} -d {name} --url {url} --lockdown")
        print(clean(f"  {name}: {'; '.join(notes)}"))
    if any(
        getattr(one, "app_token_env", "") is None for one in draft.settings.connections.values()
    ):
        print(
            "For Slack's events, set `app_token_env`. Use an app that no chat bot uses: on a"
            " shared one, Backscroll would take the bot's events."
        )
    if draft.is_new:
        print(WEBHOOK_ADVICE)
    print("Next, with --url as Hermes sees `serve`:")
    for command in ("doctor", "sync", *installs, "serve"):
        print(f"  backscroll {command}", flush=True)
    if installs:
        print(
            "--lockdown SWITCHES OFF a bot's MEMORY and terminal; --keep memory spares the first."
        )


@app.command(epilog=example("doctor --home ~/.hermes"))
def doctor(home: Home = None, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Check the configuration against the real services, and say how to mend what fails."""
    from backscroll.setup.doctor import examine
    from backscroll.text import clean

    findings = []
    for finding in examine(config_file(), home and home.expanduser()):
        findings.append(finding)
        if not as_json:
            status, subject, message = map(localised, finding)
            mark = typer.style(f"{status:<7}", fg=_COLOURS[finding.status])
            typer.echo(f"{mark}  {clean(f'{subject}: {message}')}")
    counts = Counter(finding.status for finding in findings)
    if as_json:
        print_json({"ok": not counts["failed"], "checks": [one._asdict() for one in findings]})
    else:
        say(f"Passed: {counts['ok']}. Warnings: {counts['warning']}. Failed: {counts['failed']}.")
    raise typer.Exit(1 if counts["failed"] else 0)


@app.command(epilog=example("rotate-token -d sales --home ~/.hermes"))
def rotate_token(
    department: DepartmentOption, home: Home = None, config: ConfigOption = None
) -> None:
    """Give a department, and its Hermes profiles, a new token. The old one stops at once."""
    from backscroll.setup import rotating

    loaded = settings()
    profiles = rotating.rotate_token(loaded, department, home and home.expanduser())
    print(f"The new token of {department} is in {loaded.path('.env')}.")
    if profiles:
        print(f"It was also given to {', '.join(profiles)}. Nothing needs a restart.")
    else:
        print("No Hermes profile was given it; for any that needs it, run `hermes install`.")
