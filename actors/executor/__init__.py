"""The executor: the only actor that touches a project's files and runs its commands.

It keeps nothing on disk. Its ledger holds each result until the coordinator has logged it; if the
process dies, its calls end as "outcome unknown" and the supervisor ends their process groups.
"""

import asyncio

from inspan.actors.executor import browsing
from inspan.actors.executor.call import Call, Machine
from inspan.actors.executor.images import fit_content
from inspan.actors.executor.instructions import find_instructions
from inspan.actors.executor.mutations import Mutations
from inspan.actors.executor.processes import Processes, stop_passing_on_ignored_signals
from inspan.actors.executor.resources import Search, peek
from inspan.actors.executor.tools import CANCELLED, TOOLS, is_read_only, run_tool
from inspan.actors.executor.user_shell import UNSTARTED, run_user_command
from inspan.actors.executor.workspace import require_folder
from inspan.actors.runtime import Actor
from inspan.bus.ledger import Eventually, Ledger
from inspan.bus.sockets import Peer, Routes
from inspan.bus.tools import FitImages, Peek, Release, RunShell, RunTool, ShellResult, Survey, Surveyed, ToolResult
from inspan.bus.wire import Greeting


async def serve(actor: Actor) -> None:
    def on_tool(_: Peer, request: RunTool) -> Eventually[ToolResult]:
        return ledger.run(
            request,
            lambda cancelled: run_tool(
                request.name, request.arguments, Call(machine, request.work, request.workspace, cancelled, request.seen)
            ),
            unstarted=CANCELLED,
            read_only=is_read_only(request.name),
        )

    def on_shell(_: Peer, request: RunShell) -> Eventually[ShellResult]:
        if request.tethered:
            tethered.add(request.work)
        return ledger.run(
            request,
            lambda cancelled: run_user_command(
                request.command, Call(machine, request.work, request.workspace, cancelled)
            ),
            unstarted=UNSTARTED,
        )

    def on_release(_: Peer, release: Release) -> None:
        tethered.difference_update(release.works)
        ledger.release(*release.works)

    def greeted(greeting: Greeting) -> None:
        ledger.greet(greeting)
        while tethered:
            ledger.release(tethered.pop())

    tethered: set[str] = set()
    stop_passing_on_ignored_signals()
    ledger = Ledger(asyncio.get_running_loop(), actor.incarnation)
    actor.busy = ledger.busy
    routes = Routes()
    ledger.listen(routes)
    browsing.listen(routes)
    routes.on(RunTool, on_tool)
    routes.on(RunShell, on_shell)
    routes.on(Release, on_release)
    routes.on(Peek, lambda _, request: peek(request))
    routes.on(Survey, lambda _, request: _survey(request))
    routes.on(FitImages, lambda _, request: asyncio.to_thread(fit_content, request.content, request.limits))
    link = actor.join("executor", routes, greeted)
    machine = Machine(Processes(actor), Mutations(), link.send)
    try:
        await actor.draining.wait()
        link.send(actor.hello("executor"))
        await ledger.idle()
    finally:
        ledger.cancel_all()
        machine.processes.kill_all()
        link.close()


def _survey(request: Survey) -> Surveyed:
    require_folder(request.cwd)
    instructions, warnings = find_instructions(request.cwd, request.agent_dir) if request.instructions else ((), ())
    search = Search(request)
    found = search.run()
    return Surveyed(TOOLS, instructions, (*warnings, *dict.fromkeys(search.warnings)), found)
