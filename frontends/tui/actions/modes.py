"""The key that cycles through the permission modes."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass

from inspan.bus.messages.commands import SetMode
from inspan.bus.model.modes import MODES, Mode, is_stricter, next_mode
from inspan.frontends.client.session import Session
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.notices import Notices

LINGER_SECONDS = 0.8


@dataclass(kw_only=True)
class ModeActions:
    """Changes the mode. The way to plan mode leads through "allow all", which must let no call through meanwhile.

    So a stricter mode applies at once, and any other only when the user stays on it.
    """

    view: SessionView
    notices: Notices

    def __post_init__(self) -> None:
        self._presses = 0

    def cycle(self) -> Awaitable[None]:
        session = self.view.session
        mode = next_mode(self.view.coming_mode or session.mode)
        self.view.coming_mode = mode
        self._presses += 1
        self.notices.flash(MODES[mode].description)
        return self._apply(session, mode, self._presses)

    async def _apply(self, session: Session, mode: Mode, press: int) -> None:
        if not is_stricter(mode, session.mode):
            await asyncio.sleep(LINGER_SECONDS)
            if press != self._presses:
                return
        try:
            await session.do(SetMode(mode))
        finally:
            if press == self._presses:
                self.view.coming_mode = None
