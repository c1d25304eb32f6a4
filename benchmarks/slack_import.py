"""Import real chat, written as a Slack export, at a tenth of its size and whole.

    python -m benchmarks.slack_import [--chat FOLDER]

Each import is a `backscroll import` process of its own, without embedding, start-up included.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from pathlib import Path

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


def measure(chat: Path, share: int, scratch: Path) -> dict:
    export = scratch / "export.zip"
    # Written by another process: a child's peak memory starts at its parent's.
    with ProcessPoolExecutor(1) as writer:
        messages = writer.submit(write_export, chat, share, export).result()
    (scratch / "backscroll.toml").write_text(CONFIG)
    program = Path(sys.executable).with_name("backscroll")
    environment = os.environ | {"BACKSCROLL_CONFIG": str(scratch / "backscroll.toml")}
    started = time.perf_counter()
    with subprocess.Popen(
        [program, "import", export, "--json"], stdout=subprocess.PIPE, env=environment
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"the import failed: {output.decode()}")
    report = json.loads(output)
    if report["stored"] + sum(report["skipped"].values()) != messages:
        sys.exit(f"the import did not account for {messages} messages: {report}")
    return {
        "messages": messages,
        "stored": report["stored"],
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chat", type=Path, default=CHAT, help="a folder of *.jsonl.gz chat logs")
    chat = parser.parse_args().chat
    if not any(chat.glob("*.jsonl.gz")):
        sys.exit(f"there are no chat logs in {chat}; name their folder with --chat")
    print("| Messages | Stored | Seconds | A second | CPU seconds | A CPU second | Peak MB |")
    print("|" + "---:|" * 7)
    peaks = []
    for share in (10, 1):
        with tempfile.TemporaryDirectory() as scratch:
            run = measure(chat, share, Path(scratch))
        peaks.append(run["peak_mb"])
        print(
            f"| {run['messages']:,} | {run['stored']:,} | {run['seconds']:.1f}"
            f" | {run['messages'] / run['seconds']:,.0f} | {run['cpu_seconds']:.1f}"
            f" | {run['messages'] / run['cpu_seconds']:,.0f} | {run['peak_mb']:.0f} |",
            flush=True,
        )
    print(f"\nTen times the messages took {peaks[1] / peaks[0]:.2f} times the memory.")
    print(f"Target: {TARGET_PER_SECOND:,} messages a second, in under {TARGET_PEAK_MB} MB.")


if __name__ == "__main__":
    main()
