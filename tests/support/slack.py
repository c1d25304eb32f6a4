"""A Slack workspace on a loopback socket, as Slack documents it, traps included.

Channels are given by name, messages by `ts`. All people and messages are fictional.
"""

import itertools
import mimetypes
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from tests.support.loopback import LoopbackServer, Response
from tests.support.mattermost_state import locked
from tests.support.slack_socket import APP_TOKEN, SlackEvents

DAY_US = 86_400_000_000
TOKEN = "fake-slack-token"
SCOPES = {
    "conversations.history": "channels:history",
    "conversations.replies": "channels:history",
    "conversations.list": "channels:read",
    "conversations.info": "channels:read",
    "users.list": "users:read",
    "users.info": "users:read",
    "users.conversations": "channels:read",
    "users.lookupByEmail": "users:read.email",
    "files.info": "files:read",
}
LOGIN_PAGE = "<!DOCTYPE html><html><title>Slack</title><form>Sign in to Acme</form></html>"


def to_ts(time_us):
    return f"{time_us // 1_000_000}.{time_us % 1_000_000:06}"


def to_us(ts):
    seconds, _, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(6, "0"))


class SlackError(Exception):
    pass


@dataclass
class Channel:
    id: str
    name: str
    private: bool = False
    member: bool = True
    archived: bool = False
    team: str = "T1"
    people: set = field(default_factory=set)  # its members' ids, apart from the bot's
    previous_names: list = field(default_factory=list)
    messages: dict = field(default_factory=dict)  # by ts, replies included
    threads: dict = field(default_factory=dict)  # a parent's ts: its replies' ts

    def info(self):
        return {
            "id": self.id,
            "name": self.name,
            "is_private": self.private,
            "is_member": self.member,
            "is_archived": self.archived,
            "previous_names": self.previous_names,
        }


