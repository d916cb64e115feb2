"""A session for a Python program. It is one more frontend: others can attach to it, and it to theirs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Self, Unpack

from msgspec.structs import replace

from inspan.bus.messages import commands
from inspan.bus.messages.commands import ModelSelector
from inspan.bus.messages.store_admin import Hit, Search
from inspan.bus.model.conversation import BashMessage, Image, Message, ThinkingLevel
from inspan.bus.model.entries import LabelEntry, read_entry
from inspan.bus.model.inputs import Input
from inspan.bus.model.modes import Mode, parse_mode
from inspan.bus.model.questions import Question
from inspan.bus.model.records import Asked, Record, Settled
from inspan.bus.model.snapshots import Restoration, Selection
from inspan.bus.model.state import SessionState
from inspan.bus.model.tree_jobs import Compacted
from inspan.common.errors import InspanError
from inspan.frontends.client import actions, rewind
from inspan.frontends.client.events import Event
from inspan.frontends.client.follower import FeedItem, Follower, start_of_run
from inspan.frontends.client.locate import SessionTarget, locate
from inspan.frontends.client.outcome import Outcome, read_outcome
from inspan.frontends.client.projector import Projector
from inspan.frontends.client.session import Session, user_message
from inspan.frontends.client.transfer import read_entries
from inspan.frontends.sdk.options import SessionOptions, connect, read_options
from inspan.frontends.sdk.tool_server import Gate, ToolServer
from inspan.runtime.function_tool import call_either
from inspan.store.projections.tree import Tree


class RunError(InspanError):
    """A run ended without a finished answer. The session is whole, and `resume` tries again."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.problem or "")
        self.outcome = outcome


