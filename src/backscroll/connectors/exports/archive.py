"""A zip, a folder or a lone file, seen alike as named members that can be streamed."""

import lzma
import os
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from backscroll.errors import BackscrollError, UsageError
from backscroll.records import Failure
from backscroll.text import clean, decode

MAX_FILES = 500_000
MAX_ZIP_INDEX_BYTES = 100 * 2**20
MAX_EXPANSION = 200  # real exports expand some 5 to 30 times
FREELY_EXPANDED_BYTES = 100 * 2**20
MAX_WRAPPING = 4  # folders above an export's own files, Enterprise Grid's `teams/NAME` included
UPLOADS_FOLDER = "data/"  # where Mattermost puts attachments, beside the JSONL

EXPECTED = (
    "expected a Slack workspace export (a zip or folder with channels.json) or a Mattermost bulk"
    " export (a JSONL file that starts with a version line, or a zip or folder with one)"
)
_READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1


class Damaged(BackscrollError):
    """A member could not be read. The message never quotes its content."""


class Archive:
    """Only listed members can be opened, so no path inside an export leads out of it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.members: dict[str, zipfile.ZipInfo | str] = {}  # by NFC name, with `/`
        self.failures: list[Failure] = []  # what could not be listed
        self.lone_file: str | None = None  # the member that was named, if it is no zip or folder
        self._zip: zipfile.ZipFile | None = None

    def size_bytes(self, name: str) -> int | None:
        member = self.members[name]
        if isinstance(member, zipfile.ZipInfo):
            return member.file_size
        with suppress(OSError):
            return Path(member).stat().st_size
        return None

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """Raises `Damaged`, also for a fault met while reading."""
        member = self.members[name]
        try:
            if isinstance(member, str):
                stream: IO[bytes] = os.fdopen(os.open(member, os.O_RDONLY | os.O_NOFOLLOW), "rb")
            else:
                assert self._zip is not None
                stream = self._zip.open(member)
            with stream:
                yield stream
        except _READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or "damaged in the zip"
            raise Damaged(f"it cannot be read ({cause}); copy or export it again") from None

    def copy(self, name: str, out: IO[bytes]) -> None:
        with self.open(name) as stream:
            shutil.copyfileobj(stream, out)

    def close(self) -> None:
        if self._zip:
            self._zip.close()

    def _add(self, name: str, member: zipfile.ZipInfo | str) -> None:
        parts = [
            part for part in clean(name).replace("\\", "/").split("/") if part not in ("", ".")
        ]
        if parts and "__MACOSX" not in parts and not parts[-1].startswith("._"):
            self.members["/".join(parts)] = member
        self._check_count(len(self.members))

    def _check_count(self, files: int) -> None:
        if files > MAX_FILES:
            raise UsageError(
                f"{self.path} holds more than the limit of {MAX_FILES:,} files;"
                " export a shorter period at a time"
            )

    def add_zip(self) -> None:
        files, index_bytes = _zip_index_size(self.path)
        self._check_count(MAX_FILES + 1 if index_bytes > MAX_ZIP_INDEX_BYTES else files)
        self._zip = zipfile.ZipFile(self.path)
        entries = self._zip.infolist()
        allowed_bytes = max(self.path.stat().st_size * MAX_EXPANSION, FREELY_EXPANDED_BYTES)
        if sum(entry.file_size for entry in entries) > allowed_bytes:
            raise UsageError(
                f"{self.path} expands past the limit of {MAX_EXPANSION} times its size;"
                " if you trust it, unpack it and import the folder"
            )
        for entry in entries:
            if entry.flag_bits & _ENCRYPTED_FLAG:
                raise UsageError(f"{self.path} has a password; unpack it and import the folder")
            name = entry.filename
            if not name.endswith(("/", "\\")):
                self._add(name if entry.flag_bits & _UTF8_FLAG else redecode(name), entry)

    def add_folder(self, folder: Path, prefix: str = "") -> None:
        waiting = [(str(folder), prefix)]
        while waiting:
            path, prefix = waiting.pop()
            try:
                with os.scandir(path) as entries:
                    for entry in entries:
                        name = prefix + _decoded(os.fsencode(entry.name), entry.name)
                        if entry.is_dir(follow_symlinks=False):
                            waiting.append((entry.path, name + "/"))
                        elif entry.is_file(follow_symlinks=False):
                            self._add(name, entry.path)
                        else:
                            reason = "links and special files are not read; copy the real file in"
                            self.failures.append(Failure(clean(name), reason))
            except OSError as error:
                reason = f"the folder cannot be listed ({error.strerror}); check its permissions"
                self.failures.append(Failure(clean(prefix) or path, reason))

    def add_lone_file(self) -> None:
        self.lone_file = clean(self.path.name)
        self.members[self.lone_file] = str(self.path.resolve())
        uploads = self.path.parent / UPLOADS_FOLDER
        if uploads.is_dir() and not uploads.is_symlink():
            self.add_folder(uploads, UPLOADS_FOLDER)
            self.failures.clear()  # the folder may have nothing to do with the export


def open_archive(path: Path) -> Archive:
    archive = Archive(path)
    try:
        if path.is_dir():
            archive.add_folder(path)
        elif not path.is_file():
            raise UsageError(f"there is no file or folder {path}; {EXPECTED}")
        elif _starts_like_zip(path):
            archive.add_zip()
        else:
            archive.add_lone_file()
    except (*_READ_ERRORS, ValueError, struct.error) as error:
        archive.close()
        cause = getattr(error, "strerror", None) or "the zip is damaged or incomplete"
        raise UsageError(f"{path} cannot be read ({cause}); copy or download it again") from None
    except UsageError:
        archive.close()
        raise
    return archive


def redecode(name: str) -> str:
    """Undo the reading of a name as CP437. Slack writes UTF-8, and Korean Windows CP949."""
    try:
        return name if name.isascii() else _decoded(name.encode("cp437"), name)
    except UnicodeEncodeError:
        return name


def _decoded(name: bytes, fallback: str) -> str:
    try:
        return decode(name)
    except UnicodeDecodeError:
        return fallback


def _starts_like_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _zip_index_size(path: Path) -> tuple[int, int]:
    """Entries and bytes of the zip's index, from its end record: `zipfile` would load it all."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 66_000, 0))
        tail = file.read()
    end = tail.rindex(b"PK\x05\x06")
    if end >= 76 and tail.startswith(b"PK\x06\x06", end - 76):
        return struct.unpack_from("<QQ", tail, end - 76 + 32)
    return struct.unpack_from("<HI", tail, end + 10)
