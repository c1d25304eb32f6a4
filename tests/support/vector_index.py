"""An index of numbered chunks with vectors of the test's choosing."""

import numpy as np

from backscroll.index.chunks import Chunk, Kind, Place, text_hash


def leaning_vectors(count, dimensions, *, lean=1.0, seed=0):
    """Unit vectors as a model gives them: around topics, and all leaning the same way."""
    space = np.random.default_rng(dimensions)
    topics, offset = space.standard_normal((40, dimensions)), space.standard_normal(dimensions)
    chance = np.random.default_rng(seed)
    mixed = chance.standard_normal((count, len(topics))) ** 3 @ topics
    own = mixed / mixed.std(axis=1, keepdims=True) + chance.standard_normal(mixed.shape)
    vectors = own + lean * np.sqrt(2) * offset
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


class Numbered:
    """A writer and a reader of one file. `live` maps each chunk's number to its id."""

    def __init__(self, writer, reader):
        self.writer, self.reader, self.live = writer, reader, {}

    def add(self, numbers, text=lambda number: f"n{number}"):
        """Returns the chunks' hashes, for `embed`."""
        chunks = []
        for number in numbers:
            body = text(number)
            where = (1, "", Kind.CONVERSATION, number, number, str(number), 1, 0, 0, ",1,", None)
            chunks.append(Chunk(Place(*where, text_hash("", body)), "", body))
        with self.writer.transaction():
            self.writer.chunks.add(chunks)
        ids = self.writer.database.rows("SELECT start_ms, id FROM chunks")
        self.live = dict(ids)
        return [chunk.place.hash for chunk in chunks]

    def embed(self, hashes, vectors, space="model"):
        with self.writer.transaction():
            self.writer.vectors.add(space, hashes, vectors)

    def remove(self, numbers):
        with self.writer.transaction():
            ids = [self.live.pop(number) for number in numbers]
            self.writer.vectors.drop_unused(self.writer.chunks.remove(ids))
