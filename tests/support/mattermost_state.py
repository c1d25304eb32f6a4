"""What a Mattermost server holds, and what its users do to it.

Methods return ids. A channel is given by id or as `team/name`, a user by id or user name; teams
and users come into being when first named.
"""

import json
import mimetypes
import random
import threading
import time
from bisect import bisect_left, insort
from dataclasses import dataclass, field, replace
from functools import wraps
from operator import attrgetter

MINUTE_MS = 60_000
DAY_MS = 24 * 60 * MINUTE_MS
created = attrgetter("create_at")


@dataclass(slots=True, eq=False)
class Post:
    id: str
    channel_id: str
    user_id: str
    message: str
    create_at: int
    update_at: int
    root_id: str = ""
    type: str = ""
    props: dict | None = None
    file_ids: tuple = ()
    edit_at: int = 0
    delete_at: int = 0
    original_id: str = ""  # set on a row of edit history
    is_pinned: bool = False
    reactions: tuple = ()  # (user id, emoji name)


@dataclass(eq=False)
class Channel:
    id: str
    team_id: str
    name: str
    display_name: str
    type: str  # O public, P private, D direct, G group
    members: set
    delete_at: int = 0
    files_withheld: bool = False  # by an attribute-based policy
    timeline: list = field(default_factory=list)  # live posts, oldest first
    touched: dict = field(default_factory=dict)  # every row that changed after it was made


@dataclass
class Upload:
    id: str
    name: str
    data: bytes
    post_id: str = ""
    deleted: bool = False
    status: int = 200  # 404 is a storage failure, 403 a plugin's refusal
    archived: bool = False  # over a cloud plan's storage limit
    downloads: int = 0


def locked(method):
    @wraps(method)
    def call(self, *arguments, **options):
        with self.lock:
            return method(self, *arguments, **options)

    return call


