"""Actions that take more than one command. RPC, the SDK and the terminal UI all do these the same way.

A caller that may have to repeat an action names the id of its `command`, or of the session that it makes.
"""

from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from inspan.bus.messages import commands
from inspan.bus.messages.commands import ModelSelector
from inspan.bus.messages.gateway import ListModels
from inspan.bus.messages.store import ReadEntry
from inspan.bus.model.conversation import THINKING_LEVELS, AssistantMessage, ThinkingLevel, text_of
from inspan.bus.model.entries import SessionInfoEntry, read_entry
from inspan.bus.model.inputs import Input
from inspan.bus.model.models import Model
from inspan.bus.model.records import Accepted, Dequeued, Fact, JobEnded
from inspan.bus.model.snapshots import Selection
from inspan.bus.model.state import SessionState
from inspan.bus.model.tree_jobs import Compacted
from inspan.bus.transport.loop import Future
from inspan.common.config_file import update_config
from inspan.common.errors import InspanError
from inspan.common.ids import new_session_id
from inspan.common.json_values import JsonObject
from inspan.frontends.client.locate import new_header
from inspan.frontends.client.session import Session, Watch
from inspan.runtime.settings_files import read_settings
from inspan.store.projections.branch import Branch
from inspan.store.projections.tree import Pick, pick_entry

T = TypeVar("T")
Later = Coroutine[Any, Any, T]  # returned once a long command is accepted; await it for the result


async def clear_queue(session: Session) -> list[Input]:
    """Empties the queue, and returns the inputs that were in it."""

    def watch(command: str) -> Watch[list[Input]]:
        known = {queued.id: queued for queued in session.state.queue}
        taken: list[Input] = []

        def check(fact: Fact, state: SessionState) -> list[Input] | None:
            known.update((queued.id, queued) for queued in state.queue)
            if isinstance(fact, Dequeued) and not fact.delivered:
                taken[:] = [known[each] for each in fact.inputs]
            return taken if fact == Accepted(command) else None

        return check

    return await (await session.start(commands.ClearQueue(), watch))


async def interrupt(session: Session) -> bool:
    """Stops a `!` command if one is running, and else the rest. Returns whether it did the latter."""
    if any(not (shell.finished or shell.stopped_at) for shell in session.state.shells):
        await session.send(commands.Abort("shell"))
        return False
    await session.do(commands.Abort())
    return True


async def compact(session: Session, instructions: str | None = None, *, command: str | None = None) -> Later[Compacted]:
    """Compacts the session. A run is aborted first."""

    async def result() -> Compacted:
        compacted = (await require_success(ended)).result
        assert compacted
        return compacted

    if session.state.run:
        await (await session.abort())
    ended = await session.job(commands.Compact(instructions), command)
    return result()


async def navigate(
    session: Session,
    entry_id: str,
    *,
    summarise: bool = False,
    instructions: str | None = None,
    files: bool = False,
    include: Selection | None = None,
) -> Later[str | None]:
    """Moves the leaf to an entry. For a prompt it moves to just before it, and the result is the prompt's text."""

    async def result() -> str | None:
        await require_success(ended)
        return text

    leaf, text = await pick(session, entry_id)
    ended = await session.job(commands.Navigate(leaf, summarise, instructions, files, include=include or Selection()))
    return result()


async def fork(session: Session, entry_id: str | None = None) -> tuple[str, str | None]:
    """A new session with the path up to a prompt, and that prompt's text. With no prompt, the path to the leaf."""
    leaf, text = await pick(session, entry_id) if entry_id is not None else (session.state.leaf, None)
    if entry_id is not None and text is None:
        raise InspanError(f"{entry_id!r} is not a user message, and a fork must start at one.")
    return await copy_path(session, leaf), text


async def copy_path(session: Session, leaf: str | None, *, session_id: str | None = None) -> str:
    """Makes a new session of the path to any entry, and returns its id."""
    from inspan.bus.messages.store_admin import Fork

    new = session_id or new_session_id()
    await session.connection.store.ask(Fork(session.id, new, leaf))
    return new


async def new_session_like(session: Session, parent: str | None = None, *, session_id: str | None = None) -> Session:
    """An empty session with the same configuration and model."""
    state = session.state
    header = new_header(state.config, session_id, parent, ephemeral=state.header.ephemeral)
    return await Session.open(session.connection, header, selector=model_selector(state))


