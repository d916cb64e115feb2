"""A frontend's links to the store and the coordinator. A request outlives the restart of either, or of the fleet."""

import os
import time
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from inspan.bus.messages.workers import OfferWorkers, StartWorkers
from inspan.bus.model.caller import Caller
from inspan.bus.transport.loop import Future, Loop, ignore_result, reject, resolve, sleep
from inspan.bus.transport.sockets import Link, Routes
from inspan.bus.transport.wire import PROTOCOL, Greeting
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.process_context import current_context
from inspan.runtime import fleet_control

_WATCH_SECONDS = 0.25
_TIMEOUT_SECONDS = 30
_DETACH_SECONDS = 2


class Connection:
    """The links to the fleet's store and coordinator. `connect.open_connection` makes one.

    A timer watches the links, and starts the fleet again if it has died.
    """

    is_remote = False
    ever_made = False  # ZeroMQ's threads outlive its sockets

    def __init__(self, loop: Loop, agent_dir: AgentDir, caller: Caller) -> None:
        self.loop = loop
        self.agent_dir = agent_dir
        self.caller = caller
        self.routes = Routes()  # for what the coordinator sends
        self.routes.on(StartWorkers, lambda *_: self._start_workers())
        self.on_greeting: list[Callable[[Greeting], object]] = []  # from the coordinator
        self.on_close: Callable[[], Coroutine[Any, Any, None]] | None = None
        Connection.ever_made = True
        self.first_greeting: Future[Greeting] = loop.create_future()
        self.restarts_fleet = True
        self._silent_seconds = 0.0
        self.store = self._dial("store", Routes(), lambda greeting: resolve(self.first_greeting, greeting))
        self.coordinator = self._dial("coordinator", self.routes, self._on_coordinator_greeting)
        self._timer = loop.call_later(_WATCH_SECONDS, self._watch)

    @property
    def is_up(self) -> bool:
        return bool(self.store.peer and self.coordinator.peer)

    async def leave(self) -> None:
        """Detaches and closes. If the fleet is slow to answer, it is left to notice by itself."""
        if self.on_close and self.coordinator.peer:
            detached = sleep(self.loop, _DETACH_SECONDS)
            closing = self.loop.create_task(self.on_close())
            ignore_result(closing)
            closing.add_done_callback(lambda _: resolve(detached, None))
            await detached
        self.close()

    def close(self) -> None:
        self._timer.cancel()
        self._fail(InspanError("The connection to the fleet was closed."))
        self.store.close(0)
        self.coordinator.close(0)

    def _dial(self, hub: str, routes: Routes, on_greeting: Callable[[Greeting], object]) -> Link:
        return Link(self.loop, self.agent_dir.endpoint(hub), routes, on_greeting=on_greeting)

    def _on_coordinator_greeting(self, greeting: Greeting) -> None:
        if greeting.protocol == PROTOCOL:
            self._offer_workers()
        for listener in self.on_greeting:
            listener(greeting)

    def _offer_workers(self) -> None:
        if self.caller.context:
            self.coordinator.send(OfferWorkers(self.caller.context))

    def _start_workers(self) -> None:
        try:
            fleet_control.start_workers_if_absent(self.agent_dir, self.caller.context)
        except InspanError as error:
            self._fail(error)

    def _watch(self) -> None:
        self._timer = self.loop.call_later(_WATCH_SECONDS, self._watch)
        self._silent_seconds = 0 if self.is_up else self._silent_seconds + _WATCH_SECONDS
        try:
            self._check()
        except InspanError as error:
            self._fail(error)

    def _check(self) -> None:
        if fleet_control.was_stopped(self.agent_dir) or not self.agent_dir.run.is_dir():
            raise InspanError("The fleet was stopped. Nothing is lost; `inspan -c` continues the session.")
        if self.restarts_fleet:
            fleet_control.start_if_absent(self.agent_dir)
        if self._silent_seconds > _TIMEOUT_SECONDS:
            raise InspanError("The fleet does not answer; see `inspan logs`, or restart it with `inspan down`.")

    def _fail(self, error: InspanError) -> None:
        reject(self.first_greeting, error)
        self.store.abandon(error)
        self.coordinator.abandon(error)


def own_caller(api_key: str | None = None) -> Caller:
    """This process's environment, umask and limits, which the fleet's tools will run with."""
    umask = os.umask(0o077)
    os.umask(umask)
    caller = Caller.of(os.environ, umask, api_key)
    return replace(caller, context=current_context(), utc_offset=time.localtime().tm_gmtoff)
