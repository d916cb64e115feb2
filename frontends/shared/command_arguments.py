"""What may follow a slash command's name, for completion."""

import re

from inspan.bus.messages.gateway import ListModels, ListProviders
from inspan.frontends.shared.slash_commands import available_commands, is_built_in
from inspan.frontends.shared.view.session_view import SessionView

_ALTERNATIVES = re.compile(r"[\[<]?([\w-]+(?: ?\| ?[\w-]+)+)[\]>]?")


async def argument_choices(view: SessionView, name: str) -> list[str]:
    """The values that a command's argument can have. Any command gets them from a hint such as `[on|off]`."""
    catalog = view.session.catalog
    connection = view.connection
    match name if is_built_in(name, catalog) else None:
        case "model":
            return [str(model.ref) for model in await connection.coordinator.ask(ListModels(connection.caller))]
        case "login":
            return [provider.id for provider in await connection.coordinator.ask(ListProviders(connection.caller))]
        case "thinking":
            return list(view.model.thinking_levels) if view.model and view.model.reasoning else []
        case "rewind":
            return ["undo"]
    command = available_commands(catalog).get(name)
    listed = _ALTERNATIVES.match(command.argument) if command else None
    return [word.strip() for word in listed[1].split("|")] if listed else []
