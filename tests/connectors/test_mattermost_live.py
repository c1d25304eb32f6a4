"""What is peculiar to Mattermost's websocket and item reads."""

import json
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from backscroll.connectors.protocol import (
    Connected,
    Disconnected,
    Gap,
    ItemChanged,
    MembersChanged,
    SourceChanged,
)
from backscroll.records import Failure
from tests.support import mattermost_site
from tests.support.loopback import LoopbackServer, Response
from tests.support.mattermost_site import configuration
from tests.support.watching import item_records, open_connector, sync_items, watching

server, dev, site = mattermost_site.server, mattermost_site.dev, mattermost_site.site


def test_a_cut_connection_resumes_without_a_gap(server, dev, site):
    with watching(site) as heard:
        server.events.block()
        heard.until(Disconnected)
        missed = [server.post(dev, f"note {number}") for number in range(128)]
        server.events.block(False)
        heard.until(Connected)
        assert [heard.next() for _ in missed] == [ItemChanged(dev, each) for each in missed]
        server.events.block()
        heard.until(Disconnected)
        for number in range(129):  # more than the server keeps
            server.post(dev, f"note {number}")
        server.events.block(False)
        heard.until(Connected)
        assert heard.next() == Gap()


def test_a_hole_in_the_numbers_or_a_damaged_event_is_a_gap(server, dev, site):
    with watching(site) as heard:
        server.events.inject(["drop"])
        server.post(dev, "lost")
        post = server.post(dev, "heard")
        assert [heard.next(), heard.next()] == [Gap(), ItemChanged(dev, post)]
        server.announce("posted", {"post": "{"}, {server.bot})
        server.events.wires[0].send("not JSON")
        server.react(post)
        assert [heard.next() for _ in range(3)] == [Gap(), Gap(), ItemChanged(dev, post)]


def test_a_revoked_token_is_noticed(deploy, server, dev):
    site = deploy(configuration(server, "acme/dev", timeout_seconds=2), server.env)
    with watching(site) as heard:
        server.tokens.clear()
        assert "stopped accepting the token in MATTERMOST_TOKEN" in heard.next().reason
        assert "does not accept the token" in heard.next().reason


def test_direct_and_passing_posts_are_ignored(server, dev, site):
    direct = server.add_direct("mina", "backscroll")
    earlier = server.post(direct, "from before the socket opened")
    with watching(site) as heard:
        server.edit(earlier, "psst")
        server.react(earlier)
        server.post(server.add_direct("mina", "joon", "backscroll"), "psst")
        server.post(dev, "soon gone", type="burn_on_read")
        for_us = {"post": json.dumps({"id": "x", "channel_id": dev})}
        for event in ("ephemeral_message", "post_edited"):
            server.announce(event, for_us, {server.bot}, user_id=server.bot, channel_id=dev)
        post = server.post(dev, "for all")
        assert heard.next() == ItemChanged(dev, post)


def test_channel_and_member_changes(server, site):
    town, mina = server.add_channel("acme/town"), server.user_id("mina")
    server.add_channel("acme/unjoined", joined=False)
    with watching(site) as heard:
        connector = heard.connector
        assert not connector.covers(*connector.resolve("acme/unjoined"))
        server.rename(town, "city")
        server.make_private(town)
        server.archive(town)
        assert [heard.next() for _ in range(3)] == [SourceChanged(town)] * 3
        (source,) = connector.resolve(town)
        assert (source.name, source.public) == ("acme/city", False)
        server.join(town, "mina")
        server.leave(town, "mina")
        server.leave_team("acme", "mina")
        changes = [MembersChanged(town, mina)] * 2 + [MembersChanged(None, mina)]
        assert [heard.next() for _ in changes] == changes


def test_a_renamed_person_is_read_again(server, dev, site):
    post = server.post(dev, "hello")
    site.sync()
    with watching(site) as heard:
        item_records(site, heard.connector, [post])
        server.add_user("mina", nickname="Mina K")
        heard.until(MembersChanged)
        assert item_records(site, heard.connector, [post])[0].author.label == "Mina K"


def test_an_erased_thread_goes_but_a_hidden_one_stays(server, dev, site, monkeypatch):
    hidden = server.post(dev, "alpaca")
    server.reply(hidden, "badger")
    erased = server.post(dev, "coyote")
    server.reply(erased, "dingo")
    server.post(dev, "egret")
    site.sync()
    server.visible_from_ms = server.posts[erased].create_at
    server.hard_delete(erased)
    assert sync_items(site, monkeypatch, [hidden, erased], [hidden]).ok
    assert sorted(site.messages("dev").values()) == ["alpaca", "badger", "egret"]
    with open_connector(site) as connector:
        assert list(map(type, item_records(site, connector, [server.new_id()]))) == [Failure]


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=A fictional authority")
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    days = now - timedelta(1), now + timedelta(1)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, *days)
    made = made.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, path = serialization.Encoding.PEM, tmp_path / "authority.pem"
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    path.write_bytes(made.public_bytes(pem) + key.private_bytes(pem, *plain))
    return path


def test_a_private_authority_is_trusted_once_named(deploy, server, dev, certificate, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server.use_tls(context)
    url = server.url.replace("http:", "https:")
    site = deploy(configuration(server, "acme/dev", url=url), server.env)
    with watching(site, connected=False) as heard:
        assert "REQUESTS_CA_BUNDLE" in heard.next().reason
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    with watching(site) as heard:
        post = server.post(dev, "over TLS")
        assert heard.next() == ItemChanged(dev, post)


def test_the_websocket_goes_through_the_rest_calls_proxy(server, site, monkeypatch):
    class Proxy(LoopbackServer):
        def respond(self, request):
            return Response("no", 403) if request.method == "CONNECT" else server.respond(request)

    with Proxy() as proxy:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "elsewhere.example")
        with watching(site, connected=False) as heard:
            assert "blocked by the proxy" in heard.next().reason
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with watching(site):
            assert server.events.connected


def test_the_token_follows_no_redirect(server, site):
    with LoopbackServer() as elsewhere:
        moved = Response("", 302, {"Location": elsewhere.origin.replace("http", "ws")})
        server.before_request = lambda request: request.path.endswith("/websocket") and moved
        with watching(site, connected=False) as heard:
            assert "HTTP 302" in heard.next().reason
        assert not elsewhere.requests
