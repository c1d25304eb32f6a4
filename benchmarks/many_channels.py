"""What a sync with nothing new costs as channels grow in number, and what routing a search costs.

    scripts/bench many_channels

The channels are on the test Mattermost, one post in each. Times are the command's own CPU time.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from backscroll.scope.routing import Routing
from benchmarks.measuring import note, print_table, run_backscroll
from tests.support.deployment import Deployment
from tests.support.mattermost import MattermostServer


def measure(count: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder, MattermostServer() as chat:
        names = [f"acme/channel-{number}" for number in range(count)]
        for name in names:
            chat.post(chat.add_channel(name), f"hello from {name}")
        sources = json.dumps([f"mattermost:{name}" for name in names])
        toml = f"{chat.connection()}[departments.dev]\nsources = {sources}\n"
        site = Deployment(Path(folder), toml, chat.env)
        note(f"Filling {count:,} channels")
        run_backscroll(site.config, "sync")
        chat.advance(days=1)
        seconds = run_backscroll(site.config, "sync").cpu_seconds
        with site.index("dev") as index:
            known = [(row.connection, row.source) for row in index.sources.all()]
        settings, started = site.settings, time.process_time()
        routing = Routing(settings, {}, known)  # unbound, as channels that only imports fill are
        assert all(routing.route(*one).department == "dev" for one in known)
        routing_ms = (time.process_time() - started) * 1000
    return [f"{count:,}", f"{seconds:.1f}", f"{seconds / count * 1000:.1f}", f"{routing_ms:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, nargs="+", default=[200, 2000])
    rows = list(map(measure, parser.parse_args().channels))
    print_table(("Channels", "Quiet sync, CPU s", "ms a channel", "Routing them all, ms"), rows)


if __name__ == "__main__":
    main()
