"""Counting a source's excluded files. Each leaves a checkpoint with a hash, and no name."""

from collections.abc import Iterable

from backscroll.index.sources import Sources, short_hash

_PREFIX = "sync:excluded:"


class ExcludedFiles:
    """`message_id` is empty unless the file is an upload."""

    def __init__(self, sources: Sources, source: int) -> None:
        self._sources, self._source = sources, source

    def count(self) -> int:
        return len(self._keys(_PREFIX))

    def message_ids(self) -> set[str]:
        return {key.removeprefix(_PREFIX).rpartition("/")[0] for key in self._keys(_PREFIX)}

    def mark(self, message_id: str, file_id: str, *, excluded: bool) -> None:
        self._sources.save_checkpoint(self._source, _key(message_id, file_id), excluded or None)

    def keep_only(self, message_id: str, file_ids: Iterable[str] = ()) -> None:
        """Stop counting a message's other uploads or, for no message, the source's other files."""
        if keys := self._keys(f"{_PREFIX}{message_id}/"):
            self._drop(keys - {_key(message_id, file_id) for file_id in file_ids})

    def remove(self, file_id: str) -> None:
        ending = f"/{short_hash(file_id)}"
        self._drop(key for key in self._keys(_PREFIX) if key.endswith(ending))

    def _keys(self, prefix: str) -> set[str]:
        return set(self._sources.checkpoints(self._source, prefix))

    def _drop(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._sources.save_checkpoint(self._source, key, None)


def _key(message_id: str, file_id: str) -> str:
    return f"{_PREFIX}{message_id}/{short_hash(file_id)}"
