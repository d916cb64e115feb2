"""When the screen is drawn. However much news arrives, it is drawn once a frame; when nothing happens, never."""

import asyncio
import time
from collections.abc import Callable

_FRAME_SECONDS = 0.075


class Frames:
    def __init__(self, draw: Callable[[], object]) -> None:
        self._draw = draw
        self._next: asyncio.TimerHandle | None = None
        self._last = 0.0

    def now(self) -> None:
        """For what a person has just done."""
        self.at(0)

    def soon(self) -> None:
        """For news."""
        self.at(self._last + _FRAME_SECONDS)

    def at(self, when: float) -> None:
        """Unless one is due before that."""
        if self._next is None or when < self._next.when():
            if self._next:
                self._next.cancel()
            self._next = asyncio.get_running_loop().call_at(when, self._fire)

    def _fire(self) -> None:
        self._next, self._last = None, time.monotonic()
        self._draw()
