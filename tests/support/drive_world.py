"""A shared Drive folder for the connector contract suite."""

import itertools

from tests.support.drive import DriveServer
from tests.support.drive_state import DOC, FOLDER


class DriveWorld:
    threaded = False

    def __init__(self, tmp_path):
        self.server = drive = DriveServer()
        drive.page_size = 3
        self.root = drive.folder("자료", shared=True)
        # Items move to a folder that we can see and to one that we cannot.
        self._outside = [drive.folder("다른 팀", shared=True), drive.folder("개인")]
        self._numbers = itertools.count(1)
        key = drive.write_key(tmp_path / "drive-key.json")
        self.source = f"drive:{self.root}"
        self.connection = drive.connection(key, timeout_seconds=1, retries=2)
        self.env = {}

    def add(self, text):
        number = next(self._numbers)
        folders = [self.root, *(e.id for e in self._live() if e.mime_type == FOLDER)]
        parent = folders[number % len(folders)]
        if number % 3:
            key = f"0-key{number}" if number % 2 else ""
            return self.server.file(f"메모 {number}.txt", parent, text, resource_key=key)
        return self.server.file(f"문서 {number}", parent, text, DOC)

    def reply(self, root, text):
        raise NotImplementedError("Files have no threads.")

    def edit(self, item, text):
        self.server.change(item, content=text)

    def delete(self, item):
        self.server.delete(item)

    def shuffle(self, rng):
        drive = self.server
        fixed = [self.root, *self._outside]
        movable = [entry for entry in drive.entries.values() if entry.id not in fixed]
        folders = [entry for entry in movable if entry.mime_type == FOLDER]
        places = [self.root, *fixed, *(folder.id for folder in folders)]
        action = rng.choice(["folder", "move", "move", "move", "rename", "hide", "restore", "drop"])
        if action == "folder" or not movable:
            drive.folder(f"폴더 {next(self._numbers)}", rng.choice(places))
            return
        entry = rng.choice(folders if folders and rng.random() < 0.5 else movable)
        if action == "move":
            free = [place for place in places if entry not in drive.lineage(place)]
            drive.change(entry.id, parent=rng.choice(free))
        elif action == "rename":
            drive.change(entry.id, name=f"새 {entry.name}"[-40:])
        elif action == "hide":
            drive.change(entry.id, **{rng.choice(["trashed", "closed"]): True})
        elif action == "restore":
            hidden = rng.choice([e for e in movable if e.trashed or e.closed] or [entry])
            drive.change(hidden.id, trashed=False, closed=False)
        elif rng.random() < 0.5:
            drive.delete(entry.id)
        else:
            drive.change_epoch += 1

    def truth(self):
        return {e.id: e.content.decode() for e in self._live() if e.mime_type != FOLDER}

    def set_readable(self, readable):
        self.server.change(self.root, shared=readable)

    def inject(self, faults):
        self.server.inject(faults)

    def close(self):
        self.server.close()

    def _live(self):
        return [
            entry
            for entry in self.server.below(self.root)
            if not any(above.trashed or above.closed for above in self.server.lineage(entry.id))
        ]
