"""Whether a folder is on a file system where SQLite's write-ahead log is unsafe."""

import re
from pathlib import Path

MOUNT_TABLE = Path("/proc/self/mountinfo")
_SHARED = re.compile(r"virtiofs|9p|fuse.*|fakeowner|nfs.*|cifs|smb.*|vboxsf|prl_fs|drvfs|ceph")


def shared_file_system(folder: Path) -> str | None:
    """The type of the Docker-shared or network file system that holds `folder`, if it is one."""
    try:
        table = MOUNT_TABLE.read_text(errors="surrogateescape")
    except OSError:
        return None
    # This runs whenever a data file is opened, and most machines have no such mount at all.
    if not any(map(_SHARED.fullmatch, set(re.findall(r" - (\S+)", table)))):
        return None
    folder = folder.resolve()
    depth, kind = -1, ""
    for mount in table.splitlines():
        head, _, tail = mount.partition(" - ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), head.split()[4]))
        if folder.is_relative_to(point) and len(point.parts) >= depth:
            depth, kind = len(point.parts), tail.split()[0]
    return kind if _SHARED.fullmatch(kind) else None
