"""Timing a process, and printing what was found."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

CACHE = Path(__file__).resolve().parents[1] / ".cache"

# A child's peak memory starts at its parent's, so a small parent stands in between.
_LAUNCHER = """
import json, os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
with open(sys.argv[1], "w") as file:
    json.dump([time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_mb], file)
sys.exit(bool(status))
"""


class Finished(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    peak_mb: float


def run_python(*arguments: object, config: Path | None = None) -> Finished:
    """Run this Python as a process of its own, start-up included. A failure ends the benchmark."""
    environment = os.environ | ({"BACKSCROLL_CONFIG": str(config)} if config else {})
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    with tempfile.NamedTemporaryFile("r") as usage:
        child = subprocess.run(
            [sys.executable, "-Sc", _LAUNCHER, usage.name, sys.executable, *map(str, arguments)],
            env=environment,
            capture_output=True,
            encoding="utf-8",
        )
        if child.returncode:
            sys.exit(f"{arguments} failed:\n{child.stdout[-2000:]}\n{child.stderr[-2000:]}")
        return Finished(child.stdout, *json.load(usage))


def run_backscroll(config: Path, *arguments: object) -> Finished:
    return run_python("-m", "backscroll", *arguments, config=config)


def resident_mb(pid: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    """What a running process has used so far, on Linux."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def folder_mb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def note(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, with every column but the first aligned right."""
    print(f"| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
