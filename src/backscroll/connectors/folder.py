"""`folder:` sources: a NAS share or a checkout, listed in full on every read.

No symbolic link is followed. What one points to inside the root is read under its real path,
where `exclude` can see it, and what lies outside is not the source's.
"""

import hashlib
import os
import posixpath
import shutil
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from backscroll.config import DriveConnection, Settings
from backscroll.connectors import Context
from backscroll.connectors.protocol import Inventory
from backscroll.errors import BackscrollError, Unreadable, UsageError
from backscroll.records import Checkpoint, Failure, File, ListedFiles, Notice, Record, Source
from backscroll.text import clean

_LITTER_NAMES = frozenset(
    {
        *(".git", ".hg", ".svn", "lost+found"),
        *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", ".@__thumb"),
        *(".snapshot", ".zfs", ".recycle", "$recycle.bin", "system volume information"),
        *(".ds_store", ".appledouble", ".trash", ".trashes", ".spotlight-v100", ".fseventsd"),
        *("__macosx", "thumbs.db", "desktop.ini"),
    }
)
_LITTER_PREFIXES = ("._", "~$", ".~lock.", ".trash-")
_MOUNTS_KEY = "mounts"

_Identity = tuple[int, int]  # device and inode: the same through a hard link or a bind mount


class _Entry(NamedTuple):
    names: tuple[str, ...] = ()  # as on disk, from the root down
    id: str = ""
    path: str = ""


class FolderConnector:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def resolve(self, path: str) -> list[Source]:
        name = posixpath.normpath(clean(path))
        return [Source("folder", name, name, _legible(self._root(name).name) or name)]

    def read(self, source: Source, inventory: Inventory, *, full: bool) -> Iterator[Record]:
        root = self._root(source.id)
        if root == self._settings.data_path.resolve():
            raise UsageError(f"folder:{source.name} is Backscroll's data folder; move `data_dir`.")
        return _Walk(source, root, self._own_files(), inventory).records()

    def available(self) -> list[Source]:
        return []

    def check(self) -> str:
        return f"user {os.geteuid()} of this machine"

    def close(self) -> None:
        """Nothing stays open between records."""

    def _root(self, name: str) -> Path:
        try:
            root = _as_on_disk(self._settings.path(name)).resolve()
            os.scandir(root).close()
        except (OSError, RuntimeError) as error:  # a link loop is the latter before Python 3.13
            raise _unreadable_root(name, error) from None
        return root

    def _own_files(self) -> set[_Identity]:
        settings = self._settings
        paths = [settings.data_path, settings.file, settings.path(".env")]
        for connection in settings.connections.values():
            if isinstance(connection, DriveConnection):
                paths.append(settings.path(connection.credentials_file))
        identities = set()
        for path in paths:
            with suppress(OSError):
                identities.add(_identity(path.stat()))
        return identities


def connect(context: Context) -> FolderConnector:
    return FolderConnector(context.settings)


