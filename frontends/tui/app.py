"""The app: it connects the parts, lays out the widgets, and draws each frame."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.reactive import Reactive

from inspan.bus import VERSION
from inspan.bus.model.conversation import UserMessage
from inspan.bus.model.records import Answered, Fact, Notified
from inspan.common.errors import InspanError
from inspan.common.text import printable
from inspan.frontends.client.session import Session
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.transcript.blocks import Banner
from inspan.frontends.shared.view.labels import loaded_resources
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui import StartupStep
from inspan.frontends.tui.actions.command_handlers import Actions
from inspan.frontends.tui.dialogs.base import Dialog
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.dialogs.questions import Questions
from inspan.frontends.tui.input.completion import Completion
from inspan.frontends.tui.input.editor import Editor, TextField
from inspan.frontends.tui.input.keymap import KeyHistory, Keymap
from inspan.frontends.tui.key_router import KeyRouter
from inspan.frontends.tui.layout import status
from inspan.frontends.tui.layout.editor_area import EditorArea
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import Preferences, UiSettings, read_preferences
from inspan.frontends.tui.render.theme import Theme
from inspan.frontends.tui.render.theme_manager import ThemeManager
from inspan.frontends.tui.screens.base import FullScreen, ScreenStack
from inspan.frontends.tui.terminal.control import Terminal
from inspan.frontends.tui.terminal.driver import BackgroundColour, TerminalApp
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler
from inspan.frontends.tui.terminal.notifier import Notifier
from inspan.frontends.tui.transcript.viewport import Viewport
from inspan.frontends.tui.transcript.widget import DOUBLE_CLICK_SECONDS, TranscriptView

if TYPE_CHECKING:
    from inspan.frontends.tui.screens.panel import ScreenPanel

_FOLLOW_TASKS_AFTER_SECONDS = 1  # so that the launch does not wait for it
_WHEEL = (events.MouseScrollUp, events.MouseScrollDown)
_READ_AHEAD = 20  # blocks above the view


class Inspan(TerminalApp, inherit_bindings=False):
    """The terminal UI. No other part holds the app: each is given the parts that it needs here."""

    ENABLE_COMMAND_PALETTE = ALLOW_SELECT = False
    CLICK_CHAIN_TIME_THRESHOLD = DOUBLE_CLICK_SECONDS
    CSS = """
    Screen { overflow: hidden; }
    #transcript, #screen { height: 1fr; }
    #above, #below, #marker { height: 0; }
    #marker { width: 2; }
    Horizontal { height: auto; }
    #editor, #query { height: auto; max-height: 35vh; padding: 0; scrollbar-size: 0 0; }
    #editor .text-area--placeholder, #query .text-area--placeholder { text-style: dim; }
    """
    theme = Reactive("ansi-dark")  # setting it later would have every style parsed and applied a second time

    def __init__(
        self,
        session: Session,
        keymap: Keymap,
        preferences: Preferences,
        unsent: list[UserMessage],
        first: StartupStep | None,
        theme: str | None = None,
    ) -> None:
        """What is in `unsent` is sent once there is a model. `theme` goes before that of the settings."""
        super().__init__()
        self._unsent = unsent
        self._first = first
        self._connected = True
        self._screen_panel: ScreenPanel | None = None  # made on first use

        self.settings = UiSettings(keymap, preferences, self._apply_settings)
        self.session_view = SessionView(session, "tui", self, self._banner)
        self.background = BackgroundWork(lambda task: self.call_next(self._collect, task))
        self.frames = FrameScheduler(lambda: self.call_next(self._draw))
        self.terminal = Terminal(self)
        self.key_history = KeyHistory()
        self.notifier = Notifier(self.terminal, self.settings, self.key_history)
        self.viewport = Viewport(self.session_view.timeline)
        self.notices = Notices(self.session_view, self.viewport, self.frames)
        self.transcript = TranscriptView(self.viewport, self.frames.now, self._copy_selection)
        self.editor = Editor(lambda: self.session_view.timeline.prompts, self._read_earlier_prompts)
        self.completion = Completion(self.editor, self.session_view, self.background)
        self.dialogs = DialogManager(self._show_dialog)
        self.dialog_field = TextField("query")
        self.screens = ScreenStack(self._show_screen)
        self.themes = ThemeManager(
            view=self.session_view,
            settings=self.settings,
            notices=self.notices,
            paint=self._paint,
            truecolor=self.console.color_system == "truecolor",
            from_flag=theme,
        )
        self.questions = Questions(
            view=self.session_view,
            settings=self.settings,
            editor=self.editor,
            completion=self.completion,
            frames=self.frames,
            notices=self.notices,
            notifier=self.notifier,
            background=self.background,
            is_covered=lambda: bool(self.dialogs.current or self.screens.current) or self.terminal.runs_program,
        )
        self.editor_area = EditorArea(
            view=self.session_view,
            settings=self.settings,
            editor=self.editor,
            completion=self.completion,
            questions=self.questions,
            notices=self.notices,
            viewport=self.viewport,
        )
        self.input_row = Horizontal(self.editor_area.marker, self.editor, self.dialog_field)
        self.actions = Actions(
            view=self.session_view,
            ui_settings=self.settings,
            themes=self.themes,
            terminal=self.terminal,
            key_history=self.key_history,
            notifier=self.notifier,
            notices=self.notices,
            dialogs=self.dialogs,
            screens=self.screens,
            questions=self.questions,
            editor=self.editor,
            transcript=self.transcript,
            frames=self.frames,
            background=self.background,
        )
        self.key_router = KeyRouter(
            view=self.session_view,
            settings=self.settings,
            dialogs=self.dialogs,
            dialog_field=self.dialog_field,
            screens=self.screens,
            questions=self.questions,
            editor=self.editor,
            completion=self.completion,
            background=self.background,
            runner=self.actions,
            paste_into_editor=self._insert_paste,
        )

    # Textual's events

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self.editor_area.above, self.input_row, self.editor_area.below)

    def on_mount(self) -> None:
        self._show_dialog(None)
        self._apply_settings()
        self.app_resume_signal.subscribe(self, self._repaint)
        self.set_interval(0.5, self._watch_connection)
        self.set_timer(_FOLLOW_TASKS_AFTER_SECONDS, self._follow_tasks)
        self.background.spawn(self._start())
        if not self.is_headless:
            self.terminal.exit_on_signals()

    def on_unmount(self) -> None:
        self.background.cancel_all()

    def on_background_colour(self, message: BackgroundColour) -> None:
        self.themes.background = message.colour
        self.themes.apply()

    def on_app_focus(self) -> None:
        self.background.spawn(self.session_view.refresh_workspace())  # someone may have changed the git branch

    async def on_event(self, event: events.Event) -> None:
        """Routes keys and pastes at once. Passed from widget to widget, a later one could overtake."""
        if isinstance(event, events.Key):
            self.key_history.record(event.key)
            self.transcript.deselect()
            self.notices.latest = None
            self.key_router.press(event)
        elif isinstance(event, events.Paste):
            self.key_router.paste(event.text)
        elif isinstance(event, (*_WHEEL, events.MouseDown)) and (screen := self.screens.current):
            self._point_at(screen, event)
        elif isinstance(event, _WHEEL) and event.screen_y >= self.transcript.size.height:
            if under := self.dialogs.current or self.questions.picker:
                under.scroll(1 if isinstance(event, events.MouseScrollDown) else -1)
        else:
            await super().on_event(event)
            return
        self.app_focus = True
        self.frames.now()
        await asyncio.sleep(0)  # what the key began takes its first step before the next key

    def _point_at(self, screen: FullScreen, event: events.MouseEvent) -> None:
        if not isinstance(event, events.MouseDown):
            (self.dialogs.current or screen).scroll(1 if isinstance(event, events.MouseScrollDown) else -1)
        elif not self.dialogs.current:
            screen.click(event.screen_x, event.screen_y)

    # The session's events: the app is its view's `ViewListener`

    def redraw_soon(self) -> None:
        self.frames.soon()

    def redraw_stream(self) -> None:
        self.frames.paced()

    def spawn(self, work: Awaitable[object]) -> object:
        return self.background.spawn(work)

    def alert(self, text: str) -> None:
        self.notifier.alert(text)

    def fail(self, error: InspanError) -> None:
        self.exit(error)

    def catalog_changed(self) -> None:
        catalog = self.session_view.session.catalog
        if (banner := self.session_view.timeline.banner) and not self.settings.preferences.quiet_startup:
            banner.loaded = loaded_resources(catalog, self.session_view.session.state.config.cwd)
            banner.revision += 1
        with self.notices.reporting():
            agent_dir = self.session_view.connection.agent_dir
            for mistake in self.settings.new_mistakes(agent_dir, catalog.project_settings):
                self.notices.warn(mistake)
            preferences = read_preferences(agent_dir, catalog.project_settings)
            if preferences != self.settings.preferences:
                self.settings.apply(preferences)
        self.themes.apply_or_warn()
        self.actions.trust.ask_if_undecided()

    def fact_logged(self, fact: Fact) -> None:
        if isinstance(fact, Answered):
            self.questions.note_answer(fact)
        elif isinstance(fact, Notified) and fact.level == "draft":
            self.editor.suggest(fact.message)

    # Drawing

    def scrollback(self) -> str:
        """The conversation, to be printed once the app has ended."""
        from inspan.frontends.tui.transcript.scrollback import scrollback

        return scrollback(self.viewport, self.session_view.session.id, self.themes.for_scrollback, self.console)

    def _draw(self) -> None:
        view = self.session_view
        if self.viewport.timeline is not view.timeline:
            self.viewport.timeline = view.timeline
            self.viewport.top = None
            self.transcript.deselect()
        self.questions.follow()
        self.viewport.question = self.questions.current.message if self.questions.current else None
        screen = self.screens.current
        if screen and self._screen_panel:
            self._screen_panel.draw(screen)
        else:
            self.frames.note_scroll(self.transcript.update())
            self._read_ahead()
        if dialog := self.dialogs.current:
            self.editor_area.draw_around_dialog(self.size, dialog)
        elif screen:
            self.editor_area.draw_under_screen(self.size, screen, connected=self._connected)
        else:
            self.editor_area.draw_around_editor(self.size, connected=self._connected)
        self.terminal.set_title(status.window_title(view))
        self._schedule_next_frame()

    def _read_ahead(self) -> None:
        """Reads another page of history when the view comes near the start of what has been read."""
        view = self.session_view
        if not self.transcript.size:
            return
        start = view.timeline.indexes.start
        first_in_view = self.transcript.rows[0].position.block if self.transcript.rows else start
        if view.timeline.earlier and not view.is_paging and first_in_view - start < _READ_AHEAD:
            self.background.spawn(view.read_earlier())

    def _schedule_next_frame(self) -> None:
        """Asks for a frame for what changes with time alone: the spinner, timers, ages and a flash."""
        state = self.session_view.session.state
        if (state.busy and not state.questions) or not self._connected:
            self.frames.paced(status.SPIN_MS / 1000)
        if state.questions or self.screens.current:
            self.frames.at(time.monotonic() + 1)
        if self.notices.flash_until > time.monotonic():
            self.frames.at(self.notices.flash_until)

    def _repaint(self, _: object) -> None:
        """Draws everything again after another program has had the terminal."""
        self.terminal.title = ""
        self.screen.refresh(layout=True)
        self.frames.now()

    def _paint(self, theme: Theme) -> None:
        area = self.editor_area
        for part in (self.transcript, area.above, area.marker, area.below, self.editor, self.dialog_field):
            part.apply_theme(theme)
        if self._screen_panel:
            self._screen_panel.apply_theme(theme)
        for widget in (self.input_row, self.editor, self.dialog_field):
            widget.styles.background = theme.background or "ansi_default"
            widget.styles.color = theme.foreground or "ansi_default"
        self.frames.now()

    def _show_dialog(self, dialog: Dialog | None) -> None:
        if not self.is_running:
            return
        field = self.dialog_field
        self.completion.close()
        self.editor.display = not (dialog or self.screens.current)
        field.display = bool(dialog and dialog.field == "text")
        field.load_text("")
        if dialog:
            field.placeholder = dialog.placeholder
            field.put(printable(dialog.text))
            if search := dialog.typed(field.text):
                self.background.spawn(search)
        self.screen.set_focus(field if dialog else self.editor, scroll_visible=False)
        self.frames.now()

    def _show_screen(self) -> None:
        """Puts the current full screen in place of the transcript and the editor, or brings those back."""
        if not self.is_running:
            return
        if not self._screen_panel:
            from inspan.frontends.tui.screens.panel import ScreenPanel

            self._screen_panel = ScreenPanel(self.frames.now)
            self.mount(self._screen_panel, before=self.transcript)
            self.themes.apply()
        is_open = bool(self.screens.current)
        self._screen_panel.display = is_open
        self.transcript.display = not is_open
        if not self.dialogs.current:
            self._show_dialog(None)
        self.frames.now()

    def _banner(self, session: Session) -> Banner | None:
        quiet = self.settings.preferences.quiet_startup
        if quiet is True:
            return None
        keys = {"app.palette": "palette", "app.board": "tasks", "app.exit": "quit"}
        named = ((self.settings.keymap.name(action), what) for action, what in keys.items())
        hints = (("/", "commands"), ("@", "files"), ("!", "shell"), *named)
        return Banner(VERSION, hints, {} if quiet else loaded_resources(session.catalog, session.state.config.cwd))

    # What the parts call back

    async def _start(self) -> None:
        try:
            await self.session_view.show(self.session_view.session)
        except InspanError as error:
            self.fail(error)
        else:
            await self.actions.lifecycle.start(self._first, self._unsent)

    def _apply_settings(self) -> None:
        self.viewport.thinking_unfolded = not self.settings.preferences.hide_thinking_block
        self.viewport.expand_key = self.settings.keymap.name("app.tools.expand")
        self.themes.apply()

    def _follow_tasks(self) -> None:
        self.actions.task_alerts.follow()

    def _read_earlier_prompts(self) -> None:
        self.background.spawn(self.actions.prompt.recall_earlier())

    def _copy_selection(self, text: str) -> None:
        self.actions.clipboard.copy(text)

    def _insert_paste(self, text: str) -> None:
        self.actions.clipboard.insert_paste(text)

    def _collect(self, task: asyncio.Future[object]) -> None:
        """Reports how a task ended. This runs as a message, so that a bug in the task ends the app properly."""
        with self.notices.reporting(), suppress(asyncio.CancelledError):
            task.result()
        self.frames.soon()

    def _watch_connection(self) -> None:
        if self._connected != self.session_view.connection.is_up:
            self._connected = not self._connected
            self.notices.flash("Connected again" if self._connected else "")
