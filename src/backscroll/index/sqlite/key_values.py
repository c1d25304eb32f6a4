"""Small texts as files in a folder of the data folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backscroll.index.scratch import busy


class KeyValueFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def lock(self, name: str, seconds: float) -> Iterator[None]:
        from filelock import FileLock, Timeout  # it loads slowly

        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        try:
            with FileLock(self._folder / name, seconds, mode=0o600):
                yield
        except Timeout:
            raise busy(self._folder) from None

    def get(self, key: str) -> str | None:
        try:
            return (self._folder / key).read_text("utf-8", "replace")
        except FileNotFoundError:
            return None

    def all(self) -> dict[str, str]:
        names = (path.name for path in self._folder.glob("*") if path.suffix != ".tmp")
        return {name: value for name in names if (value := self.get(name))}  # a lock is empty

    def put(self, key: str, value: str) -> None:
        draft = self._folder / f"{key}.tmp"
        draft.touch(0o600)
        with draft.open("w", encoding="utf-8") as file:
            file.write(value)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._folder / key)
