"""The compactor: writes summaries, through the gateway. It keeps nothing; after a restart it is asked again.

prompts  the instructions, and a conversation as text
files    which files the summarised part read and changed
writer   the requests of one summary, however many it takes
"""

import asyncio
from collections.abc import Awaitable, Callable

from inspan.actors.actor import Actor
from inspan.actors.compactor.writer import SummaryWriter
from inspan.bus.messages.compactor import SummariseBranch, Summarised, SummariseHistory, SummaryOptions
from inspan.bus.messages.workers import Cancel
from inspan.bus.model.records import SummaryKind
from inspan.bus.model.tree_jobs import Summary
from inspan.bus.transport.sockets import Routes
from inspan.common.errors import InspanError


async def serve(actor: Actor) -> None:
    jobs: dict[str, asyncio.Task[object] | None] = {}

    async def summarise(
        options: SummaryOptions, kind: SummaryKind, write: Callable[[SummaryWriter], Awaitable[Summary | None]]
    ) -> Summarised:
        writer = SummaryWriter(link, options, kind)
        task = asyncio.current_task()
        jobs[options.work] = task
        try:
            return Summarised(await write(writer), usage=writer.usage)
        except InspanError as error:
            return Summarised(None, str(error), writer.spent)
        except asyncio.CancelledError:
            return Summarised(None, "It was cancelled.", writer.spent)
        finally:
            if jobs.get(options.work) is task:
                del jobs[options.work]

    def cancel(*works: str) -> None:
        for task in filter(None, map(jobs.get, works)):
            task.cancel()

    routes = Routes()
    routes.on(
        SummariseHistory, lambda _, asked: summarise(asked.options, "compaction", lambda writer: writer.history(asked))
    )
    routes.on(
        SummariseBranch,
        lambda _, asked: summarise(asked.options, "branch_summary", lambda writer: writer.branch(asked)),
    )
    routes.on(Cancel, lambda _, notification: asyncio.get_running_loop().call_soon(cancel, notification.work))
    actor.busy = lambda: bool(jobs)
    link = actor.join("compactor", routes, lambda _: cancel(*jobs))
    try:
        await asyncio.Future()
    finally:
        link.close()
