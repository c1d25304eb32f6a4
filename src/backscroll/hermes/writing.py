"""Writing into one profile: inside it only, atomically, with backups, and as its owner."""

import contextlib
import os
import shutil
import stat
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from backscroll.errors import UsageError
from backscroll.hermes.plugin.files import ENV_FILE, NAME

BACKUP_FOLDER = Path(NAME, "backups")


class ProfileWriter:
    """Paths are relative to the profile's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._owner = folder.stat()

    def check_inside(self, path: Path) -> None:
        if not (self.folder / path).resolve().is_relative_to(self.folder.resolve()):
            raise UsageError(
                f"{self.folder / path} is behind a link that leaves the profile, and other "
                "profiles may share it; replace the link with a copy."
            )

    def back_up(self, texts: dict[Path, str]) -> Path:
        backup = BACKUP_FOLDER / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
        for path, text in texts.items():
            self.write(backup / path, text, private=True)
        return self.folder / backup

    def write(self, path: Path, text: str, *, private: bool = False) -> None:
        file = (self.folder / path).resolve()
        self._make_folder(file.parent)
        previous = file.stat() if file.exists() else None
        mode = stat.S_IMODE(previous.st_mode) if previous else 0o644
        descriptor, temporary = tempfile.mkstemp(dir=file.parent, prefix=f".{NAME}-")
        try:
            with os.fdopen(descriptor, "wb") as output:
                output.write(text.encode())
                output.flush()
                os.fsync(descriptor)
            _give(Path(temporary), previous or self._owner)
            Path(temporary).chmod(0o600 if private or path == ENV_FILE else mode)
            Path(temporary).replace(file)
        finally:
            Path(temporary).unlink(missing_ok=True)

    def remove(self, path: Path) -> None:
        """Remove a file, and the folders that this leaves empty, below the profile's own."""
        file = self.folder / path
        file.unlink(missing_ok=True)
        if file.suffix == ".py":
            shutil.rmtree(file.parent / "__pycache__", ignore_errors=True)
        with contextlib.suppress(OSError):
            for parent in path.parents[:-2]:
                (self.folder / parent).rmdir()

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir()
            _give(folder, self._owner)


def _give(path: Path, owner: os.stat_result) -> None:
    """Hermes must still be able to read what root wrote for it."""
    if path.stat().st_uid != owner.st_uid:
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
    elif path.stat().st_gid != owner.st_gid:
        with contextlib.suppress(PermissionError):
            os.chown(path, -1, owner.st_gid, follow_symlinks=False)
