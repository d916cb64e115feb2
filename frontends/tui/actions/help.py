"""The palette and the list of keys. Both are read from the tables, so neither can fall behind."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from inspan.frontends.shared.slash_commands import available_commands, is_built_in
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.actions import ActionRunner
from inspan.frontends.tui.dialogs.base import CANCEL, Option, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.input.keymap import ACTIONS
from inspan.frontends.tui.preferences import UiSettings


@dataclass(kw_only=True)
class HelpActions:
    """`/help` and `/hotkeys`."""

    view: SessionView
    settings: UiSettings
    dialogs: DialogManager
    editor: Editor
    runner: ActionRunner

    async def palette(self) -> None:
        """Offers every slash command, then the extensions' shortcuts, then the actions that only keys have."""
        keymap = self.settings.keymap
        command_keys = {action.command: keymap.name(name) for name, action in ACTIONS.items() if action.command}
        choices: dict[Option, Callable[[], None]] = {}
        for name, command in available_commands(self.view.session.catalog).items():
            option = Option(command.help, f"/{name}  {command_keys.get(name, '')}", name)
            runs_at_once = is_built_in(name, self.view.session.catalog) and not command.needs_argument
            choices[option] = partial(self.runner.run_command if runs_at_once else self._start_typing, name)
        for key, option in self._shortcuts().items():
            choices[option] = partial(self.runner.run_shortcut, key)
        for name, action in ACTIONS.items():
            if self.runner.handles_key_action(name) and not action.command:
                choices[Option(action.help, keymap.name(name), name)] = partial(self.runner.run_key_action, name)
        if chosen := await self.dialogs.pick(option_picker("Commands", list(choices))):
            choices[chosen]()

    async def hotkeys(self) -> None:
        def explain(option: Option) -> None:
            origin = "In keybindings.json: " if option.value else "An extension's"
            picker.below = [[], [(origin, "muted"), (option.value, "code")]]

        keys = self.settings.keymap.keys
        options = [Option(each.help, ", ".join(keys[name]), name) for name, each in ACTIONS.items()]
        picker = option_picker("Keys", [*self._shortcuts().values(), *options])
        picker.keys = {CANCEL: "close"}
        picker.on_move = explain
        await self.dialogs.ask(picker)

    def _start_typing(self, command: str) -> None:
        self.editor.take()
        self.editor.set(f"/{command} ")

    def _shortcuts(self) -> dict[str, Option]:
        shortcuts = self.view.session.catalog.shortcuts
        return {each.key: Option(each.description or each.key, each.key) for each in shortcuts}
