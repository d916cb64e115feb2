"""The suggestions for the word before the cursor: `/commands`, their arguments, and the paths of `@files`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from inspan.common.fuzzy import best_first
from inspan.frontends.shared.slash_commands import SlashCommand
from inspan.frontends.shared.view.session_view import SessionView

COMMAND = re.compile(r"/[^\s/]*")
ARGUMENT = re.compile(r"/([^\s/]+) (\S*)")
MENTION = re.compile(r'(?<!\S)@(?:"[^"]*|\S*)\Z')


class Suggestion(NamedTuple):
    """One row of the completion list."""

    text: str  # replaces the word
    label: str
    help: str = ""


def suggest_commands(word: str, commands: Mapping[str, SlashCommand]) -> list[Suggestion]:
    names = best_first(word.removeprefix("/"), commands)
    return [Suggestion(f"/{name} ", f"/{name} {commands[name].argument}", commands[name].help) for name in names]


def suggest_arguments(word: str, choices: list[str]) -> list[Suggestion]:
    return [Suggestion(f"{choice} ", choice) for choice in best_first(word, choices)]


async def suggest_paths(view: SessionView, word: str) -> list[Suggestion]:
    """The paths that complete a word. After an `@` they may be anywhere in the project."""
    is_mention = word.startswith("@")
    paths = await view.complete(word.removeprefix("@").removeprefix('"'), fuzzy=is_mention)
    return [_path(path, "@" if is_mention else "") for path in paths]


def _path(path: str, prefix: str) -> Suggestion:
    """The suggestion for a path. A folder's is left open, to go on into it."""
    quote = '"' * (" " in path)
    return Suggestion(prefix + quote + path + ("" if path.endswith("/") else f"{quote} "), path)
