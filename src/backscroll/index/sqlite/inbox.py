"""An inbox as a scratch file, to which the other writers append."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from backscroll.index.scratch import Scratch, unwritable


class FileInbox:
    def __init__(self, scratch: Scratch, kind: str, path: Path) -> None:
        self._scratch = scratch
        self._kind = kind
        self._path = path

    def take(self) -> list[str]:
        """A kill may have cut a note short."""
        with self._path.open("r+b") as inbox:
            if notes := inbox.read().decode(errors="replace").splitlines():
                inbox.truncate(0)
        return notes

    def send(self, note: Callable[[], str]) -> None:
        others = [path for path in self._scratch.files(self._kind) if path != self._path]
        line = f"\n{note()}".encode() if others else b""
        for path in others:
            try:
                with suppress(FileNotFoundError), path.open("r+b") as inbox:
                    inbox.seek(0, 2)
                    inbox.write(line)
            except OSError as error:
                raise unwritable(path.parent, error) from None
