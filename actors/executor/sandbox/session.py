"""One session's sandbox, on the event loop: it starts or replaces the process, relays calls, and runs the guard."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future as ThreadFuture
from contextlib import suppress
from typing import Any, cast

from msgspec.structs import replace

from inspan.actors.executor.sandbox.bwrap_args import environment_for
from inspan.actors.executor.sandbox.hints import hidden_programs
from inspan.actors.executor.sandbox.messages import Ready
from inspan.actors.executor.sandbox.process import SandboxProcess
from inspan.actors.executor.tools import is_read_only
from inspan.actors.executor.workspace import explain
from inspan.actors.threads import POOL, in_thread
from inspan.bus.messages.executor import ProcessInput, RunShell, RunTool, ShellResult, Workspace
from inspan.bus.messages.workers import Cancel, Progress
from inspan.bus.messages.workspace_queries import WorkspaceQuery
from inspan.bus.model.conversation import Text, text_of
from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.loop import Future
from inspan.bus.transport.sockets import Peer, Routes
from inspan.bus.transport.stream_peer import connect_stream
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.text import printable, well_formed

_CHECK_SECONDS = 0.25
_CHECK_SHARE = 0.05  # of the time, in a tree that is slow to scan
_MAX_NOTES = 10

SandboxRequest = RunTool | RunShell | WorkspaceQuery


class SessionSandbox:
    """One session's sandbox. Its process is replaced whenever it needs other mounts."""

    def __init__(self, agent_dir: AgentDir, report: Callable[[Progress], None]) -> None:
        self.process: SandboxProcess | None = None
        self._agent_dir = agent_dir
        self._report = report
        self._order = asyncio.Lock()  # first come, first served, so calls go in in the order they came
        self._writing: set[str] = set()  # the ids of the calls that may write
        self._notes: list[str] = []
        self._watcher: asyncio.Task[None] | None = None

    async def ask(self, request: SandboxRequest, cancelled: Future[None] | None) -> object:
        work = "" if isinstance(request, WorkspaceQuery) else request.work
        writes = isinstance(request, RunShell) or (isinstance(request, RunTool) and not is_read_only(request.name))
        workspace = request.workspace
        inside = replace(workspace, caller=environment_for(workspace.caller), sandbox=None, snapshot_request=None)
        try:
            async with self._order:
                process, peer = await self._prepared(workspace, writes)
                if cancelled and cancelled.done():
                    raise InspanError("The call was cancelled before it started.")
                answer = peer.ask(cast(Any, replace(request, workspace=inside)))
                self._writing.update([work] if writes else [])
            if cancelled:
                cancelled.add_done_callback(lambda _: peer.send(Cancel(work)))
            self._watch()
            result = await self._answer(answer, process, request)
        finally:
            self._writing.discard(work)
        await self._check(process)
        if not writes or (
            isinstance(request, RunShell) and request.ends_with_connection
        ):  # a program reads that output
            return result
        return await self._with_notes(result, process, workspace)

    def write_input(self, sent: ProcessInput) -> None:
        if sent.work in self._writing:
            self._peer.send(sent)

    def end(self) -> None:
        if self.process:
            POOL.submit(self.process.end)
            self.process = None

    async def _prepared(self, workspace: Workspace, writes: bool) -> tuple[SandboxProcess, Peer]:
        try:
            if self.process and not await in_thread(self.process.prepare, workspace, writes=writes):
                was_used = writes and self.process.was_used
                await self._end(self.process)
                if was_used:
                    self._notes.append("It was started anew, so /tmp is empty.")
            if not self.process:
                await self._start(workspace, writes)
        except OSError as error:
            raise InspanError(f"The sandbox cannot be enforced here, so nothing was run: {explain(error)}.") from error
        assert self.process
        return self.process, self._peer

    async def _start(self, workspace: Workspace, writes: bool) -> None:
        def relay(_: Peer, progress: Progress) -> None:
            if progress.work in self._writing:
                self._report(progress)

        starting = POOL.submit(SandboxProcess, workspace, self._agent_dir)
        try:
            process = await asyncio.wrap_future(starting)
        except asyncio.CancelledError:
            starting.add_done_callback(_end_late_start)
            raise
        self.process = process
        routes = Routes()
        routes.on(Progress, relay)
        self._peer, self._connection = await connect_stream(process.socket, routes)
        try:
            await self._peer.ask(Ready())  # so the mounts are made
        except InspanError as error:
            cause = await self._end(process)
            raise InspanError(f"The sandbox cannot be enforced here, so nothing was run: {cause}") from error
        if writes:
            await in_thread(process.begin_writing)

    async def _answer(self, answer: Future[object], process: SandboxProcess, request: SandboxRequest) -> object:
        try:
            return await answer
        except InspanError as error:
            if error.code != "gone":
                raise
            cause = await self._end(process)
            if isinstance(request, WorkspaceQuery):
                raise InspanError(f"The sandbox has ended. {cause}".strip()) from error
            raise InspanError("The sandbox ended during the call.", "stale") from error

    async def _end(self, process: SandboxProcess) -> str:
        if self.process is process:
            self.process = None
        cause = await in_thread(process.end)
        notes = await in_thread(process.take_notes)
        self._notes += notes
        return cause

    async def _check(self, process: SandboxProcess) -> bool:
        """Runs the guard, and ends the sandbox if that fails. Returns whether it has to be run again."""
        async with self._order:
            try:
                return await in_thread(process.check, has_calls=bool(self._writing))
            except Exception as error:
                self._notes.append(f"It was ended, because the workspace could not be checked: {error}")
                with suppress(Exception):
                    await self._end(process)
                return False

    def _watch(self) -> None:
        async def watch() -> None:
            took = 0.0
            while True:
                if self.process:
                    with suppress(OSError, InspanError):  # the full check meets the same fault, and ends the sandbox
                        await asyncio.to_thread(
                            self.process.check_changes_for, max(_CHECK_SECONDS, took / _CHECK_SHARE)
                        )
                started = time.monotonic()
                if not (self.process and await self._check(self.process)):
                    return
                took = time.monotonic() - started

        if not self._watcher or self._watcher.done():
            self._watcher = asyncio.create_task(watch())

    async def _with_notes(self, result: object, process: SandboxProcess, workspace: Workspace) -> object:
        def gather() -> list[str]:
            process.wait_for_git_locks()
            return [*process.take_notes(), *hidden_programs(output, workspace, process.visible)]

        assert isinstance(result, ToolResult | ShellResult)
        output = result.output if isinstance(result, ShellResult) else text_of(result.content)
        notes = await in_thread(gather)
        self._notes += notes
        text = "".join(f"\n[Sandbox: {printable(well_formed(note))}]" for note in self._notes[:_MAX_NOTES])
        self._notes.clear()
        if not text:
            return result
        if isinstance(result, ShellResult):
            return replace(result, output=output + text)
        return replace(result, content=(Text(output + text),))


def _end_late_start(starting: ThreadFuture[SandboxProcess]) -> None:
    if not starting.cancelled() and not starting.exception():
        POOL.submit(starting.result().end)
