"""When the screen is drawn. However much news arrives, it is drawn once a frame; when nothing happens, never."""

import asyncio
import time
from collections.abc import Callable

_FRAME_SECONDS, _SLOWEST_SECONDS = 0.075, 0.2
_FLOOD_LINES_A_SECOND = 60


class Frames:
    def __init__(self, draw: Callable[[], object]) -> None:
        self._draw = draw
        self._next: asyncio.TimerHandle | None = None
        self._last = self._before_last = 0.0
        self._pace = _FRAME_SECONDS

    def now(self) -> None:
        """For what a person has just done."""
        self.at(0)

    def soon(self) -> None:
        """For news."""
        self.at(self._last + _FRAME_SECONDS)

    def paced(self, seconds: float = 0) -> None:
        """For more of what is already streaming."""
        self.at(self._last + max(self._pace, seconds))

    def note_scroll(self, lines: int) -> None:
        """Of the latest frame. Nobody reads text that rushes past, so that is drawn less often."""
        rushing = lines > max(_FRAME_SECONDS, self._last - self._before_last) * _FLOOD_LINES_A_SECOND
        self._pace = _SLOWEST_SECONDS if rushing else _FRAME_SECONDS

    def at(self, when: float) -> None:
        """Unless one is due before that."""
        if self._next is None or when < self._next.when():
            if self._next:
                self._next.cancel()
            self._next = asyncio.get_running_loop().call_at(when, self._fire)

    def _fire(self) -> None:
        self._next, self._before_last, self._last = None, self._last, time.monotonic()
        self._draw()
