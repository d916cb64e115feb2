"""Work that nobody awaits. An interactive frontend runs whatever has to wait this way, so input is always answered."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundWork:
    """A set of running tasks, which asyncio itself would not keep alive. `on_done` is given each as it ends."""

    def __init__(self, on_done: Callable[[asyncio.Future[Any]], object]) -> None:
        self._on_done = on_done
        self._running: set[asyncio.Future[Any]] = set()

    def spawn(self, work: Awaitable[T]) -> asyncio.Future[T]:
        task = asyncio.ensure_future(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(self._on_done)
        return task

    async def finished(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)

    def cancel_all(self) -> None:
        for task in self._running:
            task.cancel()
