"""The server's side of a websocket, and the switches that spoil a platform's events."""

import json
import logging
import threading
from collections import deque
from contextlib import suppress

from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

from tests.support.loopback import Response

EVENT_FAULTS = ("drop", "repeat", "delay")


class Wire:
    """One websocket, on a request that `LoopbackServer` has read."""

    def __init__(self, request):
        self.request = request
        self.silent = False  # as behind a NAT that forgot it: open, but nothing passes
        self._protocol = ServerProtocol(logger=logging.Logger("server", logging.CRITICAL))
        self._lock = threading.Lock()

    def accept(self):
        request, protocol = self.request, self._protocol
        lines = [f"GET {request.path} HTTP/1.1", *map(": ".join, request.headers.items()), "", ""]
        with self._lock:
            protocol.receive_data("\r\n".join(lines).encode())
            protocol.send_response(protocol.accept(protocol.events_received()[0]))
            self._flush()

    def messages(self):
        """What the client sends, until either side closes."""
        protocol, incoming = self._protocol, self.request.handler.rfile
        while not protocol.close_expected() and (data := incoming.read1(65536)):
            if self.silent:
                continue
            with self._lock:
                protocol.receive_data(data)
                frames = protocol.events_received()
                self._flush()  # pongs and the closing handshake
            for frame in frames:
                if isinstance(frame, Frame) and frame.opcode is Opcode.TEXT:
                    yield json.loads(bytes(frame.data))

    def send(self, message):
        text = message if isinstance(message, str) else json.dumps(message)
        with self._lock:
            if not (self.silent or self._protocol.close_expected()):
                self._protocol.send_text(text.encode())
                self._flush()

    def hang_up(self):
        self.silent = True
        with suppress(OSError):
            self.request.handler.connection.shutdown(2)

    def _flush(self):
        with suppress(OSError):
            self.request.handler.connection.sendall(b"".join(self._protocol.data_to_send()))


class Events:
    """A server's open websockets. The switches are the same on every platform."""

    def __init__(self):
        self.wires = []  # those that have been greeted
        self.blocked = False  # a proxy refuses new websockets
        self.muted = False  # changes send nothing, and leave no sign of it
        self.attempts = 0  # to open one
        self._faults = deque()
        self._delayed = []
        self._lock = threading.RLock()

    @property
    def connected(self):
        return any(not wire.silent for wire in list(self.wires))

    def inject(self, faults):
        """Treat the coming events with these `EVENT_FAULTS` in turn; None is sound delivery.

        A delayed event follows the next one that is delivered, or comes on `flush`. A dropped one
        leaves a hole in Mattermost's `seq`, and no trace on Slack.
        """
        self._faults = deque(faults)

    def flush(self):
        with self._lock:
            while self._delayed:
                self._delayed.pop()()

    def kill(self, *, resumable=True):
        """Cut every connection. Unless `resumable`, as by a restart of the server."""
        for wire in list(self.wires):
            wire.hang_up()

    def silence(self):
        """Let nothing more through the open connections. New ones work."""
        for wire in list(self.wires):
            wire.silent = True

    def block(self, blocked=True):
        """Refuse new websockets and cut the open ones, or let them through again."""
        self.blocked = blocked
        if blocked:
            self.kill()

    def open(self, request):
        """The answer to a request for a websocket: a refusal, or None once it has closed."""
        self.attempts += 1
        if self.blocked:
            return Response("<html>Upgrades are not allowed</html>", 403)
        wire = Wire(request)
        try:
            self.serve(wire)
        finally:
            wire.silent = True
            with suppress(ValueError):
                self.wires.remove(wire)
        return None

    def serve(self, wire):
        raise NotImplementedError

    def deliver(self, send):
        with self._lock:
            fault = self._faults.popleft() if self._faults else None
            if fault == "delay":
                self._delayed.append(send)
            elif fault != "drop":
                for _ in range(2 if fault == "repeat" else 1):
                    send()
                self.flush()
