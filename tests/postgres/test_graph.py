"""The vector leg in PostgreSQL, at sizes where it reads whole, scans by key and walks the graph."""

from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from statistics import fmean

import numpy as np
import pytest

from backscroll.index.candidates import Filters, KeywordQuery, QueryVector
from backscroll.index.chunks import Chunk, Kind, Place, text_hash
from backscroll.index.grants import GrantTable
from backscroll.index.matches import NEAREST
from backscroll.index.postgres import graph_building
from backscroll.index.postgres.graph import HnswGraph
from backscroll.index.postgres.rotation import rotated_signs
from backscroll.index.postgres.server import close_servers
from backscroll.index.postgres.storage import PostgresStorage
from backscroll.index.readers import Readers
from backscroll.index.scope import DepartmentScope, Granted, Hidden
from backscroll.index.units import FILE
from backscroll.index.vectors import MOST_READ_WHOLE
from tests.support.postgres import ROLE, shared_cluster
from tests.support.vector_index import leaning_vectors

pytestmark = pytest.mark.xdist_group("graph")

WALKED = 9_000  # vectors: enough for a search of them all to walk the graph
SCANNED = MOST_READ_WHOLE + 500
SHARES = (0.001, 0.01, 0.1, 0.2, 0.5, 0.75, 0.9, 1)
FILES = 1000
UNFILTERED = Filters()


class Site:
    """Chunks are known by their times. Each is in one of `FILES` files, with grants of its own."""

    def __init__(self, stack, folder, database):
        self.cluster, self.database = shared_cluster(), database
        self.storage = PostgresStorage(folder, self.cluster.url(database))
        self.store = stack.enter_context(self.storage.open("write"))
        self.readers = stack.enter_context(closing(Readers(self.storage, background=True)))
        self.vectors, self.live = {}, {}

    def add(self, vectors, department="dev", text=str):
        index, held = self.store.index(department), self.vectors.get(department, vectors[:0])
        chunks = []
        for number in range(len(held), len(held) + len(vectors)):
            where = (1, f"{FILE}{number % FILES + 1}", Kind.DOCUMENT, number, number, "", 0, 0, 0)
            body = text(number)
            chunks.append(Chunk(Place(*where, ",", None, text_hash("", body)), "", body))
        with index.transaction():
            index.chunks.add(chunks)
            index.vectors.add("model", [chunk.place.hash for chunk in chunks], vectors)
        self.vectors[department] = np.concatenate([held, vectors])
        self.live = dict(index.database.rows("SELECT start_ms, id FROM chunks"))

    def remove(self, numbers):
        with (index := self.store.index("dev")).transaction():
            index.vectors.drop_unused(index.chunks.remove(list(map(self.live.pop, numbers))))

    @contextmanager
    def scope(self, granted=None, departments=("dev",)):
        with self.readers.borrow("dev") as store, ExitStack() as stack:
            indexes = list(map(store.index, departments))
            for index in indexes:
                stack.enter_context(index.snapshot())
            hidden = Hidden(granted=granted)
            scope = tuple(DepartmentScope(name, frozenset({1}), hidden) for name in departments)
            yield self.readers.scoped(scope, indexes)

    def recall(self, queries, eligible=None, *, granted=None, filters=UNFILTERED):
        """Against the floats. Every search must also give its full count, and nothing else."""
        eligible = np.array(sorted(self.live) if eligible is None else eligible)
        vectors, shares = self.vectors["dev"], []
        with self.scope(granted) as scope:
            for query, cosines in zip(queries, queries @ vectors.T, strict=True):
                found = [one.time_ms for one in nearest(scope, query, filters)]
                assert len(set(found)) == min(NEAREST, len(eligible))
                assert np.isin(found, eligible).all()
                tenth = np.sort(cosines[eligible])[-10:][0]
                shares.append(np.mean(cosines[found[:10]] >= tenth - 1e-6))
        return fmean(shares)

    def value(self, sql):
        return self.store.index("dev").database.value(sql)

    @property
    def table(self):
        return self.value("SELECT CAST(to_regclass('signs') AS oid)")


def nearest(scope, query, filters=UNFILTERED):
    return scope.match(KeywordQuery(1.2, 0.75), QueryVector("model", query), filters).nearest()


@contextmanager
def new_site(folder):
    cluster = shared_cluster()
    database = cluster.new_database()
    with ExitStack() as stack:
        stack.callback(cluster.drop_database, database)
        stack.callback(close_servers, cluster.url(database))
        yield Site(stack, folder, database)


