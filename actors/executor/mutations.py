"""Keeps changes to files from losing each other, or a person's.

All of an executor's changes take one lane, in arrival order. No key could tell as surely that two
paths are one file (links, case-blind disks), and a change seldom takes a millisecond.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from inspan.actors.executor.files import SMALL_BYTES
from inspan.bus.conversation import FileStamp
from inspan.bus.ledger import Recent
from inspan.bus.tools import ToolResult

_REMEMBERED_WRITES = 4096


class Mutations:
    def __init__(self) -> None:
        self._lane = ThreadPoolExecutor(1, "mutation")
        self._last: Future[ToolResult] | None = None
        # The stamps that a call brings lack those of earlier calls in the same reply.
        self._written: Recent[tuple[str, str], str] = Recent(_REMEMBERED_WRITES)

    def in_order(self, path: str, added: int, change: Callable[[], ToolResult]) -> ToolResult | Awaitable[ToolResult]:
        """Runs `change` at once if it is small and none is ahead of it."""
        lane_is_free = self._last is None or self._last.done()
        if lane_is_free and added + (os.path.getsize(path) if os.path.exists(path) else 0) <= SMALL_BYTES:
            return change()
        self._last = self._lane.submit(change)
        return asyncio.wrap_future(self._last)

    def changed_unseen(self, session: str, seen: Mapping[str, str], now: FileStamp) -> bool:
        """Whether the model knows some version of the file, but not this one."""
        known = {seen.get(now.path), self._written.get((session, now.path))} - {None}
        return bool(known) and now.stamp not in known

    def record(self, session: str, written: FileStamp) -> FileStamp:
        self._written[session, written.path] = written.stamp
        return written
