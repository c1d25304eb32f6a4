"""The real chat logs that the speed benchmarks run on."""

import gzip
import json
import random
import sys
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

CHAT = Path(__file__).resolve().parents[2] / "shared" / "data" / "chat"
LOGS = ("duraspace", "ubuntu")


class Said(NamedTuple):
    """A row as the test Mattermost loads it."""

    time_ms: int
    author: str
    text: str


@cache
def chat_log(name: str) -> list[Said]:
    """Oldest first. The logs know only minutes, so each one's lines are a millisecond apart."""
    path = CHAT / f"{name}-irc.jsonl.gz"
    if not path.exists():
        sys.exit(f"{path} is missing; docs/benchmarks.md says where the chat logs come from")
    with gzip.open(path, "rt", encoding="utf-8") as file:
        rows = sorted(map(json.loads, file), key=lambda row: row["ts"])
    log, last_ms = [], 0
    for row in rows:
        last_ms = max(last_ms + 1, int(datetime.fromisoformat(row["ts"]).timestamp()) * 1000)
        log.append(Said(last_ms, row["author"], row["text"]))
    return log


@cache
def questions(count: int = 1000) -> list[str]:
    """Different questions of 6 to 25 words that people asked in the logs, in a seeded order."""
    texts = {said.text for name in LOGS for said in chat_log(name)}
    asked = [text for text in texts if text.endswith("?") and 6 <= len(text.split()) <= 25]
    return random.Random(0).sample(sorted(asked), count)


def endless_channels() -> Iterator[tuple[str, list[Said]]]:
    """Each log, then copies that each lack a different fifth of it. None holds `questions`."""
    held_out = set(questions())
    chance = random.Random(0)
    for copy in range(sys.maxsize):
        for name in LOGS:
            kept = (said for said in chat_log(name) if not copy or chance.random() < 0.8)
            yield f"{name}-{copy}", [said for said in kept if said.text not in held_out]
