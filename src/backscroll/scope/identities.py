"""The keys under which forget rules and tombstones know an item. They hold none of its text."""

from collections.abc import Iterable

from backscroll.records import Author, Source
from backscroll.text import fold


def source_keys(source: Source) -> list[str]:
    """What a rule that forgets this source holds. Exports may know it only by name."""
    name = f"{source.platform}:{fold(source.name)}"
    if source.id:
        return [f"source:{source.platform}:{source.id}", f"exported-source:{name}"]
    return [f"source-named:{name}"]


def source_probes(source: Source) -> list[str]:
    name = f"{source.platform}:{fold(source.name)}"
    own = f"source:{source.platform}:{source.id}" if source.id else f"exported-source:{name}"
    return [own, f"source-named:{name}"]


def former_name_key(handle: str, name: str) -> str:
    """The tombstone of a source's name before a rename, under which older exports hold it."""
    return f"former-name:{handle}:{fold(name)}"


def author_keys(source: Source, author: Author) -> list[str]:
    names = {"id": author.id, "name": fold(author.username)}
    return [f"author:{source.platform}:{kind}:{name}" for kind, name in names.items() if name]


def text_keys(keys_of_author: Iterable[str]) -> list[str]:
    """What a rule holds that forgets an author's messages and keeps their files."""
    return [f"text-of-{key}" for key in keys_of_author]


def content_keys(*hashes: str) -> list[str]:
    return [f"content:{digest}" for digest in hashes if digest]


class ItemKeys:
    """An item is known by its id and, to an export without ids, by its time and author."""

    def __init__(self, handle: str, source: Source) -> None:
        self._place = f"{source.platform}:{source.id or handle}"
        # The handle outlives a rename, and the name outlives building the index afresh.
        self._places = (handle, f"{source.platform}:{fold(source.name)}")

    def of_id(self, item_id: str) -> list[str]:
        return [f"item:{self._place}:{item_id}"]

    def of_message(
        self, message_id: str, time_ms: int, username: str, *, provisional: bool
    ) -> list[str]:
        """What to keep of a message that must not come back."""
        if provisional:
            return self._moment("moment", time_ms, username)
        return self.of_id(message_id) + self._moment("exported", time_ms, username)

    def probes(
        self, message_id: str, time_ms: int, username: str, *, provisional: bool
    ) -> list[str]:
        """The keys under which an arriving message may have been kept."""
        own = self._moment("exported", time_ms, username) if provisional else self.of_id(message_id)
        return own + self._moment("moment", time_ms, username)

    def _moment(self, kind: str, time_ms: int, username: str) -> list[str]:
        return [f"{kind}:{place}:{time_ms}:{fold(username)}" for place in self._places]
