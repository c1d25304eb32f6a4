"""Kill the leading replica, and restart or crash PostgreSQL, during syncs and searches.

scripts/bench failover [--rounds 100] [--seed 1]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

from benchmarks.measuring import note, print_table
from tests.support.failover import FAULTS, Round, running_drill

MOST_SECONDS = 15


def _row(name: str, rounds: list[Round]) -> tuple[object, ...]:
    seconds = [one.seconds for one in rounds]
    in_sync = sum(one.in_sync for one in rounds)
    down = max(one.down_seconds for one in rounds)
    return name, len(rounds), in_sync, *(f"{s:.1f}" for s in (median(seconds), max(seconds), down))


def main(count: int, seed: int) -> bool:
    rounds, loads = [], []
    with tempfile.TemporaryDirectory() as root, running_drill(Path(root), seed) as drill:
        for number, fault in enumerate(drill.faults(count), 1):
            rounds.append(drill.strike(fault))
            loads.append(os.getloadavg()[0])
            note(f"{number}: {rounds[-1]}, at load {loads[-1]:.1f}. Wrong: {drill.wrong[-1:]}")
        differences = drill.finish()
    groups = {fault: [one for one in rounds if one.fault == fault] for fault in FAULTS}
    print_table(
        ("Fault", "Times", "In a sync", "Live again, median s", "Worst, s", "Longest restart, s"),
        [_row(name, own) for name, own in (groups | {"All": rounds}).items() if own],
    )
    counts = drill.counts
    print(f"{counts['changes']:,} changes; {counts[200]:,} searches answered, {counts[503]:,} 503s")
    print(f"Load average: {mean(loads):.1f} on {os.cpu_count()} cores")
    print(f"Wrong or leaked answers: {len(drill.wrong)}", *drill.wrong[:10], sep="\n")
    print(f"Differences from a clean run of {counts['items']:,} items: {differences or 'none'}")
    return not (differences or drill.wrong or max(one.seconds for one in rounds) > MOST_SECONDS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    sys.exit(not main(given.rounds, given.seed))
