"""Work that nobody awaits, and the words for a failure."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import Any, TypeVar

from inspan.common.errors import InspanError

T = TypeVar("T")


class Background:
    """A set of running tasks. asyncio itself keeps none alive."""

    def __init__(self) -> None:
        self._running: set[asyncio.Future[Any]] = set()

    def spawn(self, work: Awaitable[T]) -> asyncio.Future[T]:
        task = asyncio.ensure_future(work)
        self._running.add(task)
        task.add_done_callback(self._collect)
        return task

    async def finished(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    def _collect(self, task: asyncio.Future[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            explain(error)


def explain(error: BaseException) -> str:
    """What the user is told of an error. A bug is logged, and named only by its type, as it may quote a secret."""
    if isinstance(error, InspanError):
        return str(error)
    logging.getLogger("inspan.web").error("Internal error", exc_info=error)
    return f"Internal error ({type(error).__name__}); the output of `inspan web` has the details."
