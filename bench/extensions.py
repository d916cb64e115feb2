"""What extensions cost: a tool hook on each call, and the host at the start of a session.

    python bench/extensions.py [--calls N] [--runs N]

Each figure is the median of runs that take turns with the others, through real processes and a scripted model.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from inspan.testing import Trial, call, say

HEADER = "from inspan.extension import Extension\next = Extension()\n"
HOOKS = {
    "async tool_call": '@ext.on("tool_call")\nasync def gate(call): return None',
    "plain tool_call": '@ext.on("tool_call")\ndef gate(call): return None',
    "async tool_result": '@ext.on("tool_result")\nasync def look(outcome): return None',
}
BATCH = 10


def seconds_for(trial: Trial, calls: int) -> float:
    reads = [("read", {"path": "a", "limit": number + 1}) for number in range(BATCH)]  # repeats would be dropped
    replies = [call(*reads) for _ in range(calls // BATCH)]
    began = time.perf_counter()
    run = trial.prompt("go", *replies, say("done"))
    elapsed = time.perf_counter() - began
    assert run.results == ["text"] * calls and not run.errors, run
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    calls = options.calls // BATCH * BATCH
    with ExitStack() as stack:
        folder, sources = Path(stack.enter_context(tempfile.TemporaryDirectory())), {"none": []}
        for number, (name, code) in enumerate(HOOKS.items()):
            sources[name] = [folder / f"hook{number}.py"]
            sources[name][0].write_text(HEADER + code)
        sources["approvals"] = ["approvals"]
        settings = {"approvals": {"approvals": {"deny": ["*(.env)"]}}}  # so that it has each path resolved
        trials = {
            name: stack.enter_context(Trial(*paths, settings=settings.get(name))) for name, paths in sources.items()
        }
        for trial in trials.values():
            (trial.project / "a").write_text("text")
            seconds_for(trial, BATCH)
        rounds = [{name: seconds_for(trial, calls) for name, trial in trials.items()} for _ in range(options.runs)]
        print(f"{'no extension':20} {statistics.median(each['none'] for each in rounds) / calls * 1000:6.2f} ms a call")
        for name in list(trials)[1:]:
            extra = statistics.median(each[name] - each["none"] for each in rounds)
            print(f"{name:20} {extra / calls * 1000:+6.2f} ms a call")
        reloads = []
        for _ in range(options.runs):
            began = time.perf_counter()
            trials["async tool_call"].prompt("/reload")
            reloads.append(time.perf_counter() - began)
        print(f"{'starting a host':20} {statistics.median(reloads) * 1000:6.0f} ms")


if __name__ == "__main__":
    main()
