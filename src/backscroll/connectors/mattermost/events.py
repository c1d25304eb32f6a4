"""Mattermost's websocket, as events without text."""

import json
import ssl
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from urllib.parse import urlencode

import requests

from backscroll.config import MattermostConnection
from backscroll.connectors.mattermost.api import Api
from backscroll.connectors.mattermost.render import Json
from backscroll.connectors.mattermost.transport import API_PATH, network_settings, site_address
from backscroll.connectors.protocol import (
    Connected,
    Event,
    Gap,
    ItemChanged,
    MembersChanged,
    SourceChanged,
)
from backscroll.connectors.sockets import Closed, Socket, open_socket
from backscroll.connectors.validation import MALFORMED, checked_id
from backscroll.errors import BackscrollError

_DIRECT = ("D", "G")
_UNKEPT_POSTS = ("burn_on_read", "system_ephemeral")


class EventStream:
    """Successive connections, each resuming where the last one ended."""

    def __init__(self, connection: MattermostConnection, token: str) -> None:
        self._connection = connection.model_copy(update={"retries": 0})
        self._token = token.strip()
        self._site = site_address(connection.url)
        self._connection_id = ""
        self._next_seq = 0
        self._own_id = ""
        self._direct: dict[str, bool] = {}  # by channel id

    def session(self, ended: threading.Event) -> Generator[Event, None, None]:
        # Its own client, since the connector's belongs to the reading thread.
        with closing(Api(self._connection, self._token)) as api:
            self._own_id = api.me["id"]  # a socket would only close on a bad token, unexplained
            yield from self._listen(api, ended)

    def probe(self) -> None:
        with closing(self.session(threading.Event())) as events:
            next(events)

    def _listen(self, api: Api, ended: threading.Event) -> Iterator[Event]:
        url = f"ws{self._site.removeprefix('http')}{API_PATH}/websocket"
        if self._connection_id:
            resume = {"connection_id": self._connection_id, "sequence_number": self._next_seq}
            url += f"?{urlencode(resume)}"
        proxies, authorities = network_settings(self._site)
        with open_socket(
            url,
            timeout_seconds=self._connection.timeout_seconds,
            proxy=requests.utils.select_proxy(self._site, proxies),
            tls=lambda: _tls(authorities),
            headers={"Authorization": f"Bearer {self._token}"},  # a challenge cannot resume
        ) as socket:
            connected = False
            for frame in self._frames(socket, ended):
                # A resumed connection is not greeted, so any answer shows that it works.
                if not connected and (self._connection_id or frame.get("event") == "hello"):
                    connected = True
                    yield Connected()
                if "seq_reply" not in frame:
                    yield from self._in_sequence(api, frame) if connected else ()
                elif not connected and frame["seq_reply"] != 1:
                    raise Closed(f"{self._site} answers on its websocket but sends no events.")

    def _frames(self, socket: Socket, ended: threading.Event) -> Iterator[Json]:
        """A revoked token leaves the socket open and answering pings, but not this request."""
        interval = self._connection.timeout_seconds / 2
        numbers, due, answered = count(1), 0.0, True
        while not ended.is_set():
            if answered and time.monotonic() >= due:
                socket.send({"seq": next(numbers), "action": "ping"})
                due, answered = time.monotonic() + interval, False
            frame = socket.receive()
            if frame is None:
                if not answered and time.monotonic() >= due:
                    raise Closed(f"The websocket to {self._site} went silent; check the network.")
                continue
            if "seq_reply" in frame:
                if frame.get("status") != "OK":
                    raise Closed(
                        f"{self._site} stopped accepting the token in "
                        f"{self._connection.token_env}; put a current one there."
                    )
                answered = True
            yield frame

    def _in_sequence(self, api: Api, frame: Json) -> Iterator[Event]:
        try:
            seq = frame["seq"]
            if frame["event"] == "hello":
                self._connection_id, self._next_seq = frame["data"].get("connection_id"), seq + 1
                yield Gap()
                return
            if seq > self._next_seq:
                yield Gap()
            self._next_seq = max(self._next_seq, seq + 1)
            for event in self._events(frame):
                source_id = getattr(event, "source_id", None)
                if not (source_id and self._is_direct(api, source_id, frame)):
                    yield event
        except MALFORMED:
            yield Gap()

    def _events(self, frame: Json) -> Iterator[Event]:
        data, broadcast = frame.get("data") or {}, frame.get("broadcast") or {}
        channel_id = data.get("channel_id") or broadcast.get("channel_id")
        match frame["event"]:
            case "posted" | "post_edited" | "post_deleted" if not broadcast.get("user_id"):
                post = _embedded(data["post"])
                if post.get("type") not in _UNKEPT_POSTS:
                    root_id = checked_id(post["root_id"]) if post.get("root_id") else None
                    yield ItemChanged(
                        checked_id(post["channel_id"]), checked_id(post["id"]), root_id
                    )
            case "reaction_added" | "reaction_removed":
                post_id = _embedded(data["reaction"])["post_id"]
                yield ItemChanged(checked_id(channel_id), checked_id(post_id))
            case "channel_updated":
                yield SourceChanged(checked_id(channel_id or _embedded(data["channel"])["id"]))
            case "channel_converted" | "channel_created" | "channel_deleted" | "channel_restored":
                yield SourceChanged(checked_id(channel_id))
            case "update_team" | "delete_team" | "restore_team":  # a channel's name has its team's
                yield SourceChanged()
            case "user_added" | "user_removed":
                user_id = checked_id(data.get("user_id") or broadcast["user_id"])
                if user_id == self._own_id:
                    yield SourceChanged(checked_id(channel_id))
                yield MembersChanged(checked_id(channel_id), user_id)
            case "added_to_team" | "leave_team" | "user_role_updated" | "user_updated":
                user_id = checked_id(data.get("user_id") or data["user"]["id"])
                if user_id == self._own_id:
                    yield SourceChanged()
                yield MembersChanged(None, user_id)
            case "guests_deactivated":
                yield MembersChanged()

    def _is_direct(self, api: Api, channel_id: str, frame: Json) -> bool:
        """Only `posted` says what kind of channel it is about."""
        if frame["event"] == "posted" and "channel_type" in frame["data"]:
            self._direct[channel_id] = frame["data"]["channel_type"] in _DIRECT
        elif channel_id not in self._direct:
            try:
                self._direct[channel_id] = api.channel(channel_id).get("type") in _DIRECT
            except BackscrollError:
                return False  # no direct message is a source, so the event can prompt nothing
        return self._direct[channel_id]


def _embedded(value: str | Json) -> Json:
    parsed: Json = json.loads(value) if isinstance(value, str) else value
    return parsed


def _tls(authorities: str | bool) -> ssl.SSLContext:
    path = authorities if isinstance(authorities, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
    if Path(path).is_dir():
        return ssl.create_default_context(capath=path)
    return ssl.create_default_context(cafile=path)
