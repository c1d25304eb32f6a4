"""Slack's Socket Mode, as events without text.

The SDK asks for the address and shapes the envelopes. Its own socket client is not used: that
reconnects without saying so, though events are lost meanwhile, and takes seconds to stop.
"""

import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from backscroll.config import SlackConnection
from backscroll.connectors.protocol import (
    Connected,
    Event,
    Gap,
    ItemChanged,
    MembersChanged,
    SourceChanged,
    UploadChanged,
)
from backscroll.connectors.slack.api import Api, Refused
from backscroll.connectors.slack.render import Json, root_of, ts_ms
from backscroll.connectors.sockets import Closed, Socket, open_socket
from backscroll.connectors.validation import MALFORMED, checked_id
from backscroll.errors import BackscrollError

REMEMBERED_EVENTS = 2000  # a repeat that comes later than this only costs a read

_CHANNEL_CHANGES = frozenset(
    f"{kind}_{change}"
    for kind in ("channel", "group")
    for change in ("archive", "unarchive", "created", "deleted", "left", "rename", "name")
) | {"channel_convert_to_private", "channel_convert_to_public"}


class EventStream:
    def __init__(self, connection: SlackConnection, app_token: str) -> None:
        # So that an error names the variable that holds this token.
        changes = {"token_env": connection.app_token_env, "retries": 0}
        self._connection = connection.model_copy(update=changes)
        self._app_token = app_token
        self._seen: dict[str, None] = {}

    def session(self, ended: threading.Event) -> Iterator[Event]:
        with self._greeted() as (socket, _):
            yield Connected()
            yield Gap()  # Slack replays nothing
            while not ended.is_set():
                if (frame := socket.receive()) is not None:
                    yield from self._take(socket, frame)

    def other_connections(self) -> int:
        """Connect for a moment. Nothing is acknowledged, so Slack sends it again to the others."""
        with self._greeted() as (_, hello):
            return int(hello.get("num_connections") or 1) - 1

    @contextmanager
    def _greeted(self) -> Iterator[tuple[Socket, Json]]:
        seconds = self._connection.timeout_seconds
        with closing(Api(self._connection, self._app_token)) as api:
            url = self._address(api)
            proxy = api.proxy_for(url)
        tls = ssl.create_default_context
        with open_socket(url, timeout_seconds=seconds, proxy=proxy, tls=tls) as socket:
            end = time.monotonic() + seconds
            while (frame := socket.receive() or {}).get("type") != "hello":
                _check_not_dismissed(frame)
                if time.monotonic() > end:
                    raise Closed("Slack's websocket opened but stayed silent; check any proxy.")
            yield socket, frame

    def _address(self, api: Api) -> str:
        try:
            url: str = api.call("apps.connections.open")["url"]
        except Refused as error:
            raise BackscrollError(
                f"Slack refused Socket Mode ({error.code}); turn it on, and put an app-level token"
                f" (xapp-…) with connections:write in {self._connection.token_env}."
            ) from None
        if urlsplit(url).scheme != "wss" and self._connection.url.startswith("https:"):
            raise BackscrollError("Slack named a websocket without TLS; check any proxy.")
        return url

    def _take(self, socket: Socket, frame: Json) -> Iterator[Event]:
        _check_not_dismissed(frame)
        try:
            if request := SocketModeRequest.from_dict(frame):
                socket.send(SocketModeResponse(request.envelope_id).to_dict())
                if request.type == "events_api" and self._is_new(request.payload.get("event_id")):
                    yield from _events(request.payload)
            elif "type" not in frame:
                yield Gap()
        except MALFORMED:
            yield Gap()

    def _is_new(self, event_id: str | None) -> bool:
        if event_id in self._seen:
            return False
        if event_id:
            self._seen[event_id] = None
        if len(self._seen) > REMEMBERED_EVENTS:
            del self._seen[next(iter(self._seen))]
        return True


def _check_not_dismissed(frame: Json) -> None:
    if frame.get("type") != "disconnect":
        return
    if frame.get("reason") == "link_disabled":
        raise Closed("Socket Mode was turned off for the Slack app; turn it on again.")
    raise Closed("Slack asked for a new connection, as it does every few hours.")


def _events(payload: Json) -> Iterator[Event]:
    if payload.get("type") == "app_rate_limited":  # Slack is dropping this app's events
        yield Gap()
        return
    event = payload["event"]
    match event["type"]:
        case "message" if event.get("subtype") in _CHANNEL_CHANGES:
            yield SourceChanged(checked_id(event["channel"]))
        case "message":
            if event.get("channel_type") not in ("im", "mpim") and not event.get("is_ephemeral"):
                yield from _item(event["channel"], _subject(event))
        case "reaction_added" | "reaction_removed" if event["item"]["type"] == "message":
            yield from _item(event["item"]["channel"], event["item"])
        case "pin_added" | "pin_removed" if event["item"]["type"] == "message":
            yield from _item(event["channel_id"], event["item"]["message"])
        case "file_deleted" | "file_change" | "file_unshared":
            yield UploadChanged(checked_id(event["file_id"]))
        case "channel_id_changed":
            yield SourceChanged(checked_id(event["old_channel_id"]))
        case kind if kind in _CHANNEL_CHANGES:
            yield SourceChanged(_id_of(event["channel"]))
        case "member_joined_channel" | "member_left_channel":
            channel_id, user_id = checked_id(event["channel"]), checked_id(event["user"])
            if user_id in (each.get("user_id") for each in payload.get("authorizations") or ()):
                yield SourceChanged(channel_id)
            yield MembersChanged(channel_id, user_id)
        case "user_change" | "team_join":
            yield MembersChanged(None, _id_of(event["user"]))
        case "app_uninstalled" | "tokens_revoked":
            yield SourceChanged()


def _subject(event: Json) -> Json:
    """The message that an event is about. A change's own `ts` is not the message's."""
    if event.get("subtype") == "message_deleted":
        return (event.get("previous_message") or {}) | {"ts": event["deleted_ts"]}
    return event.get("message") or event


def _item(channel_id: str, message: Json) -> Iterator[Event]:
    ts_ms(message["ts"])  # raises unless it is a timestamp
    if not checked_id(channel_id).startswith("D"):
        yield ItemChanged(channel_id, message["ts"], root_of(message))


def _id_of(value: str | Json) -> str:
    return checked_id(value["id"] if isinstance(value, dict) else value)
