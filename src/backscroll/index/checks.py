"""Whether a department's tables agree with each other."""

from collections.abc import Iterator
from zlib import crc32

from backscroll.index.chunks import chunk_text, text_hash
from backscroll.index.department import Index
from backscroll.index.terms import analyse

# Records that belong to nothing, each kind before those that its removal would orphan.
_ORPHANS = {
    **{
        f"{table} of no source": f"{table} WHERE source NOT IN (SELECT key FROM sources)"
        for table in ("messages", "files", "authors", "checkpoints")
    },
    "uploads of no message": "files WHERE message_id != '' AND NOT EXISTS"
    " (SELECT 1 FROM messages WHERE source = files.source AND id = files.message_id)",
    "sections of no file": "sections WHERE NOT EXISTS (SELECT 1 FROM files WHERE key = file)",
}
_AUTHORLESS = (
    "(SELECT author, source FROM messages UNION ALL SELECT author, source FROM files)"
    " item WHERE author IS NOT NULL AND author NOT IN (SELECT key FROM authors)"
)
_STRAYS = {
    **_ORPHANS,
    "items without their author": _AUTHORLESS,
    "chunks of no source": "chunks WHERE source NOT IN (SELECT key FROM sources)",
    "chunks without text": "chunks WHERE NOT EXISTS (SELECT 1 FROM chunk_texts WHERE chunk = id)",
    "texts of no chunk": "chunk_texts WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE id = chunk)",
    "chunks with the wrong vector": "chunks c"
    " WHERE vector IS DISTINCT FROM (SELECT id FROM embeddings WHERE hash = c.hash)",
    "vectors of no chunk": "embeddings e"
    " WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE vector = e.id)",
}


def mend_records(index: Index) -> None:
    """Drop what belongs to nothing. A lost author is nameless until the full read that follows."""
    database = index.database
    for rows in _ORPHANS.values():
        database.run(f"DELETE FROM {rows}")
    database.run(
        f"UPDATE sources SET reconciled_ms = NULL WHERE key IN (SELECT source FROM {_AUTHORLESS})"
    )
    database.run(
        "INSERT INTO authors (key, source, id, username, full_name, nickname, own_bot)"
        f" SELECT author, source, 'lost ' || author, '', '', '', FALSE FROM {_AUTHORLESS}"
        " ON CONFLICT DO NOTHING"
    )


def disagreements(index: Index, *, terms: bool = True) -> Iterator[tuple[str, int]]:
    """Each kind of fault, with how often it occurs. Raises if the store itself is damaged."""
    index.database.check()
    for fault, rows in _STRAYS.items():
        yield fault, index.database.value(f"SELECT count(*) FROM {rows}")
    yield from _check_texts(index, terms=terms and index.chunks.terms_are_current)
    if index.vectors.space is not None:
        yield from _check_vectors(index)


def _check_texts(index: Index, *, terms: bool) -> Iterator[tuple[str, int]]:
    """Add up each chunk's terms from its text, and take away those that the index holds for it."""
    import numpy as np  # here, as a sync that embeds nothing does without its 12 MB

    last = index.chunks.last_id()
    balance = np.zeros(last + 2, np.int64)
    altered = 0
    for chunk_id, (place, context, body) in index.chunks.scan():
        altered += place.hash != text_hash(context, body)
        if terms:
            balance[chunk_id] = sum(map(crc32, analyse(chunk_text(context, body)).encode().split()))
    yield "chunks whose text does not match their hash", altered
    if not terms:
        return
    for term, chunk_ids in index.terms.scan():
        np.subtract.at(balance, chunk_ids.clip(0, last + 1), crc32(term))
    yield "chunks with missing or left-over terms", int(np.count_nonzero(balance))


def _check_vectors(index: Index) -> Iterator[tuple[str, int]]:
    yield "vectors that are missing or left over", index.vectors.count_unpaired()
    yield "vectors that do not match their checksums", len(index.vectors.altered())
