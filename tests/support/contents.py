"""What an index holds, without its internal keys, so that two of them can be compared."""

from collections import Counter

from backscroll.index.units import FILE
from backscroll.sync.upkeep import verify


def contents(site, department="dev"):
    """A multiset of every author, message, file and chunk, each chunk with its vector."""
    held = Counter()
    with site.index(department) as index, index.transaction():
        labels, authors, units = {}, {}, {}
        for row in index.sources.all():
            label = labels[row.key] = row.label
            authors |= index.authors.of(row.key)
            held.update(("author", label, author) for author in index.authors.of(row.key).values())
            for message in index.messages.scan(row.key):
                held["message", label, message._replace(author=authors[message.author])] += 1
            for file in index.files.of(row.key):
                units[f"{FILE}{file.key}"] = file.id, file.message_id
                plain = file._replace(key=None, source=label, author=authors.get(file.author))
                held["file", plain, tuple(index.files.sections(file.key))] += 1
        keys = dict(index.database.rows("SELECT id, vector FROM chunks"))
        for chunk_id, (place, context, body) in index.chunks.scan():
            plain = place._replace(
                source=labels[place.source],
                unit=units.get(place.unit, place.unit),
                authors=frozenset(authors[int(key)] for key in place.authors.split(",") if key),
            )
            vector = keys[chunk_id] and index.vectors.get([keys[chunk_id]]).tobytes()
            held["chunk", plain, context, body, vector] += 1
    return held


def differences(one, other):
    """A few things that only the first holds, and a few that only the second does."""
    return list(one - other)[:3] + list(other - one)[:3]


def problems(site):
    return [problem for found in verify(site.settings).values() for problem in found]


def data_bytes(site):
    return b"\0".join(site.stored_bytes().values())
