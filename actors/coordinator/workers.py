"""Who is connected to do work, and which work each one has.

A worker is known by its incarnation. One that is away may come back, so a call waits a little for it.
It is lost for good once another process says hello from its slot.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from inspan.bus.errors import InspanError
from inspan.bus.queries import Process
from inspan.bus.sockets import Peer
from inspan.bus.summaries import Retrying
from inspan.bus.wire import Answer, Notice, Request
from inspan.bus.workers import Cancel, Hello, Progress

_GRACE_SECONDS = 5
Listener = Callable[[Any], object]


class Workers:
    def __init__(self) -> None:
        self._hellos: dict[str, Hello] = {}  # the latest from each slot
        self._peers: dict[str, Peer] = {}  # by incarnation; frontends that lend tools are here too
        self._assigned: dict[str, tuple[Peer, Listener]] = {}  # by work id
        self._bound: dict[str, str] = {}  # session to the executor that has its workspace
        self._arrival = asyncio.Event()

    def hello(self, peer: Peer, hello: Hello) -> None:
        before = self._hellos.get(hello.slot)
        if before and (old := self._peers.pop(before.incarnation, None)) and old is not peer:
            old.end()
        self._hellos[hello.slot] = hello
        self.arrive(hello.incarnation, peer)

    def arrive(self, incarnation: str, peer: Peer) -> None:
        self._peers[incarnation] = peer
        arrival, self._arrival = self._arrival, asyncio.Event()
        arrival.set()

    def leave(self, incarnation: str) -> None:
        self._peers.pop(incarnation, None)

    def gone(self, peer: Peer) -> None:
        self._peers = {incarnation: other for incarnation, other in self._peers.items() if other is not peer}

    def available(self, role: str) -> list[str]:
        hellos = (hello for hello in self._hellos.values() if hello.role == role and not hello.draining)
        return [hello.incarnation for hello in hellos if self._connection(hello.incarnation)]

    def executor_for(self, session: str) -> str | None:
        """A session stays with one executor, which keeps its changes to a file in order."""
        executors = self.available("executor")
        if executors and self._bound.get(session) not in executors:
            self._bound[session] = min(executors, key=Counter(self._bound.values()).__getitem__)
        return self._bound[session] if executors else None

    def unbind(self, session: str) -> None:
        self._bound.pop(session, None)

    async def any(self, role: str) -> Peer:
        while not (available := self.available(role)):
            await self._arrival.wait()
        return self._peers[available[0]]

    async def reach(self, incarnation: str) -> Peer | None:
        """None if that worker is lost."""
        for _ in range(_GRACE_SECONDS):  # counted, not timed: a clock jumps when the machine has slept
            with suppress(TimeoutError):
                while not (peer := self._connection(incarnation)) and not self._is_replaced(incarnation):
                    await asyncio.wait_for(self._arrival.wait(), 1)
                return peer
        return None

    def tell(self, incarnation: str, notice: Notice) -> None:
        if peer := self._connection(incarnation):
            peer.send(notice)

    async def assign(self, peer: Peer, work: str, request: Request[Answer], listener: Listener) -> Answer:
        """`listener` hears the work's progress. Cancelling this cancels the work."""
        self._assigned[work] = assignment = peer, listener
        try:
            return await peer.ask(request)
        except asyncio.CancelledError:
            peer.send(Cancel(work))
            raise
        finally:
            if self._assigned.get(work) is assignment:
                del self._assigned[work]

    async def ask(self, role: str, request: Request[Answer], work: str = "", listener: Listener = id) -> Answer:
        """For a request that does no harm twice: if its worker dies, the next one is asked."""

        async def attempt() -> Answer:
            peer = await self.any(role)
            return await (self.assign(peer, work, request, listener) if work else peer.ask(request))

        return await _despite_restarts(attempt)

    async def ask_executor(self, session: str, request: Request[Answer]) -> Answer:
        """Like `ask`, of the executor that has this session's workspace."""

        async def attempt() -> Answer:
            while not (executor := self.executor_for(session)):
                await self._arrival.wait()
            return await self._peers[executor].ask(request)

        return await _despite_restarts(attempt)

    def cancel(self, work: str) -> None:
        if assignment := self._assigned.get(work):
            assignment[0].send(Cancel(work))

    def hear(self, peer: Peer, news: Progress | Retrying) -> None:
        if (assignment := self._assigned.get(news.work)) and assignment[0] is peer:
            assignment[1](news)

    def processes(self) -> list[Process]:
        loads = Counter(peer for peer, _ in self._assigned.values())
        return [
            Process(hello.role, hello.pid, f"{loads[peer]} running" + ", draining" * hello.draining)
            for hello in self._hellos.values()
            if (peer := self._connection(hello.incarnation))
        ]

    def _connection(self, incarnation: str) -> Peer | None:
        peer = self._peers.get(incarnation)
        return peer if peer and peer.connected else None

    def _is_replaced(self, incarnation: str) -> bool:
        latest = self._hellos.get(incarnation.partition("/")[0])
        return latest is not None and latest.incarnation != incarnation


async def _despite_restarts(attempt: Callable[[], Awaitable[Answer]]) -> Answer:
    while True:
        try:
            return await attempt()
        except InspanError as error:
            if error.code != "gone":
                raise
