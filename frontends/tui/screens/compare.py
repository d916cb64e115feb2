"""The tasks of one best-of side by side, by check, size and cost, with their files and answers."""

from collections.abc import Callable

from inspan.bus.model.tasks import Task
from inspan.common.text import pluralise
from inspan.frontends.shared.board.labels import check_label, headline, size_label, state_label
from inspan.frontends.shared.board.review import ReviewContent, file_label, file_size, rows_of
from inspan.frontends.shared.formatting import dollars
from inspan.frontends.tui.layout.status import rule
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, fit, indent
from inspan.frontends.tui.screens.base import FullScreen
from inspan.frontends.tui.screens.task_lines import filled, paragraph, side_by_side
from inspan.frontends.tui.transcript.diffs import draw_rows
from inspan.frontends.tui.transcript.drawing import markdown

_NARROWEST_COLUMN = 25
_CONTEXT_FROM = 50  # cells; a narrower column shows only the lines that have changed
_ROWS_A_COLUMN = 300  # of the diff; a review has the rest


class CompareScreen(FullScreen):
    """A column for each task, the best first. The cursor stays with its task when the order changes."""

    def __init__(self, candidates: Callable[[], list[Task]]) -> None:
        super().__init__()
        self.outcomes: dict[str, ReviewContent] = {}  # by id, as they are read
        self._candidates = candidates
        self._selected_id = ""
        self._scrolled = 0
        self._in_view: list[Task] = []
        self._column_cells = 1
        self._drawn: dict[str, tuple[ReviewContent, int, list[Line]]] = {}

    @property
    def selected(self) -> Task | None:
        tasks = self._candidates()
        selected = next((task for task in tasks if task.id == self._selected_id), tasks[0] if tasks else None)
        self._selected_id = selected.id if selected else ""
        return selected

    def move(self, step: int) -> None:
        self._scrolled = max(0, self._scrolled + step)

    def step_column(self, step: int) -> None:
        if selected := self.selected:
            tasks = self._candidates()
            self._selected_id = tasks[(tasks.index(selected) + step) % len(tasks)].id

    def click(self, x: int, y: int) -> None:
        if clicked := self._in_view[x // (self._column_cells + 1) :]:
            self._selected_id = clicked[0].id

    def lines(self, width: int, height: int) -> list[Line]:
        tasks = self._candidates()
        if not (selected := self.selected):
            return []
        count = max(1, min(len(tasks), (width + 1) // (_NARROWEST_COLUMN + 1)))
        position = tasks.index(selected)
        first = max(0, position - count + 1)
        self._in_view = tasks[first : first + count]
        self._column_cells = cells = (width + 1) // count - 1
        heads = [_draw_facts(task, cells, is_selected=task is selected) for task in self._in_view]
        bodies = [self._draw_body(task, cells) for task in self._in_view]
        self.page = max(1, height - 1 - len(heads[0]))
        self._scrolled = max(0, min(self._scrolled, max(map(len, bodies)) - self.page))
        columns = [filled(head + body[self._scrolled :], height - 1) for head, body in zip(heads, bodies, strict=True)]
        title = [(f"Best of {len(tasks)} · {selected.title}", "bold")]
        heading = rule(width, "accent", title, [(f"{position + 1}/{len(tasks)}", "muted")])
        return [heading, *side_by_side(columns, [cells] * count)]

    def _draw_body(self, task: Task, width: int) -> list[Line]:
        outcome = self.outcomes.get(task.id)
        if task.is_active or not outcome:
            return paragraph([headline(task)], width)
        drawn = self._drawn.get(task.id)
        if not drawn or drawn[0] is not outcome or drawn[1] != width:
            drawn = self._drawn[task.id] = (outcome, width, _draw_outcome(outcome, width))
        return [*(paragraph([headline(task)], width) if task.reason else []), *drawn[2]]


def _draw_facts(task: Task, width: int, *, is_selected: bool) -> list[Line]:
    """The same rows for every task, so that they line up."""
    mark = ("▸ ", "accent") if is_selected else MARGIN
    rows = [
        [state_label(task)],
        check_label(task.check) or [("not checked", "muted")],
        size_label(task.changes, with_files=True) or [("no changes", "muted")],
        [(dollars(task.cost), "")],
    ]
    name = fit([mark, (task.model or "", "bold")], width, fill="band" if is_selected else "")
    return [name, *(fit([MARGIN, *row], width) for row in rows), rule(width, "rule")]


def _draw_outcome(outcome: ReviewContent, width: int) -> list[Line]:
    lines = indent(markdown(outcome.answer, width - 3), MARGIN)
    room = _ROWS_A_COLUMN
    for number, file in enumerate(outcome.diff.files):
        if room <= 0:
            return [
                *lines,
                *paragraph([(f"… {pluralise(len(outcome.diff.files) - number, 'more file')}", "muted")], width),
            ]
        rows = [row for row in rows_of(file) if row.sign != " " or width >= _CONTEXT_FROM]
        lines += [BLANK, fit([MARGIN, *file_label(file)], width - 1, file_size(file), "bold")]
        lines += draw_rows(rows[:room], file.path, width)
        if len(rows) > room:
            lines += paragraph([(f"… {pluralise(len(rows) - room, 'more line')}", "muted")], width)
        room -= len(rows) + 1
    return lines
