"""The memory and CPU of four idle websockets, two to each platform's test server, on Linux.

The listening runs in a process of its own. Memory is counted from after the configuration is
loaded, so the client libraries count.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from queue import SimpleQueue

from backscroll.config import load_settings
from backscroll.connectors import connect
from backscroll.connectors.protocol import Gap


def resident_mb():
    return int(re.search(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def listen(config, seconds):
    settings, stop, heard = load_settings(config), threading.Event(), SimpleQueue()
    start_mb = resident_mb()
    connectors = [connect(settings, name) for name in settings.connections]
    clients_mb = resident_mb()
    threads = [
        threading.Thread(target=lambda one=one: list(map(heard.put, one.watch(stop))), daemon=True)
        for one in connectors
    ]
    for thread in threads:
        thread.start()
    assert [heard.get(timeout=60) for _ in range(8)].count(Gap()) == 4
    cpu_seconds = time.process_time()
    time.sleep(seconds)
    share = (time.process_time() - cpu_seconds) / seconds
    assert heard.empty(), heard.get()
    print(f"REST clients: {clients_mb - start_mb:.1f} MB")
    print(f"Listening: {resident_mb() - clients_mb:.1f} MB, {share:.2%} of a core")
    began = time.monotonic()
    stop.set()
    for thread in threads:
        thread.join()
    print(f"Stopping: {time.monotonic() - began:.2f} s")


def serve(seconds):
    from tests.support.deployment import Deployment
    from tests.support.mattermost import MattermostServer
    from tests.support.slack import APP_TOKEN, TOKEN, SlackServer

    with MattermostServer() as chat, SlackServer() as slack, tempfile.TemporaryDirectory() as root:
        tables = [
            chat.connection(type="mattermost"),
            slack.connection(type='"slack"', app_token_env='"APP_TOKEN"'),
        ]
        toml = "".join(table.replace("]", f"{n}]", 1) for table in tables for n in (1, 2))
        env = chat.env | {"SLACK_TOKEN": TOKEN, "APP_TOKEN": APP_TOKEN}
        site = Deployment(Path(root), f"{toml}[departments.dev]\n", env)
        command = [sys.executable, "-m", __spec__.name, "--seconds", str(seconds)]
        subprocess.run([*command, "--config", site.config], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--config", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    listen(given.config, given.seconds) if given.config else serve(given.seconds)
