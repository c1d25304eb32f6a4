"""Search quality on labelled sets, through Backscroll's own ingest and search, beside peers."""

import argparse
import tempfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from statistics import fmean

from backscroll.evaluation.scratch import index_corpus
from benchmarks import quality_peers as peers
from benchmarks.cached_model import CachedModel
from benchmarks.labelled import (
    BUDGET_CHARS,
    MODES,
    LabelledSet,
    answers,
    ask,
    korean_chat,
    passes,
    served_by,
)
from benchmarks.measuring import note, print_table
from tests.support.embeddings import EmbeddingServer
from tests.support.shared import SHARED_DATA

SETS = ("AutoRAG", "ParaKQC", "QMSum")
# ParaKQC has nine queries for each sentence; a step with no factor in common takes all nine kinds.
PARAKQC_EVERY = 7


def own_rows(labelled, index):
    whole, split = index(labelled.entries), index(labelled.entries, parts=2)
    run = partial(answers, questions=labelled.questions)
    for mode in MODES:
        yield f"Backscroll, {mode}", run(whole, mode=mode)
    for mode in ("keyword", "hybrid"):
        yield f"Backscroll, {mode}, split over two departments", run(split, mode=mode)
    if labelled.is_chat:
        yield "Backscroll, hybrid, `max_chars` 6,000", run(whole, max_chars=BUDGET_CHARS)


def peer_rows(labelled, url, scratch):
    builders = {
        "bm25s": peers.bm25s_search,
        "bm25s, given syllable pairs": partial(peers.bm25s_search, pairs=True),
        "LanceDB, hybrid": partial(peers.lancedb_search, url=url, scratch=scratch),
        "LlamaIndex, vector": partial(peers.llamaindex_search, url=url),
    }
    for name, build in builders.items():
        yield name, peers.peer_answers(build, labelled)


def print_korean_chat(index, model):
    labelled = korean_chat()
    model([question.text for question in labelled.questions])
    scratch = index(labelled.entries)
    asked = Counter(question.id for question in labelled.questions)
    passed = Counter()
    for mode in MODES:
        results = ask(scratch, labelled.questions, mode=mode)
        for question, hits in zip(labelled.questions, results, strict=True):
            passed[question.id, mode] += passes(question, hits)
    print_table(
        ["Case (model-labelled)", "Questions", *map(str.title, MODES)],
        [[case, count, *(passed[case, mode] for mode in MODES)] for case, count in asked.items()],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path, help="other folders in BEIR's layout")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not (options.sets or SHARED_DATA.is_dir()):
        note("The public sets in ../shared/data are absent, so only Korean chat is measured.")
    sets = {folder.name: LabelledSet.read(folder) for folder in options.sets} or {
        name: LabelledSet.public(name, PARAKQC_EVERY if name == "ParaKQC" else 1)
        for name in SETS
        if SHARED_DATA.is_dir()
    }
    model = CachedModel()
    scores = defaultdict(dict)
    with tempfile.TemporaryDirectory() as scratch, EmbeddingServer(model) as server:

        def index(entries, parts=1):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            return index_corpus(entries, folder, like=served_by(server), parts=parts)

        for name, labelled in sets.items():
            # Beforehand, as a search does not wait for a model that is still loading.
            model([question.text for question in labelled.questions])
            rows = [own_rows(labelled, index)]
            rows += [] if options.no_peers else [peer_rows(labelled, server.url, scratch)]
            for system, found in (row for group in rows for row in group):
                scores[system][name] = labelled.scores(found)
                note(f"{name}, {system}: {fmean(scores[system][name]):.3f}")
        keyword = scores["Backscroll, keyword"]
        scores["Backscroll, keyword, held-out half"] = {name: keyword[name][1::2] for name in sets}
        titles = [
            f"{name}, {'evidence recall' if one.is_chat else 'nDCG@10'} ({len(one.questions):,})"
            for name, one in sets.items()
        ]
        print_table(
            ["System", *titles],
            [
                [system, *(f"{fmean(row[name]):.3f}" if name in row else "" for name in sets)]
                for system, row in scores.items()
            ],
        )
        print_korean_chat(index, model)


if __name__ == "__main__":
    main()
