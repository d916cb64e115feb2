"""Runs a call to a tool or command that an extension or a program has registered, until it ends or is cancelled."""

import asyncio
from typing import TypeVar

from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.loop import Future

T = TypeVar("T")

CANCELLED_RESULT = ToolResult.aborted("The call was cancelled.")


async def run_until_cancelled(task: asyncio.Task[T], cancelled: Future[None], if_cancelled: T) -> T:
    """The task's result. Once `cancelled` resolves, the task is cancelled and the result is `if_cancelled`.

    The task is always waited for, so its clean-up is over before the result is logged. One that catches the
    cancellation keeps its own result.
    """
    cancelled.add_done_callback(lambda _: task.cancel())
    await asyncio.wait([task])
    return if_cancelled if task.cancelled() else task.result()
