"""What the manual promises that an index holds. It imports nothing from the product.

Every version of every text has a word of its own. The oracle knows each word to be stored, not to
be, or to be in doubt, as after a run that was killed. Doubt ends with the next undisturbed run.
"""

import copy
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum


class Known(IntEnum):
    NO = 0
    MAYBE = 1
    YES = 2


NO, MAYBE, YES = Known


def toward(state, target, sure):
    """The state after a run that would make it `target`, if that run `sure`ly got so far."""
    target = YES if target else NO
    return target if sure or state == target else MAYBE


@dataclass(eq=False)
class Post:
    id: str
    time_ms: int
    author: str
    root: "Post | None"
    text: str
    upload: str | None = None
    words: list = field(default_factory=list)  # all that it ever had
    live: bool = True
    expired: bool = False  # erased by Slack's free plan, behind its limit

    @property
    def current(self):
        return {self.text, self.upload} - {None} if self.live else set()


@dataclass(eq=False)
class Channel:
    platform: str
    name: str
    department: str
    private: bool = False
    restricted: bool = False
    by_pattern: bool = False
    id: str = ""
    posts: list = field(default_factory=list)
    went_private: bool = False
    ever_closed: bool = False
    member: bool = True
    archived: bool = False
    frozen: bool = False  # archiving put the bot out
    deleted: bool = False
    hidden_before_ms: int = 0

    @property
    def accessible(self):
        return not self.deleted and self.member

    @property
    def readable(self):
        return self.accessible and not self.frozen and not (self.by_pattern and self.private)

    def hides(self, post):
        """Slack gives replies only by way of their parent."""
        first = post.root if post.root and self.platform == "slack" else post
        return first.time_ms < self.hidden_before_ms

    @property
    def words(self):
        return [word for post in self.posts for word in post.words]


@dataclass
class Stored:
    """What a department's file holds of one channel. The sets are of posts' ids."""

    words: dict = field(default_factory=lambda: defaultdict(lambda: NO))
    has_id: Known = NO  # a Mattermost export gives none
    open: Known = YES  # as opposed to withdrawn
    from_api: set = field(default_factory=set)  # surely stored as the API gave them
    imported: set = field(default_factory=set)  # perhaps known from an export alone
    maybe_hidden: set = field(default_factory=set)  # perhaps noted as behind a plan's limit
    surely_hidden: set = field(default_factory=set)
    need_full: set = field(default_factory=set)  # changed in a way that only a full read sees


