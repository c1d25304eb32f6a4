"""The data folder's `scratch/`: locked files, which end with the process that holds them."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from backscroll.errors import Busy, StorageError

_JOB = ".lock"
_FOLDER = ".d"


def unwritable(folder: Path, error: OSError) -> StorageError:
    return StorageError(
        f"{folder} cannot be written ({error.strerror}); check its owner and its disk, or set "
        "`data_dir`."
    )


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def busy(folder: Path) -> Busy:
    return Busy(f"Another Backscroll run is writing to {folder}; try again when it ends.")


class Scratch:
    def __init__(self, data_folder: Path) -> None:
        self._data_folder = data_folder
        self._scratch = data_folder / "scratch"

    def job(self, name: str, *, wait: bool) -> AbstractContextManager[Path]:
        return self._hold(name + _JOB, wait=wait)

    @contextmanager
    def _hold(self, name: str, *, wait: bool = True) -> Iterator[Path]:
        """Lock a file and yield it. Without `wait`, raise `Busy` if another has it."""
        path = self._scratch / name
        try:
            while (descriptor := self._lock(path, wait)) is None:
                pass
        except OSError as error:
            raise unwritable(self._data_folder, error) from None
        try:
            yield path
        finally:
            with suppress(OSError):
                path.unlink()
                self._scratch.rmdir()  # unless it is in use
            os.close(descriptor)

    def _lock(self, path: Path, wait: bool) -> int | None:
        """Return the locked descriptor, or None if the file was removed in the meantime."""
        self._data_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self._scratch.mkdir(mode=0o700)
        try:
            descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        except FileNotFoundError:
            if self._scratch.is_symlink():  # to nowhere
                raise
            return None
        locked = False
        try:
            if wait:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            elif not try_lock(descriptor):
                raise busy(self._data_folder)
            with suppress(FileNotFoundError):
                locked = os.path.samestat(os.fstat(descriptor), path.stat())
        finally:
            if not locked:
                os.close(descriptor)
        return descriptor if locked else None

    @contextmanager
    def file(self, kind: str) -> Iterator[Path]:
        """Make an empty file, which `files` lists for as long as this lasts."""
        with self._hold(f"{kind}.{secrets.token_hex(6)}") as path:
            yield path

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Make a private folder. If this process is killed, the next `sweep` removes it."""
        with self.file("files") as claim:
            folder = claim.with_name(claim.name + _FOLDER)
            try:
                folder.mkdir(mode=0o700)
            except OSError as error:
                raise unwritable(self._data_folder, error) from None
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def files(self, kind: str) -> list[Path]:
        """Return the files of a kind whose makers are still running."""
        paths = (path for path in self._entries() if path.name.startswith(f"{kind}."))
        return [path for path in paths if not _remove_if_abandoned(path)]

    def sweep(self) -> None:
        """Remove what killed writers left, which may be unredacted text."""
        for path in self._entries():
            if path.is_dir():
                if path.suffix != _FOLDER or _remove_if_abandoned(path.with_suffix("")):
                    shutil.rmtree(path, ignore_errors=True)
            elif path.suffix != _JOB:  # trying a job's claim could get its taker refused
                _remove_if_abandoned(path)

    def _entries(self) -> list[Path]:
        try:
            return list(self._scratch.iterdir())
        except OSError:
            return []


def _remove_if_abandoned(path: Path) -> bool:
    """Return whether the claim's holder has gone."""
    try:
        with path.open("r+b") as file:
            if abandoned := try_lock(file.fileno()):
                path.unlink()
            return abandoned
    except OSError as error:
        return isinstance(error, FileNotFoundError)
