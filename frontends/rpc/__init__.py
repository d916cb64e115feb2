"""RPC mode: a JSON command on each line of stdin; responses and events on stdout.

    protocol   the commands and their answers
    handlers   what each command does
    tasks      the commands for tasks, and what they do
    dialogs    what extensions ask and show

Commands take effect in the order they came. One that takes time lets the next begin once it is accepted.
"""

import os
from collections import deque
from collections.abc import Awaitable, Iterable
from functools import cached_property
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from inspan.bus.codec import encode
from inspan.bus.messages.commands import AnswerQuestion
from inspan.bus.messages.session_ui import ExtensionUi
from inspan.bus.transport.loop import Future, resolve
from inspan.common.errors import InspanError
from inspan.frontends.client import events
from inspan.frontends.client.follower import FeedItem
from inspan.frontends.client.projector import Projector, notification_event, question_event
from inspan.frontends.client.session import Session
from inspan.frontends.rpc import dialogs
from inspan.frontends.rpc.handlers import Handlers
from inspan.frontends.rpc.protocol import COMMANDS, Prompt, RpcResponse
from inspan.frontends.shared.blocking import warn, write
from inspan.frontends.shared.json_lines import READ_BYTES, JsonLine, LineSplitter, parse_object

if TYPE_CHECKING:
    from inspan.frontends.rpc.tasks import TaskHandlers


async def serve(session: Session) -> Session:
    """Runs until stdin ends, and returns the session that it ended on."""
    server = _Server(session)
    if error := await server.finished:
        raise error
    return server.handlers.session


class _Server:
    """Reads commands from stdin, runs them in order, and writes responses and events to stdout."""

    def __init__(self, session: Session) -> None:
        self._loop = loop = session.connection.loop
        self.finished: Future[BaseException | None] = loop.create_future()
        self.handlers = Handlers(session, self._attach)
        self._lines: deque[JsonLine | None] = deque()
        self._working = False
        self._held: list[bytes] | None = None  # events wait for the response to the prompt that caused them
        self._attach(session)
        self._splitter = LineSplitter()
        loop.add_reader(0, self._read_stdin)

    @cached_property
    def _tasks(self) -> "TaskHandlers":
        from inspan.frontends.rpc.tasks import TaskHandlers  # most clients never need it

        handlers = self.handlers
        return TaskHandlers(handlers.session.connection, lambda: handlers.session.state, self._emit, self._run)

    def _attach(self, session: Session) -> None:
        def emit(item: FeedItem) -> None:
            self._emit(map(self._with_own_id, projector.feed(item)))

        shown = session.display

        def show(display: ExtensionUi) -> None:
            nonlocal shown
            self._emit(dialogs.changes(shown, display))
            shown = display

        projector = Projector(session.state)
        self._emit(
            [
                *map(notification_event, session.opened.warnings),
                *(question_event(each.question) for each in session.state.questions),
            ]
        )
        session.on_display = show
        session.listeners.append(emit)
        session.on_presence = lambda presence: warn(presence.waiting) if presence.waiting else None
        session.ended.add_done_callback(lambda ended: self._end_if(ended.result()))
        session.attach("rpc", answers=True)

    def _emit(self, found: Iterable[events.Event]) -> None:
        """Writes events or holds them back. A question is never held: the prompt being accepted may wait for it."""
        lines: list[bytes] = []
        for event in found:
            into = lines if self._held is None or isinstance(event, events.ExtensionUiRequest) else self._held
            into.append(encode(event) + b"\n")
        write(b"".join(lines))

    def _with_own_id(self, event: events.Event) -> events.Event:
        if isinstance(event, events.BashExecutionUpdate):
            return replace(event, id=self.handlers.shell_ids.get(event.id))
        return event

    def _read_stdin(self) -> None:
        data = os.read(0, READ_BYTES)
        for line in self._splitter.feed(data):
            self._on_line(line)
        if not data:
            self._loop.remove_reader(0)
            self._on_line(None)

    def _on_line(self, line: JsonLine | None) -> None:
        """Queues a line, or None for the end of stdin."""
        if isinstance(line, bytes) and b"extension_ui_response" in line and self._handle_if_answer(line):
            return
        self._lines.append(line)
        if not self._working:
            self._working = True
            self._run(self._work())

    def _handle_if_answer(self, line: bytes) -> bool:
        """Handles a line at once if it answers a question. It gets a response only if it is refused."""

        async def reply() -> None:
            try:
                await self.handlers.session.send(AnswerQuestion(str(fields.get("id")), dialogs.value_in(fields)))
            except InspanError as error:
                _respond(RpcResponse(fields["type"], success=False, id=fields.get("id"), error=str(error)))

        try:
            fields = parse_object(line)
        except ValueError:
            return False
        if is_answer := fields.get("type") == "extension_ui_response":
            self._run(reply())
        return is_answer

    def _run(self, work: Any) -> None:
        task = self._loop.create_task(work)
        task.add_done_callback(lambda _: self._end_if(task.exception()))

    def _end_if(self, error: BaseException | None) -> None:
        if error:
            resolve(self.finished, error)

    async def _work(self) -> None:
        while self._lines:
            line = self._lines.popleft()
            if line is None:
                resolve(self.finished, None)
            else:
                await self._handle_line(line)
        self._working = False

    async def _handle_line(self, line: JsonLine) -> None:
        try:
            fields = parse_object(line)
            if not isinstance(kind := fields.get("type"), str):
                raise ValueError("it has no `type`")
        except ValueError as error:
            return _respond(RpcResponse("parse", success=False, error=f"The line could not be read: {error}"))
        failure = RpcResponse(kind, success=False, id=fields.get("id"))
        if not (shape := COMMANDS.get(kind) or self._tasks.commands.get(kind)):
            return _respond(replace(failure, error=f"Unknown command: {kind}"))
        try:
            command = msgspec.convert(fields, shape)
        except msgspec.ValidationError as error:
            return _respond(replace(failure, error=f"Invalid {kind} command: {error}"))
        self._held = [] if isinstance(command, Prompt) else None
        work = getattr(self.handlers, kind)(command) if kind in COMMANDS else self._tasks.handle(kind, command)
        await self._answer(failure, work)
        held = self._held
        self._held = None
        return write(b"".join(held or ()))

    async def _answer(self, failure: RpcResponse, work: Awaitable[object]) -> None:
        try:
            data = await work
        except InspanError as error:
            return _respond(replace(failure, error=str(error)))
        if isawaitable(data):
            return self._run(self._answer(failure, data))
        return _respond(replace(failure, success=True, data=data))


def _respond(response: RpcResponse) -> None:
    write(encode(response) + b"\n")
