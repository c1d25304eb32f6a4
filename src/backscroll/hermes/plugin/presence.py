"""Which running processes have loaded the plugin, for `doctor`.

Each keeps a file locked for as long as it lives, as Hermes' gateway does. Unlike a process id, a
lock means the same in another container and never outlives a crash.
"""

import fcntl
import hashlib
import json
import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .files import LOADED_FOLDER, PLUGIN_FOLDER, read_state

_PRUNE_AFTER_SECONDS = 60  # a newer file may be about to be locked
_log = logging.getLogger(__name__)


def fingerprint(home: Path) -> str:
    """A digest of what only a restart applies: the plugin's code and the installed settings."""
    digest = hashlib.sha256(json.dumps(read_state(home).get("records")).encode())
    for file in sorted((home / PLUGIN_FOLDER).glob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def announce(home: Path) -> None:
    folder = home / LOADED_FOLDER
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in folder.iterdir():
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > _PRUNE_AFTER_SECONDS and not holder(file):
                    file.unlink()
        seen = str(home.parent.resolve() / home.name)
        record = {"pid": os.getpid(), "fingerprint": fingerprint(home), "folder": seen}
        # Never closed: the lock ends with the process.
        descriptor = os.open(folder / f"{time.time_ns()}.json", os.O_WRONLY | os.O_CREAT, 0o644)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.write(descriptor, json.dumps(record).encode())
    except OSError as error:
        _log.warning("Backscroll could not note that it is loaded: %s.", error.strerror)


def loaded_by(home: Path, pid: object) -> dict[str, Any] | None:
    """What this live process noted when it last loaded the profile's plugin."""
    records = map(holder, sorted((home / LOADED_FOLDER).glob("*.json"), reverse=True))
    return next((record for record in records if record and record.get("pid") == pid), None)


def holder(file: Path) -> dict[str, Any] | None:
    """The record in a file, if a live process has it locked."""
    with suppress(FileNotFoundError, ValueError), file.open("rb") as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            record = json.load(opened)
            return record if isinstance(record, dict) else None
    return None
