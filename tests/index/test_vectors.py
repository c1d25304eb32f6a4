import numpy as np
import pytest

from backscroll.errors import StorageError
from backscroll.index.checks import disagreements
from tests.support.vector_index import leaning_vectors


@pytest.fixture
def vectors(numbered):
    vectors = leaning_vectors(100, 96)
    numbered.embed(numbered.add(range(100)), vectors)
    return vectors


def keys(index):
    return index.database.column("SELECT vector FROM chunks WHERE vector NOT NULL ORDER BY id")


def test_a_stored_vector_points_where_the_given_one_did(numbered, vectors):
    stored = numbered.reader.vectors.get(keys(numbered.reader)[::-1]).astype(float)
    assert (np.vecdot(stored, vectors[::-1]) / np.linalg.norm(stored, axis=1)).min() > 0.9999


def test_reading_whole_blocks_agrees_with_sqlite_vec_through_churn(numbered, vectors):
    chance = np.random.default_rng(0)
    for step in range(1, 12):
        numbered.remove(chance.choice(list(numbered.live), 20, replace=False).tolist())
        numbered.remove(sorted(numbered.live)[-step:])
        added = range(100 * step, 100 * step + 27)
        numbered.embed(numbered.add(added), leaning_vectors(27, 96, seed=step))
        if step % 4 == 0:
            numbered.writer.scrub()
        stored, wanted = numbered.reader.vectors, keys(numbered.reader)
        assert np.array_equal(stored.get_run(np.array(wanted)), stored.get(wanted))


def test_a_removed_vector_leaves_the_bytes_on_disk(numbered, vectors):
    gone, kept = (row.tobytes()[:32] for row in numbered.reader.vectors.get([42, 43]))
    numbered.remove([41])
    numbered.writer.scrub()
    on_disk = b"".join(path.read_bytes() for path in numbered.storage.folder.iterdir())
    assert kept in on_disk
    assert gone not in on_disk


def test_a_lost_vector_is_an_error_and_not_a_wrong_answer(numbered, vectors):
    numbered.writer.database.run("DELETE FROM vectors WHERE rowid = 5")
    for read in (
        numbered.reader.vectors.get,
        lambda k: numbered.reader.vectors.get_run(np.array(k)),
    ):
        with pytest.raises(StorageError, match="backscroll verify"):
            read([4, 5, 6])


def test_an_altered_vector_is_reported_and_dropped_to_be_embedded_again(numbered, vectors):
    writer = numbered.writer
    table = ("main", "vectors_vector_chunks00", "vectors")
    with writer.database.connection.blob_open(*table, 1, True) as block:
        byte = block.read(1)[0]
        block.seek(0)
        block.write(bytes([byte ^ 1]))
    assert dict(disagreements(writer))["vectors that do not match their checksums"] == 1
    writer.vectors.drop_strays()
    assert writer.vectors.altered() == []
    assert writer.vectors.count_wanted("model") == 1