class _Walk:
    """One listing of one root."""

    def __init__(
        self, source: Source, root: Path, own_files: set[_Identity], inventory: Inventory
    ) -> None:
        self._source = source
        self._root = root
        self._own_files = own_files
        self._stored = [file.id for file in inventory.files()]
        self._earlier_mounts = set(inventory.checkpoint(_MOUNTS_KEY) or ())
        self._mounts: set[str] = set()
        self._listed: set[str] = set()
        self._waiting = [_Entry()]
        self._links = 0

    def records(self) -> Iterator[Record]:
        while self._waiting:
            yield from self._visit(self._waiting.pop())
        if self._links:
            yield Notice(f"Symbolic links are not followed; this folder has {self._links:,}.")
        yield Checkpoint(sorted(self._mounts) or None, _MOUNTS_KEY)
        yield ListedFiles(frozenset(self._listed))

    def _visit(self, folder: _Entry) -> list[Record]:
        records: list[Record] = []
        try:
            with _opened(self._root, folder.names, os.O_DIRECTORY) as descriptor:
                device = os.fstat(descriptor).st_dev
                found = os.listdir(descriptor)  # noqa: PTH208 (a descriptor is no path)
                names = sorted(name for name in found if not _is_litter(name))
                for entry in _entries(folder, names):
                    records += self._examine(entry, descriptor, device)
        except OSError as error:
            if not folder.names:
                raise _unreadable_root(self._source.name, error) from None
            return [self._keep(folder, _cannot_be_read(error))]
        if names:
            return records
        if not folder.names and self._stored:
            raise BackscrollError(
                f"folder:{self._source.name} is empty, so nothing was removed; mount it, or use "
                "`backscroll forget` if it really was emptied."
            )
        if folder.id in self._mounts | self._earlier_mounts and self._stored_at(folder):
            reason = "This mount point is empty; mount it, or delete it if it really was emptied."
            return [self._keep(folder, reason)]
        return []

    def _examine(self, entry: _Entry, folder_descriptor: int, device: int) -> Iterator[Record]:
        name = entry.names[-1]
        try:
            status = os.stat(name, dir_fd=folder_descriptor, follow_symlinks=False)
        except OSError as error:  # even a vanished one: its share may just have dropped
            yield self._keep(entry, _cannot_be_read(error))
            return
        if _identity(status) in self._own_files:
            return
        if stat.S_ISLNK(status.st_mode):
            self._links += 1
        elif stat.S_ISDIR(status.st_mode):
            if status.st_dev != device:
                self._mounts.add(entry.id)
            self._waiting.append(entry)
        elif stat.S_ISREG(status.st_mode):
            self._listed.add(entry.id)
            # Copying tools restore mtime, but not ctime; joining a group changes neither.
            readable = os.access(name, os.R_OK, dir_fd=folder_descriptor)
            yield File(
                id=entry.id,
                path=entry.path,
                fingerprint=f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{readable:d}",
                time_ms=status.st_mtime_ns // 1_000_000,
                download=partial(self._download, entry),
                size_bytes=status.st_size,
            )

    def _download(self, entry: _Entry, out: IO[bytes]) -> None:
        try:
            # Without O_NONBLOCK, a pipe that took the file's place would hang the run.
            with _opened(self._root, entry.names, os.O_NONBLOCK) as descriptor:
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode) or _identity(status) in self._own_files:
                    raise BackscrollError("It was replaced while being read; sync again.")
                with open(descriptor, "rb", closefd=False) as content:
                    shutil.copyfileobj(content, out)
        except PermissionError:
            raise Unreadable("forbidden", "Backscroll's user may not read it") from None
        except OSError as error:
            raise BackscrollError(_cannot_be_read(error)) from None

    def _keep(self, entry: _Entry, reason: str) -> Failure:
        """Whatever is known at or below `entry` stays as it is."""
        self._listed.update(self._stored_at(entry))
        self._mounts.update(mount for mount in self._earlier_mounts if _is_at(mount, entry))
        return Failure(entry.path, reason)

    def _stored_at(self, entry: _Entry) -> list[str]:
        return [file_id for file_id in self._stored if _is_at(file_id, entry)]


@contextmanager
def _opened(root: Path, names: tuple[str, ...], flags: int) -> Iterator[int]:
    """Descend one name at a time, so that a link put there since the listing is refused."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for depth, name in enumerate(names, 1):
            kind = flags if depth == len(names) else os.O_DIRECTORY
            child = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | kind, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = child
        yield descriptor
    finally:
        os.close(descriptor)


def _entries(folder: _Entry, names: list[str]) -> Iterator[_Entry]:
    """Names that read alike share a path, for `exclude`, and differ in id."""
    legible = {name: _legible(name) for name in names}
    counts = Counter(legible.values())
    for name, shown in legible.items():
        unique = shown
        if counts[shown] > 1 and name != shown:
            unique += "~" + hashlib.sha256(os.fsencode(name)).hexdigest()[:12]
        yield _Entry(
            (*folder.names, name),
            posixpath.join(folder.id, unique),
            posixpath.join(folder.path, shown),
        )


def _legible(name: str) -> str:
    raw = os.fsencode(name)
    for encoding in ("utf-8", "cp949"):
        with suppress(UnicodeDecodeError):
            return clean(raw.decode(encoding)) or ascii(name)
    return clean(raw.decode("utf-8", "backslashreplace"))


def _as_on_disk(path: Path) -> Path:
    """The configuration is NFC, but a folder that came from a Mac or from Windows may not be."""
    if path.exists() or path == path.parent:
        return path
    parent = _as_on_disk(path.parent)
    alike = (other for other in sorted(parent.iterdir()) if _legible(other.name) == path.name)
    return next(alike, parent / path.name)


def _is_litter(name: str) -> bool:
    name = name.lower()
    return name in _LITTER_NAMES or name.startswith(_LITTER_PREFIXES)


def _is_at(item_id: str, entry: _Entry) -> bool:
    return item_id == entry.id or item_id.startswith(entry.id + "/")


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino


def _cannot_be_read(error: OSError) -> str:
    return f"It cannot be read ({error.strerror}); check its permissions and mount, and sync again."


def _unreadable_root(name: str, error: Exception) -> BackscrollError:
    cause = error.strerror if isinstance(error, OSError) else "its links form a loop"
    return BackscrollError(
        f"folder:{name} cannot be read ({cause}), so nothing was removed; check its path, mount "
        "and permissions, or use `backscroll forget` if it really is gone."
    )
