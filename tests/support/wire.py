"""A TCP relay on loopback to a server of the test's own, which can fail or be pointed elsewhere."""

import socket
import threading
from contextlib import suppress


class Wire:
    def __init__(self, port):
        self.far_port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._muted = [], set()
        self.silent = False  # it accepts, and passes nothing on
        self.cut_at = None  # bytes: a connection that sends them is closed
        threading.Thread(target=self._accept, daemon=True).start()

    def mute_existing(self):
        """As a proxy that has forgotten its connections. New ones work."""
        self._muted.update(self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self.far_port))
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and not (self.cut_at and self.cut_at in data):
                if not (self.silent or source in self._muted):
                    sink.sendall(data)
        _shut(source, sink)

    def close(self):
        _shut(self._listener, *self._sockets)
        for one in (self._listener, *self._sockets):
            one.close()


def _shut(*sockets):
    for one in sockets:
        with suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
