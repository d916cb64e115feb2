"""Searching the transcript, from the end backwards. Earlier pages are read as the search reaches them."""

import asyncio
import re
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import NamedTuple

from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.base import CANCEL, CONFIRM, Dialog
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.render.lines import Line
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler
from inspan.frontends.tui.transcript.viewport import Position
from inspan.frontends.tui.transcript.widget import TranscriptView

_STEPS = {CONFIRM: 1, "tui.select.up": 1, "tui.select.down": -1}
_COUNTED_AHEAD = 200  # matches beyond the current one; a common word need not read the whole history


class Match(NamedTuple):
    """A line that has the text: the `nth` such line of a block, out of `total`."""

    block: int
    nth: int
    total: int


class SearchDialog(Dialog):
    """`/search`: moves the transcript from match to match as the user types, and counts them."""

    def __init__(
        self,
        text: str,
        view: SessionView,
        transcript: TranscriptView,
        background: BackgroundWork,
        frames: FrameScheduler,
    ) -> None:
        super().__init__("Search", text=text, placeholder="Type to search the transcript")
        self.keys = {CONFIRM: "earlier", "tui.select.down": "later", CANCEL: "close"}
        self._view = view
        self._transcript = transcript
        self._background = background
        self._frames = frames
        self._scanning = asyncio.Lock()
        self._matches: list[Match] = []  # latest first
        self._current = 0
        self._next_block = 0  # to scan

    def typed(self, text: str) -> Awaitable[object] | None:
        self.text = text
        self.title = "Search"
        self._transcript.found = None
        self._transcript.pattern = re.compile(re.escape(text), re.IGNORECASE) if text else None
        self._matches = []
        self._current = 0
        self._next_block = self._view.timeline.indexes.stop - 1
        return self._scan()

    def act(self, action: str) -> bool:
        if action not in _STEPS:
            return super().act(action)
        self._current = max(0, self._current + _STEPS[action])
        self._transcript.found = None
        self._background.spawn(self._scan())
        return True

    async def _scan(self) -> None:
        """Finds matches until there are enough beyond the current one, which is shown as soon as it is found."""
        pattern = self._transcript.pattern
        timeline = self._view.timeline
        self._show(is_complete=False)
        async with self._scanning:
            while pattern and pattern is self._transcript.pattern and timeline is self._transcript.viewport.timeline:
                if len(self._matches) > self._current + _COUNTED_AHEAD:
                    return
                if self._next_block >= timeline.indexes.start:
                    await self._scan_next_block(pattern)
                elif timeline.earlier:
                    await self._view.read_earlier()
                else:
                    self._show(is_complete=True)
                    return

    async def _scan_next_block(self, pattern: re.Pattern[str]) -> None:
        viewport = self._transcript.viewport
        index = self._next_block
        self._next_block -= 1
        if index in viewport.timeline.indexes and pattern.search(viewport.timeline[index].source):
            total = len(_matching_lines(pattern, viewport.lines(index, unfolded=True)))
            self._matches += (Match(index, nth, total) for nth in reversed(range(total)))
            self._show(is_complete=False)
            await asyncio.sleep(0)  # drawing takes time, and keys come first

    def _show(self, *, is_complete: bool) -> None:
        count = len(self._matches)
        if is_complete:
            self._current = max(0, min(self._current, count - 1))
        if self._current < count:
            self.title = f"Search · {self._current + 1} of {count}{'' if is_complete else '+'}"
            self._go_to(self._matches[self._current])
        elif is_complete:
            self.title = "Search · not found"
        self._frames.soon()

    def _go_to(self, match: Match) -> None:
        transcript = self._transcript
        viewport = transcript.viewport
        if transcript.found or not transcript.pattern or match.block not in viewport.timeline.indexes:
            return
        shown = viewport.lines(match.block)
        if sum(bool(transcript.pattern.search(line.text)) for line in shown) < match.total:
            viewport.unfold(match.block)
        numbers = _matching_lines(transcript.pattern, viewport.lines(match.block))
        transcript.found = Position(match.block, numbers[min(match.nth, len(numbers) - 1)])
        viewport.show(transcript.found)


def _matching_lines(pattern: re.Pattern[str], lines: list[Line]) -> list[int]:
    """The numbers of the lines that match, in a block whose source does. The text may be broken over two."""
    return [number for number, line in enumerate(lines) if pattern.search(line.text)] or [1]


@dataclass(kw_only=True)
class SearchActions:
    """`/search`."""

    view: SessionView
    dialogs: DialogManager
    transcript: TranscriptView
    frames: FrameScheduler
    background: BackgroundWork

    async def search(self, text: str) -> None:
        await self.dialogs.ask(SearchDialog(text, self.view, self.transcript, self.background, self.frames))
        self.transcript.pattern = self.transcript.found = None
