"""The open sessions: loading one when it is needed, and letting it go when it is not."""

import asyncio
import gc
import logging
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.session.actor import SessionActor
from inspan.actors.coordinator.session.command_dedup import records_between
from inspan.bus.messages.store import ListPendingAlerts, ListSessions, Load, SessionClosed, SessionOpened
from inspan.bus.messages.tasks import Recovered
from inspan.bus.model.records import Created, Record
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms
from inspan.runtime.branch_reader import read_rest
from inspan.store.projections.branch import Branch

T = TypeVar("T")
log = logging.getLogger(__name__)


class SessionRegistry:
    """The coordinator's open sessions, by id."""

    def __init__(self, deps: CoordinatorDeps) -> None:
        self.open: dict[str, SessionActor] = {}
        self._deps = deps
        self._unloaded = 0
        self._loading: dict[str, asyncio.Task[SessionActor]] = {}
        self._background: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        return any(session.is_working for session in self.open.values())

    async def use(self, session: str, work: Callable[[SessionActor], Awaitable[T]], create: Created | None = None) -> T:
        """Do some work on a session, which is loaded if need be. If an import overtakes it, it is done once more."""
        try:
            return await work(self.open.get(session) or await self._load_once(session, create))
        except InspanError as error:
            if error.code != "stale":
                raise
        return await work(self.open.get(session) or await self._load_once(session, create))

    def on_store_connected(self) -> None:
        """Bring the store up to date on the open sessions, and load those that were busy before a restart."""
        for session in self.open.values():
            session.on_store_connected()
        self._in_background(self._recover())

    def reload(self, session: str) -> None:
        if old := self.open.pop(session, None):
            old.close()
            if old.is_needed:
                self._in_background(self._reopen(old))
            else:
                self._release(session)

    def tick(self) -> None:
        for session in [session for session in list(self.open.values()) if not session.tick()]:
            self.open.pop(session.id).close()
            self._release(session.id)
            self._unloaded += 1
        if self._unloaded > len(self.open):  # a session's parts refer to each other, so only a full pass frees it
            self._unloaded = 0
            gc.collect()

    def _release(self, session: str) -> None:
        self._deps.workers.unbind(session)
        self._deps.store.send(SessionClosed(session))

    async def _recover(self) -> None:
        active = await self._deps.store.ask(ListSessions(active=True))
        alerted = await self._deps.store.ask(ListPendingAlerts())
        wanted = dict.fromkeys([*(state.id for state in active if state.has_work), *alerted])
        await asyncio.gather(*(self._in_background(self._load_once(session)) for session in wanted))
        self._deps.store.send(Recovered())

    async def _reopen(self, old: SessionActor) -> None:
        if old.log_problem and old.log_problem.code != "stale":
            log.error("the store refused records of session %s: %s", old.id, old.log_problem)
            await asyncio.sleep(1)
        session = await self._load_once(old.id)
        session.take_clients_of(old)

    async def _load_once(self, session: str, create: Created | None = None) -> SessionActor:
        if session in self.open:
            return self.open[session]
        if session not in self._loading:
            task = asyncio.create_task(self._load(session, create))
            self._loading[session] = task
            task.add_done_callback(lambda _: self._loading.pop(session))
        return await asyncio.shield(self._loading[session])

    async def _load(self, session: str, create: Created | None) -> SessionActor:
        load_id = os.urandom(5).hex()
        try:
            loaded = await self._deps.store.ask(Load(session))
        except InspanError as error:
            if error.code != "missing" or not create:
                raise
            return self._add(SessionCore.create(create, now_ms(), load_id), [] if create.ephemeral else None)
        unsaved_log = await self._whole_log(loaded.state) if loaded.state.header.ephemeral else None
        path = await read_rest(self._deps.store, loaded.branch)
        branch = await asyncio.to_thread(Branch, path) if loaded.branch.earlier else Branch(path)
        opened = self._add(SessionCore(loaded.state, branch, load_id), unsaved_log)
        if loaded.caller:
            self._in_background(opened.resume(loaded.caller, loaded.pending_alert))
        else:
            opened.publish_presence()
        return opened

    async def _whole_log(self, state: SessionState) -> list[Record]:
        return [record async for record in records_between(self._deps.store, state.id, 0, state.seq)]

    def _add(self, core: SessionCore, unsaved_log: list[Record] | None) -> SessionActor:
        session = SessionActor(self._deps, core, unsaved_log, self._on_refused)
        self.open[session.id] = session
        self._deps.store.send(SessionOpened(session.id, None))
        return session

    def _on_refused(self, session: SessionActor) -> None:
        if self.open.get(session.id) is session:
            self.reload(session.id)

    def _in_background(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        async def logged() -> None:
            try:
                await work
            except InspanError as error:
                log.warning("%s", error)

        task = asyncio.create_task(logged())
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task
