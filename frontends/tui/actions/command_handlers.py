"""Which method each slash command and key calls. A feature's module is imported when it is first used."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.dialogs.questions import Questions
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.input.keymap import ACTIONS, KeyHistory
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.render.theme_manager import ThemeManager
from inspan.frontends.tui.screens.base import ScreenStack
from inspan.frontends.tui.terminal.control import Terminal
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler
from inspan.frontends.tui.terminal.notifier import Notifier
from inspan.frontends.tui.transcript.widget import TranscriptView

if TYPE_CHECKING:
    from inspan.frontends.tui.actions.board import BoardActions
    from inspan.frontends.tui.actions.clipboard import ClipboardActions
    from inspan.frontends.tui.actions.fleet import FleetActions
    from inspan.frontends.tui.actions.help import HelpActions
    from inspan.frontends.tui.actions.lifecycle import LifecycleActions
    from inspan.frontends.tui.actions.login import LoginActions
    from inspan.frontends.tui.actions.models import ModelActions
    from inspan.frontends.tui.actions.modes import ModeActions
    from inspan.frontends.tui.actions.prompt import PromptActions
    from inspan.frontends.tui.actions.rewind import RewindActions
    from inspan.frontends.tui.actions.scroll import ScrollActions
    from inspan.frontends.tui.actions.search import SearchActions
    from inspan.frontends.tui.actions.sessions import SessionActions
    from inspan.frontends.tui.actions.settings import SettingsActions
    from inspan.frontends.tui.actions.task_alerts import TaskAlerts
    from inspan.frontends.tui.actions.task_commands import TaskCommands
    from inspan.frontends.tui.actions.tree import TreeActions
    from inspan.frontends.tui.actions.trust import TrustActions

# One for each of `shared.slash_commands.COMMANDS`. It is also given the text after the command's name.
COMMAND_HANDLERS: dict[str, Callable[["Actions", str], object]] = {
    "model": lambda actions, text: actions.models.set_model(text),
    "scoped-models": lambda actions, _: actions.models.choose_scope(),
    "thinking": lambda actions, text: actions.models.set_thinking(text),
    "new": lambda actions, _: actions.sessions.new(),
    "clear": lambda actions, _: actions.sessions.new(),
    "resume": lambda actions, text: actions.sessions.resume(text),
    "tree": lambda actions, _: actions.tree.show(),
    "rewind": lambda actions, text: actions.rewind.rewind(text),
    "fork": lambda actions, _: actions.tree.fork(),
    "clone": lambda actions, _: actions.sessions.clone(),
    "name": lambda actions, text: actions.sessions.set_name(text),
    "session": lambda actions, _: actions.sessions.describe(),
    "context": lambda actions, _: actions.sessions.show_context(),
    "cost": lambda actions, _: actions.sessions.show_cost(),
    "status": lambda actions, _: actions.sessions.show_status(),
    "init": lambda actions, text: actions.prompt.write_instructions(text),
    "compact": lambda actions, text: actions.prompt.compact(text),
    "continue": lambda actions, _: actions.prompt.continue_run(),
    "board": lambda actions, _: actions.board.show_board(),
    "task": lambda actions, text: actions.task_commands.start_from_editor(text),
    "diff": lambda actions, _: actions.board.reviews.show_diff(),
    "fleet": lambda actions, _: actions.fleet.show(),
    "children": lambda actions, _: actions.fleet.show_children(),
    "parent": lambda actions, _: actions.sessions.go_to_parent(),
    "search": lambda actions, text: actions.search.search(text),
    "copy": lambda actions, _: actions.clipboard.copy_answer(),
    "image": lambda actions, text: actions.clipboard.attach_image(text),
    "export": lambda actions, text: actions.sessions.export(text),
    "import": lambda actions, text: actions.sessions.import_file(text),
    "settings": lambda actions, _: actions.settings.edit(),
    "theme": lambda actions, _: actions.settings.choose_theme(),
    "login": lambda actions, text: actions.login.login(text),
    "logout": lambda actions, _: actions.login.logout(),
    "reload": lambda actions, _: actions.settings.reload(),
    "trust": lambda actions, _: actions.trust.ask(),
    "hotkeys": lambda actions, _: actions.help.hotkeys(),
    "help": lambda actions, _: actions.help.palette(),
    "quit": lambda actions, _: actions.lifecycle.quit(),
}
# For those of `input.keymap.ACTIONS` that are no slash command, and that no dialog or editor handles.
KEY_HANDLERS: dict[str, Callable[["Actions"], object]] = {
    "tui.input.submit": lambda actions: actions.prompt.steer(),
    "app.message.followUp": lambda actions: actions.prompt.follow_up(),
    "app.message.dequeue": lambda actions: actions.prompt.dequeue(),
    "app.interrupt": lambda actions: actions.prompt.interrupt(),
    "app.clear": lambda actions: actions.prompt.clear(),
    "app.suspend": lambda actions: actions.terminal.suspend(),
    "app.model.cycleForward": lambda actions: actions.models.cycle_model(1),
    "app.model.cycleBackward": lambda actions: actions.models.cycle_model(-1),
    "app.mode.cycle": lambda actions: actions.modes.cycle(),
    "app.thinking.cycle": lambda actions: actions.models.cycle_thinking(),
    "app.thinking.toggle": lambda actions: actions.scroll.fold_thinking(),
    "app.tools.expand": lambda actions: actions.scroll.fold_tools(),
    "app.editor.external": lambda actions: actions.prompt.edit_externally(),
    "app.clipboard.pasteImage": lambda actions: actions.clipboard.paste(),
    "app.transcript.pageUp": lambda actions: actions.scroll.page_up(),
    "app.transcript.pageDown": lambda actions: actions.scroll.page_down(),
    "app.transcript.top": lambda actions: actions.scroll.to_start(),
    "app.transcript.bottom": lambda actions: actions.scroll.to_end(),
    "app.transcript.previousPrompt": lambda actions: actions.scroll.previous_prompt(),
    "app.transcript.nextPrompt": lambda actions: actions.scroll.next_prompt(),
}


@dataclass(kw_only=True)
class Actions:
    """The app's `ActionRunner`. It makes each feature's actions on first use, from the parts that they need."""

    view: SessionView
    ui_settings: UiSettings
    themes: ThemeManager
    terminal: Terminal
    key_history: KeyHistory
    notifier: Notifier
    notices: Notices
    dialogs: DialogManager
    screens: ScreenStack
    questions: Questions
    editor: Editor
    transcript: TranscriptView
    frames: FrameScheduler
    background: BackgroundWork

    def run_command(self, name: str, argument: str = "") -> None:
        self.run(lambda: COMMAND_HANDLERS[name](self, argument))

    def handles_key_action(self, action: str) -> bool:
        return action in KEY_HANDLERS or bool(ACTIONS[action].command)

    def run_key_action(self, action: str) -> None:
        if command := ACTIONS[action].command:
            self.run_command(command)
        else:
            self.run(lambda: KEY_HANDLERS[action](self))

    def run_shortcut(self, key: str) -> None:
        self.background.spawn(self.prompt.invoke_shortcut(key))

    def run(self, handler: Callable[[], object]) -> None:
        """Calls a handler and reports its error. One that has to wait goes on beside the keys."""
        with self.notices.reporting():
            result = handler()
            if isinstance(result, Awaitable):
                self.background.spawn(result)

    @cached_property
    def prompt(self) -> "PromptActions":
        from inspan.frontends.tui.actions.prompt import PromptActions

        return PromptActions(
            view=self.view,
            settings=self.ui_settings,
            terminal=self.terminal,
            key_history=self.key_history,
            notices=self.notices,
            editor=self.editor,
            viewport=self.transcript.viewport,
            background=self.background,
            runner=self,
        )

    @cached_property
    def lifecycle(self) -> "LifecycleActions":
        from inspan.frontends.tui.actions.lifecycle import LifecycleActions

        return LifecycleActions(
            view=self.view,
            terminal=self.terminal,
            notices=self.notices,
            dialogs=self.dialogs,
            editor=self.editor,
            background=self.background,
            runner=self,
            trust=self.trust,
            load_login=lambda: self.login,
            load_sessions=lambda: self.sessions,
        )

    @cached_property
    def trust(self) -> "TrustActions":
        from inspan.frontends.tui.actions.trust import TrustActions

        return TrustActions(view=self.view, notices=self.notices, questions=self.questions, background=self.background)

    @cached_property
    def scroll(self) -> "ScrollActions":
        from inspan.frontends.tui.actions.scroll import ScrollActions

        return ScrollActions(view=self.view, notices=self.notices, viewport=self.transcript.viewport)

    @cached_property
    def search(self) -> "SearchActions":
        from inspan.frontends.tui.actions.search import SearchActions

        return SearchActions(
            view=self.view,
            dialogs=self.dialogs,
            transcript=self.transcript,
            frames=self.frames,
            background=self.background,
        )

    @cached_property
    def clipboard(self) -> "ClipboardActions":
        from inspan.frontends.tui.actions.clipboard import ClipboardActions

        return ClipboardActions(
            view=self.view, terminal=self.terminal, notices=self.notices, editor=self.editor, background=self.background
        )

    @cached_property
    def models(self) -> "ModelActions":
        from inspan.frontends.tui.actions.models import ModelActions

        return ModelActions(view=self.view, settings=self.ui_settings, notices=self.notices, dialogs=self.dialogs)

    @cached_property
    def login(self) -> "LoginActions":
        from inspan.frontends.tui.actions.login import LoginActions

        return LoginActions(
            view=self.view,
            terminal=self.terminal,
            notices=self.notices,
            dialogs=self.dialogs,
            model_actions=self.models,
        )

    @cached_property
    def modes(self) -> "ModeActions":
        from inspan.frontends.tui.actions.modes import ModeActions

        return ModeActions(view=self.view, notices=self.notices)

    @cached_property
    def sessions(self) -> "SessionActions":
        from inspan.frontends.tui.actions.sessions import SessionActions

        return SessionActions(view=self.view, notices=self.notices, dialogs=self.dialogs)

    @cached_property
    def tree(self) -> "TreeActions":
        from inspan.frontends.tui.actions.tree import TreeActions

        return TreeActions(
            view=self.view,
            settings=self.ui_settings,
            notices=self.notices,
            dialogs=self.dialogs,
            editor=self.editor,
            session_actions=self.sessions,
            rewind_actions=self.rewind,
        )

    @cached_property
    def rewind(self) -> "RewindActions":
        from inspan.frontends.tui.actions.rewind import RewindActions

        return RewindActions(view=self.view, dialogs=self.dialogs, editor=self.editor)

    @cached_property
    def task_alerts(self) -> "TaskAlerts":
        from inspan.frontends.tui.actions.task_alerts import TaskAlerts

        return TaskAlerts(
            view=self.view,
            notifier=self.notifier,
            notices=self.notices,
            screens=self.screens,
            frames=self.frames,
            background=self.background,
        )

    @cached_property
    def task_commands(self) -> "TaskCommands":
        from inspan.frontends.tui.actions.task_commands import TaskCommands

        return TaskCommands(
            view=self.view,
            settings=self.ui_settings,
            notices=self.notices,
            dialogs=self.dialogs,
            editor=self.editor,
            monitor=self.task_alerts.follow(),
        )

    @cached_property
    def board(self) -> "BoardActions":
        from inspan.frontends.tui.actions.board import BoardActions

        return BoardActions(
            view=self.view,
            settings=self.ui_settings,
            notices=self.notices,
            dialogs=self.dialogs,
            screens=self.screens,
            frames=self.frames,
            background=self.background,
            runner=self,
            monitor=self.task_alerts.follow(),
            commands=self.task_commands,
            session_actions=self.sessions,
        )

    @cached_property
    def fleet(self) -> "FleetActions":
        from inspan.frontends.tui.actions.fleet import FleetActions

        return FleetActions(
            view=self.view,
            dialogs=self.dialogs,
            frames=self.frames,
            background=self.background,
            session_actions=self.sessions,
        )

    @cached_property
    def settings(self) -> "SettingsActions":
        from inspan.frontends.tui.actions.settings import SettingsActions

        return SettingsActions(
            view=self.view,
            settings=self.ui_settings,
            themes=self.themes,
            notices=self.notices,
            dialogs=self.dialogs,
            background=self.background,
        )

    @cached_property
    def help(self) -> "HelpActions":
        from inspan.frontends.tui.actions.help import HelpActions

        return HelpActions(
            view=self.view, settings=self.ui_settings, dialogs=self.dialogs, editor=self.editor, runner=self
        )
