"""Play generated histories against the oracle of `tests/histories/`.

    scripts/bench histories                                    # seeds 0 to 9,999
    scripts/bench histories --kills --first 10000 --count 700  # about 1,000 kills
    scripts/bench histories --first 17 --count 1               # replay one
    scripts/bench histories --postgres --count 500

The totals so far are printed as it goes, so a run that is stopped can go on with `--first`.
"""

import argparse
import os
import sys
from collections import Counter

from benchmarks.measuring import note, print_table

NOTE_EVERY = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--kills", action="store_true", help="kill commands part-way")
    parser.add_argument("--explain", type=int, default=5, help="how many faults to shrink")
    parser.add_argument("--postgres", action="store_true", help="keep the sites in PostgreSQL")
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command sets it
    from tests.histories.stage import Stage, generate
    from tests.support.deployment import Deployment

    Deployment.on_postgres = options.postgres

    faults: Counter[str] = Counter()
    with Stage() as stage:
        for seed in range(options.first, options.first + options.count):
            steps = generate(seed, kills=options.kills)
            broken, _ = stage.play(seed, steps)
            if broken:
                faults[broken.promise] += 1
                shrink = faults.total() <= options.explain
                note(stage.explain(seed, steps, broken) if shrink else f"Seed {seed}, {broken}")
            if (seed + 1) % NOTE_EVERY == 0:
                note(f"To seed {seed}: {dict(stage.counts)}, faults {dict(faults)}")
    rows = [*sorted(stage.counts.items()), *((f"FAULT: {k}", n) for k, n in faults.items())]
    print_table(("Event", "Count"), [(name, f"{count:,}") for name, count in rows])
    print(f"{options.count:,} histories took {sum(os.times()[:4]):.0f} s of CPU.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