class Oracle:
    def __init__(self, channels):
        self.channels = channels
        self.stored = {channel: Stored() for channel in channels}
        self.closed = dict.fromkeys(channels, NO)  # for having gone private
        self.tombstones = set()
        self.ledger_replaced = False
        self.forgotten = set()  # posts, channels, and (platform, author) pairs

    def is_forgotten(self, channel, post):
        return not self.forgotten.isdisjoint({channel, post, (channel.platform, post.author)})

    def changed_quietly(self, channel, posts):
        self.stored[channel].need_full.update(post.id for post in posts)

    def synced(self, *, sure, full):
        for channel, stored in self.stored.items():
            self.closed[channel] = toward(self.closed[channel], channel.went_private, sure)
            stored.has_id = max(stored.has_id, toward(stored.has_id, channel.readable, sure))
            watched = sure and stored.has_id == YES
            # Archiving hides whether the bot had left or returned since the last sync.
            certain = not channel.frozen and (sure if channel.accessible else watched)
            stored.open = toward(stored.open, channel.accessible, certain)
            # A pattern lets go of a channel that was closed to it, so misses its deletion.
            watched &= not (channel.by_pattern and channel.ever_closed)
            for post in channel.posts:
                if channel.deleted and channel.platform == "mattermost":
                    self._remove(stored, post, watched)
                elif channel.readable:
                    self._read(channel, stored, post, sure, full)
            if channel.deleted and channel.platform == "mattermost":
                stored.has_id = min(stored.has_id, MAYBE)

    def _read(self, channel, stored, post, sure, full):
        sure = sure and (full or post.id not in stored.need_full)
        if post.expired:
            if post.id not in stored.surely_hidden:  # nothing told the index of the limit
                self._remove(stored, post, False)
        elif channel.hides(post):
            stored.maybe_hidden.add(post.id)
            if sure and full and post.id in stored.from_api and post.live:
                stored.surely_hidden.add(post.id)
            if not post.live:
                self._remove(stored, post, False)
        elif post.live:
            for word in post.words:
                stored.words[word] = toward(stored.words[word], word in post.current, sure)
            stored.surely_hidden.discard(post.id)
            if sure:
                stored.from_api.add(post.id)
            if sure and full:
                for ids in (stored.imported, stored.maybe_hidden, stored.need_full):
                    ids.discard(post.id)
        else:
            kept = post.id in stored.imported or post.id in stored.maybe_hidden
            self._remove(stored, post, sure and not kept)

    def _remove(self, stored, post, sure):
        if sure and post.id in stored.from_api:
            self.tombstones.add(post)
        stored.from_api.discard(post.id)
        for word in post.words:
            stored.words[word] = toward(stored.words[word], False, sure)

    def imported(self, export, *, sure):
        """`export` maps (channel, post) to the post's text at the time, or to None if deleted."""
        for (channel, post), word in export.items():
            stored = self.stored[channel]
            if word is None:
                self._remove(stored, post, False)
                continue
            if stored.has_id != YES:  # so no record of its withdrawal may be left
                stored.open = max(stored.open, MAYBE)
                stored.has_id = max(stored.has_id, MAYBE if channel.platform == "slack" else NO)
            if post in self.tombstones and stored.words[word] == NO:
                continue
            if post.id in stored.from_api:
                continue
            stored.imported.add(post.id)
            rivals = [other for other in post.words if other != word and stored.words[other]]
            plain = post.live and not rivals and not channel.deleted and not channel.went_private
            stored.words[word] = toward(stored.words[word], True, sure and plain)
            for rival in rivals:
                stored.words[rival] = MAYBE

    def backup(self):
        return {channel: copy.deepcopy(stored) for channel, stored in self.stored.items()}

    def erased_since(self, backup):
        return {
            word
            for channel, stored in self.stored.items()
            for word in channel.words
            if backup[channel].words[word] == YES and stored.words[word] == NO
        }

    def replaced_index(self, department, backup):
        """With None, the index is begun afresh."""
        for channel in self.channels:
            if channel.department == department:
                stored = self.stored[channel] = copy.deepcopy(
                    backup[channel] if backup else Stored()
                )
                self.changed_quietly(channel, channel.posts)
                for post in self.tombstones.intersection(channel.posts):
                    self._remove(stored, post, False)
                if channel.deleted or channel.frozen or not channel.member:
                    stored.open = min(stored.open, MAYBE)

    def replaced_ledger(self):
        self.tombstones.clear()
        self.ledger_replaced = True
        self.closed = {channel: min(closed, MAYBE) for channel, closed in self.closed.items()}

    def expected(self, department, inside):
        """Yield each word, whether a caller gets it, and which promise a surplus would break."""
        for channel, stored in self.stored.items():
            closed = YES if channel.restricted else self.closed[channel]
            if channel is inside and not channel.by_pattern:
                closed = min(closed, YES - stored.has_id, MAYBE)
            allowed = min(stored.open, YES - closed) if channel.department == department else NO
            for post in channel.posts:
                forgotten = self.is_forgotten(channel, post)
                for word in post.words:
                    held = NO if forgotten else stored.words[word]
                    yield word, min(held, allowed), "leaked" if allowed == NO else "kept"

    def off_disk(self, department):
        """The words that no byte of this department's file may hold, or with None of any other."""
        return [
            word
            for channel, stored in self.stored.items()
            for post in channel.posts
            for word in post.words
            if channel.department != department
            or stored.words[word] == NO
            or self.is_forgotten(channel, post)
        ]
