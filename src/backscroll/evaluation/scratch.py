"""A labelled set's corpus in an index of its own, read as any folder or export would be."""

import html
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from backscroll.config import Settings
from backscroll.errors import BackscrollError
from backscroll.evaluation.beir import Entry
from backscroll.sync.importing import import_export
from backscroll.sync.report import ProgressReporter, Report
from backscroll.sync.syncing import sync

DEPARTMENT = "corpus"
_NAME_LETTERS = str.maketrans("0123456789", "bcdfghjkqz")


class Scratch(NamedTuple):
    settings: Settings
    items: dict[str, str]  # by the corpus's own ids


def index_corpus(
    entries: Iterable[Entry],
    folder: Path,
    *,
    like: Settings | None = None,
    parts: int = 1,
    progress: ProgressReporter | None = None,
) -> Scratch:
    """Index into `folder`, with the models, redaction and glossary of `like`.

    With several `parts`, files and channels are dealt out to departments that the first `reads`.
    """
    names = [DEPARTMENT, *(f"{DEPARTMENT}{part}" for part in range(1, parts))]
    sources: dict[str, list[str]] = {name: [] for name in names}
    items: dict[str, str] = {}
    messages = []
    for number, entry in enumerate(entries):
        if entry.channel:
            messages.append(entry)
            continue
        # An id may give the answer away, and a file's name is searched, so the name means nothing.
        name = names[number % parts]
        items[entry.id] = f"{number:05}".translate(_NAME_LETTERS) + ".txt"
        _write(folder / name / items[entry.id], entry.text)
        sources[name] = [f"folder:{name}"]
    has_files = bool(items)
    channels = dict.fromkeys(message.channel for message in messages)
    for number, channel in enumerate(channels):
        sources[names[number % parts]].append(f"slack:{channel}")
    values: dict[str, Any] = {"departments": {name: {"sources": sources[name]} for name in names}}
    values["departments"][DEPARTMENT]["reads"] = names[1:]
    secrets = {}
    if like is not None:
        shared = {"embedding", "reranker", "redact", "synonyms", "timezone"}
        values |= like.model_dump(include=shared)
        for model in (like.embedding, like.reranker):
            if model and (variable := model.api_key_env):
                secrets[variable] = like.secret(variable)
    settings = Settings.build(values, folder / "backscroll.toml", secrets)
    if has_files:
        _check(sync(settings, progress=progress))
    if messages:
        items |= _write_export(folder / ".export", messages)
        _check(import_export(settings, folder / ".export", progress))
    return Scratch(settings, items)


def _write_export(folder: Path, messages: list[Entry]) -> dict[str, str]:
    stamps: dict[str, str] = {}
    at_same_time: dict[int, int] = defaultdict(int)
    users: dict[str, str] = {}
    channels: dict[str, list[dict[str, str]]] = defaultdict(list)
    for message in messages:
        seconds, micros = divmod(message.time_ms * 1000 + at_same_time[message.time_ms], 10**6)
        at_same_time[message.time_ms] += 1
        stamps[message.id] = f"{seconds}.{micros:06}"
    for message in messages:
        record = {
            "type": "message",
            "user": users.setdefault(message.author, f"U{len(users):08}"),
            "ts": stamps[message.id],
            "text": html.escape(message.text, quote=False),
        }
        if message.thread in stamps:
            record["thread_ts"] = stamps[message.thread]
        channels[message.channel].append(record)
    listed = [{"id": f"C{number:08}", "name": name} for number, name in enumerate(channels)]
    _write(folder / "channels.json", json.dumps(listed))
    _write(folder / "users.json", json.dumps([{"id": u, "name": n} for n, u in users.items()]))
    for channel in listed:
        # The folder is named by id, since a channel's name might lead anywhere.
        _write(folder / channel["id"] / "1970-01-01.json", json.dumps(channels[channel["name"]]))
    return stamps


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")


def _check(report: Report) -> None:
    if not report.ok:
        raise BackscrollError(f"The corpus was not indexed in full. {report.failures[0].reason}")
