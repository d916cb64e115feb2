"""The parts of a task that the board, the review and the comparison all draw."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size

from inspan.bus.model.tasks import Task
from inspan.frontends.shared.board.labels import check_label, size_label, state_label
from inspan.frontends.shared.formatting import dollars
from inspan.frontends.shared.spans import Span, joined
from inspan.frontends.tui.dialogs.question_text import draw_message
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, fit, indent, wrap
from inspan.frontends.tui.transcript.options import DrawOptions
from inspan.frontends.tui.transcript.tools import preview

_BAR = ("  │ ", "rule")
_DIVIDER = ("│", "rule")


def paragraph(spans: Sequence[Span], width: int) -> list[Line]:
    return indent(wrap(spans, width - 3), MARGIN)


def facts(task: Task) -> list[Span]:
    """A task's state, size of change, cost and model."""
    cost = [(dollars(task.cost), "muted")] if task.cost else []
    model = [(task.model, "muted")] if task.model else []
    return joined([[state_label(task)], size_label(task.changes, with_files=True), cost, model])


def draw_question(task: Task, width: int) -> list[Line]:
    if not (question := task.question):
        return []
    options = [fit([(f"  {number}. ", "muted"), (text, "")], width) for number, text in enumerate(question.options, 1)]
    title = paragraph([(question.title, "warning bold")], width)
    return [*title, *draw_message(question, task.folder, width), *options]


def draw_problems(task: Task, width: int, output_lines: int) -> list[Line]:
    """Why a task is held up or has failed, and its check with the end of a failed one's output."""
    check = task.check
    lines: list[Line] = []
    if task.reason and not task.question and not (check and task.reason == check.problem):
        lines += paragraph([(task.reason, "error" if task.state == "failed" or task.conflicts else "warning")], width)
    if check:
        ending = [] if check.passed else [(f" {check.ending}", "muted")]
        lines += paragraph([*check_label(check), ("  ", ""), (check.command, "code"), *ending], width)
        if not check.passed and output_lines:
            lines += indent(preview(check.output, DrawOptions(width - 5, False), -output_lines), _BAR, _BAR)
    return lines


def side_by_side(columns: Sequence[Sequence[Line]], widths: Sequence[int]) -> list[Line]:
    """Columns with a line between them. Each keeps its own background."""

    def cell(line: Line, width: int) -> list[Span]:
        spans = []
        room = width
        for text, role in (*line.spans, (" " * width, "")):  # spaces that hang over the edge are cut off
            cells = min(cell_len(text), room)
            spans.append((set_cell_size(text, cells), f"{line.fill} {role}"))
            room -= cells
        return spans

    return [Line(tuple(joined(map(cell, row, widths), _DIVIDER))) for row in zip_longest(*columns, fillvalue=BLANK)]


def filled(lines: Sequence[Line], height: int) -> list[Line]:
    """Exactly `height` lines."""
    return [*lines[: max(height, 0)], *[BLANK] * (height - len(lines))]
