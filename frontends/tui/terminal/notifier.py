"""The bell and desktop notifications."""

import os
import time

from inspan.common.text import one_line
from inspan.frontends.tui.input.keymap import KeyHistory
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.terminal.control import Terminal

_WATCHING_SECONDS = 10  # after a key


class Notifier:
    """Calls a user who is away back to the terminal, in the way that the setting `notify` asks for."""

    def __init__(self, terminal: Terminal, settings: UiSettings, keys: KeyHistory) -> None:
        self._terminal = terminal
        self._settings = settings
        self._keys = keys

    def alert(self, text: str) -> None:
        """Rings, unless someone is plainly watching."""
        if not self._terminal.has_focus or time.monotonic() - self._keys.pressed_at > _WATCHING_SECONDS:
            self.ring(text)

    def ring(self, text: str) -> None:
        method = self._settings.preferences.notify
        if method == "desktop":
            self._terminal.write(_desktop_notification(one_line(text, 120)))
        if method != "off":
            self._terminal.write("\a")


def _desktop_notification(text: str) -> str:
    like_rxvt = os.environ.get("TERM", "").startswith(("foot", "rxvt")) or "VTE_VERSION" in os.environ
    return f"\x1b]777;notify;inspan;{text}\x07" if like_rxvt else f"\x1b]9;inspan: {text}\x07"
