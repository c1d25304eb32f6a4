"""Changing the operator's own files, in the encoding and line endings that they have."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from itertools import product
from pathlib import Path

from backscroll.errors import UsageError
from backscroll.text import decode

_ENCODINGS = ("utf-8", "cp949", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


def new_token() -> str:
    """Letters and digits only, so that a double click selects all of it."""
    return secrets.token_hex(24)


class TextFile:
    """A file that may not exist yet. Edit `text`, then `save`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._saved = self._read()
        try:
            self.text = decode(self._saved)
        except UnicodeDecodeError:
            raise UsageError(f"{path} is in an unknown encoding; save it as UTF-8.") from None
        self.newline = "\r\n" if "\r\n" in self.text else "\n"
        forms = product(("", "\ufeff"), _ENCODINGS)
        self._mark, self._encoding = next(
            (
                (mark, encoding)
                for mark, encoding in forms
                if (mark + self.text).encode(encoding, "replace") == self._saved
            ),
            ("", "utf-8"),
        )

    def append(self, lines: str) -> None:
        unfinished = self.text and not self.text.endswith("\n")
        self.text += (("\n" if unfinished else "") + lines).replace("\n", self.newline)

    def set_variable(self, name: str, value: str) -> None:
        line = re.compile(rf"^([ \t]*(?:export[ \t]+)?{name}[ \t]*=)[^\r\n]*", re.MULTILINE)
        self.text, count = line.subn(lambda found: found[1] + value, self.text)
        if not count:
            self.append(f"{name}={value}\n")

    def save(self, *, private: bool = False) -> None:
        """All at once, since `serve` may be reading it."""
        if self._read() != self._saved:
            raise UsageError(f"{self.path} was changed meanwhile; run this again.")
        try:
            data = (self._mark + self.text).encode(self._encoding)
            _replace(self.path.resolve(), data, private)
        except UnicodeEncodeError:
            raise UsageError(f"{self.path} cannot hold the new names; save it as UTF-8.") from None
        except OSError as error:
            raise UsageError(
                f"{self.path} cannot be written ({error.strerror}); check its folder's owner."
            ) from None
        self._saved = data

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise UsageError(
                f"{self.path} cannot be read ({error.strerror}); check its owner."
            ) from None


def _replace(file: Path, data: bytes, private: bool) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".backscroll-") as folder:
        new = Path(folder, file.name)
        with new.open("wb") as output:
            output.write(data)
            output.flush()
            os.fsync(output.fileno())
        if file.exists():
            old = file.stat()
            new.chmod(old.st_mode)
            with suppress(PermissionError):  # root must leave it to the service's user
                os.chown(new, old.st_uid, old.st_gid)
        if private:
            new.chmod(0o600)
        new.replace(file)
