"""Who is connected to do work, and which work each one has.

A worker is known by its incarnation. One that is away may come back, so a call waits a little for it.
It is lost for good once another process says hello from its slot. Remote executors
are never among those `available`, so only a session that asked for one gets one.

Work for a caller goes only to a worker with the caller's process context. If there is none, a frontend that has the
context is asked to start one. No other worker stands in, as it might have rights that the caller lacks.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from inspan.actors.coordinator.workers.resend import ask_again_if_gone
from inspan.bus.messages.compactor import SummaryProgress
from inspan.bus.messages.workers import Cancel, Hello, KeepWorkers, Process, Progress, StartWorkers
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import ExecutorStatus, RemoteMachine, is_remote
from inspan.bus.transport.sockets import Peer
from inspan.bus.transport.wire import Answer, Notification, Request
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError
from inspan.common.lru import LruCache
from inspan.runtime.fleet_control import CONTEXT_ROLES

_GRACE_SECONDS = 5
_PATIENCE_TICKS = 15
_REMEMBERED_WORKERS = 4096
_KEPT_CONTEXTS = 4
Listener = Callable[[Any], object]


class WorkerRegistry:
    """The connected workers: finding one, waiting for one, and giving it work."""

    def __init__(self, own_context: str) -> None:
        self._own_context = own_context
        self._offers: dict[Peer, str] = {}  # the process context in which each frontend can start workers
        self._contexts: dict[str, str] = {}  # the process context of each open session's caller
        self._latest_contexts: LruCache[str, None] = LruCache(_KEPT_CONTEXTS)
        self._ticks = 0
        self._hellos: dict[str, Hello] = {}  # the latest from each slot
        self._peers: dict[str, Peer] = {}  # by incarnation; frontends that register tools are here too
        self._assigned: dict[str, tuple[Peer, Listener]] = {}  # by work id
        self._bound: dict[str, dict[str, str]] = {}  # by session and context, the executor that has its workspace
        self._changed = asyncio.Event()
        self._away: LruCache[str, int] = LruCache(_REMEMBERED_WORKERS)  # for how many ticks
        self._undelivered: LruCache[str, list[Notification]] = LruCache(_REMEMBERED_WORKERS)
        self._unfilled = {"gateway": 0, "executor": 0, "compactor": 0}  # for how many ticks a role has had nobody
        self.lost_after = 0  # ticks, for a remote executor

    def on_hello(self, peer: Peer, hello: Hello) -> None:
        if hello.machine and hello.incarnation not in self._peers and peer in self._peers.values():
            return  # one connection is one executor
        before = self._hellos.get(hello.slot)
        old = self._peers.pop(before.incarnation, None) if before else None
        if old and old is not peer:
            old.end()
        self._hellos[hello.slot] = hello
        self.connect(hello.incarnation, peer)

    def connect(self, incarnation: str, peer: Peer) -> None:
        self._peers[incarnation] = peer
        self._away.pop(incarnation, None)
        for notification in self._undelivered.pop(incarnation, ()):
            peer.send(notification)
        self.notify_changed()

    def on_offer(self, peer: Peer, context: str) -> None:
        self._offers[peer] = context
        if self._foreign(context):
            self.notify_changed()  # a request may be waiting for just this

    def set_context(self, session: str, caller: Caller | None) -> None:
        context = self.context_of(caller)
        self._contexts[session] = context
        if context:
            self._latest_contexts[context] = None

    def context_of(self, caller: Caller | None) -> str:
        """The caller's process context, as a `Hello` gives it: empty for the fleet's own."""
        return self._foreign(caller.context) if caller else ""

    def serves(self, incarnation: str, session: str) -> bool:
        """Whether the executor may work for the session. One on this machine must have its caller's process context."""
        hello = self._latest_hello(incarnation)
        if not hello or hello.machine or session not in self._contexts:
            return True
        return self._foreign(hello.context) == self._contexts[session]

    def _foreign(self, context: str) -> str:
        return "" if context == self._own_context else context

    def _request_workers(self, context: str) -> None:
        for peer in [peer for peer, offered in self._offers.items() if offered == context]:
            peer.send(StartWorkers())

    def _keep_workers(self) -> None:
        """Keep up the workers of contexts in use, and of the latest: they hold worktrees and background commands."""
        in_use = set(self._contexts.values()) - {""}
        for context in in_use.union(self._latest_contexts):
            if launchers := self.available("launcher", context):
                self._peers[launchers[0]].send(KeepWorkers())
            elif context in in_use:
                self._request_workers(context)

    def notify_changed(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def changed(self) -> None:
        """Wait until a worker connects, a slot is freed or a second has passed."""
        await self._changed.wait()

    def tick(self) -> None:
        self._ticks += 1
        self._keep_workers()
        self._unfilled = {role: 0 if self.available(role) else ticks + 1 for role, ticks in self._unfilled.items()}
        for incarnation in list(self._away):
            self._away[incarnation] += 1
        self.notify_changed()

    @property
    def misses_anyone(self) -> bool:
        return bool(self._away)

    def status(self, incarnation: str) -> ExecutorStatus:
        if self.connection(incarnation):
            hello = self._latest_hello(incarnation)
            return "draining" if hello and hello.draining else "here"
        patience = self.lost_after if is_remote(incarnation) else _GRACE_SECONDS
        return "lost" if self._is_replaced(incarnation) or self._away.setdefault(incarnation, 0) > patience else "away"

    def remote_executors(self) -> dict[str, RemoteMachine]:
        """The remote executors that take new work, by incarnation."""
        hellos = (hello for hello in self._hellos.values() if not hello.draining)
        return {
            hello.incarnation: hello.machine for hello in hellos if hello.machine and self.connection(hello.incarnation)
        }

    def disconnect(self, incarnation: str) -> None:
        self._peers.pop(incarnation, None)

    def on_gone(self, peer: Peer) -> None:
        self._offers.pop(peer, None)
        self._peers = {incarnation: other for incarnation, other in self._peers.items() if other is not peer}
        for hello in [
            hello for hello in self._hellos.values() if hello.machine and hello.incarnation not in self._peers
        ]:
            del self._hellos[hello.slot]
            self._away[hello.incarnation] = 0

    def available(self, role: str, context: str = "") -> list[str]:
        return [
            hello.incarnation
            for hello in self._hellos.values()
            if hello.role == role and not (hello.draining or hello.machine) and self._foreign(hello.context) == context
            if self.connection(hello.incarnation)
        ]

    def executor_for(self, session: str, caller: Caller | None = None) -> str | None:
        """The session's executor. It stays with one, which keeps its changes to a file in order.

        `caller` stands in for the session's own, as while it is being opened by another.
        """
        context = self._context_for(session, caller)
        if not (executors := self.available("executor", context)):
            return None
        bound = self._bound.setdefault(session, {})
        if bound.get(context) not in executors:
            loads = Counter(other.get(context) for other in self._bound.values())
            bound[context] = min(executors, key=loads.__getitem__)
        return bound[context]

    async def await_executor(self, session: str, caller: Caller | None = None) -> str:
        context = self._context_for(session, caller)
        return await self._await("executor", context, lambda: self.executor_for(session, caller))

    def _context_for(self, session: str, caller: Caller | None) -> str:
        return self.context_of(caller) if caller else self._contexts.get(session, "")

    def unbind(self, session: str) -> None:
        self._bound.pop(session, None)
        self._contexts.pop(session, None)

    async def await_any(self, role: str, caller: Caller | None = None) -> Peer:
        context = self.context_of(caller) if role in CONTEXT_ROLES else ""
        incarnation = await self._await(role, context, lambda: next(iter(self.available(role, context)), None))
        return self._peers[incarnation]

    async def _await(self, role: str, context: str, find: Callable[[], str | None]) -> str:
        """Wait until `find` names a worker, as a restart takes a moment. If none can start, that is an error."""
        since = self._ticks
        while not (found := find()):
            if context and self._ticks > since + _PATIENCE_TICKS:
                raise InspanError(
                    f"No {role} runs with the limits and namespaces of the shell that prompted; "
                    "`inspan logs` may say why. Prompt again to start one."
                )
            if context:
                self._request_workers(context)
            elif self._unfilled[role] > _PATIENCE_TICKS:
                raise InspanError(f"The fleet has no {role}; `inspan logs` says why.")
            await self._changed.wait()
        return found

    async def await_worker(self, incarnation: str) -> Peer | None:
        """Wait a little for a worker's connection. None if it is lost."""
        for _ in range(_GRACE_SECONDS):  # counted, not timed: a clock jumps when the machine has slept
            with suppress(TimeoutError):
                while not (peer := self.connection(incarnation)) and not self._is_replaced(incarnation):
                    await asyncio.wait_for(self._changed.wait(), 1)
                return peer
        return None

    def tell(self, incarnation: str, notification: Notification) -> None:
        """Notify a worker. A remote one that is away is told when it is back, so one that was replaced stops."""
        if peer := self.connection(incarnation):
            peer.send(notification)
        elif is_remote(incarnation):
            self._undelivered[incarnation] = [*self._undelivered.get(incarnation, ()), notification]

    async def assign(self, peer: Peer, work: str, request: Request[Answer], listener: Listener) -> Answer:
        """Give a worker some work, whose progress goes to `listener`. Cancelling this cancels the work."""
        assignment = (peer, listener)
        self._assigned[work] = assignment
        try:
            return await peer.ask(request)
        except asyncio.CancelledError:
            peer.send(Cancel(work))
            raise
        finally:
            if self._assigned.get(work) is assignment:
                del self._assigned[work]

    async def ask(
        self,
        role: str,
        request: Request[Answer],
        work: str = "",
        listener: Listener = do_nothing,
        caller: Caller | None = None,
    ) -> Answer:
        """Ask any worker of a role, and the next one if that dies. The request must do no harm twice.

        `caller` is needed for a request that reads files and does not name its caller.
        """

        async def send(peer: Peer) -> Answer:
            return await (self.assign(peer, work, request, listener) if work else peer.ask(request))

        return await ask_again_if_gone(lambda: self.await_any(role, caller or _caller_in(request)), send)

    async def ask_executor(self, session: str, request: Request[Answer], caller: Caller | None = None) -> Answer:
        """Like `ask`, of the executor that has this session's workspace."""

        async def send(executor: str) -> Answer:
            return await self._peers[executor].ask(request)

        return await ask_again_if_gone(lambda: self.await_executor(session, caller or _caller_in(request)), send)

    def cancel(self, work: str) -> None:
        self.tell_worker_of(work, Cancel(work))

    def tell_worker_of(self, work: str, notification: Notification) -> None:
        if assignment := self._assigned.get(work):
            assignment[0].send(notification)

    def on_progress(self, sender: Peer, progress: Progress | SummaryProgress) -> None:
        if assignment := self._assigned.get(progress.work):
            worker, listener = assignment
            if worker is sender:
                listener(progress)

    def processes(self) -> list[Process]:
        loads = Counter(peer for peer, _ in self._assigned.values())
        return [
            _described(hello, loads[peer])
            for hello in self._hellos.values()
            if (peer := self.connection(hello.incarnation))
        ]

    def connection(self, incarnation: str) -> Peer | None:
        peer = self._peers.get(incarnation)
        return peer if peer and peer.connected else None

    def _latest_hello(self, incarnation: str) -> Hello | None:
        """The latest from the incarnation's slot. An incarnation's name is its slot, a slash and a random part."""
        slot, _, _ = incarnation.partition("/")
        return self._hellos.get(slot)

    def _is_replaced(self, incarnation: str) -> bool:
        latest = self._latest_hello(incarnation)
        return latest is not None and latest.incarnation != incarnation


def _caller_in(request: object) -> Caller | None:
    """The caller that a request or its workspace names, if that is a local frontend."""
    caller = getattr(getattr(request, "workspace", request), "caller", None)
    return caller if isinstance(caller, Caller) and caller.context else None


def _described(hello: Hello, running: int) -> Process:
    load = f"{running} running" + ", draining" * hello.draining
    if hello.context:
        load += f", for process context {hello.context[:6]}"
    machine = hello.machine
    if not machine:
        return Process(hello.role, hello.pid, load)
    labels = f", labels {' '.join(machine.labels)}" if machine.labels else ""
    return Process(
        f"executor@{machine.name}", hello.pid, f"{load}, capacity {machine.capacity}, key {machine.key}{labels}"
    )
