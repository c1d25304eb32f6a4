"""Mattermost's websocket, with its sequence numbers and its resuming."""

from collections import deque
from dataclasses import dataclass, field

from tests.support.events import Events, Wire

REPLAYABLE_EVENTS = 128


@dataclass
class Session:
    """What outlives a socket, so that the next one can resume."""

    id: str
    token: str
    user_id: str
    wire: Wire
    next_seq: int = 0
    sent: deque = field(default_factory=lambda: deque(maxlen=REPLAYABLE_EVENTS))

    def number(self, event, data, **broadcast):
        everyone = {"omit_users": None, "user_id": "", "channel_id": "", "team_id": ""}
        frame = {"event": event, "data": data, "broadcast": everyone | broadcast}
        self.sent.append(frame | {"seq": self.next_seq})
        self.next_seq += 1
        return self.sent[-1]


class MattermostEvents(Events):
    def __init__(self, server):
        super().__init__()
        self._server = server
        self.sessions = {}

    def kill(self, *, resumable=True):
        with self._server.lock:
            super().kill()
            if not resumable:
                self.sessions.clear()

    def publish(self, event, data, users, **broadcast):
        with self._server.lock:
            for session in () if self.muted else self.sessions.values():
                if session.user_id in users and session.token in self._server.tokens:
                    frame = session.number(event, data, **broadcast)
                    self.deliver(lambda session=session, frame=frame: session.wire.send(frame))

    def serve(self, wire):
        wire.accept()
        token = wire.request.headers.get("Authorization", "").removeprefix("Bearer ")
        known = self._server.tokens
        if token in known:
            self._greet(wire, token, wire.request.query)
        for message in wire.messages():
            reply = {"status": "OK", "seq_reply": message["seq"]}
            if wire not in self.wires:
                token = message.get("data", {}).get("token")
                if message["action"] != "authentication_challenge" or token not in known:
                    return
                wire.send(reply)
                self._greet(wire, token, {})
            elif token in known:
                wire.send(reply)
            else:
                error = {"id": "api.web_socket_router.not_authenticated.app_error"}
                wire.send(reply | {"status": "FAIL", "error": error})

    def _greet(self, wire, token, query):
        with self._server.lock:
            self.wires.append(wire)
            session = self.sessions.pop(query.get("connection_id"), None)
            wanted = int(query.get("sequence_number", 0))
            if session and session.next_seq - len(session.sent) <= wanted <= session.next_seq:
                session.wire = wire
                frames = [frame for frame in session.sent if frame["seq"] >= wanted]
            else:
                user_id = self._server.tokens[token]
                session = Session(
                    f"{self.attempts:013}{id(wire) % 10**13:013}", token, user_id, wire
                )
                data = {"server_version": "11.3.0", "connection_id": session.id}
                frames = [session.number("hello", data, user_id=user_id)]
            self.sessions[session.id] = session
            for frame in frames:
                wire.send(frame)

    def is_listening(self, user_id):
        """Hermes signs in by challenge. Backscroll may hold the same token, and sends a header."""
        wires = [each.wire for each in list(self.sessions.values()) if each.user_id == user_id]
        return any(not (wire.silent or wire.request.headers.get("Authorization")) for wire in wires)
