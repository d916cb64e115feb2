"""A task as a row of the board, and the buttons for what can be done to it."""

from collections.abc import Collection
from pathlib import PurePath

from htpy import Element, a, details, div, span, summary

from inspan.bus.model.tasks import Task
from inspan.common.text import printable
from inspan.frontends.shared.board.actions import TaskAction, allowed_actions, main_action
from inspan.frontends.shared.board.labels import MARKS, check_label, headline, size_label
from inspan.frontends.shared.formatting import ago, dollars
from inspan.frontends.shared.spans import joined
from inspan.frontends.web.render.questions import question_form
from inspan.frontends.web.render.text import listing, one_liner, spans
from inspan.frontends.web.render.widgets import action_button, link_button, session_address

_LABELS: dict[TaskAction, str] = {
    "resolve": "Resolve the conflict",
    "apply": "Apply",
    "commit": "Apply and commit",
    "resume": "Continue",
    "stop": "Stop",
    "discard": "Discard",
}


def title_of(task: Task) -> str:
    return task.title or "New session"


def state_dot(task: Task) -> Element:
    return span(class_=["dot", _role(task), not task.is_open and "closed"], role="img", aria_label=task.state)


def state_badge(task: Task) -> Element:
    return span(class_=["badge", _role(task)])[task.state.capitalize()]


def check_result(task: Task) -> Element | None:
    """How a task's check ended. Its output is in view if it failed."""
    if not (check := task.check):
        return None
    heading = summary[spans(check_label(check)), span(".subject")[printable(check.command)]]
    return details(".card.check", open=not check.passed)[heading, listing(check.output or check.ending, role="muted")]


def task_buttons(task: Task, wanted: Collection[TaskAction], *, primary: TaskAction | None = None) -> list[Element]:
    """A button for each of the `wanted` actions that the task allows. They are those of `pages.task_actions`."""
    buttons = []
    for action in allowed_actions(task):
        if action in wanted:
            style = "button primary" if action == primary else "button quiet" if action == "discard" else "button"
            confirm = _discard_question(task) if action == "discard" else None
            name = "stop_task" if action == "stop" else action
            buttons.append(action_button(_LABELS[action], name, {"task": task.id}, style=style, data_confirm=confirm))
    return buttons


def task_row(task: Task, *, has_alternatives: bool = False, can_act: bool = False) -> Element:
    place = PurePath(task.cwd).name + (f" on {task.host}" if task.host else "")
    cost = [(dollars(task.cost), "muted")] if task.cost else []
    model = [(task.model or "", "muted")] if task.group else []
    about = [[(place, "muted")], model, size_label(task.changes), check_label(task.check), cost]
    text, role = headline(task) if task.is_open else (task.last_line if task.state == "idle" else task.state, "muted")
    is_command = task.is_active and not task.reason
    return div(".task")[
        state_dot(task),
        div(".summary")[
            a(".title", href=session_address(task.id), data_row=True)[title_of(task)],
            not task.question and div(".headline")[spans([(text, role)]) if is_command else one_liner(text, role)],
        ],
        div(".about")[spans(joined([*about, [(ago(task.updated), "muted")]]))],
        div(".buttons")[_next_steps(task, has_alternatives, can_act)],
        question_form(task.question, task.id, task.folder, can_act=can_act) if task.question else None,
    ]


def _next_steps(task: Task, has_alternatives: bool, can_act: bool) -> list[Element]:
    """The one thing that a row offers, besides opening its session. A task with nothing to review may have two."""
    match main_action(task, has_alternatives=has_alternatives):
        case "compare":
            return [link_button("Compare", f"/best-of/{task.group}")]
        case "review":
            return [link_button("Review", session_address(task.id, "changes"))]
        case "attach" if can_act:
            return task_buttons(task, ("resume", "stop", "discard"))
    return []


def _discard_question(task: Task) -> str:
    if task.own_workspace:
        return f"Discard “{task.title}”? Its changes are dropped; the conversation is kept."
    return f"Take “{task.title}” off the board? Its conversation and its files stay as they are."


def _role(task: Task) -> str:
    return "running" if task.state == "working" else MARKS[task.state][1]