@pytest.fixture
def site(tmp_path):
    with new_site(tmp_path) as site:
        yield site


@pytest.fixture
def calls(monkeypatch):
    """Counts the walks and the scans."""
    counts = Counter()

    def count(name):
        real = getattr(HnswGraph, name)
        monkeypatch.setattr(HnswGraph, name, lambda *given: counts.update([name]) or real(*given))

    count("walk")
    count("scan")
    return counts


def by_topic(vectors):
    """In an order that makes every period a topic."""
    return vectors[np.argsort(vectors @ (vectors[0] - vectors[1]))]


def granting(files):
    table = GrantTable(0, [(1, 1, "[]")], [(file + 1, 1, 1) for file in files], [])
    return Granted(table, frozenset({1}), 0b10)


# With a lean of 2, any two vectors have a cosine of about 0.8.
@pytest.mark.parametrize(
    ("count", "dimensions", "lean"), [(16_000, 384, 2), (WALKED, 3072, 0), (WALKED, 4096, 2)]
)
def test_recall_holds_at_every_share(site, calls, count, dimensions, lean):
    vectors = by_topic(leaning_vectors(count, dimensions, lean=lean))
    queries = leaning_vectors(12, dimensions, lean=lean, seed=1)
    site.add(vectors)
    assert site.recall(queries) >= 0.95
    assert calls["walk"] and not calls["scan"]
    for share in SHARES:
        period = Filters(start_ms=0, end_ms=int(count * share))
        assert site.recall(queries, range(period.end_ms), filters=period) >= 0.95, share
        files = int(FILES * share)
        readable = [number for number in range(count) if number % FILES < files]
        assert site.recall(queries, readable, granted=granting(range(files))) >= 0.95, share
    assert calls["scan"]
    # A walk from the topic that is left out meets too few, and gives way to a scan.
    calls.clear()
    period = Filters(start_ms=0, end_ms=int(count * 0.95))
    far = vectors[-400:].mean(axis=0) + (queries - queries.mean(axis=0)) / 8
    far /= np.linalg.norm(far, axis=1, keepdims=True)
    assert site.recall(far, range(period.end_ms), filters=period) >= 0.95
    assert calls["walk"] and calls["scan"]
    with site.scope() as scope:
        assert scope.vector_state(QueryVector("model", queries[0])).ready
        assert not scope.parts[0].catalog.signs.loaded.any()


def test_dead_rows_and_equal_vectors_cost_no_results(site, calls):
    vectors, queries = leaning_vectors(WALKED + 3000, 384), leaning_vectors(12, 384, seed=1)
    vectors[::4] = vectors[0]
    site.add(vectors)
    site.add(np.tile(vectors[1], (1000, 1)), text=lambda _: "1")  # chunks that share one key
    around = np.concatenate([queries, vectors[:2], vectors[:1] + queries])
    assert site.recall(around) >= 0.95
    with site.scope() as scope:  # the copies lead on to each other, and out to the rest
        assert len(scope.index("dev").vectors.graph.walk(vectors[0], 4000)) == 4000
    # More than a walk's breadth: all that it first meets are dead.
    site.remove(np.argsort(-site.vectors["dev"] @ queries[0])[:1500].tolist())
    with site.scope() as scope:
        assert len(scope.index("dev").vectors.graph.walk(queries[0], 400)) == 400
    calls.clear()
    assert site.recall(queries) >= 0.95
    assert calls["walk"]


def test_copies_of_a_near_vector_hide_none_that_are_nearer(site):
    vectors, query = leaning_vectors(SCANNED + 2000, 384), leaning_vectors(1, 384, seed=1)
    order = np.argsort(-vectors @ query[0])
    vectors[order[-2000:]] = vectors[order[20]]
    site.add(vectors)
    with site.scope() as scope:
        assert set(order[:15]) <= {one.time_ms for one in nearest(scope, query[0])}


def test_a_small_scope_is_not_swayed_by_what_it_cannot_read(site, calls, tmp_path):
    vectors, query = leaning_vectors(3 * MOST_READ_WHOLE, 64), leaning_vectors(1, 64, seed=1)[0]
    period = Filters(start_ms=0, end_ms=MOST_READ_WHOLE)
    site.add(vectors)
    with new_site(tmp_path / "alone") as alone:
        alone.add(vectors[:MOST_READ_WHOLE])
        with site.scope() as among_others, alone.scope() as scope:
            assert nearest(among_others, query, period) == nearest(scope, query)
    assert not calls


