"""`backfill`, `sync` and `import`."""

from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.common import ConfigOption, JsonOption, OnlyDepartmentOption, example, settings

app = typer.Typer()

DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Say what would be read and embedded, and store nothing.")
]
AllowRemoval = Annotated[
    bool,
    typer.Option(
        "--allow-removal",
        help="Read in full, and remove what is missing even if that is most of a source.",
    ),
]


@app.command(epilog=example("backfill mattermost:acme/dev"))
def backfill(
    source: Annotated[str, typer.Argument(help="A source, as written in `sources`.")],
    dry_run: DryRun = False,
    allow_removal: AllowRemoval = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Read one channel's or folder's whole history. It resumes where it stopped."""
    from backscroll.cli.printing import finish_run
    from backscroll.cli.progress import showing_progress
    from backscroll.sync import syncing

    with showing_progress() as progress:
        report = syncing.backfill(
            settings(), source, dry_run=dry_run, allow_removal=allow_removal, progress=progress
        )
    finish_run(report, as_json=as_json)


@app.command(epilog=example("sync -d sales --full"))
def sync(
    department: OnlyDepartmentOption = None,
    full: Annotated[
        bool, typer.Option("--full", help="Read everything again, not only what changed.")
    ] = False,
    dry_run: DryRun = False,
    allow_removal: AllowRemoval = False,
    notify: Annotated[
        bool, typer.Option("--notify", help="On failure, post a notice, as a scheduled run does.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Bring everything up to date. A new source is backfilled."""
    from backscroll.cli.printing import finish_run
    from backscroll.cli.progress import showing_progress
    from backscroll.errors import StorageError
    from backscroll.sync import notifying, syncing

    loaded = settings()
    try:
        with showing_progress() as progress:
            report = syncing.sync(
                loaded,
                department=department,
                full=full,
                dry_run=dry_run,
                allow_removal=allow_removal,
                progress=progress,
            )
    except StorageError:
        if notify:
            notifying.notify(loaded, None)
        raise
    if notify and not dry_run:
        notifying.notify(loaded, report)
    finish_run(report, as_json=as_json)


@app.command("import", epilog=example("import slack-export.zip"))
def import_export(
    path: Annotated[Path, typer.Argument(help="A zip, an unpacked folder or a JSONL file.")],
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Read a Slack or Mattermost export. Its channels are routed by `sources`."""
    from backscroll.cli.printing import finish_run
    from backscroll.cli.progress import showing_progress
    from backscroll.sync import importing
    from backscroll.text import clean

    with showing_progress() as progress:
        report = importing.import_export(settings(), path, progress)
    if not as_json:
        print(f"Messages stored: {report.stored:,}")
        for reason, count in report.skipped.most_common():
            print(clean(f"Messages skipped, {reason}: {count:,}"))
        for channel, reason in report.skipped_channels.items():
            print(clean(f"Skipped {channel}: {reason}"))
    accounts = {
        "stored": report.stored,
        "skipped": report.skipped,
        "skipped_channels": report.skipped_channels,
    }
    finish_run(report, as_json=as_json, extra=accounts)
