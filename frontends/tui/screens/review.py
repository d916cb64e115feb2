"""A review: the last answer, the check, and the diff file by file, with a cursor to comment on a line.

Only the rows in view are drawn, so the size of the diff does not matter.
"""

import sys
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate

from inspan.bus.model.changes import Diff, FileDiff
from inspan.bus.model.tasks import Task
from inspan.common.text import pluralise
from inspan.frontends.shared.board.labels import size_label
from inspan.frontends.shared.board.review import CommentPlace, ReviewContent, file_label, file_size, rows_of
from inspan.frontends.shared.diff import DiffRow
from inspan.frontends.shared.spans import joined
from inspan.frontends.tui.dialogs.base import WHEEL_LINES, draw_list
from inspan.frontends.tui.layout.status import rule
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, fit, indent, wrap
from inspan.frontends.tui.screens.base import FullScreen
from inspan.frontends.tui.screens.task_lines import draw_problems, facts, filled, paragraph, side_by_side
from inspan.frontends.tui.transcript.diffs import draw_each_row, number_width
from inspan.frontends.tui.transcript.drawing import markdown

_FILE_LIST_FROM = 130  # cells
_FILE_LIST_CELLS = 38
_FILES_IN_SUMMARY = 20
_CHECK_LINES = 30
_ROWS_AT_ONCE = 200  # are highlighted together
_LONGEST_ROW = 1000  # characters
_COMMENT_BAR = ("     ┃ ", "warning")


