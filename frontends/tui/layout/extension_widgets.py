"""The widgets and status texts that a session's extensions show."""

from inspan.bus.messages.session_ui import ExtensionUi
from inspan.common.text import pluralise
from inspan.frontends.tui.render.lines import MARGIN, Line, draw_view, fit, indent, joined


def widgets(display: ExtensionUi, placement: str, width: int, height: int) -> list[Line]:
    """Draws the widgets on one side of the editor, in at most `height` lines."""
    views = (widget.view for widget in display.widgets.values() if widget.placement == placement)
    rows = tuple(row for view in views for row in view)
    lines = draw_view(rows[: height + 1], width - 3)
    if len(lines) > height:
        hidden = len(lines) - height + 1 + len(rows[height + 1 :])
        lines[height - 1 :] = [Line(((f"… {pluralise(hidden, 'more line')}", "muted"),))]
    return indent(lines, MARGIN)


def statuses(display: ExtensionUi, width: int) -> list[Line]:
    parts = joined([(text, "shell")] for text in display.statuses.values())
    return [fit([("  ", ""), *parts], width - 1)] if parts else []
