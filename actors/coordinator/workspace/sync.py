"""Moves a synced copy between the executor that has the user's checkout and the one that works on it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.workers.resend import ask_again_if_gone
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.bus.messages import workspace_sync
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import FLEET, SyncedCopy
from inspan.bus.model.records import WorkspaceLeased
from inspan.bus.transport.sockets import Peer
from inspan.bus.transport.wire import Answer, Request
from inspan.common.errors import InspanError

Ask = Callable[[Request[Any]], Awaitable[Any]]
# By executor and checkout. One transfer at a time, so that the second finds the history that the first has brought.
_transfer_locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()


class WorkspaceSync:
    """One transfer of a session's synced copy, to an executor or back."""

    def __init__(self, deps: CoordinatorDeps, core: SessionCore, router: WorkspaceRouter, caller: Caller) -> None:
        state = core.state
        assert isinstance(state.config.placement, SyncedCopy)
        self._workers = deps.workers
        self._scheduler = deps.scheduler
        self._router = router
        self._state = state
        self._session = state.id
        self._place = state.config.placement
        self._caller = caller.without_key()

    async def renew(self) -> SyncedCopy:
        """The copy that a run starts from, now that the last one's work was applied or discarded."""
        return await self._ask_origin(workspace_sync.RenewCopy(self._state.branch_name, self._place, self._caller))

    async def acquire(self, only: str | None) -> WorkspaceLeased:
        """Wait for a slot on an executor, and put the copy there. `only` is the executor that has it already."""

        async def choose() -> str:
            if self._place.label:
                return await self._scheduler.claim_slot(self._session, self._place.label, only)
            return only or await self._workers.await_executor(self._session)

        async def lease(worker: str) -> WorkspaceLeased:
            machine = self._workers.remote_executors().get(worker)
            return WorkspaceLeased(worker, machine.name if machine else FLEET, await self._copy_to(worker))

        return await ask_again_if_gone(choose, lease, pause=self._workers.changed)

    async def sync_back(self, worker: str, known_warnings: set[str]) -> workspace_sync.ExportedChanges:
        """Bring the copy's changes to the user's repository.

        `known_warnings` holds those of the last transfer, which are not given again. It is updated.
        """

        async def connect() -> Peer:
            if peer := await self._router.await_worker(worker):
                return peer
            raise InspanError("The executor is lost.", "gone")

        async def ask_worker(request: Request[Answer]) -> Answer:
            async def send(peer: Peer) -> Answer:
                return await peer.ask(request)

            return await ask_again_if_gone(connect, send)

        exported = await ask_worker(workspace_sync.ExportChanges(self._session, self._place))
        if exported.checkpoint != self._place.latest:
            await _copy_pack(exported.pack, ask_worker, self._ask_origin)
            place = replace(self._place, latest=exported.checkpoint, closed=None)
            previous = self._place.latest.commit
            imported = await self._ask_origin(
                workspace_sync.ImportChanges(self._state.branch_name, place, self._caller, previous, exported.pack)
            )
            new_warnings = [warning for warning in imported.notes if warning not in known_warnings]
            exported = replace(exported, warning="\n".join(new_warnings) or None, unapplied=imported.unapplied)
            known_warnings.clear()
            known_warnings.update(imported.notes)
        self._workers.tell(worker, workspace_sync.ChangesImported(self._session))
        return exported

    async def _copy_to(self, worker: str) -> str:
        """Have the executor reuse or create the copy. Returns its folder."""

        async def ask_worker(request: Request[Answer]) -> Answer:
            if peer := self._workers.connection(worker):
                return await peer.ask(request)
            raise InspanError("The executor has left.", "gone")

        place = self._place
        name = self._state.branch_name
        caller = None if place.label else self._caller  # another machine gets nothing of the caller's
        sandboxed = bool(self._state.config.sandbox)
        reuse = workspace_sync.ReuseCopy(self._session, place, bool(self._state.unsynced), caller, sandboxed)
        async with _transfer_locks.setdefault((worker, place.origin), asyncio.Lock()):
            held = await ask_worker(reuse)
            if isinstance(held, str):
                return held
            export = workspace_sync.ExportOrigin(name, place, self._caller, held if place.label else None, sandboxed)
            exported = await self._ask_origin(export)
            for pack in (exported.history, exported.changes):
                await _copy_pack(pack, self._ask_origin, ask_worker)
            create = workspace_sync.CreateCopy(self._session, name, place, exported, caller, sandboxed)
            if exported.history:
                return await ask_worker(create)
        return await ask_worker(create)

    async def _ask_origin(self, request: Request[Answer]) -> Answer:
        return await self._workers.ask_executor(self._session, request)


async def _copy_pack(pack: workspace_sync.Pack | None, source: Ask, target: Ask) -> None:
    """Copy a git pack between executors in chunks. The first chunk is skipped: it is sent inline with the request."""
    if not pack:
        return
    if pack.size > workspace_sync.MAX_PACK_BYTES:
        raise InspanError(f"The workspace's changes are over the limit of {workspace_sync.MAX_PACK_BYTES >> 30} GiB.")
    for offset in range(workspace_sync.CHUNK_BYTES, pack.size, workspace_sync.CHUNK_BYTES):
        chunk = await source(workspace_sync.ReadPack(pack.id, offset))
        await target(workspace_sync.WritePack(pack.id, offset, chunk[: workspace_sync.CHUNK_BYTES]))
