"""Times the task list through a real store process: `python bench/tasks.py [TASKS]`, 500 by default.

The database also has ten other sessions for each task.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from inspan.bus.messages.tasks import FollowTasks, Recovered
from inspan.bus.model.config import Config
from inspan.bus.model.placement import Checkpoint, SyncedCopy
from inspan.bus.model.records import Notified
from support.store import StoreHarness

BASE = Checkpoint("0" * 40, None)
PROMPT = {"role": "user", "content": "Make config loading async. " * 10, "timestamp": 0}


def fill(store: StoreHarness, tasks: int) -> None:
    for number in range(tasks * 11):
        placement = SyncedCopy(None, "/project", "", BASE, BASE) if number % 11 == 0 else None
        store.create(f"s{number}", Config("/project", placement=placement))
        store.append(f"s{number}", {"type": "message", "id": "a", "parentId": None, "timestamp": "", "message": PROMPT})


def main(tasks: int) -> None:
    with tempfile.TemporaryDirectory() as folder, StoreHarness(Path(folder)) as store:
        fill(store, tasks)
        store.link.send(Recovered())
        lists = []
        changes = []
        for _ in range(20):
            start = time.perf_counter()
            whole = store.ask(FollowTasks())
            lists.append(time.perf_counter() - start)
            store.append("s0", Notified("A change."))
            start = time.perf_counter()
            changed = store.ask(FollowTasks(whole.cursor))
            changes.append(time.perf_counter() - start)
        print(f"the list of {len(whole.tasks):,} tasks: {statistics.median(lists) * 1000:.1f} ms")
        print(f"{len(changed.tasks)} changed task: {statistics.median(changes) * 1000:.1f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
