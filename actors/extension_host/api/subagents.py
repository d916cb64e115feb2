"""Runs a child session for an extension.

A child is an ordinary session, to which its parent's host is attached as a script would be. So anyone can attach to it
and steer it, and if the host dies the child is aborted like any script's run.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.extension_host.api.dialogs import Dialogs
from inspan.actors.extension_host.host import ExtensionHost, HostConnection
from inspan.bus.messages import commands
from inspan.bus.messages.extensions import SessionInspection
from inspan.bus.messages.store import Cursor, Follow
from inspan.bus.model.config import Config, ToolChoice
from inspan.bus.model.conversation import CustomMessage, Usage
from inspan.bus.model.entries import SessionInfoEntry, UsageEntry, usage_of
from inspan.bus.model.questions import Question
from inspan.bus.model.records import Added, Answered, Asked, Record
from inspan.bus.model.registrants import EXTENSION_HOST
from inspan.common.errors import InspanError
from inspan.common.ids import short_id
from inspan.common.text import one_line
from inspan.frontends.client.actions import last_answer, thinking_level
from inspan.frontends.client.follower import FeedItem
from inspan.frontends.client.locate import new_header
from inspan.frontends.client.outcome import OutcomeWatch
from inspan.frontends.client.session import Session, user_message
from inspan.store.projections.activity import activity_of

_BUDGET_SPENT = "The parent session's budget is spent."


class ChildResult(Struct, frozen=True):
    """What `Context.child` returns: the child session's answer and what it cost."""

    session_id: str
    text: str
    problem: str | None  # why `text` is not a finished answer
    usage: Usage


async def run_child(
    host: ExtensionHost,
    dialogs: Dialogs,
    prompt: str,
    *,
    name: str | None,
    model: str | None,
    tools: Sequence[str] | None,
    instructions: str,
    flags: dict[str, str | bool],
    on_status: Callable[[str, str], object] | None,
) -> ChildResult:
    message = user_message(prompt)
    parent = await host.snapshot()
    if parent.budget is not None and parent.budget <= 0:
        raise InspanError(_BUDGET_SPENT)
    if any(registered.hooks for registered in parent.state.registrations if registered.registrant != EXTENSION_HOST):
        raise InspanError("A program checks this session's tool calls, and it could not check a child session's.")
    config = _child_config(parent, tools, flags)
    header = replace(new_header(config, parent=host.session, ephemeral=parent.state.header.ephemeral), child=True)
    parent_model = commands.ModelSelector(parent.model.id, parent.model.provider, thinking_level(parent.state))
    connection = HostConnection(host.loop, host.agent_dir, parent.caller)
    try:
        session = await Session.open(
            connection, header, selector=commands.ModelSelector(model) if model else parent_model
        )
        relay = _ChildRelay(host, dialogs, session, on_status)
        following = host.spawn(_pass_on_modes(host, session))
        try:
            await session.attach(commands.PARENT_FRONTEND, live=False, answers=True)
            await session.send(commands.AppendEntry(SessionInfoEntry(name or one_line(prompt, 60))))
            if instructions:
                briefing = CustomMessage("instructions", instructions, False, timestamp=message.timestamp)
                await session.send(commands.Submit(briefing, "aside", wake=False))
            running = await session.start(commands.Submit(message, verbatim=True), OutcomeWatch)
            outcome = await running
            text = outcome.text if outcome.problem else last_answer(await session.branch())  # it may have been steered
            problem = _BUDGET_SPENT if relay.overspent and outcome.problem else outcome.problem
            return ChildResult(session.id, text or "", problem, session.state.totals.usage)
        finally:
            following.cancel()
            await relay.close()
    finally:
        await connection.leave()


async def _pass_on_modes(host: ExtensionHost, child: Session) -> None:
    """Gives a child each mode that its parent is put in, so that no restriction stops short of it."""
    mode = child.state.config.mode
    with suppress(InspanError):  # one of the two has ended
        while True:
            parent = (await host.snapshot()).state
            if parent.config.mode != mode:
                mode = parent.config.mode
                await child.send(commands.SetMode(mode))
            await host.connection.store.ask(Follow(host.session, Cursor(parent.seq), live=False))


def _child_config(parent: SessionInspection, tools: Sequence[str] | None, flags: dict[str, str | bool]) -> Config:
    config = parent.state.config
    active = [tool.name for tool in parent.tools]
    return replace(
        config,
        tools=ToolChoice(tuple(name for name in active if tools is None or name in tools)),
        max_cost=parent.budget,
        check=None,  # it judges the whole of the work, which is the parent's
        output_schema=None,
        resources=replace(config.resources, flags=config.resources.flags | flags),
    )


class _ChildRelay:
    """Carries a child's costs and questions to its parent."""

    def __init__(
        self, host: ExtensionHost, dialogs: Dialogs, session: Session, on_status: Callable[[str, str], object] | None
    ) -> None:
        self.overspent = False
        self._host = host
        self._dialogs = dialogs
        self._session = session
        self._on_status = on_status
        self._status = ""
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._charging: list[asyncio.Task[None]] = []
        session.listeners.append(self._on_update)
        self._report_status("starting")

    async def close(self) -> None:
        """Stops relaying, and aborts the child.

        Even someone who is attached to the child does not keep it going once its parent has stopped.
        """
        for task in self._asking.values():
            task.cancel()
        with suppress(InspanError):
            await (await self._session.abort())
        await asyncio.gather(*self._charging, return_exceptions=True)

    def _on_update(self, update: FeedItem) -> None:
        match update.fact if isinstance(update, Record) else None:
            case Added() as added:
                usage = usage_of(added.entry)
                if usage and (usage.context_tokens or usage.cost.total):
                    self._charging.append(self._host.spawn(self._charge(usage)))
            case Asked(question):
                self._asking[question.id] = self._host.spawn(self._forward(question))
            case Answered(question) if question in self._asking:
                self._asking.pop(question).cancel()
        self._report_status(activity_of(self._session.state))

    def _report_status(self, line: str) -> None:
        if self._on_status and line and line != self._status:
            self._status = line
            self._on_status(self._session.id, line)

    async def _charge(self, usage: Usage) -> None:
        """Adds usage to the parent's, and aborts the child if that spends the budget.

        Children run side by side, so none can be left to watch the budget alone.
        """
        model = self._session.state.model
        assert model
        entry = UsageEntry("child", model.provider, model.id, usage, self._session.id)
        await self._host.act(commands.AppendEntry(entry))
        budget = (await self._host.snapshot()).budget
        if budget is not None and budget <= 0:
            self.overspent = True
            await self._session.send(commands.Abort())

    async def _forward(self, question: Question) -> None:
        title = f"{question.title} (child session {short_id(self._session.id)})"
        answered = await self._dialogs.ask(
            question.method,
            title,
            message=question.message,
            options=question.options,
            text=question.text,
            format=question.format,
            free_text=question.free_text,
            yes=question.yes,
            no=question.no,
        )
        with suppress(InspanError):  # someone attached to the child was quicker
            await self._session.send(commands.AnswerQuestion(question.id, answered.value))
