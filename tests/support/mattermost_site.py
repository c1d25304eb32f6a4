"""A deployment on a Mattermost test server, for the connector's own tests."""

import pytest

from tests.support.mattermost import MattermostServer
from tests.support.mattermost_state import DAY_MS


@pytest.fixture
def server():
    with MattermostServer() as server:
        yield server


@pytest.fixture
def dev(server):
    return server.add_channel("acme/dev", "개발팀", private=True)


@pytest.fixture
def site(deploy, server, dev):
    return deploy(configuration(server, "acme/dev"), env=server.env)


def configuration(server, *paths, extra="", **keys):
    sources = ", ".join(f'"mattermost:{path}"' for path in paths)
    connection = server.connection(**{"retries": 0} | keys)
    return f"{connection}[departments.dev]\nsources = [{sources}]\n{extra}"


def load(server, channel, count, *, per_ms=1):
    """Import posts from a month ago, `per_ms` to each millisecond. Returns ids, oldest first."""
    start_ms = server.now_ms - 30 * DAY_MS
    rows = ((start_ms + n // per_ms * 1000, "mina", f"note {n}") for n in range(count))
    return server.load(channel, rows)


def night(server, site, *, full=False):
    """Let a day pass and sync, which must succeed. `server.requests` then holds its requests."""
    server.advance(days=1)
    server.requests.clear()
    report = site.sync(full=full)
    assert report.ok, report.failures
    return report


def pages(server):
    """The queries of the requests that paged through a channel."""
    listings = (each.query for each in server.requests if each.path.endswith("/posts"))
    return [query for query in listings if query.get("per_page") == "200"]


def on_page(server, number, action):
    """Call `action` with the request for the `number`th page, just before it is answered."""
    server.requests.clear()

    def watch(request):
        if len(pages(server)) == number:
            server.before_request = None
            return action(request)

    server.before_request = watch
