"""Quality on the public sets, of one index before and after it is transferred."""

import shutil
import tempfile
from pathlib import Path

from backscroll.clock import DAY_MS
from backscroll.config import Settings
from backscroll.evaluation.scratch import DEPARTMENT, Scratch, index_corpus
from backscroll.index.opening import open_store
from backscroll.index.postgres.server import close_servers
from backscroll.sync.transferring import transfer
from benchmarks.cached_model import ENGLISH, CachedModel
from benchmarks.labelled import MODES, LabelledSet, answers, served_by
from benchmarks.measuring import note, print_table
from benchmarks.quality import PARAKQC_EVERY, SETS
from tests.support.deployment import DATABASE_VARIABLE
from tests.support.embeddings import EmbeddingServer
from tests.support.postgres import Cluster
from tests.support.shared import SHARED_DATA

DATABASE = "quality"


def labelled_sets():
    for name in SETS:
        yield name, LabelledSet.public(name, PARAKQC_EVERY if name == "ParaKQC" else 1)
    # No set has enough chunks for the graph, until a day's pause parts each turn from the next.
    meetings = LabelledSet.public("QMSum")
    turns = [one._replace(time_ms=day * DAY_MS) for day, one in enumerate(meetings.entries, 1)]
    yield "QMSum by turns", LabelledSet(turns, meetings.questions)


def transferred(scratch: Scratch, cluster: Cluster) -> Scratch:
    close_servers(cluster.url(DATABASE))
    cluster.run(f"DROP DATABASE IF EXISTS {DATABASE} WITH (FORCE)")
    values = scratch.settings.model_dump(exclude_unset=True)
    values["postgres"] = {"url_env": DATABASE_VARIABLE}
    address = {DATABASE_VARIABLE: cluster.url(cluster.new_database(DATABASE))}
    settings = Settings.build(values, scratch.settings.file, address)
    transfer(settings)
    shutil.rmtree(settings.data_path)
    return scratch._replace(settings=settings)


def quality(cluster: Cluster) -> None:
    if not SHARED_DATA.is_dir():
        raise SystemExit("The public sets in ../shared/data are absent.")
    model, rows = CachedModel(ENGLISH), []
    with tempfile.TemporaryDirectory() as folder, EmbeddingServer(model) as server:
        for name, labelled in labelled_sets():
            note(f"Measuring {name}")
            model([question.text for question in labelled.questions])  # no search waits for it

            def scores(scratch: Scratch, labelled=labelled) -> list[float]:
                found = (answers(scratch, labelled.questions, mode=mode) for mode in MODES)
                return list(map(labelled.score, found))

            scratch = index_corpus(labelled.entries, Path(folder, name), like=served_by(server))
            with open_store(scratch.settings, "read") as store:
                chunks = store.index(DEPARTMENT).database.value("SELECT count(*) FROM chunks")
            pairs = zip(scores(scratch), scores(transferred(scratch, cluster)), strict=True)
            rows.append((name, f"{chunks:,}", *(f"{a:.3f} / {b:.3f}" for a, b in pairs)))
            note(" ".join(rows[-1]))
    print_table(("SQLite / PostgreSQL", "Chunks", *map(str.title, MODES)), rows)
