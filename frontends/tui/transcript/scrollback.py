"""The conversation as the app leaves it in the terminal's scrollback."""

from itertools import islice

from rich.console import Console

from inspan.common.ids import short_id
from inspan.frontends.tui.render.lines import BLANK, Line, width_of
from inspan.frontends.tui.render.theme import Theme
from inspan.frontends.tui.transcript.viewport import Viewport

_MAX_LINES = 2000  # as many as tmux keeps by default; more would push out all that the user had there


def scrollback(viewport: Viewport, session_id: str, theme: Theme, console: Console) -> str:
    """The end of the transcript as text with colours, folded as it was on the screen."""
    viewport.expand_key = ""
    viewport.width = console.width  # the widget has no size any more
    latest_first = [row.line for row in islice(viewport.up_from_end(), _MAX_LINES + 1)]
    lines = [*reversed(latest_first[:_MAX_LINES]), BLANK]
    if len(latest_first) > _MAX_LINES or viewport.timeline.earlier:
        lines.insert(0, Line(((f"… `inspan sessions show {short_id(session_id)}` has what came before.", "muted"),)))
    if console.no_color:
        return "\n".join(line.text.rstrip() for line in lines)
    widths = (viewport.width if line.fill else min(viewport.width, width_of(line.spans)) for line in lines)
    return "\n".join(theme.paint(line, width).render(console) for line, width in zip(lines, widths, strict=True))
