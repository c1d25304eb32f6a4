"""What is kept of a Slack thread, and whether an answer about it can be believed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from backscroll.connectors.slack.api import incomplete, next_cursor
from backscroll.connectors.slack.render import Json


class Thread(NamedTuple):
    """What the parent said of its replies when they were last read, and when that was."""

    reply_count: int = 0
    latest_reply: str = "0"
    read_ms: int = 0
    pending: bool = True  # a read is owed; saved first, so that no stored reply lacks a thread


@dataclass
class ThreadAnswer:
    """The pages of one `conversations.replies` read."""

    root: str
    has_replies: bool  # the history has just said so
    hidden: bool  # the plan's limit hides the parent, or once did
    limited: bool = False
    markers: tuple[int, str] | None = None  # from the first page that held the parent
    _replies: set[str] = field(default_factory=set)

    def check(self, page: Json) -> None:
        """Accept the next page, or raise if the parent or the replies that it counts are absent."""
        parent = next((raw for raw in page["messages"] if raw["ts"] == self.root), None)
        current = reply_markers(parent) if parent else self.markers
        replies = {raw["ts"] for raw in page["messages"] if raw["ts"] != self.root} | self._replies
        limited = self.limited or bool(page.get("is_limited"))
        if not (next_cursor(page) or limited or (self.hidden and current is None)):
            if current is None or (self.has_replies and not replies):
                raise incomplete("conversations.replies")
            # The count alone may be off, so the latest reply must be absent too.
            if len(replies) < current[0] and current[1] not in replies:
                raise incomplete("conversations.replies")
        self.markers, self._replies, self.limited = self.markers or current, replies, limited


def reply_markers(parent: Json) -> tuple[int, str]:
    return int(parent.get("reply_count") or 0), str(parent.get("latest_reply") or "0")
