"""What the coordinator asks of a host: to start and stop, to run a tool or a command, and its hooks."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from msgspec.structs import replace

from inspan.actors.extension_host.api import events
from inspan.actors.extension_host.api.custom_api import stream_reply
from inspan.actors.extension_host.api.extension import OBSERVED, Extension, RegisteredTool
from inspan.actors.extension_host.calls import call
from inspan.actors.extension_host.guarded_call import ExtensionFailure, describe_failure, source_location
from inspan.actors.extension_host.hooks import HookRunner
from inspan.actors.extension_host.host import ExtensionHost
from inspan.actors.extension_host.truncation import truncated
from inspan.bus.call_ledger import Ledger
from inspan.bus.codec import decoder, encode
from inspan.bus.messages import gateway, hooks
from inspan.bus.messages.commands import Opened
from inspan.bus.messages.executor import RunTool
from inspan.bus.messages.extensions import AddExtensions, FlagsGiven, NewCaller, RunCommand, StartHost, StopHost
from inspan.bus.messages.hooks import AfterTool, BeforeTool
from inspan.bus.messages.workers import Cancel, Progress
from inspan.bus.model.entries import ModelChangeEntry
from inspan.bus.model.records import Added, Notified, Record
from inspan.bus.model.state import SessionState
from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.loop import Future
from inspan.bus.transport.sockets import Peer
from inspan.common.errors import InspanError
from inspan.common.text import well_formed
from inspan.frontends.client.session import Session
from inspan.runtime.function_tool import as_result
from inspan.runtime.registered_calls import CANCELLED_RESULT, run_until_cancelled

T = TypeVar("T")
_DEADLINE_FACTOR = 20  # tools and commands get this many times a hook's deadline
_CLEANUP_SECONDS = 2


class HostRoutes:
    """The handlers for the coordinator's requests to an extension host."""

    def __init__(self, host: ExtensionHost) -> None:
        self._host = host
        self._hooks = HookRunner(host)
        self._ledger = Ledger(host.loop, host.incarnation)
        self._running_hooks: dict[str, asyncio.Task[Any]] = {}
        self._followed: Session | None = None
        self._observed_names: dict[str, str] = {}  # of the events that have handlers, by their tags
        self._observed_events: asyncio.Queue[tuple[str, object]] = asyncio.Queue()

    def listen(self) -> None:
        host = self._host
        routes = host.connection.routes
        self._ledger.listen(routes)
        host.connection.on_greeting.append(self._ledger.greet)
        routes.on(StartHost, self._start)
        routes.on(AddExtensions, self._add)
        routes.on(StopHost, self._stop)
        routes.on(FlagsGiven, self._announce_flags)
        routes.on(NewCaller, lambda _, notice: host.adopt_caller(notice.caller))
        routes.on(Cancel, self._cancel)
        routes.on(Progress, self._on_shell_output)
        routes.on(RunTool, lambda _, request: self._run_once(request, self._run_tool, CANCELLED_RESULT))
        routes.on(RunCommand, lambda _, request: self._run_once(request, self._run_command, None))
        hook_handlers: dict[Any, Callable[[Any], Coroutine[Any, Any, object]]] = {
            BeforeTool: self._hooks.tool_call,
            AfterTool: self._hooks.tool_result,
            hooks.OnInput: self._hooks.input,
            hooks.OnUserCommand: self._hooks.user_bash,
            hooks.DecideTrust: self._hooks.project_trust,
            hooks.TransformContext: self._hooks.context,
            hooks.BeforeRun: self._hooks.before_run,
            hooks.AfterTurn: self._hooks.after_turn,
            hooks.BeforeSettling: self._hooks.before_settling,
            hooks.BeforeCompaction: self._hooks.before_compaction,
            hooks.BeforeNavigation: self._hooks.before_navigation,
            gateway.BeforeRequest: self._hooks.before_request,
            gateway.AfterResponse: self._hooks.after_response,
            gateway.StreamReply: lambda request: stream_reply(host, request),
        }
        for kind in hook_handlers:
            routes.on(kind, lambda _, request: self._start_hook(request.work, hook_handlers[type(request)](request)))

    async def _start(self, _: Peer, start: StartHost) -> None:
        host = self._host
        host.load(start)
        await host.publish()
        await self._hooks.announce("session_start", events.SessionStart(start.reason))
        self._observe(start.state)
        await host.snapshot()  # what was said while starting is in the log by then
        host.can_ask = True

    async def _add(self, _: Peer, request: AddExtensions) -> None:
        """Loads the extensions that are new in the plan. They get no other event until they have started."""
        host = self._host
        added = host.load_more(request.plan)
        await self._hooks.announce("session_start", events.SessionStart("startup"), among=added)
        host.admit(added)
        self._observe((await host.snapshot()).state)

    async def _stop(self, _: Peer, stop: StopHost) -> None:
        self._host.can_ask = False
        if self._followed:
            await self._followed.reached(stop.seq)
            await self._observed_events.join()
        await self._hooks.announce("session_shutdown", events.SessionShutdown())
        await self._host.cancel_tasks(_CLEANUP_SECONDS)

    async def _announce_flags(self, _: Peer, given: FlagsGiven) -> None:
        for name, value in given.flags.items():
            await self._hooks.announce("flag_given", events.FlagGiven(name, value))

    def _observe(self, state: SessionState) -> None:
        """Feeds events from the log to the handlers that only observe.

        Observers follow the log like any frontend, so a slow one holds up nothing but the next.
        """
        self._observed_names = {tag: name for name, tag in OBSERVED.items() if any(self._host.handlers(name))}
        if self._followed or not self._observed_names:
            return
        from inspan.frontends.client.projector import Projector

        def on_update(update: Any) -> None:
            observed: list[Any] = list(projector.feed(update))
            match update:
                case Record(fact=Added(entry=ModelChangeEntry() as entry)):
                    observed.append(entry)
            for event in observed:
                if name := self._observed_names.get(str(event.__struct_config__.tag)):
                    self._observed_events.put_nowait((name, event))

        async def deliver() -> None:
            while True:
                await self._hooks.announce(*await self._observed_events.get())
                self._observed_events.task_done()

        projector = Projector(state)
        self._followed = Session(self._host.connection, Opened(state, None))
        self._followed.listeners.append(on_update)
        self._followed.follow(live=any(name.endswith("_update") for name in self._observed_names))
        self._host.spawn(deliver())

    def _start_hook(self, work: str, answer: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Starts a hook, and returns a coroutine for its answer.

        It is not a coroutine itself: a `Cancel` right behind the request must find it begun.
        """

        async def outcome() -> T:
            try:
                return await task
            except asyncio.CancelledError:
                raise InspanError("The hook was cancelled.") from None
            finally:
                self._running_hooks.pop(work, None)

        task = self._host.spawn(answer)
        self._running_hooks[work] = task
        return outcome()

    def _cancel(self, _: Peer, cancel: Cancel) -> None:
        if task := self._running_hooks.get(cancel.work):
            task.cancel()
        else:
            self._ledger.cancel(cancel.work)

    def _on_shell_output(self, _: Peer, progress: Progress) -> None:
        if listener := self._host.listeners.get(progress.work):
            listener("".join(delta.text for delta in progress.deltas))

    def _run_once(self, request: Any, run: Callable[[Any], Coroutine[Any, Any, T]], if_cancelled: T) -> object:
        async def start(cancelled: Future[None]) -> T:
            return await run_until_cancelled(self._host.spawn(run(request)), cancelled, if_cancelled)

        return self._ledger.run(request, start, unstarted=if_cancelled)

    async def _run_tool(self, request: RunTool) -> ToolResult:
        host = self._host
        began = time.monotonic()
        if not (extension := host.owners("tools").get(request.name)):
            return ToolResult.error(f"The tool {request.name} is no longer there.")
        tool = extension.tools[request.name]
        try:
            result = await self._result_of(extension, tool, request)
        except ExtensionFailure as failure:
            result = ToolResult.error(self._failure_text(extension, f"tool {request.name}", failure))
        return replace(result, duration_ms=round((time.monotonic() - began) * 1000))

    async def _result_of(self, extension: Extension, tool: RegisteredTool, request: RunTool) -> ToolResult:
        host = self._host
        seconds = tool.timeout or host.plan.deadline * _DEADLINE_FACTOR
        try:
            values = tool.values(request.arguments)
        except ValueError as error:  # a check that the schema cannot express
            return ToolResult.error(f"Invalid arguments for {request.name}: {error}")
        value = await call(host, extension, tool.function, values, seconds=seconds, work=request.work)
        try:
            result = as_result(value)
            result = replace(result, view=events.as_view(tool.render(result))) if tool.render else result
            checked: ToolResult = decoder(ToolResult).decode(encode(result))
        except Exception as error:
            raise describe_failure(error, host.roots[extension.path], source_location(tool.function)) from None
        return truncated(checked, host.agent_dir.path, host.session)

    async def _run_command(self, request: RunCommand) -> None:
        host = self._host
        if not (extension := host.owners("commands").get(request.name)):
            raise InspanError(f"The command /{request.name} is no longer there.")
        command = extension.commands[request.name]
        given = () if command.is_shortcut else (request.arguments,)
        try:
            returned = await call(
                host, extension, command.function, given, seconds=host.plan.deadline * _DEADLINE_FACTOR
            )
        except ExtensionFailure as failure:
            raise InspanError(str(failure.cause if isinstance(failure.cause, events.ToolError) else failure)) from None
        if isinstance(returned, str) and returned:
            host.notify(Notified(well_formed(returned), "info", extension.path))

    def _failure_text(self, extension: Extension, event: str, failure: ExtensionFailure) -> str:
        """The text of a failed tool's result. A failure that the tool did not mean is also reported to the user."""
        if isinstance(failure.cause, events.ToolError):
            return well_formed(str(failure.cause))
        self._host.report(extension.path, event, str(failure))
        return str(failure)
