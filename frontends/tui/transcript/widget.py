"""The transcript on the screen: scrolling, clicking to fold, and dragging to copy."""

import re
from collections.abc import Callable
from itertools import takewhile

from rich.cells import chop_cells
from textual import events
from textual.geometry import Region
from textual.strip import Strip

from inspan.frontends.tui.dialogs import WHEEL_LINES
from inspan.frontends.tui.lines import Line, marked
from inspan.frontends.tui.panel import Panel
from inspan.frontends.tui.transcript.viewport import Row, Spot, Viewport

Point = tuple[Spot, int]  # a line, and a character of it


class Transcript(Panel):
    def __init__(self, viewport: Viewport, redraw: Callable[[], None], copy: Callable[[str], None]) -> None:
        super().__init__(id="transcript")
        self.viewport, self._redraw, self._copy = viewport, redraw, copy
        self.sought: re.Pattern[str] | None = None
        self.found: Spot | None = None
        self.rows: list[Row] = []
        self._pressed: Point | None = None
        self._selection: tuple[Point, Point] | None = None

    def update(self) -> int:
        """Says how many lines have come in at the end."""
        end = self.rows[-1][0] if self.rows else None
        self.show(self._in_view())
        return sum(spot > end for spot, _ in self.rows) if end else 0

    def render_lines(self, crop: Region) -> list[Strip]:
        """A new size is seen here first, and lines for the old one would flicker."""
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
        if event.button == 1 and self.rows:
            self._pressed, self._selection = self._point(event), None
            self.capture_mouse()
            self._redraw()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed and self.rows:
            if not 0 < event.y < self.size.height:
                self.viewport.scroll(-1 if event.y <= 0 else 1)
            if (point := self._point(event)) != self._pressed or self._selection:
                self._selection = min(self._pressed, point), max(self._pressed, point)
            self._redraw()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        pressed, self._pressed = self._pressed, None
        if pressed and self._selection:
            self._copy(self._selected_text(*self._selection))
        elif pressed and event.y < len(self.rows) and pressed[0][0] in self.viewport.timeline.places:
            self.viewport.fold(pressed[0][0])
        self._redraw()

    def _in_view(self) -> list[Line]:
        self.viewport.width, self.viewport.height = self.size
        self.rows = self.viewport.rows() if self.size else []
        return [self._decorated(*row) for row in self.rows]

    def _point(self, event: events.MouseEvent) -> Point:
        spot, line = self.rows[max(0, min(event.y, len(self.rows) - 1))]
        before = chop_cells(line.text, event.x)[:1] if event.x > 0 else []
        return spot, len(line.text if event.y >= len(self.rows) else "".join(before))

    def _selected_text(self, start: Point, end: Point) -> str:
        """Without margins, and with wrapped lines whole again."""
        rows = takewhile(lambda row: row[0] <= end[0], self.viewport.down_from(start[0]))
        parts = (
            ("" if line.continues else "\n") + line.text[slice(*_part(spot, line, start, end))] for spot, line in rows
        )
        return "".join(parts).strip("\n")

    def _decorated(self, spot: Spot, line: Line) -> Line:
        for match in self.sought.finditer(line.text) if self.sought else ():
            line = marked(line, *match.span(), "match" if spot == self.found else "selected")
        if self._selection and self._selection[0][0] <= spot <= self._selection[1][0]:
            line = marked(line, *_part(spot, line, *self._selection), "selected")
        return line


def _part(spot: Spot, line: Line, start: Point, end: Point) -> tuple[int, int]:
    first = max(line.margin, start[1] if spot == start[0] else 0)
    return first, max(first, end[1] + 1 if spot == end[0] else len(line.text))
