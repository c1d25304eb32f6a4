"""Labelled sets in BEIR's layout: `corpus.jsonl`, `queries.jsonl` and a table of labels."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from backscroll.errors import UsageError
from backscroll.evaluation.questions import Question

_LABEL_FILES = ("qrels.tsv", "qrels/test.tsv", "qrels/dev.tsv")


class Entry(NamedTuple):
    """A document, or a message if it has a channel."""

    id: str
    text: str
    channel: str = ""
    author: str = ""
    time_ms: int = 0
    thread: str = ""  # the id of the entry that it replies to


def read_labelled(folder: Path) -> list[Question]:
    """The queries that have labels. One whose labels are all 0 has no answer."""
    labels = _labels(folder)
    questions = [
        Question(
            row["_id"],
            row["text"],
            {item: grade for item, grade in labels[row["_id"]].items() if grade > 0},
            {"source": str(row["channel"])} if row.get("channel") else {},
        )
        for _, row in _objects(folder / "queries.jsonl")
        if row["_id"] in labels
    ]
    if not questions:
        raise UsageError(f"No query in {folder} has a label; use the same ids in both files.")
    return questions


def read_corpus(folder: Path) -> Iterator[Entry]:
    for place, row in _objects(folder / "corpus.jsonl"):
        text = "\n".join(filter(None, [str(row.get("title") or ""), row["text"]]))
        if not (row.get("channel") and row.get("ts")):
            yield Entry(row["_id"], text)
            continue
        try:
            moment = datetime.fromisoformat(str(row["ts"]))
        except ValueError:
            raise UsageError(f"{place}: `ts` is no time; write it in ISO 8601.") from None
        time_ms = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
        channel, author, thread = (
            str(row.get(key) or "") for key in ("channel", "author", "thread")
        )
        yield Entry(row["_id"], text, channel, author, time_ms, thread)


def _labels(folder: Path) -> dict[str, dict[str, int]]:
    path = next((folder / name for name in _LABEL_FILES if (folder / name).is_file()), None)
    if path is None:
        raise UsageError(f"{folder} has no labels; add {' or '.join(_LABEL_FILES[:2])}.")
    labels: dict[str, dict[str, int]] = {}
    for at, (place, line) in enumerate(_lines(path)):
        try:
            query, item, grade = map(str.strip, line.split("\t"))
            grades = {item: round(float(grade))}
        except (ValueError, OverflowError):
            if at == 0:  # the header
                continue
            raise UsageError(f"{place}: give a query, an item and a score, with tabs.") from None
        labels.setdefault(query, {}).update(grades)
    return labels


def _objects(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, line in _lines(path):
        try:
            row = json.loads(line)
            row |= {"_id": str(row["_id"]), "text": row["text"].strip()}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{place}: write one JSON object with `_id` and `text`.") from None
        yield place, row


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield f"{path}, line {number}", line.strip()
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not in UTF-8; save it so.") from None
