"""What is typed to start a task: a few options, as on the command line, and then the prompt."""

import re
import shlex
from typing import NamedTuple

from msgspec.structs import replace

from inspan.bus.messages.commands import ModelSelector, PlacementOptions
from inspan.bus.model.conversation import Image
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import user_message
from inspan.frontends.client.tasks.starting import TaskOptions, start_best_of, start_task

OPTIONS_HINT = '--check "COMMAND", --best-of N, --model NAME[,NAME], --name NAME or --on LABEL'
_SHELL_WORD = r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s"'\\])+"""
_OPTION = re.compile(rf"--([a-z][a-z-]*)(?:(?:=|\s+)({_SHELL_WORD}))?(?:\s+|=|\Z)")
_NAMES = ("check", "best-of", "model", "name", "on")


class NewTask(NamedTuple):
    """A request for a task, or for several on one prompt."""

    prompt: str
    check: str | None = None
    best_of: int | None = None
    models: tuple[str, ...] = ()
    name: str | None = None
    on: str | None = None


def parse_new_task(typed: str) -> NewTask:
    """Reads the options at the start. The prompt after them, or after `--`, is taken as it is."""
    given: dict[str, str] = {}
    rest = typed.strip()
    while option := _OPTION.match(rest):
        name, value = option.groups()
        if name not in _NAMES:
            raise InspanError(f"A task has no option --{name}. Give {OPTIONS_HINT}; or put -- before the prompt.")
        if not value or value.startswith("--"):
            raise InspanError(f"--{name} needs a value. If that has spaces, put it in quotes.")
        given[name] = shlex.split(value)[0]
        rest = rest[option.end() :]
    best_of = given.get("best-of")
    if best_of is not None and not (best_of.isdecimal() and len(best_of) < 10):
        raise InspanError("--best-of takes a number, as in --best-of 3.")
    models = tuple(filter(None, map(str.strip, given.get("model", "").split(","))))
    count = int(best_of) if best_of else len(models) if len(models) > 1 else None
    prompt = re.sub(r"\A--\s+", "", rest)
    return NewTask(prompt, given.get("check"), count, models, given.get("name"), given.get("on"))


async def start_new_task(
    connection: Connection,
    like: SessionState,
    wanted: NewTask,
    images: tuple[Image, ...] = (),
    session_id: str | None = None,
) -> list[str]:
    """Starts the tasks with the configuration and model of the session `like`, and returns their ids."""
    if like.header.ephemeral:
        raise InspanError("A task is always saved, so it cannot be started from a --no-session session.")
    if not (wanted.prompt or images):
        raise InspanError("Say what the task is to do, after any options.")
    message = user_message(wanted.prompt, images)
    options = replace(TaskOptions.like(like, check=wanted.check, name=wanted.name), session_id=session_id)
    if wanted.on:
        options = replace(options, change=replace(options.change, placement=PlacementOptions(wanted.on)))
    if wanted.best_of is not None:
        return await start_best_of(connection, message, options, wanted.best_of, wanted.models)
    if wanted.models:
        options = replace(options, selector=ModelSelector(wanted.models[0], thinking=options.selector.thinking))
    return [await start_task(connection, message, options)]
