import ssl
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httplib2
import httpx2
import pytest
import requests

from backscroll import deadline as deadlines
from backscroll.deadline import deadline
from tests.support.loopback import LoopbackServer, Response
from tests.support.programs import system_program


class Server(LoopbackServer):
    def respond(self, request):
        if "pieces" not in request.query:
            return Response({"ok": True})
        out = request.handler.wfile
        with suppress(OSError):
            out.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            for size in request.query["pieces"].split(","):
                out.write(b"x" * int(size))
                self.closing.wait(0.05)
        return None


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path]
    subprocess.run([system_program("openssl"), *options.split(), *files], check=True)
    return str(path)


@pytest.fixture(params=["http", "https"])
def server(request, certificate):
    with Server() as server:
        if request.param == "https":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            accept = server._http.get_request

            def accept_with_tls():
                sock, address = accept()
                return context.wrap_socket(sock, server_side=True), address

            server._http.get_request = accept_with_tls
            server.origin = server.origin.replace("http", "https")
        yield server


@pytest.fixture(params=["requests", "urllib", "httplib2", "httpx2"])
def get(request, certificate):
    """Each client keeps its connection, and would wait five seconds for each byte."""
    context = ssl.create_default_context(cafile=certificate)
    with ExitStack() as stack:
        if request.param == "requests":
            session = stack.enter_context(requests.Session())
            yield lambda url: session.get(url, timeout=5, verify=certificate).content
        elif request.param == "urllib":
            urlopen = urllib.request.urlopen
            yield lambda url: stack.enter_context(urlopen(url, timeout=5, context=context)).read()
        elif request.param == "httplib2":
            http = stack.enter_context(closing(httplib2.Http(timeout=5, ca_certs=certificate)))
            yield lambda url: http.request(url)[1]
        else:
            client = stack.enter_context(httpx2.Client(verify=context, timeout=5))
            yield lambda url: client.get(url).content


@pytest.mark.parametrize("fault", ["trickle", "trickle-headers"])
def test_trickle_ends_even_on_a_reused_connection(server, get, fault):
    server.inject([None, fault])
    assert get(server.origin) == b'{"ok": true}'
    with deadline(0.1) as limit, pytest.raises((OSError, httpx2.TimeoutException)):
        get(server.origin)
    assert limit.passed


@pytest.fixture
def download():
    def fetch(pieces, **options):
        with Server() as server, deadline(0.5, **options):
            query = {"pieces": ",".join(map(str, pieces))}
            return len(requests.get(server.origin, params=query, timeout=5).content)

    return fetch


def test_only_a_download_that_keeps_up_outlasts_the_limit(download):
    assert download([20_000] * 14, download=True) == 280_000
    with pytest.raises(requests.RequestException):
        download([20_000] * 14)


def test_fast_start_does_not_pay_for_a_trickle(download):
    with pytest.raises(requests.RequestException):
        download([1_000_000] + [1] * 40, download=True)


def test_endless_download_ends(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with deadline(30, download=True) as limit:
        while not limit.passed and now[0] < 10_000:
            now[0] += 10
            limit.credit(10_000_000)
    assert now[0] == 30 + deadlines.LONGEST_DOWNLOAD_SECONDS


def test_limit_binds_inner_blocks_but_not_other_threads_or_later_requests():
    with Server() as server, ThreadPoolExecutor(1) as pool:
        with deadline(0):
            assert pool.submit(requests.get, server.origin, timeout=5).result().ok
            with deadline(5), pytest.raises(requests.RequestException):
                requests.get(server.origin, timeout=5)
        assert requests.get(server.origin, timeout=5).ok
