"""The board: every task in a row, and beside or under them the details of the one at the cursor."""

from collections.abc import Callable

from inspan.bus.model.tasks import Task
from inspan.common.fuzzy import has_words
from inspan.common.ids import short_id
from inspan.frontends.shared.board.labels import MARKS, count_label, headline, size_label
from inspan.frontends.shared.board.monitor import TaskMonitor
from inspan.frontends.shared.board.sections import Section, is_done, search_text, sections_of
from inspan.frontends.shared.formatting import ago, dollars, short_path
from inspan.frontends.shared.spans import Span, joined
from inspan.frontends.shared.transcript.timeline import Timeline
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.layout.status import rule
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, fit, indent, width_of
from inspan.frontends.tui.screens.base import FullScreen
from inspan.frontends.tui.screens.task_lines import draw_problems, draw_question, facts, filled, paragraph, side_by_side
from inspan.frontends.tui.transcript.viewport import Viewport

_SIDE_BY_SIDE_FROM = 140  # cells
_COST_CELLS = 7
_WELCOME = (
    "A task is an agent at work in its own copy of your checkout. Start as many as you like: "
    "your files stay as they are until you have reviewed a task and applied it."
)


class BoardScreen(FullScreen):
    """The cursor stays with its task as that moves from section to section, and leaves it once it is done."""

    def __init__(
        self, monitor: TaskMonitor, view: SessionView, pending: dict[str, str], on_select: Callable[[str], None]
    ) -> None:
        """`pending` says, by id, what is being done to a task. `on_select` is told the id at the cursor."""
        super().__init__()
        self.filter = ""
        self.wanted: str | None = None  # the cursor goes to this task when it appears
        self.empty_hint = ""
        self._monitor = monitor
        self._view = view
        self._pending = pending
        self._on_select = on_select
        self._arranged_for: tuple[int, str] | None = None
        self._tasks: list[Task] = []  # as they are shown
        self._rows: list[Section | Task] = []
        self._longest_title = 0
        self._cursor = 0  # in the tasks
        self._first_row = 0
        self._list_width = 0
        self._in_view: list[Task | None] = []  # for each line of the list
        self._selected_id = ""
        self._preview: Viewport | None = None

    @property
    def selected(self) -> Task | None:
        self._arrange()
        return self._tasks[self._cursor] if self._tasks else None

    def show_preview(self, timeline: Timeline) -> None:
        if not self._preview or self._preview.timeline is not timeline:
            self._preview = Viewport(timeline)
            self._preview.thinking_unfolded = False

    def move(self, step: int) -> None:
        self._arrange()
        self.wanted = None
        self._select(self._cursor + step)

    def click(self, x: int, y: int) -> None:
        if x < self._list_width and 0 < y <= len(self._in_view) and (task := self._in_view[y - 1]):
            self._select(self._indexes().get(task.id, self._cursor))

    def lines(self, width: int, height: int) -> list[Line]:
        task = self.selected
        heading = self._heading(width)
        height -= 1
        if not task:
            return [heading, BLANK, *self._draw_empty(min(width, 80))]
        if width >= _SIDE_BY_SIDE_FROM:
            widths = (width // 2, width - width // 2 - 1)
            title = paragraph([(task.title, "bold")], widths[1] - 1)[:3]
            details = [*title, *self._draw_details(task, widths[1] - 1, height - len(title))]
            listed = filled(self._draw_list(widths[0], height), height)
            return [heading, *side_by_side([listed, indent(details, (" ", ""))], widths)]
        listed = self._draw_list(width, max(height - max(6, height * 2 // 5), min(height, 3)))
        divider = rule(width, "rule", [(task.title, "bold")])
        return [heading, *listed, divider, *self._draw_details(task, width, height - len(listed) - 1)]

    def _arrange(self) -> None:
        """Sorts the tasks again if they or the filter have changed."""
        if self._arranged_for != (self._monitor.revision, self.filter):
            self._arranged_for = (self._monitor.revision, self.filter)
            before = self._tasks[self._cursor :] + self._tasks[: self._cursor][::-1]
            found = (task for task in self._monitor.tasks.values() if has_words(search_text(task), self.filter))
            sections = sections_of(found, self._view.session.state.config.cwd)
            self._tasks = [task for section in sections for task in section.tasks]
            self._rows = []
            for section in sections:
                self._rows += (section, *section.tasks)
            self._longest_title = max((len(task.title) for task in self._tasks), default=0)
            self._select(self._index_after_change(before))
        if self.wanted and (index := self._indexes().get(self.wanted)) is not None:
            self.wanted = None
            self._select(index)

    def _indexes(self) -> dict[str, int]:
        return {task.id: index for index, task in enumerate(self._tasks)}

    def _index_after_change(self, nearest_first: list[Task]) -> int:
        """Where the cursor's task is now. If that is gone or has just become done, the nearest open one."""
        indexes = self._indexes()
        for old in nearest_first:
            index = indexes.get(old.id)
            if index is not None and (not is_done(self._tasks[index]) or (old is nearest_first[0] and is_done(old))):
                return index
        return 0

    def _select(self, index: int) -> None:
        self._cursor = max(0, min(index, len(self._tasks) - 1))
        selected_id = self._tasks[self._cursor].id if self._tasks else ""
        if selected_id != self._selected_id:
            self._selected_id = selected_id
            self._preview = None
            self._on_select(selected_id)

    def _heading(self, width: int) -> Line:
        cost = sum(task.cost for task in self._tasks)
        title = [("Tasks", "bold"), *([(f" with {self.filter!r}", "accent")] if self.filter else [])]
        total = [(dollars(cost), "muted")] if cost else []
        return rule(width, "accent", joined([title, count_label(self._tasks)]), total)

    def _draw_empty(self, width: int) -> list[Line]:
        if not self._monitor.is_loaded:
            return []
        if self.filter:
            return paragraph([("No task matches.", "muted")], width)
        return paragraph([("No tasks yet.\n\n", "bold"), (f"{_WELCOME}\n\n", ""), (self.empty_hint, "accent")], width)

    def _draw_list(self, width: int, height: int) -> list[Line]:
        """At most `height` lines. A task has two if all of them fit that way."""
        is_roomy = 2 * len(self._rows) <= height
        selected = self._tasks[self._cursor]
        row = next(index for index, each in enumerate(self._rows) if each is selected)
        self._first_row = max(0, row - height + 1, min(self._first_row, row - 1, len(self._rows) - height))
        self._list_width = width
        self._in_view = []
        self.page = max(1, height - 2)
        lines: list[Line] = []
        for each in self._rows[self._first_row : self._first_row + height]:
            if isinstance(each, Task):
                drawn = self._draw_row(each, width, is_roomy=is_roomy)
            else:
                drawn = [*([BLANK] if is_roomy and lines else []), _draw_section(each, width)]
            lines += drawn
            self._in_view += [each if isinstance(each, Task) else None] * len(drawn)
        return [*lines, BLANK] if is_roomy else lines

    def _draw_row(self, task: Task, width: int, *, is_roomy: bool) -> list[Line]:
        is_selected = task.id == self._selected_id
        fill = "band" if is_selected else ""
        mark, role = MARKS[task.state]
        start = [("▸ ", "accent") if is_selected else MARGIN, (f"{mark} ", role)]
        title = [(task.title, "muted" if is_done(task) else "bold" if is_selected else "")]
        cost = [(f"{dollars(task.cost):>{_COST_CELLS}}", "muted")] if task.cost else []
        right = [*size_label(task.changes), *cost, (" ", "")]
        status = self._status(task)
        if is_roomy:
            return [fit([*start, *title], width, right, fill), fit([MARGIN, MARGIN, *status], width - 1, fill=fill)]
        title_cells = min(self._longest_title, width * 2 // 5)
        cut = fit(title, title_cells).spans
        return [fit([*start, *cut, (" " * (title_cells - width_of(cut) + 2), ""), *status], width, right, fill)]

    def _status(self, task: Task) -> list[Span]:
        if task.id in self._pending:
            return [(f"{self._pending[task.id]}…", "accent")]
        has_passed = task.state == "ready to review" and task.check and task.check.passed and not task.conflicts
        return [*([("✓ ", "success")] if has_passed else []), *joined([*self._tags(task), [headline(task)]])]

    def _tags(self, task: Task) -> list[list[Span]]:
        """What sets a task apart from the others with its title, or from those of this folder."""
        session = self._view.session
        tags = {
            "this session": task.id == session.id,
            task.cwd.rpartition("/")[2]: task.cwd != session.state.config.cwd,
            f"best-of {(task.model or '').rpartition('/')[2]}": task.group,
            f"on {task.host}": task.host,
        }
        return [[(tag, "shell")] for tag, applies in tags.items() if applies]

    def _draw_details(self, task: Task, width: int, height: int) -> list[Line]:
        """What needs the user comes first, and the end of the transcript has the room that is left."""
        where = [(short_path(task.cwd), "muted")] if task.cwd != self._view.session.state.config.cwd else []
        about = joined([facts(task), where, [(ago(task.updated), "muted")], [(short_id(task.id), "muted")]])
        lines = [fit([MARGIN, *about], width), *draw_question(task, width)]
        lines += draw_problems(task, width, max(2, height - len(lines) - 4))
        has_failed_check = task.state == "failed" and task.check and not task.check.passed  # its output says more
        if self._preview and not has_failed_check and (room := height - len(lines)) > 1:
            gap = [BLANK] if room > 8 else []
            self._preview.width = width - 1
            self._preview.height = room - len(gap)
            tail = [row.line for row in self._preview.rows()]
            lines += tail if tail[:1] == [BLANK] else [*gap, *tail]
        return filled(lines, height)


def _draw_section(section: Section, width: int) -> Line:
    role = MARKS[section.tasks[0].state][1] if not is_done(section.tasks[0]) else "muted"
    return fit([(section.title, f"{role} bold"), (f" {len(section.tasks)}", "muted")], width)
