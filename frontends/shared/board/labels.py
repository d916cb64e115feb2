"""A task in words."""

import re
from collections import Counter
from collections.abc import Iterable

from inspan.bus.model.changes import ChangeSize
from inspan.bus.model.checks import CheckResult
from inspan.bus.model.tasks import Task, TaskState
from inspan.common.text import one_line, pluralise
from inspan.frontends.shared.formatting import count
from inspan.frontends.shared.spans import Span, joined
from inspan.frontends.shared.task_text import status_line

_WIDTH = 200
MARKS: dict[TaskState, Span] = {
    "needs you": ("◆", "warning"),
    "failed": ("✗", "error"),
    "ready to review": ("●", "success"),
    "paused": ("■", "warning"),
    "working": ("●", "accent"),
    "queued": ("○", "muted"),
    "applied": ("✓", "success"),
    "discarded": ("·", "muted"),
    "idle": ("·", "muted"),
}
_COUNTED: dict[TaskState, str] = {
    "needs you": "waiting for you",
    "failed": "failed",
    "ready to review": "ready",
    "paused": "paused",
    "working": "working",
    "queued": "queued",
}


def state_label(task: Task) -> Span:
    mark, role = MARKS[task.state]
    return f"{mark} {task.state}", role


def headline(task: Task) -> Span:
    """The one thing to know of a task now: its question, why it failed, what it is doing, or its answer."""
    if task.conflicts and task.state == "ready to review":
        return one_line(f"conflict in {', '.join(task.conflicts)}", _WIDTH), "error"
    if task.state == "ready to review":
        answer = re.sub(r"\*\*|`|(?<!\S)#+ ", "", task.last_line)  # Markdown's marks only get in the way here
        return f"no changes · {answer}" if task.changes and not task.changes.files else answer, "muted"
    role = "error" if task.state == "failed" else "warning" if task.reason else "muted"
    return one_line(status_line(task) if task.is_open else task.state, _WIDTH) or task.state, role


def size_label(size: ChangeSize | None, *, with_files: bool = False) -> list[Span]:
    """The lines that are added and removed. Empty if nothing has changed."""
    if not (size and size.files):
        return []
    files = [(f"{pluralise(size.files, 'file')} ", "muted")] if with_files else []
    return [*files, (f"+{count(size.added)}", "success"), (f" −{count(size.removed)}", "error")]


def check_label(check: CheckResult | None) -> list[Span]:
    if not check:
        return []
    attempt = [(f" on attempt {check.attempt}", "muted")] if check.attempt > 1 else []
    return [("✓ check passed", "success") if check.passed else ("✗ check failed", "error"), *attempt]


def count_label(tasks: Iterable[Task]) -> list[Span]:
    """How many tasks are in each state, as in `2 ready · 3 working`."""
    counts = Counter(task.state for task in tasks)
    return joined([(f"{counts[state]} {word}", MARKS[state][1])] for state, word in _COUNTED.items() if counts[state])


def announcement(task: Task) -> str:
    """What a notification says of a task."""
    state = "finished" if task.state == "idle" else task.state
    return f"{state.capitalize()}: {task.title}"
