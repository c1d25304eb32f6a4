"""The labelled sets, and the measures that every system is held to alike."""

import re
import tomllib
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from statistics import fmean

from backscroll.config import Settings
from backscroll.evaluation.beir import Entry, read_corpus, read_labelled
from backscroll.evaluation.metrics import mark
from backscroll.evaluation.questions import Question
from backscroll.evaluation.scratch import DEPARTMENT
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from tests.support.shared import SHARED_DATA

FOLDERS = {
    "AutoRAG": "autorag-ko",
    "BANKING77": "banking77",
    "Cranfield": "cranfield",
    "ParaKQC": "parakqc",
    "QMSum": "qmsum-test",
}
MODES = ("keyword", "vector", "hybrid")
DEPTH = 10
BUDGET_CHARS = 6000


@dataclass
class LabelledSet:
    entries: list[Entry]
    questions: list[Question]

    @classmethod
    def read(cls, folder, every=1):
        return cls(list(read_corpus(folder)), read_labelled(folder)[::every])

    @classmethod
    def public(cls, name, every=1):
        return cls.read(SHARED_DATA / "retrieval" / FOLDERS[name], every)

    @property
    def is_chat(self):
        return bool(self.entries[0].channel)

    @cached_property
    def _chars(self):
        return {entry.id: len(entry.text) for entry in self.entries}

    def scores(self, answers):
        """An answer is a list of hits, each a list of the corpus's ids."""
        return [
            self._evidence_recall(hits, question.expected)
            if self.is_chat
            else mark(hits, question.expected, DEPTH).ndcg
            for question, hits in zip(self.questions, answers, strict=True)
            if question.expected
        ]

    def score(self, answers):
        return fmean(self.scores(answers))

    def _evidence_recall(self, hits, expected):
        """The share of the evidence's characters within the first of all that were returned."""
        room, found = BUDGET_CHARS, 0
        for item in dict.fromkeys(item for hit in hits for item in hit):
            shown = min(room, self._chars[item])
            found += shown * (item in expected)
            room -= shown
        return found / sum(self._chars[item] for item in expected)


def served_by(embedder, reranker=None):
    """Settings that name these loopback servers, for `index_corpus`."""
    embedding = {"model": "model", "base_url": embedder.url, "timeout_seconds": 600}
    values = {"embedding": embedding, "departments": {"unused": {}}}
    if reranker:
        values["reranker"] = {"url": reranker.url, "timeout_seconds": 600}
    return Settings.build(values, Path("backscroll.toml"), {})


def ask(scratch, questions, *, rerank=False, **options):
    """Backscroll's hits for each question, with the corpus's ids as their items."""
    ids = {item: name for name, item in scratch.items.items()}
    with closing(Searcher(scratch.settings)) as searcher:
        for question in questions:
            arguments = SearchArguments(query=question.text, **question.filters, **options)
            result = searcher.search(Caller(DEPARTMENT), arguments, rerank=rerank)
            if re.search("embedding failed|not reranked", " ".join(result["warnings"])):
                raise RuntimeError(result["warnings"])  # the figure would be another system's
            hits = result["hits"]
            yield [hit | {"items": [ids[item] for item in hit["items"]]} for hit in hits]


def answers(scratch, questions, **options):
    return [[hit["items"] for hit in hits] for hits in ask(scratch, questions, **options)]


def korean_chat():
    """The project's own set. A question's id is the case that it stands for."""
    data = tomllib.loads(Path(__file__).with_name("korean_chat.toml").read_text(encoding="utf-8"))
    entries = []
    for channel, conversations in data["chat"].items():
        for start, lines in conversations.items():
            minute = int(datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp()) // 60
            for line in lines.splitlines():
                head, text = line.split(": ", 1)
                *marks, speaker = head.split()
                minute += 1 + sum(int(one) for one in marks if one[0] == "+")
                label = next((one[1:] for one in marks if one[0] == "#"), str(len(entries)))
                entries.append(Entry(label, text, channel, speaker, minute * 60_000))
    questions = [
        Question(case, text, dict.fromkeys(labels, 1))
        for case, rows in data["questions"].items()
        for text, *labels in rows
    ]
    return LabelledSet(entries, questions)


def help_desk():
    """The project's own set of paraphrases, on which vectors should beat keywords."""
    data = tomllib.loads(Path(__file__).with_name("help_desk.toml").read_text(encoding="utf-8"))
    entries, questions = [], []
    for number, group in enumerate(data["groups"]):
        texts = group.split("|")
        own = [Entry(f"{number}-{at}", text) for at, text in enumerate(texts[:5])]
        relevant = {entry.id: 1 for entry in own}
        entries += own
        questions += [Question(text, text, relevant) for text in texts[5:]]
    return LabelledSet(entries, questions)


def passes(question, hits):
    """The first hit shows the answer, or there is none and no hit claims to be one."""
    if not question.expected:
        return all(hit.get("weak") for hit in hits)
    return bool(hits) and not question.expected.keys().isdisjoint(hits[0]["items"])
