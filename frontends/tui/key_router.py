"""Where a key goes: to an open dialog or full screen, else to a question, a shortcut, the editor or an action."""

from collections.abc import Callable
from dataclasses import dataclass

from textual import events

from inspan.common.text import printable
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.actions import ActionRunner
from inspan.frontends.tui.dialogs.base import CANCEL, CONFIRM, Dialog
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.dialogs.questions import Questions
from inspan.frontends.tui.input.completion import Completion
from inspan.frontends.tui.input.editor import Editor, TextField
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.screens.base import FullScreen, ScreenStack

_LONGEST_ANSWER = 20_000
_LEAVE_SCREEN = ("app.screen.close", "app.board")


@dataclass(kw_only=True)
class KeyRouter:
    """Hands each key and paste to the one part of the app that it is meant for."""

    view: SessionView
    settings: UiSettings
    dialogs: DialogManager
    dialog_field: TextField
    screens: ScreenStack
    questions: Questions
    editor: Editor
    completion: Completion
    background: BackgroundWork
    runner: ActionRunner
    paste_into_editor: Callable[[str], None]

    def press(self, event: events.Key) -> None:
        keymap = self.settings.keymap
        actions = keymap.actions(event.key)
        modified = any(f"{modifier}+" in event.key for modifier in ("alt", "ctrl", "super"))
        text = (event.character or "") if event.is_printable and not modified else ""
        if dialog := self.dialogs.current:
            if not (self._break_line(dialog, actions) or any(map(dialog.act, actions))):
                self._edit_answer(dialog, actions, text)
        elif screen := self.screens.current:
            self._press_on_screen(screen, actions)
        elif self.questions.press(actions):
            return
        elif shortcut := keymap.shortcut(event.key, self.view.session.catalog.shortcuts):
            self.runner.run_shortcut(shortcut.key)
        elif not any(map(self._act, actions)) and text:
            self.editor.put(text)
            self.completion.follow()

    def paste(self, text: str) -> None:
        dialog = self.dialogs.current
        if dialog and dialog.attachments:
            self._edit_answer(dialog, [], dialog.attachments.pasted(text))
        elif dialog:
            line = " ".join(printable(text.replace("\r", " ")).split())
            self._edit_answer(dialog, [], line[:_LONGEST_ANSWER])
        elif not self.screens.current:
            self.completion.close()
            self.paste_into_editor(text)

    def _press_on_screen(self, screen: FullScreen, actions: list[str]) -> None:
        commands = {action: command for line in screen.commands() for action, command in line.items()}
        for action in actions:
            if screen.act(action):
                return
            if command := commands.get(CANCEL if action in _LEAVE_SCREEN else action):
                self.runner.run(command.run)
                return
        if "app.suspend" in actions:
            self.runner.run_key_action("app.suspend")

    def _break_line(self, dialog: Dialog, actions: list[str]) -> bool:
        """Starts a new line in a dialog that takes several, if that is what the key is for."""
        continues = CONFIRM in actions and self.dialog_field.before_cursor.endswith("\\")
        if not dialog.attachments or not (continues or "tui.input.newLine" in actions):
            return False
        self.dialog_field.put("\n", int(continues))
        self._edit_answer(dialog, [], "")
        return True

    def _edit_answer(self, dialog: Dialog, actions: list[str], text: str) -> None:
        field = self.dialog_field
        if dialog.field != "none" and not any(map(field.act, actions)) and text:
            field.put(text)
        if field.text != dialog.text and (search := dialog.typed(field.text)):
            self.background.spawn(search)

    def _act(self, action: str) -> bool:
        """Offers an action to the completion list, the editor and the handlers, and says whether one took it."""
        before = self.editor.text
        if self.completion.act(action):
            return True
        if self.editor.act(action):
            if len(self.editor.text) == len(before) - 1:  # a typo is being corrected
                self.completion.follow()
            else:
                self.completion.close()
            return True
        if not self.runner.handles_key_action(action) or (action == "app.exit" and before):
            return False
        self.completion.close()
        self.runner.run_key_action(action)
        return True
