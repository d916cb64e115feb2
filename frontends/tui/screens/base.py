"""What every full screen has, and the stack of those that are open."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from inspan.frontends.tui.render.lines import Line

_STEPS = {"tui.select.up": -1, "app.screen.up": -1, "tui.select.down": 1, "app.screen.down": 1}
_PAGES = {"tui.select.pageUp": -1, "tui.select.pageDown": 1}
_ENDS = {"app.screen.first": -1, "app.screen.last": 1}


class ScreenCommand(NamedTuple):
    """What a key does on a screen at this moment."""

    run: Callable[[], object]
    hint: str = ""  # without one, the key is not advertised


Commands = dict[str, ScreenCommand]  # by key action


class FullScreen(ABC):
    """Plain data and lines, like a dialog. It moves its own cursor; its owner says what the other keys do."""

    def __init__(self) -> None:
        self.commands: Callable[[], list[Commands]] = list  # each has a line of hints
        self.closed: asyncio.Future[None] = asyncio.Future()
        self.page = 1  # how far a page key moves

    @abstractmethod
    def lines(self, width: int, height: int) -> list[Line]:
        """Draws the screen at this size."""

    @abstractmethod
    def move(self, step: int) -> None:
        """Moves the cursor by so many rows, or as far as it can."""

    def scroll(self, step: int) -> None:
        """Handles a turn of the mouse wheel."""
        self.move(step)

    def click(self, x: int, y: int) -> None:  # noqa: B027 - a screen need not take clicks
        """Handles a click on a cell of the lines that were last drawn."""

    def act(self, action: str) -> bool:
        """Handles an action that moves the cursor, and says whether it was one."""
        step = _STEPS.get(action) or _PAGES.get(action, 0) * self.page or _ENDS.get(action, 0) * sys.maxsize
        if step:
            self.move(step)
        return bool(step)

    def close(self) -> None:
        if not self.closed.done():
            self.closed.set_result(None)


class ScreenStack:
    """The open screens. The last one is shown."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._open: list[FullScreen] = []
        self._on_change = on_change

    @property
    def current(self) -> FullScreen | None:
        return next((screen for screen in reversed(self._open) if not screen.closed.done()), None)

    async def show(self, screen: FullScreen) -> None:
        """Shows a screen until it is closed."""
        self._open.append(screen)
        self._on_change()
        try:
            await screen.closed
        finally:
            self._open.remove(screen)
            self._on_change()

    def close_all(self) -> None:
        for screen in self._open:
            screen.close()