def test_the_graph_follows_additions_removals_and_a_new_model(site):
    vectors, queries = leaning_vectors(SCANNED, 64), leaning_vectors(8, 64, seed=1)
    index = site.store.index("dev")

    def agrees():
        pairs = "SELECT count(*) FROM signs JOIN embeddings USING (id)"
        return site.value("SELECT count(*) FROM signs") == site.value(pairs) == len(site.live)

    site.add(vectors[:MOST_READ_WHOLE])
    assert site.value("SELECT count(*) FROM signs") == 0
    site.add(vectors[MOST_READ_WHOLE:-100])
    first = site.table
    site.add(vectors[-100:])
    site.remove([5, 6])
    index.scrub()
    assert agrees() and site.table == first and site.recall(queries) >= 0.95

    site.remove(range(100, 200))
    with site.scope() as scope:  # a call that began before the swap
        before = nearest(scope, queries[0])
        index.scrub()
        assert nearest(scope, queries[0]) == before
    assert agrees() and first != (second := site.table)

    site.add(-vectors[:500])  # which moves the mean
    index.scrub()
    assert agrees() and second != site.table and site.recall(queries) >= 0.95

    hashes = index.database.column("SELECT hash FROM chunks")
    with index.transaction():
        index.vectors.add("another", hashes[:10], leaning_vectors(10, 32))
    assert site.value("SELECT count(*) FROM signs") == 0
    with index.transaction():
        index.vectors.add("another", hashes[10:], leaning_vectors(len(hashes) - 10, 32))
    assert agrees()


def test_writes_during_a_rebuild_reach_the_new_graph(site, monkeypatch):
    vectors, build = leaning_vectors(SCANNED + 10, 64), graph_building._index
    site.add(vectors[:SCANNED])
    site.remove(range(100))

    def build_slowly(connection):
        build(connection)
        site.add(vectors[SCANNED:])
        site.remove([200])

    monkeypatch.setattr(graph_building, "_index", build_slowly)
    first = site.table
    with site.storage.open("write") as other:
        other.index("dev").vectors.tend()
    keys = "SELECT array_agg(id ORDER BY id) FROM {}".format
    assert site.table != first and site.value(keys("signs")) == site.value(keys("embeddings"))


def test_searches_are_right_while_a_dump_keeps_the_graph_from_being_built(site):
    index, queries = site.store.index("dev"), leaning_vectors(8, 64, seed=1)
    with site.cluster.connect(site.database) as dump, dump.transaction():
        dump.execute(f"LOCK {index.database.schema}.signs IN ACCESS SHARE MODE")
        site.add(leaning_vectors(SCANNED, 64))
    assert site.value("SELECT count(*) FROM signs") == 0 and site.recall(queries) >= 0.95
    index.scrub()
    assert site.value("SELECT count(*) FROM signs") == SCANNED


def test_departments_are_searched_together_wherever_pgvector_is(site, calls):
    moved = 'CREATE SCHEMA "Odd one"; ALTER EXTENSION vector SET SCHEMA "Odd one"'
    site.cluster.run(f'{moved}; GRANT USAGE ON SCHEMA "Odd one" TO {ROLE}', site.database)
    vectors, query = leaning_vectors(SCANNED + 300, 256), leaning_vectors(1, 256, seed=1)[0]
    site.add(vectors[:SCANNED])
    site.add(vectors[SCANNED:], "ops")
    with site.scope(departments=("dev", "ops")) as scope:
        found = nearest(scope, query)
        assert len(scope.index("dev").vectors.graph.walk(query, 50)) == 50
    numbers = [one.time_ms + SCANNED * (one.key.department == "ops") for one in found]
    assert set(np.argsort(-vectors @ query)[:30]) <= set(numbers) and calls["scan"]


def test_a_vector_that_is_removed_during_a_call_is_read_in_its_snapshot(site):
    vectors = leaning_vectors(500, 64)
    site.add(vectors)
    with site.scope() as scope:
        before = nearest(scope, vectors[0])
        site.remove([0])
        assert nearest(scope, vectors[0]) == before


def test_signs_keep_their_format_and_tell_angles():
    assert (
        rotated_signs(np.arange(1, 385, dtype=np.float32)[None])[0, :8].tobytes().hex()
        == "df73d72f6fd30052"
    )
    for dimensions in (8, 384, 4096, 5000):
        vectors = leaning_vectors(2, dimensions)
        differing = np.unpackbits(np.bitwise_xor(*rotated_signs(vectors))).mean()
        assert differing == pytest.approx(np.arccos(vectors[0] @ vectors[1]) / np.pi, abs=0.02)