class MattermostState:
    def __init__(self, seed=0):
        self.lock = threading.RLock()
        self.teams, self.users, self.channels, self.posts, self.files = {}, {}, {}, {}, {}
        self.tokens = {}  # token: user id
        self._user_ids = {}
        self._ids = random.Random(seed)
        self.now_ms = int(time.time()) * 1000  # moves only by `advance`, and 1 ms an action
        self.token = self.add_bot("backscroll")
        self.bot = self.tokens[self.token]

    def new_id(self):
        return f"{self._ids.getrandbits(104):026x}"

    def advance(self, *, days=0, minutes=0, ms=0):
        """Move the clock, which may go backwards, and return the new time."""
        self.now_ms += int(days * DAY_MS + minutes * MINUTE_MS + ms)
        return self.now_ms

    def announce(self, event, data, users, **broadcast):
        """Called with each websocket event, and the users who may hear of it."""

    def announce_post(self, event, post):
        """Called for what is done to a post now, as opposed to by an import or by retention."""

    def _announce_channel(self, event, channel):
        hearers = self.teams[channel.team_id]["members"]
        public = channel.type == "O" or event == "channel_converted"
        data = {"channel_id": channel.id}
        self.announce(event, data, hearers if public else channel.members, team_id=channel.team_id)

    # People and places

    @locked
    def add_user(
        self, username, first_name="", last_name="", nickname="", *, is_bot=False, position=""
    ):
        known = username in self._user_ids
        user_id = self._user_ids.get(username) or self.new_id()
        self._user_ids[username] = user_id
        self.users[user_id] = {
            "id": user_id,
            "username": username,
            "first_name": first_name,
            "last_name": last_name,
            "nickname": nickname,
            "position": position,
            "email": f"{username}@example.com",
            "roles": "system_user",
            "delete_at": 0,
        } | ({"is_bot": True} if is_bot else {})
        if known:
            self.announce("user_updated", {"user": self.users[user_id]}, self.users)
        return user_id

    @locked
    def update_user(self, user, **fields):
        """As with `roles="system_guest"`, or `delete_at=1`, which leaves their memberships."""
        user = self.users[self.user_id(user)]
        user |= fields
        self.announce("user_updated", {"user": user}, self.users)

    def user_id(self, user):
        return user if user in self.users else self._user_ids.get(user) or self.add_user(user)

    def add_token(self, user):
        token = f"fake-token-{len(self.tokens)}"
        self.tokens[token] = self.user_id(user)
        return token

    def add_bot(self, username):
        """Make a bot account and return its token. It is in no channel until it `join`s."""
        return self.add_token(self.add_user(username, is_bot=True))

    @locked
    def add_team(self, name, display_name=None, *, joined=True):
        team_id = self.new_id()
        self.teams[team_id] = {
            "id": team_id,
            "name": name,
            "display_name": display_name or name.title(),
            "delete_at": 0,
            "members": {self.bot} if joined else set(),
            "former_members": set(),
        }
        return team_id

    def team(self, name):
        return next((team for team in self.teams.values() if team["name"] == name), None)

    @locked
    def add_channel(self, path, display_name=None, *, private=False, joined=True):
        """`joined` says whether the default bot is a member."""
        team_name, name = path.split("/")
        team = self.team(team_name) or self.teams[self.add_team(team_name)]
        members = {self.bot} if joined else set()
        kind = "P" if private else "O"
        channel = Channel(self.new_id(), team["id"], name, display_name or name, kind, members)
        self.channels[channel.id] = channel
        return channel.id

    @locked
    def add_direct(self, *users):
        """A direct message, or with three or more users a group message."""
        members = set(map(self.user_id, users))
        name, kind = "__".join(sorted(members)), "G" if len(members) > 2 else "D"
        title = ", ".join(users) if kind == "G" else ""
        channel = Channel(self.new_id(), "", name, title, kind, members)
        self.channels[channel.id] = channel
        return channel.id

    def path(self, channel):
        team = self.teams.get(channel.team_id)
        return f"{team['name']}/{channel.name}" if team else channel.name

    def channel(self, channel):
        if channel in self.channels:
            return self.channels[channel]
        return {self.path(each): each for each in self.channels.values()}[channel]

    @locked
    def join(self, channel, user="backscroll"):
        channel = self.channel(channel)
        if (user_id := self.user_id(user)) not in channel.members:
            channel.members.add(user_id)
            data = {"user_id": user_id, "team_id": channel.team_id}
            self.announce("user_added", data, channel.members, channel_id=channel.id)
        if channel.team_id:
            self.teams[channel.team_id]["members"].add(self.user_id(user))

    @locked
    def leave(self, channel, user="backscroll"):
        channel, user_id = self.channel(channel), self.user_id(user)
        if user_id in channel.members:
            channel.members.remove(user_id)
            self.announce(
                "user_removed", {"user_id": user_id}, channel.members, channel_id=channel.id
            )
            self.announce("user_removed", {"channel_id": channel.id}, {user_id}, user_id=user_id)

    @locked
    def join_team(self, name, user):
        """Only that user hears of it."""
        team, user_id = self.team(name), self.user_id(user)
        team["members"].add(user_id)
        self.announce("added_to_team", {"user_id": user_id, "team_id": team["id"]}, {user_id})

    @locked
    def leave_team(self, name, user="backscroll"):
        """No `user_removed` follows for the team's channels."""
        team, user_id = self.team(name), self.user_id(user)
        data = {"user_id": user_id, "team_id": team["id"]}
        hearers = team["members"] | {user_id}
        team["former_members"] |= team["members"] & {user_id}
        team["members"].discard(user_id)
        for channel in self.channels.values():
            if channel.team_id == team["id"]:
                channel.members.discard(user_id)
        self.announce("leave_team", data, hearers, team_id=team["id"])

    def make_private(self, channel):
        self.channel(channel).type = "P"
        self._announce_channel("channel_converted", self.channel(channel))

    def rename(self, channel, name, display_name=None):
        channel = self.channel(channel)
        channel.name, channel.display_name = name, display_name or channel.display_name
        data = {"channel": json.dumps({"id": channel.id, "name": name})}
        self.announce("channel_updated", data, channel.members, channel_id=channel.id)

    def archive(self, channel):
        self.channel(channel).delete_at = self.advance(ms=1)
        self._announce_channel("channel_deleted", self.channel(channel))

    @locked
    def delete_channel(self, channel):
        """Delete it permanently, with its posts."""
        gone = self.channels.pop(self.channel(channel).id)
        self.posts = {key: post for key, post in self.posts.items() if post.channel_id != gone.id}
        self._announce_channel("channel_deleted", gone)

    # Posts

    @locked
    def upload(self, name, data):
        """Store a file, for `post(files=[...])`."""
        upload = Upload(self.new_id(), name, data.encode() if isinstance(data, str) else data)
        self.files[upload.id] = upload
        return upload.id

    def expire(self, file_id):
        """Remove a file as retention does: its post is untouched, and keeps the id."""
        self.files[file_id].deleted = True

    def file_info(self, file_id):
        upload = self.files[file_id]
        return {
            "id": upload.id,
            "post_id": upload.post_id,
            "name": upload.name,
            "size": len(upload.data),
            "mime_type": mimetypes.guess_type(upload.name)[0] or "",
            "delete_at": 0,
            "archived": upload.archived,
        }

    @locked
    def post(self, channel, text, user="mina", *, root="", at=None, files=(), props=None, type=""):
        """With `at` the post is backdated, as by an import, which `since` cannot see."""
        channel, time_ms = self.channel(channel), self.advance(ms=1) if at is None else at
        post = Post(self.new_id(), channel.id, self.user_id(user), text, time_ms, time_ms)
        post.root_id, post.type, post.props, post.file_ids = root or "", type, props, tuple(files)
        self.posts[post.id] = post
        insort(channel.timeline, post, key=created)
        for file_id in files:
            self.files[file_id].post_id = post.id
        if root:
            self._touch(self.posts[root], time_ms)
        if at is None:
            self.announce_post("posted", post)
        return post.id

    def reply(self, root, text, user="mina", **options):
        parent = self.posts[root]
        return self.post(parent.channel_id, text, user, root=parent.root_id or root, **options)

    @locked
    def load(self, channel, rows):
        """Import (time_ms, user name, text) rows in bulk, and return their ids in that order."""
        channel = self.channel(channel)
        posts = [
            Post(self.new_id(), channel.id, self.user_id(user), text, time_ms, time_ms)
            for time_ms, user, text in rows
        ]
        self.posts.update((post.id, post) for post in posts)
        channel.timeline += posts
        channel.timeline.sort(key=created)
        return [post.id for post in posts]

    @locked
    def edit(self, post_id, text=None, *, files=None, pinned=None):
        post, now = self.posts[post_id], self.advance(ms=1)
        history = replace(post, id=self.new_id(), original_id=post.id, delete_at=now)
        self.posts[history.id] = history
        self._touch(history, now)
        if text is not None:
            post.message, post.edit_at = text, now
        if pinned is not None:
            post.is_pinned = pinned
        if files is not None:
            for file_id in {*post.file_ids, *files}:
                self.files[file_id].post_id = post.id
                self.files[file_id].deleted = file_id not in files
            post.file_ids, post.edit_at = tuple(files), now
        self._touch(post, now)
        if post.root_id in self.posts:
            self._touch(self.posts[post.root_id], now)
        self.announce_post("post_edited", post)

    @locked
    def react(self, post_id, emoji="+1", user="mina"):
        """Add the reaction, or take it back if it is there."""
        post = self.posts[post_id]
        post.reactions = tuple(sorted({*post.reactions} ^ {(self.user_id(user), emoji)}))
        self._touch(post, self.advance(ms=1))
        reaction = {"user_id": self.user_id(user), "post_id": post_id, "emoji_name": emoji}
        added = (self.user_id(user), emoji) in post.reactions
        self.announce(
            "reaction_added" if added else "reaction_removed",
            {"reaction": json.dumps(reaction)},
            self.channels[post.channel_id].members,
            channel_id=post.channel_id,
        )

    @locked
    def delete(self, post_id):
        """Soft-delete a post with its replies and files."""
        now, target = self.advance(ms=1), self.posts[post_id]
        self.announce_post("post_deleted", target)  # as it was, and none for its replies
        for post in self._with_replies(target):
            self._unlist(post)
            post.delete_at = now
            self._touch(post, now)
        if root := self.posts.get(target.root_id):  # its `update_at` may go backwards
            self._touch(root, max(map(created, self._with_replies(root)), default=now))

    @locked
    def restore(self, post_id):
        """Undelete a flagged post, which leaves `update_at` alone."""
        post = self.posts[post_id]
        post.delete_at = 0
        insort(self.channels[post.channel_id].timeline, post, key=created)
        for file_id in post.file_ids:
            self.files[file_id].deleted = False
        self.announce_post("post_edited", post)

    @locked
    def hard_delete(self, post_id, *, replies=True):
        """Remove the rows, as permanent deletion does. Retention takes no `replies` along."""
        target = self.posts[post_id]
        if replies:
            self.announce_post("post_deleted", target)
        for post in self._with_replies(target) if replies and not target.delete_at else [target]:
            if not post.delete_at:
                self._unlist(post)
            self.channels[post.channel_id].touched.pop(post.id, None)
            del self.posts[post.id]

    @locked
    def move_thread(self, root, channel):
        """Copy a thread to another channel and delete the original. Returns the new root."""
        first, *replies = self._with_replies(self.posts[root])
        copy = self.post(channel, first.message, first.user_id)
        for reply in replies:
            self.reply(copy, reply.message, reply.user_id)
        self.delete(root)
        return copy

    @locked
    def truth(self, channel):
        """Each live post's id and `message`, leaving out system posts and those with no text."""
        return {
            post.id: post.message
            for post in self.channel(channel).timeline
            if post.message and not post.type.startswith(("system_", "burn_on_read"))
        }

    def _with_replies(self, post):
        timeline = () if post.root_id else self.channels[post.channel_id].timeline
        replies = [each for each in timeline if each.root_id == post.id]
        return replies if post.delete_at else [post, *replies]

    def _touch(self, post, time_ms):
        post.update_at = time_ms
        self.channels[post.channel_id].touched[post.id] = post

    def _unlist(self, post):
        timeline = self.channels[post.channel_id].timeline
        del timeline[timeline.index(post, bisect_left(timeline, post.create_at, key=created))]
        for file_id in post.file_ids:
            self.files[file_id].deleted = True
