"""The palette and the list of keys. Both are read from the tables, so neither can fall behind."""

from inspan.frontends.tui.app import Inspan
from inspan.frontends.tui.commands import COMMANDS, perform
from inspan.frontends.tui.dialogs import CANCEL, Option, menu
from inspan.frontends.tui.keys import ACTIONS


async def palette(app: Inspan) -> None:
    keys = {action.does: app.keymap.name(name) for name, action in ACTIONS.items() if action.does}
    options = [Option(each.help, f"/{name}  {keys.pop(each.does, '')}", name) for name, each in COMMANDS.items()]
    options += [Option(each.help, keys[each.does], name) for name, each in ACTIONS.items() if each.does in keys]
    if not (chosen := await app.pick(menu("Commands", options))):
        return
    if not (command := COMMANDS.get(chosen.value)):
        perform(app, ACTIONS[chosen.value].does)
    elif command.argument and not command.argument.startswith("["):
        app.editor.take()
        app.editor.set(f"/{chosen.value} ")
    else:
        perform(app, command.does, *[""] * bool(command.argument))


async def hotkeys(app: Inspan) -> None:
    def explain(option: Option) -> None:
        picker.below = [[], [("In keybindings.json: ", "muted"), (option.value, "code")]]

    options = [Option(each.help, ", ".join(app.keymap.keys[name]), name) for name, each in ACTIONS.items()]
    picker = menu("Keys", options)
    picker.keys, picker.on_move = {CANCEL: "close"}, explain
    await app.ask(picker)
