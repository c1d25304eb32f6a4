import pytest

from tests.support.erp import declare, lookup_toml
from tests.support.erp_servers import ScriptedErp


@pytest.fixture
def server():
    with ScriptedErp() as server:
        yield server


@pytest.fixture
def http_tools(server, tmp_path):
    """Declares the tool `lookup` on `server`, with more lines for the tool and its connection."""

    def build(tool="", connection="", *, fields='["name"]', url=None, **env):
        toml = lookup_toml("http", url or server.origin, connection, fields, tool)
        return declare(tmp_path, toml, env)

    return build
