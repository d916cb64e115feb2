"""A question as a form. All of its message is there, as what is not shown is not approved."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
from htpy import Element, Node, button, div, form, h2, input, p, span, textarea

from inspan.bus.model.questions import MessageFormat, Question
from inspan.common.ids import now_ms
from inspan.common.text import printable
from inspan.frontends.shared.diff import parse_unnumbered
from inspan.frontends.shared.formatting import duration
from inspan.frontends.web.render.diffs import unified
from inspan.frontends.web.render.text import listing, markdown, one_liner
from inspan.frontends.web.render.widgets import action_button, icon


def question_form(question: Question, session: str, folder: str, *, can_act: bool, action: str = "answer") -> Element:
    """The form calls `action` with the fields `task`, `question` and, unless it is dismissed, `value`."""
    names = {"task": session, "question": question.id}
    message = question.message.removeprefix(f"{folder}/") if question.format == "diff" else question.message
    left = question.expires and span(".muted")[f"{duration(question.expires - now_ms() + 999)} left"]
    dismiss = action_button(icon("close"), action, names, style="button quiet", aria_label="Dismiss", title="Dismiss")
    return form(id=f"question-{question.id}", class_="question", data_action=action, aria_label="Question")[
        div(".heading")[h2[printable(question.title)], left or None, can_act and dismiss],
        message and div(".message", tabindex="0")[_MESSAGES[question.format](message)],
        [input(type="hidden", name=name, value=value) for name, value in names.items()],
        can_act and [_text_field(question), div(".buttons")[_buttons(question)]],
    ]


def _text_field(question: Question) -> Node:
    if question.method not in ("input", "editor"):
        return None
    is_editor = question.method == "editor"
    return textarea(
        name="value",
        rows=6 if is_editor else 1,
        aria_label="Your answer",
        placeholder=None if is_editor else question.text or "Your answer",
        data_draft=f"answer {question.id}",
    )[f"\n{question.text}" if is_editor else None]  # a browser drops the first line feed


def _buttons(question: Question) -> list[Element]:
    if question.method in ("input", "editor"):
        return [button(".button.primary")["Answer"]]
    labels = ("Yes", "No") if question.method == "confirm" else question.options
    return [
        button(class_=["button", number == 0 and "primary"], name="value", value=text)[span[one_liner(text)]]
        for number, text in enumerate(labels)
    ]


def _json(message: str) -> Element:
    with suppress(msgspec.DecodeError):
        message = msgspec.json.format(message)  # escapes stay as they are
    return listing(message, "json")


def _diff(message: str) -> Node:
    path, rows = parse_unnumbered(message)
    return [path and p(".path")[printable(path)], unified(rows, path)]


_MESSAGES: dict[MessageFormat, Callable[[str], Node]] = {
    "text": lambda message: p(".verbatim")[printable(message)],
    "markdown": markdown,
    "command": lambda message: listing(message, "bash"),
    "json": _json,
    "diff": _diff,
}
