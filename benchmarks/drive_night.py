"""Requests that a night costs over a large Drive folder, counted by the test server."""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from backscroll.config import load_settings
from backscroll.sync.syncing import sync
from tests.support.drive import DriveServer

FILES_PER_FOLDER = 50


def kind(request):
    if request.query.get("alt") == "media":
        return "download"
    name = request.path.removeprefix("/drive/v3").strip("/")
    return "get" if name.startswith("files/") else {"files": "list"}.get(name, name)


def night(label, drive, settings, *, full=False):
    drive.requests.clear()
    report = sync(settings, full=full)
    if not report.ok:
        raise SystemExit(f"{label} failed: {report.failures}")
    (tally,) = report.sources
    kinds = ", ".join(f"{n:,} {name}" for name, n in Counter(map(kind, drive.requests)).items())
    print(
        f"{label}: {len(drive.requests):,} requests ({kinds}); "
        f"{tally.files_read:,} files read, {tally.removed:,} removed",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    count = parser.parse_args().files
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch, DriveServer() as drive:
        folders = [drive.folder("자료", shared=True)]
        for number in range(count // FILES_PER_FOLDER):
            folders.append(drive.folder(f"폴더 {number}", rng.choice(folders)))
        files = [
            drive.file(f"메모 {number}.txt", rng.choice(folders), f"가상의 메모 {number}")
            for number in range(count)
        ]
        config = Path(scratch, "backscroll.toml")
        connection = drive.connection(drive.write_key(Path(scratch, "key.json")))
        config.write_text(f'{connection}[departments.dev]\nsources = ["drive:{folders[0]}"]\n')
        settings = load_settings(config)

        print(f"{count:,} files in {len(folders):,} folders")
        night("Backfill", drive, settings)
        night("Quiet night", drive, settings)
        *edited, trashed, deleted = rng.sample(files, 7)
        for item in edited:
            drive.change(item, content=f"고친 메모 {item}")
        drive.change(trashed, trashed=True)
        drive.delete(deleted)
        drive.change(folders[-1], name="새 이름")
        night("5 edits, 2 removals, 1 folder renamed", drive, settings)
        night("Weekly full read", drive, settings, full=True)


if __name__ == "__main__":
    main()
