"""Fills the panels above and below the editor."""

from dataclasses import dataclass

from textual.geometry import Size

from inspan.common.ids import now_ms
from inspan.common.text import one_line
from inspan.frontends.shared.slash_commands import available_commands
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.base import Dialog
from inspan.frontends.tui.dialogs.questions import Questions
from inspan.frontends.tui.input.completion import Completion
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.layout import extension_widgets, status
from inspan.frontends.tui.layout.footer import footer
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, Span, fit
from inspan.frontends.tui.render.panel import Panel
from inspan.frontends.tui.screens.base import FullScreen
from inspan.frontends.tui.transcript.viewport import Viewport

_EDITOR_AND_FOOTER = 7  # lines


@dataclass(kw_only=True)
class EditorArea:
    """All that is drawn under the transcript, around the editor or a dialog's field."""

    view: SessionView
    settings: UiSettings
    editor: Editor
    completion: Completion
    questions: Questions
    notices: Notices
    viewport: Viewport

    def __post_init__(self) -> None:
        self.above = Panel("above")
        self.marker = Panel("marker")
        self.below = Panel("below")

    def draw_around_editor(self, size: Size, *, connected: bool) -> None:
        width, height = size
        view = self.view
        keymap = self.settings.keymap
        display = view.session.display
        is_shell = self.editor.document[0].startswith("!") and not self.editor.is_answering
        question = self.questions.lines(width, min(height * 2 // 3, height - _EDITOR_AND_FOOTER))
        role = "warning" if question else "shell" if is_shell else status.border_role(view)
        if question and connected:
            doing = self.questions.hints()
        else:
            doing = status.activity(view, keymap, now_ms(), connected=connected)
        room = max(2, height // (8 if question else 4))
        over = extension_widgets.widgets(display, "aboveEditor", width, room)
        under = extension_widgets.widgets(display, "belowEditor", width, room)
        queued = status.queued(view, keymap, width)
        self.above.fill([BLANK, *over, *queued, *question, status.rule(width, role, doing, self._corner(width))])
        self.marker.fill([Line((("›", "shell" if is_shell else "accent bold"),))])
        bottom = self.completion.lines(width)
        if not bottom:
            bottom = [
                *under,
                *footer(view, width),
                *self._task_counts(width),
                *extension_widgets.statuses(display, width),
            ]
        self.below.fill([status.rule(width, role), *bottom])
        self.editor.placeholder = self.questions.placeholder or self._placeholder()

    def draw_under_screen(self, size: Size, screen: FullScreen, *, connected: bool) -> None:
        from inspan.frontends.tui.screens.panel import draw_keys

        flash = self.notices.flashing if connected else "The connection to the fleet is lost; reconnecting"
        self.above.fill([])
        self.marker.fill([])
        self.below.fill(draw_keys(screen, self.settings.keymap, self.notices.latest, flash, size.width))

    def draw_around_dialog(self, size: Size, dialog: Dialog) -> None:
        width, height = size
        heading = status.heading(dialog, width)
        self.above.fill([BLANK, *heading])
        self.marker.fill([Line((("›", "accent bold"),))] if dialog.field == "text" else [])
        lines = dialog.lines(width, max(3, min(height * 3 // 5, height - len(heading) - 4)))
        self.below.fill([*lines, status.rule(width, "accent", status.hints(dialog, self.settings.keymap))])

    def _corner(self, width: int) -> list[Span]:
        """The right end of the line above the editor: a flash, a command's usage, or how to scroll back down."""
        if flash := self.notices.flashing:
            return [(one_line(flash, width // 2), "accent")]
        if usage := self._command_usage():
            return [(one_line(usage, width // 2), "muted")]
        return status.hint(self.settings.keymap, "app.transcript.bottom", "↓") if self.viewport.top else []

    def _task_counts(self, width: int) -> list[Line]:
        counts = self.notices.task_counts
        key = status.hint(self.settings.keymap, "app.board", "shows them")
        return [fit([MARGIN, ("Tasks: ", "muted"), *counts], width - 1, key)] if counts else []

    def _command_usage(self) -> str:
        """What a command takes, once its name has been typed."""
        name, space, _ = self.editor.document[0].partition(" ")
        if not (name.startswith("/") and space):
            return ""
        command = available_commands(self.view.session.catalog).get(name[1:])
        return f"{name} {command.argument}" if command and command.argument else ""

    def _placeholder(self) -> str:
        if not self.view.session.state.run:
            return ""
        steer = self.settings.keymap.name("tui.input.submit")
        follow_up = self.settings.keymap.name("app.message.followUp")
        return f"{steer} steers · {follow_up} queues a follow-up"
