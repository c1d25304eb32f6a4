"""A deployment that reads one folder of a Drive test server."""

import json


class DriveSite:
    def __init__(self, deploy, drive, tmp_path):
        self.drive = drive
        self.root = drive.folder("자료", shared=True)
        self.outside = drive.folder("다른 팀", shared=True)
        self.key = drive.write_key(tmp_path / "drive-key.json")
        self.site = deploy("")
        self.configure()

    def configure(self, source=None, *, exclude=(), **connection):
        department = (
            f'[departments.dev]\nsources = ["drive:{source or self.root}"]\n'
            f"exclude = {json.dumps(list(exclude), ensure_ascii=False)}\n"
        )
        self.site.configure(self.drive.connection(self.key, **connection) + department)

    def run(self, *, full=False):
        """One sync's report. The server's `requests` and `downloads` are then this sync's."""
        self.drive.requests.clear()
        self.drive.downloads.clear()
        return self.site.sync(full=full)

    def sync(self, *, full=False):
        """What is stored after a sync that must succeed."""
        report = self.run(full=full)
        assert report.ok, report.failures
        return self.files()

    def files(self):
        return {item: text for item, text in self.site.files("dev").items() if text}

    def hits(self, query):
        return self.site.search(query, "dev")["hits"]

    def listed(self):
        """What `status` says of files that could not be read."""
        return json.dumps(self.site.status()["departments"]["dev"], ensure_ascii=False)
