"""What made-up sessions of several shapes cost, with pruning and cache warming and without.

    python bench/cost.py [--window TOKENS] [--prices IN,OUT,READ,WRITE] [--seeds N]

The real core and encoder run against a model of Anthropic's prompt cache. Each figure is the bill without either
feature divided by the bill with both, so above 1 is cheaper: over all seeds, and for the worst one.
"""

import argparse
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.billed_session import BilledSession
from support.caching_provider import PRICES
from support.workloads import WORKLOADS

LENGTHS = (20, 50, 100, 300)  # in turns


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--window", type=int, default=1_000_000)
    parser.add_argument("--prices", default=",".join(map(str, PRICES.values())))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    prices = dict(zip(PRICES, map(float, options.prices.split(",")), strict=True))

    def bill(workload, turns, seed, **settings):
        session = BilledSession(prices, options.window, **settings)
        workload(session, random.Random(seed), turns)
        return session.provider.dollars

    print(f"{'turns':20}" + "".join(f"{turns:>16}" for turns in LENGTHS))
    for workload in WORKLOADS:
        cells = []
        for turns in LENGTHS:
            seeds = range(options.seeds)
            plain = [bill(workload, turns, seed, pruning=False, cacheWarming="off") for seed in seeds]
            saving = [bill(workload, turns, seed) for seed in seeds]
            worst = min(before / after for before, after in zip(plain, saving, strict=True))
            cells.append(f"{sum(plain) / sum(saving):.2f}x ({worst:.2f}x)")
        print(f"{workload.__name__:20}" + "".join(f"{cell:>16}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
