"""Import real chat, written as a Slack export, at a tenth of its size and whole.

    scripts/bench slack_import [--chat FOLDER]

Each import is a `backscroll import` process of its own, without embedding, start-up included.
"""

import argparse
import gzip
import json
import sys
import tempfile
import zipfile
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

from benchmarks.measuring import print_table, run_backscroll

CHAT = Path(__file__).resolve().parents[2] / "shared" / "data" / "chat"
TARGET_PER_SECOND = 8_000
TARGET_PEAK_MB = 250
CONFIG = '[departments.chat]\nsources = ["slack:*"]\n'


def chat_rows(folder: Path, share: int):
    """The first 1/`share` of each channel."""
    for path in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as file:
            lines = file.readlines()
        yield from map(json.loads, lines[: len(lines) // share])


def slack_message(row: dict, ts: str) -> dict:
    """With the profile and the blocks that Slack repeats in each message, which cost parsing."""
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": row["text"]}]}
    return {
        "type": "message",
        "user": "U" + row["author"].upper(),
        "ts": ts,
        "text": row["text"].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"),
        "team": "T00000001",
        "user_profile": {"name": row["author"], "real_name": row["author"], "display_name": ""},
        "blocks": [{"type": "rich_text", "block_id": "b1", "elements": [section]}],
    }


def write_export(folder: Path, share: int, path: Path) -> int:
    """Labelled conversations become threads. Returns the number of messages."""
    days, in_second, roots, authors = defaultdict(list), Counter(), {}, set()
    for row in chat_rows(folder, share):
        second = int(datetime.fromisoformat(row["ts"]).timestamp())
        in_second[row["channel"], second] += 1
        message = slack_message(row, f"{second}.{in_second[row['channel'], second]:06}")
        if row.get("conversation") is not None:
            thread = row["channel"], row["conversation"]
            message["thread_ts"] = roots.setdefault(thread, message["ts"])
        days[row["channel"], row["ts"][:10]].append(message)
        authors.add(row["author"])
    names = sorted({channel for channel, _ in days})
    files = {
        "channels.json": [{"id": f"C{n:08}", "name": name} for n, name in enumerate(names)],
        "users.json": [{"id": "U" + name.upper(), "name": name} for name in sorted(authors)],
    } | {f"{channel}/{day}.json": messages for (channel, day), messages in days.items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, json.dumps(content, indent=4))
    return in_second.total()


def measure(chat: Path, share: int, scratch: Path) -> list[str]:
    export = scratch / "export.zip"
    messages = write_export(chat, share, export)
    (scratch / "backscroll.toml").write_text(CONFIG)
    run = run_backscroll(scratch / "backscroll.toml", "import", export, "--json")
    report = json.loads(run.output)
    if report["stored"] + sum(report["skipped"].values()) != messages:
        sys.exit(f"the import did not account for {messages} messages: {report}")
    figures = (messages, report["stored"], messages / run.seconds, messages / run.cpu_seconds)
    return [f"{figure:,.0f}" for figure in (*figures, run.peak_mb)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chat", type=Path, default=CHAT, help="a folder of *.jsonl.gz chat logs")
    chat = parser.parse_args().chat
    if not any(chat.glob("*.jsonl.gz")):
        sys.exit(f"there are no chat logs in {chat}; name their folder with --chat")
    rows = []
    for share in (10, 1):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(measure(chat, share, Path(scratch)))
    print_table(("Messages", "Stored", "A second", "A CPU second", "Peak MB"), rows)
    print(f"Target: {TARGET_PER_SECOND:,} messages a second, in under {TARGET_PEAK_MB} MB.")


if __name__ == "__main__":
    main()
