"""Routes are kept from call to call, and must follow everything that decides them."""

from dataclasses import replace

from backscroll.records import Source
from backscroll.scope.routing import WENT_PRIVATE, Routes, channel_key

CONFIG = """
[connections.chat]
type = "mattermost"
url = "http://127.0.0.1"
token_env = "UNUSED"
[departments.dev]
sources = ["chat:acme/dev-*", "folder:manuals"]
restricted = ["chat:acme/board"]
"""
CHANNEL = Source("mattermost", "id1", "acme/dev-chat", "Chat", None, True)


def test_a_kept_route_follows_its_source_and_the_bindings(deploy):
    routes = Routes(deploy(CONFIG).settings)

    def route(source=CHANNEL, bindings=None):
        (found,) = routes.of("dev", bindings or {}, [("chat", source)])
        return found.department, found.restricted

    changes = [
        ({"source": replace(CHANNEL, name="acme/sales")}, (None, False)),
        ({"source": replace(CHANNEL, public=False)}, (None, False)),
        ({"bindings": {"chat:acme/board": [CHANNEL.id]}}, ("dev", True)),
        ({"bindings": {WENT_PRIVATE: [channel_key(CHANNEL)]}}, ("dev", True)),
    ]
    for change, expected in changes:
        assert route() == route() == ("dev", False)
        assert route(**change) == expected


def test_a_folders_route_follows_a_link_that_is_pointed_elsewhere(deploy):
    site = deploy(CONFIG)
    link, first, second = (site.root / name for name in ("manuals", "first", "second"))
    routes, known = Routes(site.settings), [("folder", Source("folder", str(first), "first", ""))]
    for target, department in ((first, "dev"), (second, None)):
        target.mkdir()
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        assert routes.of("dev", {}, known)[0].department == department
