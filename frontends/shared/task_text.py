"""A task's facts in words, for any frontend."""

import time

from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.questions import Question
from inspan.bus.model.state import SessionState
from inspan.bus.model.tasks import Task
from inspan.common.text import pluralise, printable


def question_lines(question: Question) -> list[str]:
    """The whole of a question, with its options numbered."""
    options = (f"  {number}. {option}" for number, option in enumerate(question.options, 1))
    return printable("\n".join(filter(None, (question.title, question.message, *options)))).split("\n")


def describe_changes(task: Task) -> str:
    """The size of what the task has yet to apply, as in `3 files +40 -2`. Empty if that is not known."""
    size = task.changes
    if not size:
        return ""
    return f"{pluralise(size.files, 'file')} +{size.added:,} -{size.removed:,}" if size.files else "none"


def describe_loss(state: SessionState) -> str | None:
    """The work that discarding a session would drop, if there is any."""
    place = state.config.placement
    if not isinstance(place, SyncedCopy) or place.closed in ("committed", "discarded"):
        return None
    if place.latest == place.base and not state.unsynced:
        return None
    size = state.landing.unapplied
    return f"its changes to {pluralise(size.files, 'file')}" if size and size.files else "its workspace"


def describe_deletion(state: SessionState) -> str:
    """A warning for whoever deletes a session. Empty unless it is a task with work that was not applied."""
    place = state.config.placement
    loss = describe_loss(state) if isinstance(place, SyncedCopy) and (place.has_branch or state.unsynced) else None
    return f"It was not applied, so {loss} would be lost." if loss else ""


def describe_check(task: Task) -> str:
    """How the task's check stands. Empty if it has none."""
    if not task.check:
        return "not run" if task.check_command else ""
    if not task.check.passed:
        return "failed"
    return "passed" if task.check.attempt == 1 else f"passed on try {task.check.attempt}"


def describe_wake(wakes_at: int) -> str:
    """When a sleep ends, in local time, with the date if that is not today."""
    then = time.localtime(wakes_at / 1000)
    return time.strftime("until %H:%M:%S" if then[:3] == time.localtime()[:3] else "until %Y-%m-%d %H:%M", then)


def status_line(task: Task) -> str:
    """What holds the task up or made it fail, or else what it is doing, or else how its check stands."""
    if task.reason:
        return task.reason
    if task.activity:
        return f"{task.activity} ({describe_wake(task.wakes_at)})" if task.wakes_at else task.activity
    if task.check and task.check.passed:
        return f"The check passed: `{task.check.command}`"
    is_unchecked = task.state == "ready to review" and task.check_command  # as after a rewind
    return f"The check has not run on this: `{task.check_command}`" if is_unchecked else ""
