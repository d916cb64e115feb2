"""Runs many seeded schedules through the simulation: `python bench/simulate.py [COUNT] [FIRST_SEED]`."""

import random
import sys
import time
from multiprocessing import Pool
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.simulation import simulate


def failure_of(seed):
    try:
        simulate(random.Random(seed), is_costly=seed % 5 == 0)
    except Exception as error:
        return f"seed {seed}: {error!r:.200}"
    return None


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    began = time.monotonic()
    with Pool() as pool:
        failures = list(filter(None, pool.imap(failure_of, range(first, first + count), 100)))
    print(*failures[:20], f"{len(failures)} of {count} schedules failed, in {time.monotonic() - began:.0f} s", sep="\n")
    sys.exit(bool(failures))
