"""The process inside a sandbox. It runs what the executor sends on stdin, and ends when that closes."""

import asyncio
import os
import socket
from collections.abc import Callable
from inspect import iscoroutine
from typing import Any

import uvloop
from msgspec.structs import replace

from inspan.actors.actor import Actor
from inspan.actors.executor.call import CallContext, ExecutorResources
from inspan.actors.executor.fs.walking import stop_idle_walker
from inspan.actors.executor.fs.write_locks import WriteLocks
from inspan.actors.executor.queries import answer_in_workspace
from inspan.actors.executor.sandbox.messages import JOURNALS_INSIDE, Ready
from inspan.actors.executor.shell.piped import run_shell
from inspan.actors.executor.shell.processes import Processes, stop_passing_on_ignored_signals
from inspan.actors.executor.tools import run_tool
from inspan.bus.messages.executor import ProcessInput, RunShell, RunTool
from inspan.bus.messages.workers import Cancel
from inspan.bus.messages.workspace_queries import WorkspaceQuery
from inspan.bus.transport.loop import resolve
from inspan.bus.transport.sockets import Routes
from inspan.bus.transport.stream_peer import connect_stream
from inspan.common.agent_dir import AgentDir
from inspan.common.callbacks import do_nothing
from inspan.common.overwrite import keep_journals_in, recover_overwrites


async def main() -> None:
    def begin(request: RunTool | RunShell, run: Callable[[CallContext], Any]) -> object:
        """At once, so that calls start in the order they came."""
        cancelled = running[request.work] = asyncio.get_running_loop().create_future()
        call = CallContext(shared, request.work, request.workspace, cancelled)
        outcome = run(
            replace(call, seen=request.seen, being_read=request.being_read) if isinstance(request, RunTool) else call
        )
        return finish(request.work, outcome)

    async def finish(work: str, outcome: Any) -> object:
        try:
            return await outcome if iscoroutine(outcome) else outcome
        finally:
            running.pop(work, None)
            stop_idle_walker()  # it would count as a background process

    running: dict[str, asyncio.Future[None]] = {}
    routes = Routes()
    routes.on(RunTool, lambda _, run: begin(run, lambda call: run_tool(run.name, run.arguments, call)))
    routes.on(RunShell, lambda _, run: begin(run, lambda call: run_shell(run, call)))
    routes.on(ProcessInput, lambda _, sent: shared.write_input(sent))
    routes.on(Cancel, lambda _, cancel: resolve(running[cancel.work], None) if cancel.work in running else None)
    routes.on(WorkspaceQuery, lambda _, request: finish("", answer_in_workspace(request)))
    routes.on(Ready, do_nothing)
    stop_passing_on_ignored_signals()
    keep_journals_in(JOURNALS_INSIDE)
    recover_overwrites(JOURNALS_INSIDE)  # here and not outside, as a command could have forged a journal
    executor, connection = await connect_stream(socket.socket(fileno=0), routes)
    shared = ExecutorResources(Processes(Actor(AgentDir("/"), "sandbox", 0)), WriteLocks(), executor.send)
    await connection
    os._exit(0)


if __name__ == "__main__":
    uvloop.run(main())
