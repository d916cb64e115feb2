"""A question's message as lines, in the format that its asker named. Only Markdown leaves any character out."""

from collections.abc import Callable

from inspan.bus.model.questions import MessageFormat, Question
from inspan.frontends.shared.diff import parse_unnumbered
from inspan.frontends.shared.highlight import highlighted
from inspan.frontends.shared.question_message import indented_json, shown_message
from inspan.frontends.tui.render.lines import MARGIN, Line, indent, wrap
from inspan.frontends.tui.transcript.diffs import draw_rows
from inspan.frontends.tui.transcript.drawing import markdown


def draw_message(question: Question, folder: str, width: int) -> list[Line]:
    message = shown_message(question, folder)
    return _DRAWERS[question.format](message, width) if message else []


def _command(message: str, width: int) -> list[Line]:
    return indent(wrap(highlighted(message, "bash"), width - 5), ("  $ ", "muted"))


def _json(message: str, width: int) -> list[Line]:
    if len(message) > width // 2:
        message = indented_json(message)
    return indent(wrap(highlighted(message, "json"), width - 3), MARGIN)


def _diff(message: str, width: int) -> list[Line]:
    path, changes = parse_unnumbered(message)
    heading = indent(wrap([(path, "code")], width - 3), MARGIN) if path else []
    return heading + draw_rows(changes, path, width)


_DRAWERS: dict[MessageFormat, Callable[[str, int], list[Line]]] = {
    "text": lambda message, width: indent(wrap([(message, "")], width - 3), MARGIN),
    "markdown": lambda message, width: indent(markdown(message, width - 3), MARGIN),
    "command": _command,
    "json": _json,
    "diff": _diff,
}
