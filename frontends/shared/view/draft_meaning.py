"""What a draft means when it is sent: a slash command, a `!` command, or a message."""

import re
from typing import NamedTuple

from inspan.bus.messages.commands import RunUserCommand, Submit
from inspan.bus.messages.session_ui import SessionCatalog
from inspan.bus.model.conversation import Image
from inspan.bus.model.inputs import Lane
from inspan.common.errors import InspanError
from inspan.frontends.client.session import user_message
from inspan.frontends.shared.slash_commands import COMMANDS, available_commands, is_built_in
from inspan.runtime.templates import split_command

_COMMAND = re.compile(r"/([\w:-]+)(?:\s+(.*))?", re.DOTALL)


class BuiltInCommand(NamedTuple):
    """A slash command that the frontend itself runs."""

    name: str
    argument: str


def read_draft(
    text: str, images: tuple[Image, ...], catalog: SessionCatalog, lane: Lane, *, first_typed: str, detach: bool
) -> BuiltInCommand | RunUserCommand | Submit | None:
    """What to do with a draft, or None if it is empty. Raises InspanError for an unknown command.

    `text` is stripped. It is a command only if its `/` or `!` is also `first_typed`, with no space or paste before it.
    """
    if _is_session_command(text, catalog):
        if first_typed != "/":
            text = f" {text}"  # without the space, the session would take it for a command
    elif first_typed == "/" and (command := _COMMAND.fullmatch(text)):
        if command[1].lower() not in COMMANDS:
            raise InspanError(f"There is no /{command[1]}; /help lists the commands. To send it, put a space first.")
        return BuiltInCommand(command[1].lower(), command[2] or "")
    excluded = text.startswith("!!")
    shell_command = text.removeprefix("!!" if excluded else "!").strip()
    if first_typed == "!" and shell_command:
        return RunUserCommand(shell_command, excluded=excluded)
    return Submit(user_message(text, images), lane, detach=detach) if text.strip("!").strip() or images else None


def _is_session_command(text: str, catalog: SessionCatalog) -> bool:
    """Whether the text starts with a skill, template or extension command, which the session itself runs."""
    slash = split_command(text)
    return bool(slash and not is_built_in(slash[0], catalog) and slash[0] in available_commands(catalog))
