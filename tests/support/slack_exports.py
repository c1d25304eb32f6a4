"""Exports written as Slack, Mattermost and zip programs write them. The content is fictional."""

import json
import zipfile
from collections import defaultdict
from datetime import UTC, datetime

USERS = [{"id": "UMINA", "name": "mina", "profile": {"real_name": "김민아"}}]


def said(ts, text, **fields):
    return {"type": "message", "user": "UMINA", "ts": ts, "text": text} | fields


def day_of(ts):
    return f"{datetime.fromtimestamp(int(ts.partition('.')[0]), UTC):%Y-%m-%d}"


def slack_files(channels, *, users=USERS, ids=None):
    """An export's files by name, from each public channel's name and messages."""
    ids = ids or {name: f"C{number:08}" for number, name in enumerate(channels, start=1)}
    files = defaultdict(list)
    for name, messages in channels.items():
        for message in messages:
            files[f"{name}/{day_of(message['ts'])}.json"].append(message)
    listed = [{"id": ids[name], "name": name} for name in channels]
    return {"channels.json": listed, "users.json": users, **files}


def workspace_files(server):
    """The export of a `SlackServer` as it stands."""
    channels = {
        name: [server.shown(channel, ts) for ts in sorted(channel.messages)]
        for name, channel in server.channels.items()
    }
    ids = {name: channel.id for name, channel in server.channels.items()}
    return slack_files(channels, users=list(server.users.values()), ids=ids)


def jsonl(entries):
    return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)


def as_bytes(content):
    if not isinstance(content, str | bytes):
        content = json.dumps(content, ensure_ascii=False, indent=4)
    return content.encode() if isinstance(content, str) else content


def write_folder(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(as_bytes(content))
    return path


def write_zip(path, files, *, unflagged=None):
    """With an encoding in `unflagged`, names are written in it without the UTF-8 flag."""

    class Entry(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(unflagged), self.flag_bits

    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            entry = (Entry if unflagged else zipfile.ZipInfo)(name)
            archive.writestr(entry, as_bytes(content), zipfile.ZIP_DEFLATED)
    return path
