"""Starts tasks: sessions that work on a prompt in a workspace of their own, with nobody attached."""

from collections.abc import Sequence
from itertools import cycle

from msgspec import Struct
from msgspec.structs import replace

from inspan.bus.messages.commands import AppendEntry, ConfigChange, ModelSelector, PlacementOptions
from inspan.bus.messages.store import ReadState
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import UserMessage
from inspan.bus.model.entries import SessionInfoEntry
from inspan.bus.model.placement import HERE, PinnedFolder, SharedCopy, SyncedCopy
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.common.ids import derived_session_id, new_session_id, short_digest
from inspan.frontends.client.actions import model_selector
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import new_header
from inspan.frontends.client.session import Session, prompt_action

MAX_BEST_OF = 32


class TaskOptions(Struct, frozen=True):
    """How a task is set up."""

    config: Config  # at least the folder, which must be in a git checkout
    change: ConfigChange = ConfigChange()  # the check, the limits, `placement.on` for another machine, and so on
    selector: ModelSelector = ModelSelector()
    name: str | None = None
    session_id: str | None = None  # a UUIDv7 for the first task; a repeated call with it only does what is left

    @classmethod
    def like(cls, state: SessionState, *, check: str | None = None, name: str | None = None) -> "TaskOptions":
        """The options for a task with a session's configuration and model. It starts from the user's checkout."""
        config = state.config
        label = config.placement.label if isinstance(config.placement, SyncedCopy) else None
        if isinstance(config.placement, SyncedCopy | SharedCopy):
            config = replace(config, placement=None)
        return cls(config, ConfigChange(placement=PlacementOptions(label), check=check), model_selector(state), name)


async def start_task(connection: Connection, prompt: UserMessage, options: TaskOptions) -> str:
    """Starts a task, and returns its id once the prompt is on the disk."""
    if options.session_id and await has_started(connection, options.session_id):
        return options.session_id
    session = await _open(connection, options, options.selector, group=None)
    await send_first_prompt(session, prompt, options.name)
    return session.id


async def start_best_of(
    connection: Connection, prompt: UserMessage, options: TaskOptions, count: int, models: Sequence[str] = ()
) -> list[str]:
    """Starts `count` tasks on one prompt, from the same files, taking the `models` in turn. Returns their ids.

    All are opened before any is prompted, so a wrong model costs nothing.
    """
    if not 2 <= count <= MAX_BEST_OF:
        raise InspanError(f"--best-of takes a number from 2 to {MAX_BEST_OF}.")
    if len(models) > count:
        raise InspanError(f"{len(models)} models need as many tasks; give --best-of {len(models)} or more.")
    shared = replace(options.selector, provider=None) if options.selector.pattern else options.selector
    selectors = [replace(shared, pattern=model) for model in models] or [options.selector]
    first = options.session_id or new_session_id()
    ids = [first, *(derived_session_id(first, number) for number in range(1, count))]
    group = short_digest(first.encode())
    sessions: list[Session] = []
    for session_id, selector in zip(ids, cycle(selectors)):
        if await has_started(connection, session_id):
            continue
        sessions.append(await _open(connection, replace(options, session_id=session_id), selector, group))
        # The first one's configuration has the checkout as it was recorded.
        options = replace(options, config=sessions[0].state.config)
    for session in sessions:
        await send_first_prompt(session, prompt, options.name)
    return ids


async def has_started(connection: Connection, session: str) -> bool:
    """Whether the session exists and has been sent a message."""
    try:
        state = await connection.store.ask(ReadState(session))
    except InspanError as error:
        if error.code != "missing":
            raise
        return False
    return bool(state.totals.messages or state.queue)


async def send_first_prompt(session: Session, prompt: UserMessage, name: str | None) -> None:
    if name:  # not awaited: commands keep their order, and no abort can come between
        session.send(AppendEntry(SessionInfoEntry(name)))
    await session.send(prompt_action(prompt, detach=True))


async def _open(connection: Connection, options: TaskOptions, selector: ModelSelector, group: str | None) -> Session:
    placement = options.change.placement
    if placement.on == HERE or ":" in (placement.on or "") or isinstance(options.config.placement, PinnedFolder):
        raise InspanError(
            "A task works in a copy of a git checkout on the fleet's machine; give --on a label, or none."
        )
    header = replace(new_header(options.config, options.session_id, background=True), group=group)
    change = replace(options.change, placement=replace(placement, worktree=placement.on is None))
    session = await Session.open(connection, header, change, selector)
    if problem := session.opened.problem:
        raise InspanError(problem.message, problem.code)
    return session