class Agent:
    """A session that a program drives with asyncio.

    Use it with `async with`. Leaving aborts a run that is not detached, if no other frontend is attached.
    """

    _session: Session

    def __init__(
        self,
        session: str | None = None,
        *,
        tools: Sequence[Callable[..., Any]] = (),
        builtin_tools: Sequence[str] | None = None,
        gate: Gate | None = None,
        on_question: Callable[[Question], Any] | None = None,
        system_prompt: str | None = None,
        worktree: bool = False,
        ephemeral: bool = False,
        **options: Unpack[SessionOptions],
    ) -> None:
        """With `session` (an id, a name or a file) it attaches to that one; otherwise it starts one in `cwd`."""
        self._setup = read_options(options)
        self._tool_server = ToolServer(tools, gate)
        self._own_tools = tuple(tool.name for tool in self._tool_server.tools)
        self._target = SessionTarget(self._setup.cwd, session=session, ephemeral=ephemeral)
        self._change = replace(
            self._setup.change,
            tools=None if builtin_tools is None else (*builtin_tools, *self._own_tools),
            system_prompt=system_prompt,
            placement=replace(self._setup.change.placement, worktree=worktree),
        )
        self._on_question = on_question
        self._answering = set[asyncio.Task[None]]()

    async def __aenter__(self) -> Self:
        connection = await connect(self._setup.agent_dir, self._setup.api_key)
        try:
            which = await locate(connection, self._target)
            session = await Session.open(connection, which, self._change, self._setup.selector, self._own_tools)
            self._session = session
            self._tool_server.serve(connection, session.frontend)
            tools = self._tool_server.tools
            hooks = self._tool_server.hooks
            answers = self._on_question is not None
            if answers:
                session.listeners.append(self._on_item)
                for asked in session.state.questions:
                    self._start_answering(asked.question)
            await session.attach("sdk", live=False, tools=tools, hooks=hooks, answers=answers)
        except BaseException:
            connection.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.connection.leave()

    def _on_item(self, item: FeedItem) -> None:
        if isinstance(item, Record) and isinstance(item.fact, Asked) and item.seq > self._session.opened.state.seq:
            self._start_answering(item.fact.question)

    def _start_answering(self, question: Question) -> None:
        task = asyncio.create_task(self._reply(question))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)

    async def _reply(self, question: Question) -> None:
        """Answers with `on_question`.

        If the callback fails or gives what the question cannot take, the question is dismissed.
        """
        assert self._on_question
        try:
            await self._session.send(
                commands.AnswerQuestion(question.id, await call_either(self._on_question, question))
            )
        except Exception:
            try:
                await self._session.send(commands.AnswerQuestion(question.id))
            except InspanError:  # it was closed meanwhile, which `state` may not say yet
                return
            raise

    @property
    def session(self) -> Session:
        """The client core underneath: the catalog, the display, and commands that have no method here."""
        return self._session

    @property
    def id(self) -> str:
        return self._session.id

    @property
    def state(self) -> SessionState:
        return self._session.state

    async def prompt(self, text: str, images: Sequence[Image] = ()) -> str:
        """Returns the answer, or raises `RunError`. In a busy session it waits its turn."""
        return _answer(await (await self._session.prompt(user_message(text, tuple(images)))))

    async def resume(self) -> str:
        """Continues a run that was paused, or that failed."""
        return _answer(await (await self._session.prompt(None)))

    async def stream(self, text: str, images: Sequence[Image] = ()) -> AsyncIterator[Event]:
        """Like `prompt`, but yields the events on the way."""
        projected = self._projected()
        pending = await self._session.prompt(user_message(text, tuple(images)))
        async for item, events in projected:
            for event in events:
                yield event
            if isinstance(item, Record):
                caught_up = pending.done() and item.seq == self.state.seq  # an extension's command may start no run
                if caught_up or isinstance(item.fact, Settled):
                    break
        _answer(await pending)

    async def start(self, text: str, images: Sequence[Image] = (), *, detach: bool = False) -> None:
        """Sends a prompt. Returns once the prompt is on the disk. With `detach`, the run outlives this program."""
        await self._session.do(commands.Submit(user_message(text, tuple(images)), "followUp", detach=detach))

    async def steer(self, text: str, images: Sequence[Image] = ()) -> None:
        """Sends a steering message. The model sees it before its next turn. An idle session starts to work on it."""
        await self._session.do(commands.Submit(user_message(text, tuple(images)), "steer"))

    async def follow_up(self, text: str, images: Sequence[Image] = ()) -> None:
        """Queues a follow-up. The model sees it once it has nothing else to do."""
        await self.start(text, images)

    async def wait(self) -> str | None:
        """Waits until the session is idle, and returns the latest answer.

        With an output schema, that is checked JSON as from `prompt`, or `RunError` is raised.
        """
        await self._session.until(lambda state: not state.busy)
        if self.state.config.output_schema:
            return _answer(await read_outcome(self._session.connection, self.state))
        return actions.last_answer(await self._session.branch())

    async def abort(self) -> None:
        await (await self._session.abort())

    async def clear_queue(self) -> list[Input]:
        return await actions.clear_queue(self._session)

    def events(self) -> AsyncIterator[Event]:
        """Every event from this call on, whichever frontend caused it. Reading slowly holds nothing up."""
        return (event async for _, events in self._projected() for event in events)

    def _projected(self) -> AsyncIterator[tuple[FeedItem, list[Event]]]:
        """Each feed item with its events, from this call on, and not from the first read."""
        state = self._session.state
        follower = Follower(self._session.connection, state, start_of_run(state))
        projector = Projector(state)

        async def follow() -> AsyncIterator[tuple[FeedItem, list[Event]]]:
            while True:
                for item in await follower.next():
                    if isinstance(item, Record):  # so that `state` is never behind the events
                        await self._session.reached(item.seq)
                    yield item, projector.feed(item)

        return follow()

    async def messages(self) -> list[Message]:
        """What the model sees."""
        return (await self._session.branch()).messages

    async def tree(self) -> Tree:
        return Tree(map(read_entry, await read_entries(self._session.connection.store, self.id)))

    async def navigate(self, entry_id: str, *, summarise: bool = False, instructions: str | None = None) -> str | None:
        """Moves the leaf. Going to a prompt goes to just before it, and returns its text."""
        return await (await actions.navigate(self._session, entry_id, summarise=summarise, instructions=instructions))

    async def rewind(
        self, entry_id: str, *, dry_run: bool = False, all: bool = False, include: Sequence[str] = ()
    ) -> Restoration:
        """Like `navigate`, with the files. A dry run changes nothing, and has the diff.

        Uncertain files are left, unless `all` is set or `include` has their paths.
        """
        if dry_run:
            return await rewind.preview(self._session, entry_id)
        pending = await rewind.rewind(self._session, entry_id, Selection(all, tuple(include)))
        _, restoration = await pending
        return restoration

    async def undo_rewind(self) -> Restoration:
        return await rewind.undo(self._session)

    async def fork(self, entry_id: str | None = None) -> str:
        """The id of a new session with the path up to that prompt, or with the whole current path."""
        return (await actions.fork(self._session, entry_id))[0]

    async def label(self, entry_id: str, label: str | None) -> None:
        await self._session.do(commands.AppendEntry(LabelEntry(entry_id, label)))

    async def rename(self, name: str) -> None:
        await actions.rename(self._session, name)

    async def compact(self, instructions: str | None = None) -> Compacted:
        return await (await actions.compact(self._session, instructions))

    async def set_model(self, model: str | None = None, thinking: ThinkingLevel | None = None) -> None:
        await self._session.do(commands.SetModel(ModelSelector(model, thinking=thinking)))

    @property
    def permission_mode(self) -> Mode:
        return self._session.mode

    async def set_permission_mode(self, mode: Mode) -> None:
        """Changes the permission mode, also during a run."""
        await self._session.do(commands.SetMode(parse_mode(mode)))

    async def shell(self, command: str, *, hidden: bool = False) -> BashMessage:
        """Runs a command in the session's workspace. The model sees it too, unless it is `hidden`."""
        return await (await self._session.shell(commands.RunUserCommand(command, hidden)))

    async def search(self, words: str, limit: int = 20) -> list[Hit]:
        """Searches the text of all sessions."""
        return await self._session.connection.store.ask(Search(words, limit=limit))


def _answer(outcome: Outcome) -> str:
    if outcome.problem:
        raise RunError(outcome)
    return outcome.text
