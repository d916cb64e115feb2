"""The compactor: writes summaries, through the gateway. It keeps nothing; after a restart it is asked again.

wording   the instructions, and a conversation as text
files     which files the summarised part read and changed
writer    the requests of one summary, however many it takes
"""

import asyncio
from collections.abc import Awaitable, Callable

from inspan.actors.compactor.writer import Writer
from inspan.actors.runtime import Actor
from inspan.bus.errors import InspanError
from inspan.bus.records import Summary
from inspan.bus.sockets import Routes
from inspan.bus.summaries import SummariseBranch, Summarised, SummariseHistory, Summariser
from inspan.bus.workers import Cancel


async def serve(actor: Actor) -> None:
    jobs: dict[str, asyncio.Task[object] | None] = {}

    async def summarise(by: Summariser, write: Callable[[Writer], Awaitable[Summary | None]]) -> Summarised:
        writer = Writer(link, by)
        jobs[by.work] = task = asyncio.current_task()
        try:
            return Summarised(await write(writer), usage=writer.usage)
        except InspanError as error:
            return Summarised(None, str(error), writer.usage)
        except asyncio.CancelledError:
            return Summarised(None, "It was cancelled.", writer.usage)
        finally:
            if jobs.get(by.work) is task:
                del jobs[by.work]

    def cancel(*works: str) -> None:
        for task in filter(None, map(jobs.get, works)):
            task.cancel()

    routes = Routes()
    routes.on(SummariseHistory, lambda _, asked: summarise(asked.by, lambda writer: writer.history(asked)))
    routes.on(SummariseBranch, lambda _, asked: summarise(asked.by, lambda writer: writer.branch(asked)))
    routes.on(Cancel, lambda _, notice: asyncio.get_running_loop().call_soon(cancel, notice.work))
    actor.busy = lambda: bool(jobs)
    link = actor.join("compactor", routes, lambda _: cancel(*jobs))
    try:
        await asyncio.Future()
    finally:
        link.close()
