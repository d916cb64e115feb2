"""The transcript on the screen: scrolling, clicking to fold, and selecting to copy."""

import re
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from rich.cells import chop_cells
from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.timer import Timer

from inspan.frontends.tui.dialogs.base import WHEEL_LINES
from inspan.frontends.tui.render.lines import Line, marked
from inspan.frontends.tui.render.panel import Panel
from inspan.frontends.tui.transcript.viewport import Position, PositionedLine, Viewport

DOUBLE_CLICK_SECONDS = 0.35
_WORD = re.compile(r"[\w~/.:@-]*[\w/]|\S")  # a path or a URL counts as one


class Point(NamedTuple):
    """A character of the transcript."""

    position: Position
    column: int


class TranscriptView(Panel):
    """The widget that shows a viewport, with the selection and the matches of a search."""

    def __init__(self, viewport: Viewport, redraw: Callable[[], None], copy: Callable[[str], None]) -> None:
        super().__init__(id="transcript")
        self.viewport = viewport
        self._redraw = redraw
        self._copy = copy
        self.pattern: re.Pattern[str] | None = None
        self.found: Position | None = None
        self.rows: list[PositionedLine] = []
        self._pressed: Point | None = None
        self._selection: tuple[Point, Point] | None = None
        self._pending_fold: Timer | None = None  # a click folds once it is clear that no second one follows

    def update(self) -> int:
        """Shows the lines in view, and says how many have come in at the end."""
        end = self.rows[-1].position if self.rows else None
        self.show(self._in_view())
        return sum(position > end for position, _ in self.rows) if end else 0

    def render_lines(self, crop: Region) -> list[Strip]:
        """Paints the lines, first drawing them again if the size has changed: old ones would flicker."""
        if self.size != (self.viewport.width, self.viewport.height):
            self.lines = self._in_view()
        return super().render_lines(crop)

    def deselect(self) -> None:
        self._selection = None

    def on_resize(self) -> None:
        self._redraw()

    def on_mouse_scroll_up(self) -> None:
        self.viewport.scroll(-WHEEL_LINES)
        self._redraw()

    def on_mouse_scroll_down(self) -> None:
        self.viewport.scroll(WHEEL_LINES)
        self._redraw()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._cancel_fold()
        if event.button == 1 and self.rows:
            self._pressed = self._point(event)
            self._selection = None
            self.capture_mouse()
            self._redraw()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed and self.rows:
            if not 0 < event.y < self.size.height:
                self.viewport.scroll(-1 if event.y <= 0 else 1)
            point = self._point(event)
            if point != self._pressed or self._selection:
                self._selection = min(self._pressed, point), max(self._pressed, point)
            self._redraw()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        pressed = self._pressed
        self._pressed = None
        if pressed and self._selection:
            self._copy(self._selected_text(*self._selection))
        elif pressed and event.y < len(self.rows):
            self._pending_fold = self.set_timer(DOUBLE_CLICK_SECONDS, lambda: self._fold(pressed.position.block))
        self._redraw()

    def on_click(self, event: events.Click) -> None:
        """A double click selects and copies a word, and a triple click the whole line."""
        if event.chain > 1 and event.button == 1 and event.y < len(self.rows):
            self._cancel_fold()
            point = self._point(event)
            self._selection = self._word_at(point) if event.chain == 2 else self._line_at(point.position)
            if self._selection:
                self._copy(self._selected_text(*self._selection))
            self._redraw()

    def _fold(self, index: int) -> None:
        if index in self.viewport.timeline.indexes:
            self.viewport.fold(index)
            self._redraw()

    def _cancel_fold(self) -> None:
        if self._pending_fold:
            self._pending_fold.stop()

    def _word_at(self, point: Point) -> tuple[Point, Point] | None:
        line = dict(self.rows)[point.position]
        for word in _WORD.finditer(line.text, line.margin):
            if word.start() <= point.column < word.end():
                return Point(point.position, word.start()), Point(point.position, word.end() - 1)
        return None

    def _line_at(self, position: Position) -> tuple[Point, Point] | None:
        """The two ends of a line as it was before it was wrapped."""
        lines = self.viewport.lines(position.block)
        if position.line >= len(lines):
            return None
        first = last = position.line
        while first and lines[first].continues:
            first -= 1
        while last + 1 < len(lines) and lines[last + 1].continues:
            last += 1
        return Point(Position(position.block, first), 0), Point(Position(position.block, last), len(lines[last].text))

    def _in_view(self) -> list[Line]:
        self.viewport.width, self.viewport.height = self.size
        self.rows = self.viewport.rows() if self.size else []
        return [self._decorated(*row) for row in self.rows]

    def _point(self, event: events.MouseEvent) -> Point:
        position, line = self.rows[max(0, min(event.y, len(self.rows) - 1))]
        before = chop_cells(line.text, event.x)[:1] if event.x > 0 else []
        return Point(position, len(line.text if event.y >= len(self.rows) else "".join(before)))

    def _selected_text(self, start: Point, end: Point) -> str:
        """The text between two points, without margins and with wrapped lines whole again."""
        rows = takewhile(lambda row: row.position <= end.position, self.viewport.down_from(start.position))
        parts = (
            ("" if line.continues else "\n") + line.text[slice(*_selected_range(position, line, start, end))]
            for position, line in rows
        )
        return "".join(parts).strip("\n")

    def _decorated(self, position: Position, line: Line) -> Line:
        for match in self.pattern.finditer(line.text) if self.pattern else ():
            line = marked(line, *match.span(), "match" if position == self.found else "selected")
        if self._selection and self._selection[0].position <= position <= self._selection[1].position:
            line = marked(line, *_selected_range(position, line, *self._selection), "selected")
        return line


def _selected_range(position: Position, line: Line, start: Point, end: Point) -> tuple[int, int]:
    first = max(line.margin, start.column if position == start.position else 0)
    return first, max(first, end.column + 1 if position == end.position else len(line.text))
