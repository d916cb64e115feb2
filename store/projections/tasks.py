"""A session as a task. Every frontend's list, and `notifyCommand`, go by this one projection."""

from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.state import SessionState
from inspan.bus.model.tasks import SessionPresence, Task, TaskState
from inspan.store.projections.activity import activity_of

NOT_OPEN = SessionPresence((), None)
_STOPPED = "It was stopped."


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
        wakes_at=None,
        check_command=check.command if check else None,
        check=state.check,
        cost=state.totals.usage.cost.total,
        model=str(state.model) if state.model else None,
        group=state.header.group,
        own_workspace=has_own_workspace(state),
        parent=state.header.parent_session if state.header.child else None,
        is_open=is_open(state),
        alert=_alert(state, task_state),
        name=state.name,
        cwd=state.config.cwd,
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
        is_unseen = state.last_run is not None and not state.last_run.attended
        return not state.header.child and (is_unseen or state.check is not None)
    return task_state not in ("applied", "discarded", "idle")


def is_new_alert(before: Task | None, after: Task) -> bool:
    """Whether the task has come to want the user's attention since `before`."""
    return after.alert is not None and after.alert != (before.alert if before else None)


def _task_state(state: SessionState, presence: SessionPresence) -> TaskState:
    if state.questions or (state.busy and presence.needs_user):
        return "needs you"
    if state.run and has_own_workspace(state) and not state.run.leased:
        return "queued"
    if state.busy:
        return "working"
    if state.settled.paused:
        return "paused"
    if state.settled.aborted:
        return "paused" if has_own_workspace(state) else "idle"
    if state.failure:
        return "failed"
    return "ready to review" if has_own_workspace(state) and state.totals.messages else "idle"


def _reason(state: SessionState, task_state: TaskState, presence: SessionPresence) -> str | None:
    if state.questions:
        return state.questions[0].question.title
    if task_state == "paused":
        return state.settled.paused or _STOPPED
    return state.failure if task_state == "failed" else presence.waiting


def _alert(state: SessionState, task_state: TaskState) -> str | None:
    """Names what the task wants attention for. A subagent's questions and failures reach the user by its parent."""
    if state.header.child:
        return None
    if state.questions:
        return f"question {state.questions[0].question.id}"
    if task_state == "needs you":
        return "held up"
    if state.busy or state.settled.aborted or not state.last_run or task_state in ("applied", "discarded"):
        return None
    return f"settled {state.last_run.ended}"
