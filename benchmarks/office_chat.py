"""Hard but ordinary questions about a fictional Korean company's year, with one call for each.

scripts/bench office_chat
"""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from benchmarks.cached_model import CachedModel
from benchmarks.later import hits_of
from benchmarks.measuring import print_table
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.shared import SHARED_DATA

FOLDER = SHARED_DATA.parent / "cases" / "office-chat"
HITS = 10
ASKER = "yh.kim"
# The set's own calls use no filter by mention or pin. These are the questions that ask for one.
WITH_FILTERS = {
    "leave": {"mentions": "me", "after": "2026-12-14", "before": "2026-12-21"},
    "pin": {"pinned": True},
}


def passes(searcher, question, call, mode):
    """All the evidence is in ten hits and their `later`; with none, no hit lacks `weak`."""
    hits = hits_of(searcher, Caller("all", ASKER), **call | {"limit": HITS, "mode": mode})
    if not question["evidence"]:
        return all(hit.get("weak") for hit in hits)
    texts = [one["text"] for hit in hits for one in (hit, *hit.get("later", ()))]
    shown = " ".join(" ".join(texts).split())
    return all(" ".join(evidence.split()) in shown for evidence in question["evidence"])


def main():
    if not FOLDER.is_dir():
        sys.exit(f"{FOLDER} is missing; docs/quality.md says what it holds")
    lines = (FOLDER / "questions.jsonl").read_text(encoding="utf-8").splitlines()
    questions = list(map(json.loads, lines))
    rows, model = [], CachedModel()
    model([one["call"].get("query", "-") for one in questions])  # a search would not wait for it
    with EmbeddingServer(model) as server, tempfile.TemporaryDirectory() as folder:
        embedding = server.table(timeout_seconds=600)  # the first request loads the model
        site = Deployment(Path(folder), (FOLDER / "backscroll.toml").read_text() + embedding)
        report = site.import_(FOLDER / "chat.jsonl")
        assert report.ok, report.problems
        with closing(Searcher(site.settings)) as searcher:
            for name, calls in (("As given", {}), ("With filters", WITH_FILTERS)):
                for mode in ("keyword", "hybrid"):
                    missed = [
                        one["id"]
                        for one in questions
                        if not passes(searcher, one, calls.get(one["id"], one["call"]), mode)
                    ]
                    passed = f"{len(questions) - len(missed)} of {len(questions)}"
                    rows.append((name, mode, passed, " ".join(missed)))
    print_table(("Calls", "Mode", "Passed (model-labelled)", "Missed"), rows)


if __name__ == "__main__":
    main()
