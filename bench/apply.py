"""Runs random sequences of work, kills, rewind, undo and apply: `python bench/apply.py [COUNT [FIRST_SEED]]`.

It uses every core, and works in memory where there is a /dev/shm. Ctrl+C gives the figures so far.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.apply_sequences import run_sequence


def start_worker(folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tempfile.tempdir = folder


def run(seed: int) -> tuple[Counter[str], float]:
    """What happened in the sequence, and its CPU seconds."""
    began = sum(os.times()[:4])
    try:
        seen: Counter[str] = run_sequence(seed, Path(tempfile.gettempdir(), str(seed)).resolve())
    except AssertionError as error:
        print(str(error).encode(errors="backslashreplace").decode(), flush=True)
        seen = Counter(failed=1)
    return seen, sum(os.times()[:4]) - began


def main(count: int = 1000, first: int = 0) -> int:
    seen: Counter[str] = Counter()
    done = 0
    cpu_seconds = 0.0
    began = time.monotonic()
    memory = "/dev/shm" if os.path.isdir("/dev/shm") else None
    with (
        tempfile.TemporaryDirectory(prefix="inspan-apply-", dir=memory) as folder,
        multiprocessing.Pool(initializer=start_worker, initargs=(folder,)) as workers,
        suppress(KeyboardInterrupt),
    ):
        for happened, seconds in workers.imap_unordered(run, range(first, first + count)):
            seen += happened
            done += 1
            cpu_seconds += seconds
            if done % 500 == 0:
                print(f"{done:,} run, {seen['failed']} failed", file=sys.stderr)
    print(", ".join(f"{number:,} {what}" for what, number in sorted(seen.items())))
    took = f"{time.monotonic() - began:.0f} s ({cpu_seconds:.0f} s of CPU)"
    print(f"{seen['failed']} of {done:,} sequences failed, in {took}")
    return int(seen["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
