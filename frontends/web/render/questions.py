"""A question as a form. All of its message is there, as what is not shown is not approved."""

from collections.abc import Callable
from itertools import chain, repeat

from htpy import Element, Node, button, div, form, h2, input, p, span, textarea

from inspan.bus.model.questions import MessageFormat, Question
from inspan.common.ids import now_ms
from inspan.common.text import printable
from inspan.frontends.shared.diff import parse_unnumbered
from inspan.frontends.shared.formatting import time_left
from inspan.frontends.shared.question_message import choice_labels, indented_json, shown_message
from inspan.frontends.web.render.diffs import unified
from inspan.frontends.web.render.text import listing, markdown, one_liner
from inspan.frontends.web.render.widgets import action_button, icon


def question_form(
    question: Question, session: str, folder: str, *, can_act: bool, above_editor: bool = False, action: str = "answer"
) -> Element:
    """The form calls `action` with the fields `task`, `question` and, unless it is dismissed, `value` or `agrees`.

    A selection that also takes the user's own words has a field for them, unless it is `above_editor`.
    """
    names = {"task": session, "question": question.id}
    message = shown_message(question, folder)
    left = question.expires and span(".muted")[f"{time_left(question.expires, now_ms())} left"]
    dismiss = action_button(icon("close"), action, names, style="button quiet", aria_label="Dismiss", title="Dismiss")
    if question.method in ("input", "editor"):
        answers = [_text_field(question), div(".buttons")[button(".button.primary")["Answer"]]]
    else:
        answers = [div(".buttons")[_option_buttons(question, action, names)]]
    if question.options and question.free_text and not above_editor:
        answers.append(_own_words(question))
    return form(id=f"question-{question.id}", class_="question", data_action=action, aria_label="Question")[
        div(".heading")[h2[printable(question.title)], left or None, can_act and dismiss],
        message and div(".message", tabindex="0")[_MESSAGES[question.format](message)],
        [input(type="hidden", name=name, value=value) for name, value in names.items()],
        can_act and answers,
    ]


def _text_field(question: Question) -> Element:
    is_editor = question.method == "editor"
    return textarea(
        name="value",
        rows=6 if is_editor else 1,
        aria_label="Your answer",
        placeholder=None if is_editor else question.text or "Your answer",
        data_draft=f"answer {question.id}",
    )[f"\n{question.text}" if is_editor else None]  # a browser drops the first line feed


def _option_buttons(question: Question, action: str, names: dict[str, str]) -> list[Element]:
    """They do not submit the form, or Enter in its field would choose the first."""
    field = "agrees" if question.method == "confirm" else "value"
    styles = chain(["button primary"], repeat("button"))
    return [
        action_button(span[one_liner(text)], action, names | {field: text}, style=style)
        for text, style in zip(choice_labels(question), styles, strict=False)
    ]


def _own_words(question: Question) -> Element:
    hint = question.text or "Or write your own answer"
    field = input(name="value", required=True, placeholder=hint, aria_label=hint, data_draft=f"answer {question.id}")
    return div(".feedback")[field, button(".button")["Answer"]]


def _diff(message: str) -> Node:
    path, rows = parse_unnumbered(message)
    return [path and p(".path")[printable(path)], unified(rows, path)]


_MESSAGES: dict[MessageFormat, Callable[[str], Node]] = {
    "text": lambda message: p(".verbatim")[printable(message)],
    "markdown": markdown,
    "command": lambda message: listing(message, "bash"),
    "json": lambda message: listing(indented_json(message), "json"),
    "diff": _diff,
}
