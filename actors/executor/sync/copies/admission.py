"""Holds back the requests for a copy whose files are still being written, and keeps them in the order they came."""

import asyncio
from collections.abc import Callable
from inspect import iscoroutine
from weakref import WeakValueDictionary

from inspan.actors.executor.sync.copies.registry import CopyRegistry, FillingCopy


class CopyAdmission:
    """The requests that wait for one executor's copies. Unlike the rest of this package, it runs on the event loop."""

    def __init__(self, copies: CopyRegistry) -> None:
        self._copies = copies
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by folder, while any waits

    def when_filled(self, cwd: str, handle: Callable[[], object]) -> object:
        """The answer of `handle`, or a coroutine for it if it has to wait."""
        filling = self._copies.filling_at(cwd)
        if not (filling or cwd in self._queues):
            return handle()
        return self._wait(self._queues.setdefault(cwd, asyncio.Lock()), filling, handle)

    async def _wait(self, queue: asyncio.Lock, filling: FillingCopy | None, handle: Callable[[], object]) -> object:
        async with queue:
            if filling:
                await asyncio.shield(asyncio.wrap_future(filling.filled))
            answer = handle()
        return await answer if iscoroutine(answer) else answer
