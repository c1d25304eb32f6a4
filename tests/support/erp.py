"""Declaring and calling live tools in tests, and running the programs behind them."""

import socket
import subprocess
import time
from contextlib import contextmanager

from backscroll.config import load_settings
from backscroll.erp import LiveTools
from tests.support.shared import CHECKOUT


def example(name, replacements):
    text = (CHECKOUT / "config" / f"erp-{name}.toml").read_text(encoding="utf-8")
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


def lookup_toml(kind, url, connection, fields, tool):
    """The tool `lookup` for sales, with more lines for its connection and for itself."""
    return f"""
        [erp.connections.erp]
        type = "{kind}"
        url = "{url}"
        {connection}
        [erp.tools.lookup]
        connection = "erp"
        description = "Look up."
        departments = ["sales"]
        fields = {fields}
        {tool}"""


def settings_from(folder, toml, env=None):
    if "[departments." not in toml:
        toml = f'timezone = "Asia/Seoul"\n[departments.sales]\n[departments.dev]\n{toml}'
    (folder / "backscroll.toml").write_text(toml, encoding="utf-8")
    lines = [f"{name}='{value}'\n" for name, value in (env or {}).items()]
    (folder / ".env").write_text("".join(lines), encoding="utf-8")
    return load_settings(folder / "backscroll.toml")


def declare(folder, toml, env=None):
    return LiveTools(settings_from(folder, toml, env))


def call(tools, tool_name="lookup", /, asker=None, **arguments):
    (tool,) = (tool for tool in tools.for_department("sales") if tool.name == tool_name)
    return tool.call(tool.arguments.model_validate(arguments), asker=asker)


def free_port():
    """For a program that cannot be told to choose its own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, folder, **options):
    """Run a server until the block ends, entering once it listens on `port`."""
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + 120
        while not _listens(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
