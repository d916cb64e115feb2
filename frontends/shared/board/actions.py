"""What can be done to a task in each state."""

from typing import Literal

from inspan.bus.model.tasks import Task

TaskAction = Literal[
    "answer", "compare", "review", "resolve", "apply", "commit", "resume", "message", "stop", "attach", "discard"
]


def allowed_actions(task: Task, *, has_alternatives: bool = False) -> list[TaskAction]:
    """The actions that make sense now, the most useful first. An alternative is another open task of its best-of."""
    is_settled = task.is_open and not task.is_active
    has_changes = task.own_workspace and task.is_open and not (task.changes and not task.changes.files)
    can_land = is_settled and has_changes
    allowed: dict[TaskAction, object] = {
        "answer": task.question,
        "compare": has_alternatives,
        "review": has_changes and task.state != "queued",
        "resolve": can_land and task.conflicts,
        "apply": can_land,
        "commit": can_land,
        "resume": task.state in ("paused", "failed") or (task.state == "needs you" and not task.question),
        "message": task.state != "discarded",
        "stop": task.is_active,
        "attach": True,
        "discard": is_settled,
    }
    return [action for action, is_allowed in allowed.items() if is_allowed]


def main_action(task: Task, *, has_alternatives: bool = False) -> TaskAction:
    """What Enter or a click does. It never changes anything by itself."""
    if task.question:
        return "answer"
    if has_alternatives:
        return "compare"
    return "review" if not task.is_active and "review" in allowed_actions(task) else "attach"


def why_not(task: Task, action: TaskAction) -> str:
    """The reason that an action is not among `allowed_actions`."""
    if action == "compare":
        return "Only the tasks of one --best-of can be compared."
    if action == "answer":
        return "The task has no open question."
    if action == "stop":
        return "The task is not at work."
    if task.is_active:
        return "The task is still at work; wait for it, or stop it."
    if not task.is_open and task.state != "idle":
        return f"The task has been {task.state}."
    if action == "resume":
        return "The task has finished; send it a message to have it do more."
    if not task.own_workspace:
        return "This session changes your files in place; attach to it, and use /diff."
    if action == "resolve":
        return "The task has no merge conflict."
    return "The task has changed no files."
