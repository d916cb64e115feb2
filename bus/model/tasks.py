"""A session as the task list shows it. `store.projections.tasks` works it out from the session's state."""

from typing import Literal

from inspan.bus.codec import JsonStruct
from inspan.bus.model.changes import ChangeSize
from inspan.bus.model.checks import CheckResult
from inspan.bus.model.questions import Question

# In the order in which they want the user's attention. `idle` is a session with nothing under way and nothing to apply.
TaskState = Literal[
    "needs you", "failed", "ready to review", "paused", "working", "queued", "applied", "discarded", "idle"
]


class SessionPresence(JsonStruct, frozen=True):
    """What the coordinator knows of an open session that is not in its log."""

    frontends: tuple[str, ...]  # the kinds that are attached
    waiting: str | None  # what holds it up
    needs_user: bool = False  # only the user can end that wait


class Task(JsonStruct, frozen=True, omit_defaults=False):
    """One row of `inspan ps` and of the board: a task, or another session that is at work or has stopped short."""

    id: str
    title: str  # printable, and on one line
    state: TaskState
    reason: str | None  # why it is held up, paused or failed
    question: Question | None  # the oldest that is open
    activity: str  # what it is doing now, on one line; empty if nothing
    wakes_at: int | None  # while it sleeps; in Unix milliseconds, as is `updated`
    changes: ChangeSize | None  # what it has yet to apply. None if it works in place, or was stored by version 0.1.0
    conflicts: tuple[str, ...]  # the paths that stopped the last `apply`
    check_command: str | None
    check: CheckResult | None  # the latest attempt of the latest run
    cost: float
    model: str | None
    group: str | None  # shared by the tasks of one `--best-of`
    own_workspace: bool  # False for a session that changes files in place
    parent: str | None  # the session whose subagent it is
    is_open: bool  # it is listed without `--all`
    alert: str | None  # set while it wants the user's attention, and different each time that it comes to
    name: str | None
    cwd: str
    folder: str  # where its tools run: its workspace, once it has one
    host: str | None  # where its tools run, if that is another machine
    updated: int
    queued: int  # how many messages
    frontends: tuple[str, ...]
    last_line: str

    @property
    def is_active(self) -> bool:
        """Whether its work is under way, even if held up."""
        return self.state in ("queued", "working", "needs you")
