"""Mattermost's REST API over loopback, with the traps of the real one.

with MattermostServer() as server:
    dev = server.add_channel("acme/dev", "개발팀")
    root = server.post(dev, "견적을 보냈습니다", "mina", files=[server.upload("a.txt", b"text")])
    site = deploy(server.connection() + departments, env=server.env)

`mattermost_state.py` has the methods that change what it holds.
"""

import email.policy
import json
import random
from bisect import bisect_left, bisect_right
from email.utils import formatdate

from tests.support.loopback import LoopbackServer, Response
from tests.support.mattermost_members import MattermostMembers
from tests.support.mattermost_routing import ROUTES, ApiError, forbidden, route, window
from tests.support.mattermost_socket import MattermostEvents
from tests.support.mattermost_state import DAY_MS, MattermostState, created

SINCE_CAP = 1000


class MattermostServer(MattermostMembers, MattermostState, LoopbackServer):
    def __init__(self, subpath="", seed=0):
        self.events = MattermostEvents(self)
        MattermostState.__init__(self, seed)
        self.subpath = subpath
        self.hooks = []  # (id, JSON) of all that was posted to `url`/hooks/ID
        self.before_request = None  # called with each request; a Response from it is the answer
        self.visible_from_ms = 0  # a plan's limit hides the posts before this
        self.stale_cache = False  # `since` answers empty
        self.unstable_ties = False  # a millisecond's posts change order between pages of a query
        self.omit_file_metadata = False
        self.compliance = False  # a public channel is readable by its members alone
        self.archives_readable = True
        self.shows_email = self.verifies_email = True
        self._chance = random.Random(seed)
        LoopbackServer.__init__(self)
        self.url = self.origin + subpath
        self.env = {"MATTERMOST_TOKEN": self.token}

    def connection(self, **keys):
        """The TOML that connects to this server, given `env`."""
        keys = {"url": self.url, "token_env": "MATTERMOST_TOKEN"} | keys
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in keys.items()]
        return "[connections.mattermost]\n" + "".join(lines)

    def is_listening(self, user):
        """Whether this bot's websocket is open and authenticated."""
        return self.events.is_listening(self.user_id(user))

    def posts_by(self, user):
        with self.lock:
            user_id = self.user_id(user)
            posts = self.posts.values()
            return [post for post in posts if post.user_id == user_id and not post.delete_at]

    def announce(self, event, data, users, **broadcast):
        self.events.publish(event, data, users, **broadcast)

    def announce_post(self, event, post):
        if not self.events.sessions:
            return
        channel = self.channels[post.channel_id]
        data = {"post": json.dumps(self.post_json(post))}
        if event == "posted":
            data |= {
                "channel_type": channel.type,
                "channel_name": channel.name,
                "channel_display_name": channel.display_name,
                "team_id": channel.team_id,
                "sender_name": "@" + self.users[post.user_id]["username"],
            }
        self.announce(event, data, channel.members, channel_id=channel.id)

    def close(self):
        self.events.kill()
        super().close()

    def rate_limited(self):
        limits = {"X-RateLimit-Limit": 101, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 0}
        return Response("limit exceeded\n", 429, {"Retry-After": 0} | limits | self._date())

    def respond(self, request):
        if self.before_request and isinstance(answer := self.before_request(request), Response):
            return answer
        if not request.path.startswith(self.subpath + "/"):
            return Response("<html>404 Not Found</html>", 404, {"Content-Type": "text/html"})
        path = request.path.removeprefix(self.subpath)
        if path == "/api/v4/websocket":
            return self.events.open(request)
        with self.lock:
            try:
                answer = self._dispatch(request, path)
            except ApiError as error:
                answer = error.response
            response = answer if isinstance(answer, Response) else Response(answer)
            response.headers |= self._date() | {"X-Version-Id": "11.3.0"}
        return response

    def _date(self):
        return {"Date": formatdate(self.now_ms // 1000, usegmt=True)}

    def _dispatch(self, request, path):
        if request.method == "POST" and path.startswith("/hooks/"):
            self.hooks.append((path.removeprefix("/hooks/"), request.json()))
            return "ok"
        if not path.startswith("/api/"):  # the web app answers every other address
            return Response("<!doctype html><html></html>", 200, {"Content-Type": "text/html"})
        for method, pattern, handler in ROUTES:
            if method == request.method and (match := pattern.fullmatch(path[len("/api/v4") :])):
                token = request.headers.get("Authorization", "").removeprefix("Bearer ")
                if token not in self.tokens:
                    raise ApiError(401, "api.context.session_expired.app_error")
                return handler(self, request, self.tokens[token], *match.groups())
        raise ApiError(404, "api.context.404.app_error")

    # Permissions and shapes

    def _can_see(self, me, channel):
        in_team = channel.type == "O" and me in self.teams[channel.team_id]["members"]
        return in_team or me in channel.members

    def _can_read(self, me, channel):
        if channel.delete_at and not self.archives_readable:
            return False
        return me in channel.members if self.compliance else self._can_see(me, channel)

    def _channel(self, me, channel_id, allowed):
        if channel_id not in self.channels:
            raise ApiError(404, "app.channel.get.existing.app_error")
        if not allowed(me, self.channels[channel_id]):
            raise forbidden()
        return self.channels[channel_id]

    def _team(self, me, team_id):
        if me not in self.teams.get(team_id, {}).get("members", ()):
            raise forbidden()
        return {key: value for key, value in self.teams[team_id].items() if "members" not in key}

    def _live_post(self, me, post_id):
        post = self.posts.get(post_id)
        if post is None or post.delete_at:
            raise ApiError(404, "app.post.get.app_error")
        self._channel(me, post.channel_id, self._can_read)
        return post

    def _upload(self, me, file_id, unknown):
        upload = self.files.get(file_id)
        if upload is None or upload.deleted:
            raise ApiError(404, unknown)
        if upload.archived:
            raise ApiError(403, "app.file.cloud.get.app_error")
        post = upload.post_id and self._live_post(me, upload.post_id)
        if post and self.channels[post.channel_id].files_withheld:
            raise ApiError(403, "api.file.get_file.abac_denied.app_error")
        return upload

    def channel_json(self, channel):
        fields = ("id", "team_id", "name", "display_name", "type", "delete_at")
        counts = {"total_msg_count": len(channel.timeline)}
        return {name: getattr(channel, name) for name in fields} | counts

    def post_json(self, post):
        metadata = {} if post.delete_at else self._metadata(post)
        file_ids = [] if "redacted_file_count" in metadata else list(post.file_ids)
        return {
            "id": post.id,
            "create_at": post.create_at,
            "update_at": post.update_at,
            "edit_at": post.edit_at,
            "delete_at": post.delete_at,
            "is_pinned": post.is_pinned,
            "user_id": post.user_id,
            "channel_id": post.channel_id,
            "root_id": post.root_id,
            "original_id": post.original_id,
            "message": "" if post.delete_at or post.type == "burn_on_read" else post.message,
            "type": post.type,
            "props": post.props or {},  # not blanked on deletion
            "metadata": metadata,
        } | ({"file_ids": file_ids} if post.file_ids else {})

    def _metadata(self, post):
        live = [each for each in post.file_ids if not self.files[each].deleted]
        files = [] if self.omit_file_metadata else list(map(self.file_info, live))
        withheld = self.channels[post.channel_id].files_withheld
        reactions = [
            {"user_id": user_id, "post_id": post.id, "emoji_name": emoji}
            for user_id, emoji in post.reactions
        ]
        metadata = {"redacted_file_count": len(files)} if withheld else {"files": files}
        return {key: value for key, value in (metadata | {"reactions": reactions}).items() if value}

    def _apply_plan(self, posts):
        """The posts that the plan shows, and the time of the newest that it hides."""
        hidden = [post.create_at for post in posts if post.create_at < self.visible_from_ms]
        shown = [post for post in posts if post.create_at >= self.visible_from_ms]
        return shown, max(hidden, default=0)

    # Users, teams and channels

    @route("GET", "/users/{}")
    def _get_user(self, request, me, user_id):
        if user_id != "me" and user_id not in self.users:
            raise ApiError(404, "app.user.missing_account.const")
        return self.profile(me, me if user_id == "me" else user_id)

    @route("POST", "/users/ids")
    def _get_users(self, request, me):
        if not request.json():
            raise ApiError(400, "api.context.invalid_body_param.app_error")
        return [self.profile(me, each) for each in request.json() if each in self.users]

    @route("POST", "/users/{}/typing")
    def _typing(self, request, me, _):
        return {"status": "OK"}

    @route("GET", "/users/{}/teams")
    def _get_my_teams(self, request, me, _):
        return [self._team(me, key) for key, team in self.teams.items() if me in team["members"]]

    @route("GET", "/teams/{}")
    def _get_team(self, request, me, team_id):
        return self._team(me, team_id)

    def _memberships(self, request, me):
        archived = request.query.get("include_deleted") == "true"
        mine = [each for each in self.channels.values() if me in each.members]
        return [self.channel_json(each) for each in mine if archived or not each.delete_at]

    @route("GET", "/users/{}/channels")
    def _stream_my_channels(self, request, me, _):
        if channels := self._memberships(request, me):
            return channels
        error = ApiError(404, "app.channel.get_channels.not_found.app_error").response.body
        return Response("[" + json.dumps(error), 200, {"Content-Type": "application/json"})

    @route("GET", "/users/{}/teams/{}/channels")
    def _get_my_channels(self, request, me, _, team_id):
        self._team(me, team_id)
        mine = [each for each in self._memberships(request, me) if each["team_id"] in (team_id, "")]
        if not mine:
            raise ApiError(404, "app.channel.get_channels.not_found.app_error")
        return mine

    @route("GET", "/teams/{}/channels(/deleted)?")
    def _list_channels(self, request, me, team_id, archived):
        self._team(me, team_id)
        listed = [
            self.channel_json(each)
            for each in self.channels.values()
            if each.team_id == team_id and bool(each.delete_at) == bool(archived)
            if each.type == "O" or (archived and me in each.members)
        ]
        offset, size = window(request)
        return sorted(listed, key=lambda each: each["display_name"])[offset : offset + size]

    @route("GET", "/channels/{}")
    def _get_channel(self, request, me, channel_id):
        return self.channel_json(self._channel(me, channel_id, self._can_see))

    # Posts

    @route("GET", "/channels/{}/posts")
    def _list_posts(self, request, me, channel_id):
        channel, query = self._channel(me, channel_id, self._can_read), request.query
        if query.get("include_deleted") == "true":
            raise forbidden()
        since = int(query.get("since", 0))
        rows = self._since(channel, since) if since > 0 else self._page(channel, request)
        if query.get("collapsedThreads") == "true":
            rows = [post for post in rows if not post.root_id]
        roots = {post.root_id for post in rows if post.root_id}
        context = [self.posts[root] for root in roots if root in self.posts]
        if roots and query.get("skipFetchThreads") != "true":
            context += [post for post in channel.timeline if post.root_id in roots]
        shown, hidden_ms = self._apply_plan(rows + context)
        return {
            "order": [post.id for post in self._apply_plan(rows)[0]],
            "posts": {post.id: self.post_json(post) for post in shown},
            "next_post_id": "",
            "prev_post_id": "",
            "first_inaccessible_post_time": hidden_ms,
        }

    def _since(self, channel, since):
        if self.stale_cache:
            return []
        new = channel.timeline[bisect_right(channel.timeline, since, key=created) :]
        rows = [post for post in new if post.id not in channel.touched]
        rows += [post for post in channel.touched.values() if post.update_at > since]
        rows = self._chance.sample(rows, min(len(rows), SINCE_CAP))
        return sorted(rows, key=created, reverse=True)

    def _page(self, channel, request):
        timeline, (offset, size) = channel.timeline, window(request)
        anchor = request.query.get("after") or request.query.get("before")
        if anchor and anchor not in self.posts:
            return []
        if request.query.get("after"):
            start = bisect_right(timeline, self.posts[anchor].create_at, key=created) + offset
            end = min(start + size, len(timeline))
        else:
            before_ms = self.posts[anchor].create_at if anchor else float("inf")
            end = bisect_left(timeline, before_ms, key=created) - offset
            start = max(end - size, 0)
        if end <= start:
            return []
        # Nothing breaks ties, so each query has its own order within a millisecond.
        low = bisect_left(timeline, timeline[start].create_at, key=created)
        high = bisect_right(timeline, timeline[end - 1].create_at, key=created)
        salt = self._chance.random() if self.unstable_ties else anchor
        rows = sorted(timeline[low:high], key=lambda post: (post.create_at, hash((salt, post.id))))
        return rows[start - low : end - low][::-1]

    @route("POST", "/posts/ids")
    def _get_posts(self, request, me):
        ids = request.json()
        if not 0 < len(ids) <= 1000:
            raise ApiError(400, "api.post.posts_by_ids.invalid_body.request_error")
        rows = [self.posts[each] for each in set(ids) if each in self.posts]
        if not rows:
            raise ApiError(404, "app.post.get.app_error")
        shown, hidden_ms = self._apply_plan(sorted(rows, key=created, reverse=True))
        allowed = [post for post in shown if self._can_read(me, self.channels[post.channel_id])]
        headers = {"First-Inaccessible-Post-Time": hidden_ms}
        return Response(list(map(self.post_json, allowed)), 200, headers)

    @route("GET", "/posts/{}")
    def _get_post(self, request, me, post_id):
        post = self._live_post(me, post_id)
        if post.create_at < self.visible_from_ms:
            raise ApiError(403, "app.post.cloud.get.app_error")
        return self.post_json(post)

    @route("GET", "/posts/{}/thread")
    def _get_thread(self, request, me, post_id):
        post = self._live_post(me, post_id)
        root_id, timeline = post.root_id or post.id, self.channels[post.channel_id].timeline
        rows = [each for each in timeline if root_id in (each.id, each.root_id)]
        shown, hidden_ms = self._apply_plan(rows)
        if post not in shown:
            raise ApiError(403, "app.post.cloud.get.app_error")
        return {
            "order": [each.id for each in shown],
            "posts": {each.id: self.post_json(each) for each in shown},
            "first_inaccessible_post_time": hidden_ms,
        }

    @route("POST", "/posts")
    def _create_post(self, request, me):
        body = request.json()
        channel = self._channel(me, body["channel_id"], lambda me, each: me in each.members)
        root = body.get("root_id") or ""
        if root and (root not in self.posts or self.posts[root].root_id):
            raise ApiError(400, "api.post.create_post.root_id.app_error")
        props = (body.get("props") or {}) | (
            {"from_bot": "true"} if self.users[me].get("is_bot") else {}
        )
        files = body.get("file_ids") or ()
        made = self.post(
            channel.id, body.get("message", ""), me, root=root, files=files, props=props
        )
        return Response(self.post_json(self.posts[made]), 201)

    @route("PUT", "/posts/{}/patch")
    def _patch_post(self, request, me, post_id):
        post = self._live_post(me, post_id)
        if post.user_id != me:
            raise forbidden()
        self.edit(post_id, request.json().get("message"))
        return self.post_json(post)

    # Files

    @route("POST", "/files")
    def _create_files(self, request, me):
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        form = email.message_from_bytes(head + request.body, policy=email.policy.HTTP)
        parts = [part for part in form.iter_parts() if part.get_filename()]
        made = [self.upload(part.get_filename(), part.get_payload(decode=True)) for part in parts]
        return Response({"file_infos": list(map(self.file_info, made)), "client_ids": []}, 201)

    @route("GET", "/files/{}/info")
    def _get_file_info(self, request, me, file_id):
        return self.file_info(self._upload(me, file_id, "app.file_info.get.app_error").id)

    @route("GET", "/files/{}")
    def _get_file(self, request, me, file_id):
        upload = self._upload(me, file_id, "api.file.get_file_info.app_error")
        if upload.status == 403:
            raise ApiError(403, "api.file.get_file.rejected_by_plugin")
        if upload.status != 200:
            raise ApiError(upload.status, "api.file.file_reader.app_error")
        upload.downloads += 1
        kind = self.file_info(file_id)["mime_type"] or "application/octet-stream"
        return Response(upload.data, 200, {"Content-Type": kind})


class MattermostWorld:
    """One private channel, for the connector contract suite."""

    source = "mattermost:acme/dev"
    threaded = True

    def __init__(self, tmp_path):
        self.server = MattermostServer()
        self.channel = self.server.add_channel("acme/dev", "개발팀", private=True)
        self.server.add_user("mina", "민아", "김")
        self.connection = self.server.connection(timeout_seconds=0.5, retries=2)
        self.env, self.events = self.server.env, self.server.events
        self.inject, self.close = self.server.inject, self.server.close
        self.edit, self.delete = self.server.edit, self.server.delete

    def add(self, text):
        return self.server.post(self.channel, text)

    def reply(self, root, text):
        return self.server.reply(root, text, "joon")

    def truth(self):
        return self.server.truth(self.channel)

    def set_readable(self, readable):
        (self.server.join if readable else self.server.leave)(self.channel)

    def shuffle(self, rng):
        server, channel = self.server, self.channel
        word = f"stray{rng.randrange(10**6)}"
        long_ago = server.now_ms - rng.randrange(1, 900 * DAY_MS)
        deeds = [
            lambda: server.advance(minutes=rng.choice([-5, 11, 45, 24 * 60, 400 * 24 * 60])),
            lambda: server.post(channel, f"imported {word}", "joon", at=long_ago),
            lambda: server.load(channel, [(long_ago, "joon", f"{word} {n}") for n in range(4)]),
            lambda: server.post(channel, "joon joined", "joon", type="system_join_channel"),
            lambda: server.post(channel, word, files=[server.upload(f"{word}.txt", f"in {word}")]),
            lambda: setattr(server, "omit_file_metadata", not server.omit_file_metadata),
        ]
        if live := list(self.truth()):
            post = server.posts[rng.choice(live)]
            deeds += [
                lambda: server.hard_delete(post.id),
                lambda: server.post(channel, f"tied {word}", at=post.create_at),
                lambda: server.react(post.id),
                lambda: server.edit(post.id, pinned=not post.is_pinned),
                lambda: server.edit(post.id, files=()),
            ]
        rng.choice(deeds)()
