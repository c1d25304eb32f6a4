"""Generated sharing on a Drive test server, and an oracle of who may open what.

The oracle walks the folders as Google's guide to sharing describes. It uses neither the server's
permission entries nor any of Backscroll's code.
"""

import time

from tests.support.drive_state import DOC, FOLDER, Share


def may_open(drive, email, item, now=None):
    """Whether this person could find and open the file, without having been sent its link."""
    now = now or time.time()
    lineage = list(drive.lineage(item))
    top = lineage[-1]
    if top.members_only and not any(_applies(drive, one, email, now) for one in top.shares):
        return False
    cut_off = False
    for entry in lineage:
        for share in entry.shares:
            passes = not cut_off or (entry.is_drive and share.role == "organizer")
            if passes and _applies(drive, share, email, now):
                return True
        cut_off |= entry.limited or entry.closed
    return False


def _applies(drive, share, email, now):
    if share.deleted or share.by_link or share.role == "publishedReader":
        return False
    if share.expires is not None and share.expires <= now:
        return False
    if share.type == "group":
        return _in_group(drive, share.address.lower(), email)
    if share.type == "domain":
        return email.endswith("@" + share.address.lower())
    return share.type == "anyone" or share.address.lower() == email


def _in_group(drive, group, email):
    return any(
        member == email or _in_group(drive, member, email) for member in drive.groups.get(group, ())
    )


class GeneratedSharing:
    """A folder or a shared drive of files, shared at random with `emails` and their groups.

    `text(number)` gives each file's content. The account may read groups if the connection has
    `groups_subject = ADMIN`.
    """

    ADMIN = "admin@example.com"

    def __init__(self, drive, emails, rng, *, files, text, in_shared_drive=False):
        self.drive, self.emails, self._rng = drive, list(emails), rng
        drive.directory_readers.add(self.ADMIN)
        self.groups = []
        for _ in range(max(3, len(self.emails) // 20)):
            group = f"team{len(drive.groups)}@example.com"
            members = rng.sample(self.emails, rng.randint(1, min(40, len(self.emails) // 2)))
            nested = rng.sample(self.groups, 1) if self.groups and rng.random() < 0.3 else []
            drive.groups[group] = {*members, *nested}
            self.groups.append(group)
        if in_shared_drive:
            self.above = self.root = drive.shared_drive("공유 드라이브")
            drive.share(self.root, Share("user", rng.choice(self.emails), "organizer"))
        else:
            self.above = drive.folder("내 드라이브")  # which the account cannot see
            self.root = drive.folder("자료", self.above, shared=True)
        drive.share(self.above, Share("group", rng.choice(self.groups)))
        self.folders, self.files = [self.root], []
        for number in range(max(4, files // 25)):
            limited = rng.random() < 0.25  # the account is let in
            parent = rng.choice(self.folders)
            folder = drive.folder(f"폴더 {number}", parent, limited=limited, shared=limited)
            drive.share(folder, *(self._share() for _ in range(rng.randint(0, 3))))
            self.folders.append(folder)
        for number in range(files):
            name, kind = (f"{number}.txt", "text/plain") if number % 4 else (f"문서 {number}", DOC)
            file = drive.file(name, rng.choice(self.folders), text(number), kind)
            if rng.random() < 0.2:
                drive.share(file, self._share())
            self.files.append(file)

    def readable(self, email, now=None):
        return {file for file in self.files if may_open(self.drive, email, file, now)}

    def change(self):
        """Make one change to who may open what, and none to any text."""
        drive, rng = self.drive, self._rng
        item = rng.choice(rng.choice([self.files, self.folders, [self.above, self.root]]))
        entry = drive.entries[item]
        action = rng.choice(["share", "unshare", "unshare", "group", "limit", "move"])
        inner = item not in (self.above, self.root)
        if action == "unshare" and entry.shares:
            drive.unshare(item, rng.choice(entry.shares))
        elif action == "group":
            drive.groups[rng.choice(self.groups)] ^= {rng.choice(self.emails)}
        elif action == "limit" and inner and entry.mime_type == FOLDER:
            drive.change(item, limited=not entry.limited, shared=True)
        elif action == "move" and inner and entry.mime_type != DOC:  # which would be exported again
            places = [one for one in self.folders if entry not in drive.lineage(one)]
            drive.change(item, parent=rng.choice(places))
        elif entry.is_drive:  # whose members are users and groups
            drive.share(item, Share("user", rng.choice(self.emails)))
        else:
            drive.share(item, self._share())

    def _share(self):
        rng = self._rng
        kind = rng.choices(["user", "group", "domain", "anyone"], [8, 8, 2, 1])[0]
        role = rng.choices(["reader", "commenter", "writer", "publishedReader"], [6, 2, 4, 1])[0]
        if kind in ("domain", "anyone"):
            domain = rng.choice(self.emails).partition("@")[2] if kind == "domain" else ""
            return Share(kind, domain, role, by_link=rng.random() < 0.7)
        address = rng.choice(self.emails if kind == "user" else self.groups)
        expires = int(time.time()) + rng.choice([-3600, 7200]) if rng.random() < 0.2 else None
        return Share(kind, rng.choice([address, address.title()]), role, expires)
