"""Filters, as a test of one message and as conditions in SQL. The two must agree."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from backscroll.records import END_OF_TIME

if TYPE_CHECKING:
    from backscroll.index.messages import Post


class FileType(NamedTuple):
    suffixes: tuple[str, ...]  # in lower case, without the dot
    link: str = ""  # what the link holds of a file that has no suffix, as Google's own formats


class Filters(NamedTuple):
    """Which items of the scope may be returned. Unlike the scope, filters change no statistic.

    All must hold for one message. An upload has its message's mentions, pin and reactions.
    """

    start_ms: int = -END_OF_TIME
    end_ms: int = END_OF_TIME
    kind: str | None = None
    authors: Mapping[str, Sequence[int]] | None = None  # their keys, by department
    mentions: frozenset[str] | None = None  # any of these user names
    pinned: bool = False
    reactions: frozenset[str] | None = None  # any of these short names
    file_type: FileType | None = None  # only together with the kind `document`

    @property
    def dated(self) -> bool:
        return (self.start_ms, self.end_ms) != (-END_OF_TIME, END_OF_TIME)

    @property
    def annotated(self) -> bool:
        """Whether only messages with a mention, a pin or a reaction can pass."""
        return self.pinned or self.mentions is not None or self.reactions is not None

    @property
    def picks_messages(self) -> bool:
        """Whether a message may pass while those just before and after it do not."""
        return self.annotated or self.authors is not None

    @property
    def admits_bots(self) -> bool:
        """A bot's answer is left out unless it is asked for: by author, or by a pin or reaction."""
        return self.authors is not None or self.pinned or self.reactions is not None

    def authors_in(self, department: str) -> Sequence[int] | None:
        return None if self.authors is None else self.authors.get(department, ())

    def in_period(self, post: "Post") -> bool:
        return self.start_ms <= post.time_ms < self.end_ms

    def passes(self, department: str, post: "Post") -> bool:
        authors = self.authors_in(department)
        return (
            self.in_period(post)
            and (authors is None or post.author in authors)
            and (self.mentions is None or not self.mentions.isdisjoint(post.mentions.split()))
            and (not self.pinned or bool(post.pinned))
            and (self.reactions is None or not self.reactions.isdisjoint(post.reaction_counts))
        )


class Conditions(NamedTuple):
    """What filters ask of one department's rows, apart from their time and kind."""

    messages: str = "TRUE"  # of `messages m`
    via: str = "messages_by_time"  # the smallest index by source and time that has them all
    files: str = "TRUE"  # of `files`

    @classmethod
    def of(cls, filters: Filters, department: str) -> "Conditions":
        notes, index = [], "messages_by_time"
        if filters.reactions is not None:
            found = _any_in("' ' || m.reactions", [f" {name}:" for name in filters.reactions])
            notes, index = [f"m.reactions != '' AND {found}"], "reacted_messages"
        if filters.mentions is not None:
            found = _any_in("' ' || m.mentions || ' '", [f" {name} " for name in filters.mentions])
            notes, index = [*notes, f"m.mentions != '' AND {found}"], "mentioning_messages"
        if filters.pinned:
            notes, index = [*notes, "m.pinned"], "pinned_messages"
        messages, files = notes.copy(), ["state != 'forgotten'"]
        if notes:
            files.append(
                "EXISTS (SELECT 1 FROM messages m WHERE m.source = files.source"
                f" AND m.id = files.message_id AND {' AND '.join(notes)})"
            )
        if (authors := filters.authors_in(department)) is not None:
            # With an empty list, SQLite would drop the condition that a partial index needs.
            keys = ",".join(map(str, authors)) or "NULL"
            messages.append(f"m.author IN ({keys})")
            files.append(f"files.author IN ({keys})")
        if filters.file_type is not None:
            suffixes, link = filters.file_type
            tests = [f"path LIKE {_literal(f'%.{suffix}')}" for suffix in suffixes]
            files.append(f"({' OR '.join(tests)} OR {_any_in('url', [link] if link else [])})")
        return cls(" AND ".join(messages) or "TRUE", index, " AND ".join(files))


def _any_in(text: str, needles: Sequence[str]) -> str:
    tests = (f"instr({text}, {_literal(needle)}) > 0" for needle in sorted(needles))
    return f"({' OR '.join(tests) or 'NULL'})"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
