"""Precision of redaction on real chat, its recall on fictional secrets, and its speed.

`--before SRC` also measures the `src` folder of another checkout, in the same run.
"""

import argparse
import json
import re
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

from benchmarks.chat import LOGS, chat_log
from benchmarks.measuring import print_table, run_python

SAMPLES = Path(__file__).with_name("secrets")
SOURCE = Path(__file__).resolve().parents[1] / "src"


def samples(name: str) -> list[str]:
    lines = (SAMPLES / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines if not line.startswith("# ")]


def score(redact: Callable[[str], str], name: str) -> dict[str, str]:
    """A secret counts as hidden only if no four characters of it are left in a row."""
    hidden, kept = [], []
    for sample in samples(name):
        result = redact(re.sub("[⟦⟧]", "", sample)).replace("[redacted]", "\0")
        around = re.sub("⟦.*?⟧", "\0", sample)
        if secrets := re.findall("⟦(.*?)⟧", sample):
            pieces = [one[n : n + 4] for one in secrets for n in range(len(one) - 3)]
            hidden.append(all(result.count(piece) <= around.count(piece) for piece in pieces))
        else:
            kept.append(result == sample)
    return {
        f"{name}: secrets hidden": f"{sum(hidden)} of {len(hidden)}",
        f"{name}: ordinary texts kept": f"{sum(kept)} of {len(kept)}",
    }


def measure(source: str) -> dict[str, str]:
    sys.path.insert(0, source)
    from backscroll.scope.redaction import Redactor
    from backscroll.text import clean

    redact = Redactor([]).redact
    figures = score(redact, "held_out") | score(redact, "tuning")
    # Of the messages that any release changes, those that hold a secret, by place. Model-labelled.
    real = json.loads((SAMPLES / "in_chat_logs.json").read_text())
    for log in LOGS:
        texts = [clean(said.text) for said in chat_log(log)]
        changed = {number for number, text in enumerate(texts) if redact(text) != text}
        timed = texts[::10]
        passes = timeit.repeat(
            lambda timed=timed: list(map(redact, timed)),
            timer=time.process_time,
            number=1,
            repeat=9,
        )
        microseconds = min(passes) / len(timed) * 1e6
        figures[f"{log}: changed, of {len(texts):,} messages"] = str(len(changed))
        figures[f"{log}: of those, holding a secret"] = str(len(changed & set(real[log])))
        figures[f"{log}: CPU µs a message"] = f"{microseconds:.1f}"
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, metavar="SRC")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure)))
        return
    sources = ({"Before": options.before} if options.before else {}) | {"This checkout": SOURCE}
    columns = [
        json.loads(run_python("-m", "benchmarks.redaction", "--measure", source).output)
        for source in sources.values()
    ]
    print_table(["", *sources], [[row, *(one[row] for one in columns)] for row in columns[0]])


if __name__ == "__main__":
    main()