class ReviewScreen(FullScreen):
    """One long page of items, each of which the cursor can stand on.

    The summary's lines have negative indexes. From 0 on, each file has its heading and then its rows.
    """

    def __init__(self, title: str, task: Callable[[], Task | None]) -> None:
        """`task` gives the task as it is now, or None for an ordinary session."""
        super().__init__()
        self.comments: dict[CommentPlace, str] = {}
        self._title = title
        self._task = task
        self._width = 80
        self._file_list_cells = 0
        self._in_view: list[int] = []  # the item of each line
        self._is_loaded = False
        self._cursor = self._top = 0
        self._index(ReviewContent(Diff(), ""))

    def load(self, outcome: ReviewContent) -> None:
        """Shows the outcome, or a newer one. Comments stay, as each has its code with it."""
        if not self._is_loaded:
            self._cursor = self._top = -sys.maxsize  # at the start, however long the summary is
        self._is_loaded = True
        self._index(outcome)

    @property
    def place(self) -> CommentPlace | None:
        """The line of code at the cursor."""
        return self._place_of(self._clamped(self._cursor))

    def move(self, step: int) -> None:
        cursor = self._clamped(self._clamped(self._cursor) + step)
        if abs(step) > 1 or cursor < 0:  # the summary has nothing to point at, so it scrolls at once
            self._top = self._clamped(self._top) + step
        self._cursor = cursor

    def step_file(self, step: int) -> None:
        """Goes to the next or the previous file. The summary comes between the last and the first."""
        self._go_to_file((self._file_at(self._clamped(self._cursor)) + 1 + step) % (len(self._files) + 1) - 1)

    def scroll(self, step: int) -> None:
        self.move(step * WHEEL_LINES)

    def click(self, x: int, y: int) -> None:
        if x >= self._file_list_cells:
            self._cursor = self._in_view[y - 1] if 0 < y <= len(self._in_view) else self._cursor
        elif 0 < y <= len(self._files) <= self.page:
            self._go_to_file(y - 1)

    def lines(self, width: int, height: int) -> list[Line]:
        has_file_list = width >= _FILE_LIST_FROM and len(self._files) > 1
        self._file_list_cells = _FILE_LIST_CELLS + 1 if has_file_list else 0
        self._width = width - self._file_list_cells
        self.page = max(1, height - 2)
        page = filled(self._draw_page(max(1, height - 1)), height - 1)
        if has_file_list:
            page = side_by_side([self._draw_file_list(height - 1), page], (_FILE_LIST_CELLS, self._width))
        return [self._heading(width), *page]

    def _index(self, outcome: ReviewContent) -> None:
        self._outcome = outcome
        self._files = outcome.diff.files
        self._rows = [rows_of(file) for file in self._files]
        self._starts = [0, *accumulate(len(rows) + 1 for rows in self._rows)]
        self._summary_for = lru_cache(maxsize=1)(self._draw_summary)
        self._chunk_for = lru_cache(maxsize=16)(self._draw_chunk)

    def _summary(self) -> list[Line]:
        return self._summary_for(self._task(), self._width)

    def _clamped(self, index: int) -> int:
        return max(-len(self._summary()), min(index, self._starts[-1] - 1))

    def _file_at(self, index: int) -> int:
        """The number of the file that an item belongs to, which is -1 for the summary."""
        return bisect_right(self._starts, index) - 1

    def _go_to_file(self, number: int) -> None:
        """Puts a file's heading at the top, and the cursor on its first change."""
        if number < 0:
            self._cursor = self._top = -len(self._summary())
            return
        changed = (index for index, row in enumerate(self._rows[number], 1) if row.sign in ("+", "-"))
        self._top = self._starts[number]
        self._cursor = self._top + next(changed, 0)

    def _place_of(self, index: int) -> CommentPlace | None:
        number = self._file_at(index)
        if number < 0 or index == self._starts[number]:
            return None
        row = self._rows[number][index - self._starts[number] - 1]
        return CommentPlace(self._files[number].path, row) if row.sign else None

    def _heading(self, width: int) -> Line:
        number = self._file_at(self._cursor)
        where = [(f"{self._files[number].path} {number + 1}/{len(self._files)}", "muted")] if number >= 0 else []
        comments = [(pluralise(len(self.comments), "comment"), "warning")] if self.comments else []
        right = joined([comments, where or size_label(self._outcome.diff.size, with_files=True)])
        return rule(width, "accent", [("Review · ", "bold"), (self._title, "bold")], fit(right, width // 2).spans)

    def _draw_page(self, height: int) -> list[Line]:
        """The lines from the top item on, after scrolling as little as brings the cursor into view."""
        self._cursor = self._clamped(self._cursor)
        self._top = min(self._clamped(self._top), self._cursor)
        if self._starts[-1] - self._top < height:
            self._top = min(self._top, self._top_for(self._starts[-1] - 1, height))
        self._top = max(self._top, self._top_for(self._cursor, height))
        lines: list[Line] = []
        self._in_view = []
        for index in range(self._top, self._starts[-1]):
            drawn = self._draw_item(index)
            lines += _with_cursor(drawn) if index == self._cursor else drawn
            self._in_view += [index] * len(drawn)
            if len(lines) >= height:
                break
        return lines

    def _top_for(self, last: int, height: int) -> int:
        """The highest top with which all of the item `last` is in view."""
        first = -len(self._summary())
        top = last
        room = height - len(self._draw_item(last))
        while top > first and (room := room - len(self._draw_item(top - 1))) >= 0:
            top -= 1
        return top

    def _draw_item(self, index: int) -> list[Line]:
        if index < 0:
            return [self._summary()[index]]
        number = self._file_at(index)
        row = index - self._starts[number] - 1
        if row < 0:
            file = self._files[number]
            return [BLANK, fit([MARGIN, *file_label(file)], self._width, [*file_size(file), (" ", "")], "band bold")]
        lines = self._chunk_for(number, row // _ROWS_AT_ONCE, self._width)[row % _ROWS_AT_ONCE]
        place = self._place_of(index)
        if place and place in self.comments:
            return lines + indent(
                wrap([(self.comments[place], "warning")], self._width - 8), _COMMENT_BAR, _COMMENT_BAR
            )
        return lines

    def _draw_chunk(self, number: int, chunk: int, width: int) -> list[list[Line]]:
        rows = self._rows[number]
        shown = [_shortened(row) for row in rows[chunk * _ROWS_AT_ONCE : (chunk + 1) * _ROWS_AT_ONCE]]
        return draw_each_row(shown, self._files[number].path, width, max(3, number_width(rows)))

    def _draw_summary(self, task: Task | None, width: int) -> list[Line]:
        if not self._is_loaded:
            return paragraph([("Reading the changes…", "muted")], width)
        diff, answer = self._outcome
        parts = [
            [*paragraph(facts(task), width), *draw_problems(task, width, _CHECK_LINES)] if task else [],
            indent(markdown(answer, width - 3), MARGIN),
            [line for note in diff.notes for line in paragraph([(note, "warning")], width)],
            self._draw_files(width) if self._files else paragraph([("No file has changed.", "muted")], width),
        ]
        return [line for part in parts if part for line in (BLANK, *part)][1:] or [BLANK]

    def _draw_files(self, width: int) -> list[Line]:
        if len(self._files) == 1 or self._file_list_cells:
            return []
        lines = [_draw_file(file, min(width - 1, 80)) for file in self._files[:_FILES_IN_SUMMARY]]
        hidden = len(self._files) - len(lines)
        return [*lines, *(paragraph([(f"and {pluralise(hidden, 'more file')}", "muted")], width) if hidden else [])]

    def _draw_file_list(self, height: int) -> list[Line]:
        number = self._file_at(self._cursor)
        return draw_list(
            self._files,
            max(number, 0),
            height,
            _FILE_LIST_CELLS,
            lambda file, width: _draw_file(file, width + 1).spans[1:],
            active=number >= 0,
        )


def _draw_file(file: FileDiff, width: int) -> Line:
    """A file's name and size of change. A long path loses its start."""
    action, (path, _) = file_label(file)
    room = max(2, width - 16)
    return fit([MARGIN, action, (path if len(path) <= room else f"…{path[1 - room :]}", "")], width, file_size(file))


def _shortened(row: DiffRow) -> DiffRow:
    hidden = len(row.text) - _LONGEST_ROW
    return row._replace(text=f"{row.text[:_LONGEST_ROW]}… {pluralise(hidden, 'more character')}") if hidden > 0 else row


def _with_cursor(lines: list[Line]) -> list[Line]:
    """Puts the cursor in the margin of the first line that has any text."""
    index = next((index for index, line in enumerate(lines) if line.spans), 0)
    (margin, role), *rest = lines[index].spans or (MARGIN,)
    marked = lines[index]._replace(spans=(("▸", "accent bold"), (margin[1:], f"{role} bold"), *rest))
    return [*lines[:index], marked, *lines[index + 1 :]]
