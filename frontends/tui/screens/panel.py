"""The widget that shows a full screen, and the lines under it."""

from collections.abc import Callable

from inspan.frontends.shared.spans import Span, joined
from inspan.frontends.shared.transcript.blocks import Note
from inspan.frontends.tui.input.keymap import Keymap
from inspan.frontends.tui.layout.status import rule
from inspan.frontends.tui.render.lines import MARGIN, Line, fit, indent, width_of, wrap
from inspan.frontends.tui.render.panel import Panel
from inspan.frontends.tui.screens.base import Commands, FullScreen

_NOTE_LINES = 6


class ScreenPanel(Panel):
    """Takes all the room that the lines under it leave."""

    def __init__(self, redraw: Callable[[], None]) -> None:
        super().__init__(id="screen")
        self._redraw = redraw

    def draw(self, screen: FullScreen) -> None:
        width, height = self.size
        self.show(screen.lines(width, height)[:height] if width and height else [])

    def on_resize(self) -> None:
        self._redraw()


def draw_keys(screen: FullScreen, keymap: Keymap, note: Note | None, flash: str, width: int) -> list[Line]:
    """The latest note, if there is one, and the keys that work at this moment."""
    said = indent(wrap([(note.text, note.role)], width - 3), (f"{note.mark} ", note.role)) if note else []
    border = rule(width, "accent", right=fit([(flash, "accent")], width * 2 // 3).spans if flash else ())
    return [border, *said[:_NOTE_LINES], *(_draw_hints(commands, keymap, width) for commands in screen.commands())]


def _draw_hints(commands: Commands, keymap: Keymap, width: int) -> Line:
    """The hints on one line. They lose their separators before any is cut off."""
    hints: list[list[Span]] = [
        [(key, "bold"), (f" {command.hint}", "muted")]
        for action, command in commands.items()
        if command.hint and (key := keymap.name(action))
    ]
    spaced = joined(hints)
    return fit([MARGIN, *(spaced if width_of(spaced) <= width - 2 else joined(hints, MARGIN))], width)
