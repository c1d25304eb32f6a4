"""A local folder for the connector contract suite.

A file's id is its path, so `shuffle` changes ids: take the live ones from `truth`. Losing access is
an unmounted share, which fails the sync and withdraws nothing. There are no requests to fault.
"""

import itertools
import os


class FolderWorld:
    threaded = False
    connection = ""

    def __init__(self, tmp_path):
        self._mount_point = self.root = tmp_path / "share"
        self._outside = tmp_path / "outside"
        self._numbers = itertools.count(1)
        # A root with nothing at all in it looks unmounted.
        self._permanent = "보관"
        (self.root / self._permanent).mkdir(parents=True)
        self._outside.mkdir()
        self.source = f"folder:{self.root}"
        self.env = {}

    def add(self, text):
        number = next(self._numbers)
        folders = self._folders(self.root)
        path = folders[number % len(folders)] / f"메모 {number}.txt"
        path.write_text(text)
        return path.relative_to(self.root).as_posix()

    def reply(self, root, text):
        raise NotImplementedError("Files have no threads.")

    def edit(self, item, text):
        path = self.root / item
        before = path.stat()
        path.write_text(text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `rsync -t` leaves it

    def delete(self, item):
        (self.root / item).unlink()

    def shuffle(self, rng):
        everything = sorted([*self.root.rglob("*"), *self._outside.rglob("*")])
        movable = [path for path in everything if path != self.root / self._permanent]
        places = [*self._folders(self.root), self._outside]
        number = next(self._numbers)
        if not movable or rng.random() < 0.25:
            (rng.choice(places) / f"폴더 {number}").mkdir()
            return
        path = rng.choice(movable)
        place = rng.choice([place for place in places if not place.is_relative_to(path)])
        path.rename(place / f"옮김 {number}{path.suffix}")

    def truth(self):
        files = self.root.rglob("*.txt")
        return {path.relative_to(self.root).as_posix(): path.read_text() for path in files}

    def set_readable(self, readable):
        place = self._mount_point if readable else self._mount_point.with_name("unmounted")
        self.root = self.root.rename(place)

    def inject(self, faults):
        """A folder makes no requests."""

    def close(self):
        """Nothing runs."""

    def _folders(self, top):
        return [top, *sorted(path for path in top.rglob("*") if path.is_dir())]
