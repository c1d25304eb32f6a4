"""Mattermost's websocket, which a bot listens to. Backscroll itself never opens it."""

import json
import threading
from contextlib import suppress
from itertools import count

from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol


class Listener:
    def __init__(self, request):
        self.user_id = None  # set once it has authenticated
        self._request = request
        self._protocol = ServerProtocol()
        self._lock = threading.Lock()
        self._sequence = count()

    def run(self, tokens):
        """Serve the connection until either side closes it."""
        request, protocol = self._request, self._protocol
        lines = [f"GET {request.path} HTTP/1.1", *map(": ".join, request.headers.items()), "", ""]
        with self._lock:
            protocol.receive_data("\r\n".join(lines).encode())
            protocol.send_response(protocol.accept(protocol.events_received()[0]))
            self._flush()
        while not protocol.close_expected() and (data := request.handler.rfile.read1(65536)):
            with self._lock:
                protocol.receive_data(data)
                frames = protocol.events_received()
                self._flush()  # pongs and the closing handshake
            for frame in frames:
                is_text = isinstance(frame, Frame) and frame.opcode is Opcode.TEXT
                if is_text and not self._answer(json.loads(bytes(frame.data)), tokens):
                    return

    def push(self, event, data, channel_id=""):
        broadcast = {"omit_users": None, "user_id": "", "channel_id": channel_id, "team_id": ""}
        sequence = next(self._sequence)
        self._send({"event": event, "data": data, "broadcast": broadcast, "seq": sequence})

    def hang_up(self):
        with suppress(OSError):
            self._request.handler.connection.shutdown(2)

    def _answer(self, message, tokens):
        if message.get("action") == "authentication_challenge":
            self.user_id = tokens.get(message["data"]["token"])
            if self.user_id:
                self._send({"status": "OK", "seq_reply": message["seq"]})
                self.push("hello", {"server_version": "11.3.0"})
        return self.user_id is not None

    def _send(self, message):
        with self._lock:
            if not self._protocol.close_expected():
                self._protocol.send_text(json.dumps(message).encode())
                self._flush()

    def _flush(self):
        with suppress(OSError):
            self._request.handler.connection.sendall(b"".join(self._protocol.data_to_send()))
