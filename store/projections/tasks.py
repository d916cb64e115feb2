"""A session as a task. Every frontend's list, and `notifyCommand`, go by this one projection."""

from inspan.bus.model.changes import ChangeSize
from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.state import SessionState
from inspan.bus.model.tasks import SessionPresence, Task, TaskState
from inspan.common.text import one_line
from inspan.store.projections.activity import activity_of

NOT_OPEN = SessionPresence((), None)
_STOPPED = "It was stopped."
_CONFLICTS_WIDTH = 300


def task_of(state: SessionState, presence: SessionPresence = NOT_OPEN) -> Task:
    """The session's row. `presence` adds only what holds it up, such as keys that a reboot has lost."""
    task_state = _task_state(state, presence)
    check = state.config.check
    return Task(
        id=state.id,
        title=state.title,
        state=task_state,
        reason=_reason(state, task_state, presence),
        question=state.questions[0].question if state.questions else None,
        activity="" if task_state in ("queued", "needs you") else activity_of(state),
        wakes_at=state.run.wakes_at if state.run else None,
        changes=_changes(state),
        conflicts=state.landing.conflicts,
        check_command=check.command if check else None,
        check=state.check,
        cost=state.totals.usage.cost.total,
        model=str(state.model) if state.model else None,
        group=state.header.group,
        own_workspace=has_own_workspace(state),
        parent=state.header.parent_session if state.header.child else None,
        is_open=is_open(state),
        alert="held up" if task_state == "needs you" and not state.questions else alert_of(state),
        name=state.name,
        cwd=state.config.cwd,
        folder=state.folder,
        host=state.machine,
        updated=state.updated,
        queued=len(state.queue),
        frontends=presence.frontends,
        last_line=state.last_line,
    )


def has_own_workspace(state: SessionState) -> bool:
    return isinstance(state.config.placement, SyncedCopy) and not state.header.child


def is_open(state: SessionState) -> bool:
    """Whether the session is at work, or has something left for the user to do."""
    task_state = _task_state(state, NOT_OPEN)
    if task_state == "failed" and not has_own_workspace(state):  # whoever was attached has seen the error
        is_unseen = state.last_run is not None and not state.last_run.was_attended
        return not state.header.child and (is_unseen or state.check is not None)
    return task_state not in ("applied", "discarded", "idle")


def alert_of(state: SessionState) -> str | None:
    """Names what the session wants attention for. A subagent's questions and failures reach the user by its parent."""
    if state.header.child:
        return None
    if state.questions:
        return f"question {state.questions[0].question.id}"
    last_run = state.last_run
    if state.run or _awaits_wake(state) or not last_run or last_run.was_attended or state.landing.is_closed:
        return None
    was_stopped = not (last_run.can_wake or state.settled.paused)
    return None if was_stopped else f"settled {last_run.ended}"


def is_new_alert(before: Task | None, after: Task) -> bool:
    """Whether the task has come to want the user's attention since `before`."""
    return after.alert is not None and after.alert != (before.alert if before else None)


def _awaits_wake(state: SessionState) -> bool:
    """Whether a job's end will set it going again. A paused session's jobs go on, but they do not wake it."""
    return bool(state.waits) and not state.settled.paused


def _task_state(state: SessionState, presence: SessionPresence) -> TaskState:
    if state.questions or (state.has_work and presence.needs_user):
        return "needs you"
    if state.run and has_own_workspace(state) and not state.run.leased:
        return "queued"
    if state.busy or _awaits_wake(state):
        return "working"
    if state.landing.is_closed:
        return "applied" if state.landing.status == "applied" else "discarded"
    if state.settled.paused:
        return "failed" if state.landing.setup_failure else "paused"
    if state.settled.aborted:
        return "paused" if has_own_workspace(state) else "idle"
    if state.failure:
        return "failed"
    place = state.config.placement
    last_run = state.last_run
    if not (isinstance(place, SyncedCopy) and has_own_workspace(state) and state.totals.messages):
        return "idle"
    if place.closed and not last_run:  # a fork of a task that was applied or discarded
        return "idle"
    was_stopped_waiting = last_run and last_run.detached and not last_run.can_wake
    return "paused" if was_stopped_waiting else "ready to review"


def _reason(state: SessionState, task_state: TaskState, presence: SessionPresence) -> str | None:
    if state.questions:
        return state.questions[0].question.title
    if task_state == "paused":
        return state.settled.paused or _STOPPED
    if task_state == "failed":
        return state.landing.setup_failure or state.failure
    if task_state == "ready to review" and state.landing.conflicts:
        return f"It has merge conflicts in {one_line(', '.join(state.landing.conflicts), _CONFLICTS_WIDTH)}."
    return presence.waiting


def _changes(state: SessionState) -> ChangeSize | None:
    place = state.config.placement
    if not isinstance(place, SyncedCopy):
        return None
    return state.landing.unapplied or (ChangeSize() if place.latest == place.base else None)
