"""What `doctor` checks of the data folder, in either store."""

import os
import shutil
from pathlib import Path

from backscroll.errors import UsageError
from backscroll.findings import Finding

SUBJECT = "data folder"
LEAST_FREE_BYTES = 200_000_000


def writable_ancestor(folder: Path) -> Path:
    """Return the folder, or if it is yet to be made, the nearest one above it."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"{folder} cannot be written; check its owner, or set `data_dir`.")
    return nearest


def free_space(folder: Path, ample_bytes: int = 0) -> Finding:
    free = shutil.disk_usage(writable_ancestor(folder)).free
    room = f"{folder} has {free / 1e9:,.1f} GB free"
    if free < LEAST_FREE_BYTES:
        return Finding("failed", SUBJECT, f"{room}; free some space, or move `data_dir`.")
    if free < ample_bytes:
        return Finding("warning", SUBJECT, f"{room}, little for a reindex or a backup; free more.")
    return Finding("ok", SUBJECT, room)
