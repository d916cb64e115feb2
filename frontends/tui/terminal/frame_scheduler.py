"""When the screen is drawn. However much changes, it is drawn once a frame; when nothing happens, never."""

import asyncio
import time
from collections.abc import Callable

_FRAME_SECONDS = 0.075
_QUICK_FRAME_SECONDS = 0.004
_QUICK_FOR_SECONDS = 0.1
_SLOWEST_SECONDS = 0.2
_FLOOD_LINES_A_SECOND = 60


class FrameScheduler:
    """Merges requests to redraw into as few frames as will do."""

    def __init__(self, draw: Callable[[], object]) -> None:
        self._draw = draw
        self._next: asyncio.TimerHandle | None = None
        self._last = self._before_last = 0.0
        self._quick_until = 0.0
        self._pace = _FRAME_SECONDS

    def now(self) -> None:
        """Draws at once, for what the user has just done."""
        self._quick_until = time.monotonic() + _QUICK_FOR_SECONDS
        self.at(0)

    def soon(self) -> None:
        """Draws a change in the session: at the normal frame rate, or quickly if the user has just caused it."""
        is_quick = time.monotonic() < self._quick_until
        self.at(self._last + (_QUICK_FRAME_SECONDS if is_quick else _FRAME_SECONDS))

    def paced(self, seconds: float = 0) -> None:
        """Draws at the pace of streaming text, and no sooner than `seconds` after the last frame."""
        self.at(self._last + max(self._pace, seconds))

    def note_scroll(self, lines: int) -> None:
        """Sets the pace by how many lines the latest frame scrolled. Nobody reads text that rushes past."""
        rushing = lines > max(_FRAME_SECONDS, self._last - self._before_last) * _FLOOD_LINES_A_SECOND
        self._pace = _SLOWEST_SECONDS if rushing else _FRAME_SECONDS

    def at(self, when: float) -> None:
        """Draws at that time, unless a frame is due before it."""
        if self._next is None or when < self._next.when():
            if self._next:
                self._next.cancel()
            self._next = asyncio.get_running_loop().call_at(when, self._fire)

    def _fire(self) -> None:
        self._next = None
        self._before_last = self._last
        self._last = time.monotonic()
        self._draw()