async def rename(session: Session, name: str, *, command: str | None = None) -> None:
    if not name.strip():
        raise InspanError("A session's name cannot be blank.")
    await session.do(rename_action(name), command)


def rename_action(name: str) -> commands.AppendEntry:
    """The command that names a session. A blank name removes the one that it has."""
    return commands.AppendEntry(SessionInfoEntry(" ".join(name.split())))


def parent_of(state: SessionState) -> str:
    """The id of the session that this one came from. Raises InspanError if there is none."""
    if not state.header.parent_session:
        raise InspanError("This session is neither a subagent's nor a fork.")
    return state.header.parent_session


def model_named(models: Sequence[Model], name: str) -> Model | None:
    """The model that has exactly this name, with or without its provider, if there is just one."""
    named = [each for each in models if name.lower() in (each.id.lower(), str(each.ref).lower())]
    return named[0] if len(named) == 1 else None


async def thinking_levels(session: Session) -> Sequence[ThinkingLevel]:
    """The levels of the session's model. Raises InspanError if it has none."""
    model = await session.model()
    if not model or not model.reasoning:
        raise InspanError("This model has no thinking levels; /model chooses another.")
    return model.thinking_levels


async def set_thinking(session: Session, wanted: str, *, command: str | None = None) -> None:
    levels = await thinking_levels(session)
    if not (level := next((each for each in levels if each == wanted.lower()), None)):
        raise InspanError(f"This model's thinking levels are {', '.join(levels)}.")
    await session.do(commands.SetModel(ModelSelector(thinking=level)), command)


async def cycle_model(session: Session, step: int = 1) -> tuple[Model, bool] | None:
    """Switches to the next model. Returns it and whether a scope limits the choice, or None if there is no other."""
    connection = session.connection
    scope = session.state.config.model_scope or session.settings.enabled_models
    models = await connection.coordinator.ask(ListModels(connection.caller, scope=scope))
    if len(models) < 2:
        return None
    model = models[_after([model.ref for model in models], session.state.model, step)]
    await session.do(commands.SetModel(ModelSelector(model.id, model.provider)))
    return model, bool(scope)


async def cycle_thinking(session: Session) -> ThinkingLevel | None:
    levels = model.thinking_levels if (model := await session.model()) else []
    if len(levels) < 2:
        return None
    level = levels[_after(levels, session.state.thinking, 1)]
    await session.do(commands.SetModel(ModelSelector(thinking=level)))
    return level


async def save_setting(session: Session, path: str, value: object) -> None:
    """Writes a setting, and has the session reload it. `path` is dotted, as in `retry.enabled`."""

    def change(settings: JsonObject) -> None:
        *sections, name = path.split(".")
        for section in sections:
            if not isinstance(settings.get(section), dict):
                settings[section] = {}
            settings = settings[section]
        settings[name] = value

    read_settings(session.connection.agent_dir)  # a broken file is named, never overwritten
    update_config(session.connection.agent_dir.settings, change)
    await session.do(commands.Reload())


def thinking_level(state: SessionState) -> ThinkingLevel | None:
    return next((level for level in THINKING_LEVELS if level == state.thinking), None)


def model_selector(state: SessionState) -> ModelSelector:
    """What gives another session this one's model and thinking level."""
    return (
        ModelSelector(state.model.id, state.model.provider, thinking_level(state)) if state.model else ModelSelector()
    )


def last_answer(branch: Branch) -> str | None:
    replies = (message for message in reversed(branch.messages) if isinstance(message, AssistantMessage))
    return next((text_of(reply.content) or None for reply in replies if reply.content), None)


async def pick(session: Session, entry_id: str) -> Pick:
    """Where navigating to an entry leads."""
    entry = read_entry(await session.connection.store.ask(ReadEntry(session.id, entry_id)))
    return pick_entry(entry)


async def require_success(pending: Future[JobEnded]) -> JobEnded:
    """Waits for a compaction or navigation, and raises InspanError if it failed or was aborted."""
    ended = await pending
    if ended.aborted or ended.error_message:
        raise InspanError(ended.error_message or "It was aborted.")
    return ended


def _after(choices: Sequence[object], current: object, step: int) -> int:
    return (choices.index(current) + step) % len(choices) if current in choices else 0