class SlackServer(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.url = self.origin + "/api/"
        self.lock = threading.RLock()
        self.now_us = time.time_ns() // 1000 - DAY_US // 24  # moves a little with each action
        self.scopes = {*SCOPES.values(), "groups:history", "groups:read"}
        self.scopes |= {"pins:read", "reactions:read"}
        self.events = SlackEvents()
        self.is_bot = True
        self.whole_grid = False  # whether the app is installed for a whole Enterprise Grid
        self.page_cap = 999  # 15 for a throttled app; any page may be short
        self.empty_pages = False  # whether every other page is empty
        self.hidden_before_us = 0  # the free plan's limit
        self.errors = {}  # a method, or a method and its `ts` or file: the error to answer with
        self.calls = []  # (method, arguments)
        self.channels, self.users, self.strangers, self.files, self.content = {}, {}, {}, {}, {}
        self._numbers = itertools.count(1)
        self.add_user("UBOT", "backscroll", "Backscroll")
        self.add_user("UMINA", "mina", "김민아", "민아")
        self.add_user("UJUN", "jun", "Jun Park")

    def connection(self, **options):
        lines = {"url": f'"{self.url}"', "token_env": '"SLACK_TOKEN"'} | options
        return "[connections.slack]\n" + "".join(f"{k} = {v}\n" for k, v in lines.items())

    def close(self):
        self.events.kill()
        super().close()

    def _announce(self, channel, kind, /, **fields):
        """Only the channels that the bot is in send events."""
        if channel.member:
            self.events.publish({"type": kind, "channel": channel.id} | fields)

    def _announce_message(self, channel, /, **fields):
        kind = "group" if channel.private else "channel"
        self._announce(channel, "message", **fields | {"channel_type": kind})

    def _announce_channel(self, channel, change, /, **fields):
        self._announce(channel, f"{'group' if channel.private else 'channel'}_{change}", **fields)

    # What people do

    def add_user(self, user_id, name, real_name="", display_name="", *, stranger=False, title=""):
        profile = {"real_name": real_name, "display_name": display_name, "title": title}
        profile["email"] = f"{name}@example.com"
        user = {"id": user_id, "name": name, "profile": profile, "deleted": False}
        user["team_id"] = "TOTHER" if stranger else "T1"
        kind = "user_change" if user_id in self.users else "team_join"
        (self.strangers if stranger else self.users)[user_id] = user
        if not stranger:
            self.events.publish({"type": kind, "user": user})

    @locked
    def update_user(self, user_id, **fields):
        """As with `is_restricted=True` for a guest, or `deleted=True`."""
        user = (self.users | self.strangers)[user_id]
        user |= fields
        self.events.publish({"type": "user_change", "user": user})

    @locked
    def join(self, name, user="UBOT"):
        channel = self.channels[name]
        if user != "UBOT" or not channel.member:
            channel.member |= user == "UBOT"
            channel.people |= {user} - {"UBOT"}
            self._announce(channel, "member_joined_channel", user=user)

    @locked
    def leave(self, name, user="UBOT"):
        channel = self.channels[name]
        if user == "UBOT":
            self._announce_channel(channel, "left")
            channel.member = False
        else:
            channel.people.discard(user)
            self._announce(channel, "member_left_channel", user=user)

    @locked
    def rename(self, name, new_name):
        """It is still given by its first name here."""
        channel = self.channels[name]
        channel.previous_names.append(channel.name)
        channel.name = new_name
        self._announce_channel(channel, "rename", channel={"id": channel.id, "name": new_name})

    @locked
    def make_private(self, name):
        self.channels[name].private = True
        subtype = "channel_convert_to_private"
        self._announce_message(self.channels[name], subtype=subtype, ts=self.tick())

    def add_channel(self, name, **options):
        self.channels[name] = Channel(f"C{next(self._numbers):08}", name, **options)
        return self.channels[name]

    @locked
    def archive(self, name):
        """A public channel loses its members, and unarchiving does not bring them back."""
        channel = self.channels[name]
        self._announce_channel(channel, "archive")
        channel.archived, channel.member = True, channel.member and channel.private
        if not channel.private:
            channel.people.clear()

    def share(self, name, new_id=None):
        """Slack Connect gives a private channel a new id, and the old one stops working."""
        channel = self.channels[name]
        old_id, channel.id = channel.id, new_id or "C" + channel.id[1:]
        ids = {"old_channel_id": old_id, "new_channel_id": channel.id}
        self.events.publish({"type": "channel_id_changed"} | ids)

    def upgrade_plan(self):
        """The last year comes back. What was older has been erased."""
        self.hidden_before_us = 0
        for channel in self.channels.values():
            for ts in [ts for ts in channel.messages if to_us(ts) < self.now_us - 365 * DAY_US]:
                root = channel.messages.pop(ts).get("thread_ts")
                channel.threads.get(root, set()).discard(ts)

    def react(self, channel, ts, emoji, *users):
        """Like a pin, a reaction changes neither `edited` nor a parent's marks."""
        message = self.channels[channel].messages[ts]
        others = [each for each in message.get("reactions", ()) if each["name"] != emoji]
        message["reactions"] = [*others, {"name": emoji, "users": users, "count": len(users)}]
        item = {"type": "message", "channel": self.channels[channel].id, "ts": ts}
        self.events.publish({"type": "reaction_added", "reaction": emoji, "item": item})

    def pin(self, channel, ts):
        channel = self.channels[channel]
        channel.messages[ts]["pinned_to"] = [channel.id]
        item = {"type": "message", "channel": channel.id, "message": self.shown(channel, ts)}
        self.events.publish({"type": "pin_added", "channel_id": channel.id, "item": item})

    def delete_file(self, file_id):
        """Its messages keep a tombstone in its place."""
        file = self.files.pop(file_id)
        file.clear()
        file |= {"id": file_id, "mode": "tombstone"}
        self.events.publish({"type": "file_deleted", "file_id": file_id})

    def tick(self):
        self.now_us += 1_234
        return to_ts(self.now_us)

    def post(self, channel, text, *, at=None, days_ago=None, **fields):
        """A field set to None is left out, as Slack leaves out `user` or `text`."""
        with self.lock:
            ts = at or self.tick()
            if days_ago is not None:
                ts = to_ts(to_us(ts) - int(days_ago * DAY_US))
            message = {"type": "message", "user": "UMINA", "text": text, "ts": ts} | fields
            channel = self.channels[channel]
            channel.messages[ts] = {k: v for k, v in message.items() if v is not None}
            if root := fields.get("thread_ts"):
                channel.threads.setdefault(root, set()).add(ts)
            if days_ago is None:
                self._announce_message(channel, **channel.messages[ts])
            return ts

    def reply(self, channel, root, text, *, broadcast=False, **fields):
        subtype = "thread_broadcast" if broadcast else None
        return self.post(channel, text, thread_ts=root, subtype=subtype, **fields)

    def edit(self, channel, ts, text):
        """An edited reply leaves no mark on its parent."""
        channel, now = self.channels[channel], self.tick()
        before = dict(channel.messages[ts])
        channel.messages[ts] |= {"text": text, "edited": {"ts": now}}
        self._announce_change(channel, before)

    def _announce_change(self, channel, before):
        """A parent that becomes a tombstone counts as changed."""
        if (ts := before["ts"]) in channel.messages:
            change = {"subtype": "message_changed", "message": self.shown(channel, ts)}
        else:
            change = {"subtype": "message_deleted", "deleted_ts": ts}
        own_ts = to_ts(self.now_us + 1)
        self._announce_message(channel, ts=own_ts, hidden=True, previous_message=before, **change)

    def delete(self, channel, ts):
        """A parent with replies becomes a tombstone, which goes with its last reply."""
        with self.lock:
            channel = self.channels[channel]
            before = channel.messages.pop(ts)
            root = before.get("thread_ts")
            if channel.threads.get(ts):
                channel.messages[ts] = {
                    "type": "message",
                    "subtype": "tombstone",
                    "text": "This message was deleted.",
                    "user": "USLACKBOT",
                    "hidden": True,
                    "ts": ts,
                }
            elif root:
                channel.threads[root].discard(ts)
                if not channel.threads[root] and channel.messages[root].get("hidden"):
                    del channel.messages[root]
            self._announce_change(channel, before)

    def purge_thread(self, channel, root):
        """As retention does: no tombstone is left."""
        with self.lock:
            channel = self.channels[channel]
            for ts in (root, *channel.threads.pop(root, ())):
                del channel.messages[ts]

    def upload(self, name, data, **fields):
        """A file object for `post(files=[...])`. Changing it changes the message."""
        file_id = f"F{next(self._numbers):08}"
        self.content[file_id] = data.encode() if isinstance(data, str) else data
        self.files[file_id] = {
            "id": file_id,
            "name": name,
            "mode": "hosted",
            "mimetype": mimetypes.guess_type(name)[0] or "application/octet-stream",
            "size": len(self.content[file_id]),
            "timestamp": self.now_us // 1_000_000,
            "url_private": f"{self.origin}/files-pri/{file_id}/file",
            "permalink": f"https://acme.slack.example/files/UMINA/{file_id}/file",
        } | fields
        return self.files[file_id]

    def truth(self, channel):
        return {
            ts: message["text"]
            for ts, message in self.channels[channel].messages.items()
            if message.get("subtype") not in ("tombstone", "channel_join")
        }

    def shown(self, channel, ts):
        """A message as the API and exports give it, with a parent's marks."""
        message = channel.messages[ts]
        if (replies := channel.threads.get(ts)) is None:
            return message
        latest = max(replies, key=to_us, default="0000000000.000000")
        return message | {"thread_ts": ts, "reply_count": len(replies), "latest_reply": latest}

    def called(self, method):
        return [arguments for name, arguments in self.calls if name == method]

    # HTTP

    def rate_limited(self):
        return Response({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": "0"})

    def respond(self, request):
        authorized = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        if request.path.startswith("/files-pri/"):
            return self._download(request.path.split("/")[2], authorized)
        if request.path == "/link/":
            return self.events.open(request)
        method = request.path.removeprefix("/api/")
        if method == "apps.connections.open":
            if authorized:
                return Response({"ok": False, "error": "not_allowed_token_type"})
            authorized = request.headers.get("Authorization") == f"Bearer {APP_TOKEN}"
        arguments = request.query | dict(parse_qsl(request.body.decode()))
        self.calls.append((method, arguments))
        try:
            if not authorized:
                raise SlackError("invalid_auth")
            item = arguments.get("ts") or arguments.get("file")
            if error := self.errors.get(method) or self.errors.get((method, item)):
                raise SlackError(error)
            if method in SCOPES:
                self._need(SCOPES[method])
            with self.lock:
                body = {"ok": True} | getattr(self, "_" + method.replace(".", "_"))(arguments)
        except SlackError as error:
            body = {"ok": False} | dict(zip(("error", "needed"), error.args, strict=False))
        return Response(body, headers={"X-OAuth-Scopes": ",".join(sorted(self.scopes))})

    def _need(self, scope):
        if scope not in self.scopes:
            raise SlackError("missing_scope", scope)

    def _download(self, file_id, authorized):
        if not authorized or "files:read" not in self.scopes:
            return Response(LOGIN_PAGE, headers={"Content-Type": "text/html; charset=utf-8"})
        content = self.content[file_id]
        if isinstance(content, Response):
            return content
        return Response(content, headers={"Content-Type": self.files[file_id]["mimetype"]})

    def _page(self, key, items, arguments, name=lambda item: item):
        """`items` are in order; a cursor names the first item of its page."""
        flag, _, first = arguments.get("cursor", "").partition(":")
        start = [name(item) for item in items].index(first) if first else 0
        size = min(int(arguments.get("limit", 100)), self.page_cap)
        if self.empty_pages and flag == "next":
            size = 0
        more = start + size < len(items)
        cursor = f"{'next' if size else 'again'}:{name(items[start + size])}" if more else ""
        page = items[start : start + size]
        return {key: page, "has_more": more, "response_metadata": {"next_cursor": cursor}}

    def _visible_channels(self):
        return [each for each in self.channels.values() if each.member or not each.private]

    def _channel(self, arguments, *, reading=True):
        channel = next((c for c in self._visible_channels() if c.id == arguments["channel"]), None)
        if channel is None:
            raise SlackError("channel_not_found")
        if reading and self.is_bot and not channel.member:
            raise SlackError("not_in_channel")
        return channel

    def _apps_connections_open(self, _):
        return {"url": self.events.address(self.origin)}

    def _auth_test(self, _):
        who = {"user": "backscroll", "user_id": "UBOT", "bot_id": "B1"}
        who = who if self.is_bot else {"user": "mina", "user_id": "UMINA"}
        where = {"url": "https://acme.slack.example/", "team": "Acme", "team_id": "T1"}
        if self.whole_grid:
            where |= {"team_id": "E1", "enterprise_id": "E1"}
        return where | who | {"is_enterprise_install": self.whole_grid}

    def _teams(self):
        return sorted({channel.team for channel in self.channels.values()})

    def _auth_teams_list(self, arguments):
        return self._page("teams", [{"id": t} for t in self._teams()], arguments, lambda t: t["id"])

    def _team(self, arguments):
        """A workspace's own token ignores `team_id`."""
        if not self.whole_grid:
            return "T1"
        if "team_id" not in arguments:
            raise SlackError("missing_argument")
        if arguments["team_id"] not in self._teams():
            raise SlackError("team_access_not_granted")
        return arguments["team_id"]

    def _conversations_list(self, arguments):
        if private := "private_channel" in arguments.get("types", ""):
            self._need("groups:read")
        team = self._team(arguments)
        in_team = [channel for channel in self._visible_channels() if channel.team == team]
        channels = [c.info() for c in in_team if private or not c.private]
        return self._page("channels", channels, arguments, lambda channel: channel["id"])

    def _conversations_info(self, arguments):
        return {"channel": self._channel(arguments, reading=False).info()}

    def _conversations_history(self, arguments):
        channel, slack = self._channel(arguments), int(arguments.get("inclusive") == "1")
        after = to_us(arguments.get("oldest", "0")) - slack
        before = to_us(arguments.get("latest", "99999999999")) + slack
        in_range = [
            ts
            for ts, message in channel.messages.items()
            if after < to_us(ts) < before
            and ("thread_ts" not in message or message.get("subtype") == "thread_broadcast")
        ]
        visible = [ts for ts in in_range if to_us(ts) >= self.hidden_before_us]
        page = self._page("messages", sorted(visible, key=to_us, reverse=True), arguments)
        page["messages"] = [self.shown(channel, ts) for ts in page["messages"]]
        if len(visible) < len(in_range) and not page["has_more"]:
            page["is_limited"] = True
        return page

    def _conversations_replies(self, arguments):
        channel, root = self._channel(arguments), arguments["ts"]
        if root not in channel.messages or to_us(root) < self.hidden_before_us:
            raise SlackError("thread_not_found")
        page = self._page("messages", sorted(channel.threads.get(root, ()), key=to_us), arguments)
        page["messages"] = [self.shown(channel, ts) for ts in (root, *page["messages"])]
        return page

    def _users_list(self, arguments):
        self._team(arguments)
        users = list(map(self._profile, self.users.values()))
        return self._page("members", users, arguments, lambda user: user["id"])

    def _profile(self, user):
        """Without its scope, the address is left out in silence."""
        if "users:read.email" in self.scopes or not isinstance(user.get("profile"), dict):
            return user
        return user | {"profile": {k: v for k, v in user["profile"].items() if k != "email"}}

    def _users_lookupByEmail(self, arguments):
        """It finds neither deactivated people nor those of other organisations."""
        for user in self.users.values():
            if (
                user["profile"]["email"].lower() == arguments["email"].lower()
                and not user["deleted"]
            ):
                return {"user": user}
        raise SlackError("users_not_found")

    def _users_conversations(self, arguments):
        """A private channel shows only if the token's own user is in it too."""
        if private := "private_channel" in arguments.get("types", ""):
            self._need("groups:read")
        user_id, team = self._users_info(arguments)["user"]["id"], self._team(arguments)
        theirs = [c for c in self._visible_channels() if user_id in c.people and c.team == team]
        channels = [c.info() for c in theirs if private or not c.private]
        return self._page("channels", channels, arguments, lambda channel: channel["id"])

    def _users_info(self, arguments):
        if user := (self.users | self.strangers).get(arguments["user"]):
            return {"user": self._profile(user)}
        raise SlackError("user_not_found")

    def _files_info(self, arguments):
        if file := self.files.get(arguments["file"]):
            return {"file": file}
        raise SlackError("file_not_found")


class SlackWorld:
    """One channel for the connector contract suite. Edits to replies may need a full sync."""

    threaded = True

    def __init__(self, tmp_path):
        self.server = SlackServer()
        self.channel = self.server.add_channel("dev")
        self.source = "slack:dev"
        self.connection = self.server.connection(timeout_seconds=1, app_token_env='"APP_TOKEN"')
        self.env = {"SLACK_TOKEN": TOKEN, "APP_TOKEN": APP_TOKEN}
        self.events = self.server.events

    def add(self, text):
        return self.server.post("dev", text)

    def reply(self, root, text):
        root = self.channel.messages[root].get("thread_ts", root)
        return self.server.reply("dev", root, text)

    def edit(self, item, text):
        self.server.edit("dev", item, text)

    def delete(self, item):
        self.server.delete("dev", item)

    def shuffle(self, rng):
        server, messages = self.server, self.channel.messages
        roots = sorted(ts for ts in self.truth() if "thread_ts" not in messages[ts])
        match rng.randrange(6):
            case 0 if roots:
                server.reply("dev", rng.choice(roots), "also sent to the channel", broadcast=True)
            case 1 if roots:
                server.purge_thread("dev", rng.choice(roots))
            case 2:
                server.post("dev", "<@UMINA> has joined the channel", subtype="channel_join")
            case 3:
                server.page_cap, server.empty_pages = rng.choice((3, 7, 999)), rng.random() < 0.5
            case _:
                time_us = to_us(server.tick())
                for offset in range(3):  # within one millisecond, or across its end
                    server.post("dev", f"burst {offset}", at=to_ts(time_us + offset * 200))

    def truth(self):
        return self.server.truth("dev")

    def set_readable(self, readable):
        (self.server.join if readable else self.server.leave)("dev")

    def inject(self, faults):
        self.server.inject(faults)

    def close(self):
        self.server.close()
