"""Which lines of a timeline are in view.

The view is pinned to a line of a block, or to the end. No total height is ever worked out, so a block
that is not in view is never drawn, and one that grows elsewhere moves nothing.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from inspan.common.ids import now_ms
from inspan.frontends.shared.transcript.blocks import Block, Thought
from inspan.frontends.shared.transcript.timeline import Timeline
from inspan.frontends.tui.render.lines import Line
from inspan.frontends.tui.transcript.drawing import draw
from inspan.frontends.tui.transcript.options import DrawOptions


class Position(NamedTuple):
    """A line of the transcript: its block's index in the timeline, and its number in that block."""

    block: int
    line: int = 0


class PositionedLine(NamedTuple):
    """A line, and where in the transcript it is."""

    position: Position
    line: Line


class Viewport:
    """The scroll position and folding of a timeline."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.width = 80
        self.height = 24
        self.top: Position | None = None  # None follows the end
        self.tools_unfolded = False
        self.thinking_unfolded = True
        self.expand_key = ""
        self.question: str | None = None  # the message of the open question
        self._drawn: Callable[[Block, int, DrawOptions], list[Line]] = lru_cache(maxsize=400)(
            lambda block, _revision, options: draw(block, options)
        )

    def lines(self, index: int, *, unfolded: bool = False) -> list[Line]:
        """A block's lines as they are shown or, with `unfolded`, as they would be if it were."""
        block = self.timeline[index]
        options = DrawOptions(self.width, unfolded or self._is_unfolded(block), self.expand_key)
        if block.started is not None:
            elapsed = max(0, now_ms() - block.started) // 1000 * 1000
            options = options._replace(elapsed_ms=elapsed, question=self.question)
        return self._drawn(block, block.revision, options)

    def rows(self) -> list[PositionedLine]:
        """The lines that are in view, each with its position."""
        if self.top is not None:
            rows = list(islice(self.down_from(self.top), self.height + 1))
            if len(rows) > self.height:
                return rows[:-1]
            self.top = None
        return list(islice(self.up_from_end(), self.height))[::-1]

    def scroll(self, lines: int) -> None:
        if rows := self.rows():
            passed = self._up_from(rows[0].position) if lines < 0 else islice(self.down_from(rows[0].position), 1, None)
            self.top = [rows[0], *islice(passed, abs(lines))][-1].position

    def show(self, position: Position) -> None:
        """Brings a line into view, with some of what is above it."""
        if position not in dict(self.rows()):
            self.top = [position, *(above for above, _ in islice(self._up_from(position), self.height // 3))][-1]

    def fold(self, index: int) -> None:
        """Folds or unfolds one block, which stays where it is."""
        before = self.lines(index)
        rows = self.rows()
        self.unfold(index, not self._is_unfolded(self.timeline[index]))
        if rows and self.lines(index) != before:
            self.top = min(rows[0].position, Position(index))

    def unfold(self, index: int, unfolded: bool = True) -> None:
        block = self.timeline[index]
        (block.head if isinstance(block, Thought) and block.head else block).unfolded = unfolded

    def down_from(self, position: Position) -> Iterator[PositionedLine]:
        indexes = self.timeline.indexes
        for index in range(max(position.block, indexes.start), indexes.stop):
            lines = self.lines(index)
            for number in range(position.line if index == position.block else 0, len(lines)):
                yield PositionedLine(Position(index, number), lines[number])

    def up_from_end(self) -> Iterator[PositionedLine]:
        return self._up_from(Position(self.timeline.indexes.stop))

    def _up_from(self, position: Position) -> Iterator[PositionedLine]:
        """The lines above `position`, nearest first."""
        indexes = self.timeline.indexes
        for index in range(min(position.block, indexes.stop - 1), indexes.start - 1, -1):
            lines = self.lines(index)
            for number in reversed(range(min(position.line, len(lines)) if index == position.block else len(lines))):
                yield PositionedLine(Position(index, number), lines[number])

    def _is_unfolded(self, block: Block) -> bool:
        if isinstance(block, Thought):
            own = (block.head or block).unfolded
            return self.thinking_unfolded if own is None else own
        return self.tools_unfolded if block.unfolded is None else block.unfolded
