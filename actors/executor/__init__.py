"""The executor: the only actor that touches a project's files and runs its commands.

Its ledger holds each result until the coordinator has logged it; if the process dies, its calls end as
"outcome unknown" and the supervisor ends their process groups.

    routes      the requests that it answers; `queries` has those that change nothing
    tools/      the model's tools, on `call`, `session_queues`, `truncation` and `workspace`
    fs/         reading, searching and changing files
    shell/      running commands
    git/        running git, and reading its files
    resources/  instructions, skills, templates and themes
    snapshots/  reads and writes a folder exactly, for:
    rewind/     taking back what a session has changed
    sync/       synced copies, for worktrees and other machines
    sandbox/    runs the tools under bubblewrap
    deletion    removes what a deleted session has left on this machine
    __main__    an executor on another machine than its fleet
"""

import asyncio

from inspan.actors.actor import Actor
from inspan.actors.executor.routes import ExecutorRoutes
from inspan.actors.executor.shell.processes import stop_passing_on_ignored_signals
from inspan.actors.threads import POOL, favour_event_loop
from inspan.common.overwrite import JOURNALS, keep_journals_in, recover_overwrites

_RECOVERY_SECONDS = 2  # after which it goes on in the background, as the file may be on a stuck mount


async def serve(actor: Actor) -> None:
    stop_passing_on_ignored_signals()
    favour_event_loop()
    asyncio.get_running_loop().set_default_executor(POOL)
    journals = actor.agent_dir.path / JOURNALS
    keep_journals_in(journals)
    if any(journals.glob("*")):
        await asyncio.wait([asyncio.wrap_future(POOL.submit(recover_overwrites, journals))], timeout=_RECOVERY_SECONDS)
    if any((actor.agent_dir.path / "sandboxes").glob("*.lock")):
        from inspan.actors.executor.sandbox.git_protection.guard import recover

        POOL.submit(recover, actor.agent_dir)
    service = ExecutorRoutes(actor, lambda progress: link.send(progress))  # noqa: PLW0108 (there is no link yet)
    actor.busy = service.busy
    link = actor.join("executor", service.routes(), service.greet)
    try:
        await actor.draining.wait()
        link.send(actor.hello("executor"))
        await service.drained()
    finally:
        service.close()
        link.close()
