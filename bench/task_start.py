"""Times the start of a task in a large checkout beside `git worktree add`: `python bench/task_start.py [FILES]`.

The model answers at once, so the first command waits for all of the copy. The first task on a fleet reads every file.
"""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from inspan.frontends.testing.scripted_model import Received, Response, call, say
from support.fleet import Harness, bash
from support.machines import git, make_checkout

ROUNDS = 4


def time_git(harness: Harness, name: str) -> float:
    began = time.perf_counter()
    git(harness.project, "worktree", "add", "-q", "--detach", str(harness.root / name))
    return time.perf_counter() - began


def time_task(harness: Harness) -> list[float]:
    """The seconds until the model is asked, and until it has the result of its first command."""

    def script(_: Received) -> Response:
        asked.append(time.perf_counter() - began)
        return call(bash("true")) if len(asked) == 1 else say("done")

    asked: list[float] = []
    harness.model.follow(script)
    began = time.perf_counter()
    harness.run("--worktree", "-p", "go")
    return asked


def main(size: int) -> None:
    with Harness() as harness:
        for number in range(size):
            (folder := harness.project / f"d{number // 100}").mkdir(exist_ok=True)
            (folder / f"f{number}.py").write_text(f"value = {number}\n" * 100)
        make_checkout(harness.project)
        git(harness.project, "gc", "-q")
        harness.run("--no-session", "-p", "start the fleet")
        rounds = [(time_git(harness, f"tree{number}"), *time_task(harness)) for number in range(ROUNDS)]
    usual = statistics.median(each[0] for each in rounds)
    later = [statistics.median(column) for column in zip(*rounds[1:], strict=True)]
    print(f"{'git worktree add':34}{usual:6.2f} s")
    for name, (_, request, command) in (("first task", rounds[0]), ("later tasks", later)):
        print(f"{name + ', first request':34}{request:6.2f} s {request / usual:5.1f}x")
        print(f"{name + ', first command':34}{command:6.2f} s {command / usual:5.1f}x")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
