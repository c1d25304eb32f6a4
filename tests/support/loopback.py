"""The HTTP server under every test server, with the faults that real networks have."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes
    handler: BaseHTTPRequestHandler  # for a server that takes the socket over

    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    body: object = b""  # bytes and text go as they are, anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


class LoopbackServer:
    """Subclasses write `respond`, and return None from it if they used the socket themselves."""

    def __init__(self):
        self.requests = []
        self.faults = deque()
        self.closing = threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def respond(self, request):
        raise NotImplementedError

    def rate_limited(self):
        return Response("limit exceeded", 429, {"Retry-After": "0"})

    def use_tls(self, context):
        """Speak TLS on the connections that follow."""
        self._http.tls = context

    def inject(self, faults):
        """Answer the coming requests with these in turn.

        Each is a status, `timeout`, `cut`, `trickle` (the body), `trickle-headers` or None.
        """
        self.faults = deque(faults)

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False
    tls = None

    def get_request(self):
        connection, address = super().get_request()
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True)
        return connection, address


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # a client that gave up or was killed
            self.close_connection = True

    def answer(self):
        owner = self.server.owner
        length = int(self.headers.get("Content-Length") or 0)
        body = self.rfile.read(length)
        if owner.closing.is_set() or len(body) < length:
            self.close_connection = True
            return
        parts = urlsplit(self.path)
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        request = Request(self.command, parts.path, query, self.headers, body, self)
        owner.requests.append(request)
        fault = owner.faults.popleft() if owner.faults else None
        if fault == "timeout":
            self.rfile.read(1)  # say nothing until the client hangs up
            response = None
        elif fault in ("trickle", "trickle-headers"):
            response = self.trickle(in_headers=fault == "trickle-headers")
        elif fault == "429":
            response = owner.rate_limited()
        elif fault and fault.isdigit():
            response = Response("<html>Bad gateway</html>", int(fault))
        else:
            response = owner.respond(request)
        if response is None or fault == "cut":
            self.close_connection = True
        if response is not None:
            self.send(response, cut=fault == "cut")

    def trickle(self, in_headers):
        rest = b"X-Padding: " if in_headers else b"Content-Length: 1000000\r\n\r\n"
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n" + rest)
        with suppress(OSError):
            while not self.server.owner.closing.wait(0.02):
                self.wfile.write(b" ")

    def send(self, response, cut):
        body, kind = response.body, "application/octet-stream"
        if isinstance(body, str):
            body, kind = body.encode(), "text/plain; charset=utf-8"
        elif not isinstance(body, bytes):
            body, kind = json.dumps(body).encode(), "application/json"
        self.send_response_only(response.status)
        standard = {"Date": self.date_time_string(), "Content-Type": kind}
        for name, value in (standard | {"Content-Length": len(body)} | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = answer

    def log_message(self, *_):
        pass
