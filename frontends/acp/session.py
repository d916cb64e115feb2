"""One session that the editor has open. Whatever happens in it is told to the editor, whoever caused it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from acp import Client, RequestError, schema

from inspan.bus.messages.store import ReadPage
from inspan.bus.messages.workspace_queries import ReadPath
from inspan.bus.model.conversation import UserMessage, text_of
from inspan.bus.model.entries import read_entry
from inspan.bus.model.questions import Question
from inspan.bus.model.records import Answered, Asked, Record
from inspan.common.errors import InspanError
from inspan.frontends.acp import options, permissions, updates
from inspan.frontends.client import actions, events, extensions
from inspan.frontends.client.follower import FeedItem
from inspan.frontends.client.outcome import Outcome
from inspan.frontends.client.projector import Projector
from inspan.frontends.client.session import Session, new_id
from inspan.frontends.shared.question_message import choice_labels, chosen_value
from inspan.runtime.templates import split_command
from inspan.store.projections.messages import message_in

_REPLAYED_ENTRIES = 5000
_FIRST_UPDATE_SECONDS = 0.25  # an editor may take a moment to act on the response that opens a session
_FRONTENDS_WITH_FORMS = {"tui", "web", "rpc"}
_TRUST = "Always trust this folder"
_DISTRUST = "Never trust it"


class AcpSession:
    """Sends one session's updates to the editor, in order, and puts its questions to it."""

    def __init__(self, editor: Client, session: Session, *, has_forms: bool) -> None:
        self._has_forms = has_forms  # the editor can ask for text
        self.session = session
        self._editor = editor
        self._cwd = session.state.config.cwd
        self._projector = Projector(session.state)
        self._outbox: asyncio.Queue[events.Event | Question | Any] = asyncio.Queue()
        self._calls: dict[str, schema.ToolCallStart] = {}  # those that have not ended
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._sending: asyncio.Task[None] | None = None
        self._editor_is_ready = asyncio.Event()
        self._unechoed = 0  # prompts that the editor shows already
        self._cancelled = False
        self._asked_for_trust = False
        for notification in session.opened.warnings:
            self._outbox.put_nowait(updates.notice(notification.message))

    async def replay(self) -> None:
        """Sends the conversation so far."""
        session = self.session
        page = await session.connection.store.ask(ReadPage(session.id, session.state.leaf, _REPLAYED_ENTRIES))
        entries = list(map(read_entry, page.entries))
        for message in filter(None, map(message_in, entries)):
            for update in updates.replayed(message, self._cwd):
                await self._editor.session_update(session.id, update)
        if plan := next(filter(None, map(updates.todo_list, reversed(entries))), None):
            await self._editor.session_update(session.id, plan)

    async def attach(self) -> None:
        """Starts to follow the session. Its updates are held until `start_updates`."""
        session = self.session
        session.listeners.append(self._on_item)
        session.on_catalog = lambda catalog: self._outbox.put_nowait(updates.commands(catalog))
        session.on_catalog(session.catalog)
        for asked in session.state.questions:
            self._outbox.put_nowait(asked.question)
        await session.attach("acp", answers=True)
        self._sending = asyncio.create_task(self._send())

    def start_updates(self) -> None:
        asyncio.get_running_loop().call_later(_FIRST_UPDATE_SECONDS, self._editor_is_ready.set)

    async def close(self) -> None:
        for task in filter(None, (self._sending, *self._asking.values())):
            task.cancel()
        await self.session.connection.leave()

    async def prompt(self, message: UserMessage) -> schema.PromptResponse:
        self._cancelled = False
        self._editor_is_ready.set()
        await self._ask_for_trust()
        slash = split_command(text_of(message.content))
        try:
            if slash and slash[0] == "compact":
                await (await actions.compact(self.session, slash[1] or None))
                outcome = None
            else:
                outcome = None if self._cancelled else await self._run(message)
        except InspanError:
            if not self._cancelled:
                raise
        finally:
            await self._outbox.join()
        return schema.PromptResponse(stop_reason="cancelled" if self._cancelled else _stop_reason(outcome))

    async def cancel(self) -> None:
        self._cancelled = True
        await self.session.abort()

    async def _run(self, message: UserMessage) -> Outcome:
        self._unechoed += 1
        try:
            outcome = await (await self.session.prompt(message))
        finally:
            self._unechoed = 0
        if outcome.settled.paused:
            self._outbox.put_nowait(updates.notice(f"The run is paused. {outcome.settled.paused}"))
        return outcome

    def _on_item(self, item: FeedItem) -> None:
        for event in self._projector.feed(item):
            if isinstance(event, events.MessageEnd) and isinstance(event.message, UserMessage) and self._unechoed:
                self._unechoed -= 1
            else:
                self._outbox.put_nowait(event)
        match item.fact if isinstance(item, Record) and item.seq > self.session.opened.state.seq else None:
            case Asked(question):
                self._outbox.put_nowait(question)
            case Answered(question) if question in self._asking:
                self._asking.pop(question).cancel()

    async def _send(self) -> None:
        await self._editor_is_ready.wait()
        while True:
            item = await self._outbox.get()
            try:
                with suppress(InspanError, ConnectionError):  # the prompt, or the end of stdin, reports these
                    for update in await self._updates_for(item):
                        await self._editor.session_update(self.session.id, update)
            finally:
                self._outbox.task_done()

    async def _updates_for(self, item: object) -> Sequence[Any]:
        match item:
            case Question() if any(asked.question == item for asked in self.session.state.questions):
                self._asking[item.id] = asyncio.create_task(self._ask(item))
                return ()
            case Question():
                return ()
            case events.ToolExecutionStart(call, name, arguments):
                old = await self._text_before(arguments) if name == "write" else None
                self._calls[call] = updates.started(call, name, arguments, self._cwd, old)
                return [self._calls[call]]
            case events.ToolExecutionEnd(call):
                self._calls.pop(call, None)
            case events.MessageEnd(UserMessage() as message):
                return list(updates.replayed(message, self._cwd))
            case events.PermissionModeChanged():
                offered = await options.config_options(self.session)
                mode = schema.CurrentModeUpdate(current_mode_id=self.session.mode)
                return [mode, schema.ConfigOptionUpdate(config_options=offered)]
            case events.TurnEnd() if model := await self.session.model():
                cost = schema.Cost(amount=self.session.state.totals.usage.cost.total, currency="USD")
                used = (await self.session.branch()).tokens
                return [schema.UsageUpdate(used=used, size=model.context_window, cost=cost)]
        return list(updates.live(item, self._cwd)) if isinstance(item, events.Event) else [item]

    async def _text_before(self, arguments: dict[str, Any]) -> str | None:
        """The text that a `write` replaces. Unless a hook holds the call, it may have run, and then that is unknown."""
        with suppress(InspanError):
            connection = self.session.connection
            request = ReadPath(self.session.id, self._cwd, connection.caller, str(arguments.get("path")))
            text = (await connection.coordinator.ask(request)).text
            return None if text == arguments.get("content") else text
        return None

    async def _ask(self, question: Question) -> None:
        """Puts a question to the editor.

        If the editor has no forms, a question that wants text is left to another frontend, if there is one.
        """
        value: str | bool | None = None
        if question.method in ("select", "confirm"):
            chosen = await self._choose(question, choice_labels(question))
            value = None if chosen is None else chosen_value(question, chosen)
        elif self._has_forms:
            value = await self._ask_for_text(question)
        elif _FRONTENDS_WITH_FORMS.intersection(self.session.presence.frontends):
            return
        with suppress(InspanError):  # another frontend was quicker
            await extensions.answer(self.session, question.id, value)

    async def _ask_for_text(self, question: Question) -> str | None:
        default = question.text if question.method == "editor" else None
        field = schema.ElicitationStringPropertySchema(type="string", title="Answer", default=default)
        form = schema.ElicitationSchema(type="object", properties={"text": field})
        mode = schema.ElicitationFormSessionMode(session_id=self.session.id, requested_schema=form)
        with suppress(RequestError):
            answer = await self._editor.create_elicitation(f"{question.title}\n\n{question.message}".rstrip(), mode)
            if isinstance(answer, schema.AcceptElicitationResponse):
                return str(answer.model_dump()["content"].get("text", "")) if answer.content else ""
        return None

    async def _choose(self, question: Question, labels: Sequence[str]) -> str | None:
        about = permissions.subject(question, self._calls.get(question.call_id or ""))
        offered = permissions.options(labels)
        try:
            outcome = (await self._editor.request_permission(self.session.id, about, offered)).outcome
        except RequestError:
            return None
        finally:
            if not question.call_id:
                done = schema.ToolCallProgress(tool_call_id=about.tool_call_id, status="completed")
                self._outbox.put_nowait(done)
        chosen = outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else None
        return chosen if chosen in labels else None

    async def _ask_for_trust(self) -> None:
        if (guarded := self.session.catalog.undecided) and not self._asked_for_trust:
            self._asked_for_trust = True
            title = "Trust this project? Its settings and extensions can run code as you."
            question = Question(new_id(), "select", title, "\n".join(guarded), (_TRUST, _DISTRUST))
            if chosen := await self._choose(question, question.options):
                await extensions.decide_trust(self.session, chosen == _TRUST, "folder")


def _stop_reason(outcome: Outcome | None) -> Any:
    reply = outcome.reply if outcome else None
    if not (outcome and outcome.problem):
        return "end_turn"
    if outcome.settled.aborted or outcome.settled.paused:
        return "cancelled" if outcome.settled.aborted else "max_turn_requests"
    if reply and (reply.stop_reason == "length" or reply.error_kind == "refusal"):
        return "max_tokens" if reply.stop_reason == "length" else "refusal"
    raise InspanError(outcome.problem)
