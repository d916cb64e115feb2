"""Background work. Whatever has to wait runs in a task, never in a message handler, so keys are always answered."""

import asyncio
from collections.abc import Awaitable, Callable


class BackgroundWork:
    """The app's running asyncio tasks."""

    def __init__(self, on_done: Callable[[asyncio.Future[object]], object]) -> None:
        self._on_done = on_done
        self._running: set[asyncio.Future[object]] = set()

    def spawn(self, work: Awaitable[object]) -> asyncio.Future[object]:
        task = asyncio.ensure_future(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(self._on_done)
        return task

    def cancel_all(self) -> None:
        for task in self._running:
            task.cancel()
