"""The sample's transcript, which is easy to read and edit, to the Slack export that is imported."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any
from zipfile import ZipFile

_SATURDAY = 5


def write_export(transcript: str, zone: tzinfo, target: Path) -> None:
    files: dict[str, list[dict[str, Any]]] = defaultdict(list)
    channel = root_ts = ""
    for line in transcript.splitlines():
        if line.startswith("@"):
            _, username, name = line.split(maxsplit=2)
            user = {"id": f"U{username.upper()}", "name": username, "profile": {"real_name": name}}
            files["users.json"].append(user)
        elif line.startswith("#"):
            channel, channels = line[2:], files["channels.json"]
            channels.append({"id": f"C0SAMPLE{len(channels) + 1}", "name": channel})
        elif line and not line.startswith(";"):
            dates, clock, username, text = line.split(maxsplit=3)
            for day in _days(dates):
                moment = datetime.fromisoformat(f"{day} {clock}").replace(tzinfo=zone)
                message = {
                    "type": "message",
                    "ts": f"{moment.timestamp():.6f}",
                    "user": f"U{username.upper()}",
                    "text": text.replace("{date}", f"{day:%Y%m%d}"),
                }
                if line.startswith(" "):
                    message["thread_ts"] = root_ts
                else:
                    root_ts = message["ts"]
                files[f"{channel}/{day}.json"].append(message)
    with ZipFile(target, "w") as archive:
        for name, items in files.items():
            archive.writestr(name, json.dumps(items))


def _days(dates: str) -> Iterator[date]:
    first, _, last = dates.partition("..")
    day = date.fromisoformat(first)
    yield day
    while last and (day := day + timedelta(days=1)) <= date.fromisoformat(last):
        if day.weekday() < _SATURDAY:
            yield day
