"""Finding stored sources by name."""

from dataclasses import dataclass

from backscroll.config import is_pattern, matches_pattern
from backscroll.index.department import Index
from backscroll.index.sources import SourceRow
from backscroll.scope.routing import named_by


@dataclass(frozen=True)
class OpenSource:
    """A stored source, with the index that holds it."""

    index: Index
    row: SourceRow
    restricted: bool = False


def sources_named(written: str, sources: list[OpenSource]) -> list[OpenSource]:
    """Return the sources meant by `CONNECTION:PATH` or a path, in any form that `sources` takes."""
    connection, _, path = written.partition(":")
    near = [source for source in sources if source.row.connection == connection]
    if not near or not path:
        near, path = sources, written
    if is_pattern(path):
        return [source for source in near if matches_pattern(path, source.row.source.name)]
    named = named_by(path, [source.row.source for source in near])
    return [source for source in near if source.row.source in named]
