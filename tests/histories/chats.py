"""Mattermost and Slack behind one interface, on test servers that outlive many histories."""

from tests.support.loopback import Response
from tests.support.mattermost import MattermostServer
from tests.support.mattermost_state import DAY_MS, MattermostState
from tests.support.slack import TOKEN, SlackServer, to_us
from tests.support.slack_exports import jsonl, workspace_files, write_folder

AUTHORS = ("mina", "jun")


def sentence(word):
    return f"memo {word} 견적서"


class EmptyAnswers:
    """Makes the answers to the requests whose numbers are in `empty` succeed, and list nothing."""

    empty = ()

    def respond(self, request):
        response = super().respond(request)
        is_listing = response.status == 200 and not isinstance(response.body, bytes)
        if len(self.requests) in self.empty and is_listing:
            return Response(self.emptied(request.path, response.body), 200, response.headers)
        return response


class Mattermost(EmptyAnswers, MattermostServer):
    platform = "mattermost"
    prefix = "acme/"

    def emptied(self, path, body):
        if path.endswith("/posts"):
            return body | {"order": [], "posts": {}}
        return [] if path.endswith(("/channels", "/posts/ids")) else body

    def begin(self, channels, now_ms):
        MattermostState.__init__(self)
        self.now_ms, self.visible_from_ms = now_ms, 0
        self.compliance = True  # so that leaving a public channel closes it, as on Slack
        for channel in channels:
            channel.id = self.add_channel(self.prefix + channel.name, private=channel.private)

    def set_time(self, now_ms, _channels):
        self.now_ms = now_ms

    def write(self, channel, word, author, root, upload):
        files = [self.upload("notes.txt", sentence(upload))] if upload else []
        post = self.post(channel.id, sentence(word), author, root=root and root.id, files=files)
        return post, self.posts[post].create_at

    def rewrite(self, channel, post):
        self.edit(post.id, sentence(post.text))

    def remove(self, channel, post, *, traceless):
        """Return the posts that go, and whether only a full read can tell."""
        (self.hard_delete if traceless else self.delete)(post.id)
        return [post, *(each for each in channel.posts if each.root is post)], traceless

    def remove_upload(self, channel, post, *, traceless):
        if traceless:
            self.expire(self.posts[post.id].file_ids[0])
        else:
            self.edit(post.id, files=())
        return traceless

    def change_plan(self, channels, rng):
        times = [post.time_ms + 1 for channel in channels for post in channel.posts]
        self.visible_from_ms = 0 if self.visible_from_ms else rng.choice(times or [0])
        for channel in channels:
            channel.hidden_before_ms = self.visible_from_ms
        return bool(self.visible_from_ms)

    def update(self, channel):
        """Make the server's channel as the model's."""
        if channel.deleted:
            return self.delete_channel(channel.id)
        held = self.channel(channel.id)
        held.name, held.type = channel.name, "P" if channel.private else "O"
        held.delete_at = channel.archived and (held.delete_at or self.now_ms)
        (self.join if channel.member else self.leave)(channel.id)

    def export(self, channels, path):
        def entry(post):
            return {"user": post.author, "message": sentence(post.text), "create_at": post.time_ms}

        lines = [{"type": "version", "version": 1}]
        for channel in channels:
            described = {"team": "acme", "name": channel.name, "type": "OP"[channel.private]}
            lines.append({"type": "channel", "channel": described})
        for channel in channels:
            live = [post for post in channel.posts if post.live]
            for post in (post for post in live if not post.root):
                replies = [entry(reply) for reply in live if reply.root is post]
                place = {"team": "acme", "channel": channel.name, "replies": replies}
                lines.append({"type": "post", "post": entry(post) | place})
        path.with_suffix(".jsonl").write_text(jsonl(lines), encoding="utf-8")
        return path.with_suffix(".jsonl")


class Slack(EmptyAnswers, SlackServer):
    """Its channels are keyed by id, so that they can be renamed."""

    platform = "slack"
    prefix = ""
    env = {"SLACK_TOKEN": TOKEN}

    def emptied(self, _path, body):
        lists = {key: [] for key in ("messages", "channels") if key in body}
        return body | lists | {"has_more": False, "response_metadata": {}} if lists else body

    def begin(self, channels, now_ms):
        for held in (self.channels, self.files, self.content, self.calls):
            held.clear()
        self.now_us, self.hidden_before_us = now_ms * 1000, 0
        for number, channel in enumerate(channels):
            self.add_channel(channel.name, private=channel.private)
            channel.id = f"C{number:08}"
            self.channels[channel.id] = self.channels.pop(channel.name)
            self.channels[channel.id].id = channel.id

    def set_time(self, now_ms, channels):
        self.now_us = now_ms * 1000
        self._limit(channels, bool(self.hidden_before_us))

    def _limit(self, channels, free):
        self.hidden_before_us = self.now_us - 90 * DAY_MS * 1000 if free else 0
        for channel in channels:
            channel.hidden_before_ms = self.hidden_before_us // 1000

    def write(self, channel, word, author, root, upload):
        files = [self.upload("notes.txt", sentence(upload))] if upload else None
        fields = {"user": f"U{author.upper()}", "files": files, "thread_ts": root and root.id}
        ts = self.post(channel.id, sentence(word), **fields)
        return ts, to_us(ts) // 1000

    def rewrite(self, channel, post):
        self.edit(channel.id, post.id, sentence(post.text))

    def remove(self, channel, post, *, traceless):
        if traceless and not post.root:
            self.purge_thread(channel.id, post.id)
            return [post, *(each for each in channel.posts if each.root is post)], False
        self.delete(channel.id, post.id)
        return [post], False

    def remove_upload(self, channel, post, *, traceless):
        message = self.channels[channel.id].messages[post.id]
        file_id = message["files"][0]["id"]
        message["files"] = [{"id": file_id, "mode": "tombstone"}]
        del self.files[file_id]
        return False

    def change_plan(self, channels, _rng):
        """The free plan has erased the threads that are over a year old."""
        if free := bool(self.hidden_before_us):
            for channel in (channel for channel in channels if not channel.deleted):
                for post in channel.posts:
                    if (post.root or post).time_ms < self.now_us // 1000 - 365 * DAY_MS:
                        if post.id in self.channels[channel.id].messages and not post.root:
                            self.purge_thread(channel.id, post.id)
                        post.expired, post.live = post.live or post.expired, False
        self._limit(channels, not free)
        return not free

    def update(self, channel):
        if channel.deleted:
            return self.channels.pop(channel.id)
        held = self.channels[channel.id]
        channel.frozen = channel.archived and not channel.private
        held.name, held.private, held.archived = channel.name, channel.private, channel.archived
        held.member = channel.member and not channel.frozen

    def export(self, channels, path):
        """Uploads are in it by name alone."""
        files = workspace_files(self)
        listed = {"channels.json": [], "groups.json": []}
        for channel in channels:
            entry = {"id": channel.id, "name": channel.name}
            listed["groups.json" if channel.private else "channels.json"].append(entry)
            for name in [name for name in files if name.startswith(f"{channel.id}/")]:
                files[name.replace(channel.id, channel.name)] = files.pop(name)
        return write_folder(path, files | listed)
