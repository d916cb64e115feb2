"""A page that reads more of its session than the state, and reads that again as the session goes on."""

import asyncio
import time
from abc import abstractmethod

from inspan.common.errors import InspanError
from inspan.frontends.web.frames import Slots, part
from inspan.frontends.web.pages.session_base import SessionPage
from inspan.frontends.web.protocol import Cursor
from inspan.frontends.web.render.widgets import callout

_PAUSE_FACTOR = 4  # a read is followed by a pause so many times as long, as a large session takes a while
_LONGEST_PAUSE_SECONDS = 10  # a read may also have waited for a fleet that was offline


class LivePage(SessionPage):
    """Calls `read` when it opens, and again whenever `version` has changed."""

    @abstractmethod
    async def read(self) -> None:
        """Reads what the page shows. The page may be rendered meanwhile."""

    @property
    def version(self) -> object:
        """A value that changes whenever `read` might give something else."""
        return self.session.state.seq

    async def enter(self, cursor: Cursor) -> None:
        await super().enter(cursor)
        self._read_version = self.version
        self._is_reading = False
        self._read_problem = ""
        await self.read()

    def render(self) -> Slots:
        if self._read_version != self.version and not self._is_reading:
            self._read_version = self.version
            self._is_reading = True
            self.services.background.spawn(self._read_again())
        slots = super().render()
        if not self._read_problem:
            return slots
        return {**slots, "content": [part("problem", callout(self._read_problem, "error")), *slots["content"]]}

    async def _read_again(self) -> None:
        started = time.monotonic()
        try:
            await self.read()
            self._read_problem = ""
        except InspanError as error:
            self._read_problem = f"This page may be out of date. {error}"
        self.redraw()
        await asyncio.sleep(min(_PAUSE_FACTOR * (time.monotonic() - started), _LONGEST_PAUSE_SECONDS))
        self._is_reading = False
        self.redraw()
