"""Hybrid search against its two legs, for each pair of a labelled set and a model."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

from backscroll.evaluation.scratch import DEPARTMENT, index_corpus
from backscroll.retrieval.balance import measure_balance
from benchmarks.cached_model import (
    CROSS_ENCODER,
    ENGLISH,
    MULTILINGUAL,
    CachedCrossEncoder,
    CachedModel,
)
from benchmarks.labelled import FOLDERS, MODES, LabelledSet, answers, help_desk, served_by
from benchmarks.measuring import note, print_table
from tests.support.embeddings import EmbeddingServer
from tests.support.rerankers import RerankServer
from tests.support.shared import SHARED_DATA

MODELS = {"L6": ENGLISH, "ML": MULTILINGUAL}
PAIRS = (
    *("BANKING77:L6", "BANKING77:ML", "ParaKQC:L6", "ParaKQC:ML", "AutoRAG:ML", "Cranfield:L6"),
    *("QMSum:ML", "QMSum:L6"),
)
OWN_SET = "HelpDesk"  # the only one that comes with the project
PARAKQC_EVERY = 14


def measure(labelled, model, cross_encoder=None):
    """The balance, and a score for each mode and, with a cross-encoder, for hybrid reranked."""
    model([question.text for question in labelled.questions])  # a search does not wait for loading
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        embedder = stack.enter_context(EmbeddingServer(model))
        reranker = cross_encoder and stack.enter_context(RerankServer("tei", cross_encoder))
        scratch = index_corpus(labelled.entries, folder, like=served_by(embedder, reranker))
        runs = {mode: {"mode": mode} for mode in MODES}
        runs |= {"reranked": {"rerank": True}} if reranker else {}
        scores = {
            name: labelled.score(answers(scratch, labelled.questions, **options))
            for name, options in runs.items()
        }
        return measure_balance(scratch.settings, DEPARTMENT), scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pairs",
        nargs="*",
        default=[*(PAIRS if SHARED_DATA.is_dir() else ()), f"{OWN_SET}:L6"],
        metavar="SET:MODEL",
        help="a public set or a folder in BEIR's layout, and L6, ML or a name on Hugging Face",
    )
    parser.add_argument("--rerank", nargs="?", const=CROSS_ENCODER, metavar="CROSS_ENCODER")
    parser.add_argument("--every", type=int, help="ask only every nth question")
    options = parser.parse_args()
    cross_encoder = options.rerank and CachedCrossEncoder(options.rerank)
    rows, gains = [], []
    for pair in options.pairs:
        name, _, model = pair.rpartition(":")
        folder = SHARED_DATA / "retrieval" / FOLDERS[name] if name in FOLDERS else Path(name)
        if name == OWN_SET:
            labelled = help_desk()
        elif (folder / "corpus.jsonl").is_file():
            every = options.every or (PARAKQC_EVERY if name == "ParaKQC" else 1)
            labelled = LabelledSet.read(folder, every)
        else:
            parser.error(f"{folder} holds no labelled set; name a folder of your own, as in DIR:L6")
        balance, scores = measure(labelled, CachedModel(MODELS.get(model, model)), cross_encoder)
        gains.append(scores["hybrid"] - max(scores["keyword"], scores["vector"]))
        figures = [*(f"{score:.3f}" for score in scores.values()), f"{gains[-1]:+.3f}"]
        agreement = "" if balance.agreement is None else f"{balance.agreement:.2f}"
        rows.append([f"{name}, {model}", len(labelled.questions), agreement, *figures])
        note(" ".join(map(str, rows[-1])))
    titles = ["Set, model", "Questions", "Agreement", *map(str.title, scores)]
    print_table([*titles, "Hybrid less the better leg"], rows)
    print(f"Hybrid less the better leg: {min(gains):+.3f} at worst, {fmean(gains):+.3f} on average")


if __name__ == "__main__":
    main()
