"""Moves a synced copy between the executor that has the user's checkout and the one that works on it."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from inspan.actors.coordinator.core.redaction import masked
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.workers.resend import ask_again_if_gone
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.actors.coordinator.workspace.setup_command import describe_failure, set_up
from inspan.bus.messages import workspace_sync
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import FLEET, SyncedCopy
from inspan.bus.model.records import SetupFailed, WorkspaceLeased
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
        self._deps = deps
        self._run_context = core.run_context
        self._workers = deps.workers
        self._scheduler = deps.scheduler
        self._router = router
        self._state = state
        self._session = state.id
        self._place = state.config.placement
        self._caller = caller.without_key()
        self._copy_caller = None if self._place.label else self._caller  # another machine gets nothing of the caller's

    async def renew(self) -> SyncedCopy:
        """The copy that a run starts from, now that the last one's work was applied or discarded."""
        return await self._ask_origin(workspace_sync.RenewCopy(self._state.branch_name, self._place, self._caller))

    async def acquire(self, only: str | None) -> WorkspaceLeased | SetupFailed:
        """Wait for a slot on an executor, put the copy there and set it up. `only` is the one that has it already."""

        async def choose() -> str:
            if self._place.label:
                return await self._scheduler.claim_slot(self._session, self._place.label, only)
            return only or await self._workers.await_executor(self._session)

        async def lease(worker: str) -> WorkspaceLeased | SetupFailed:
            machine = self._workers.remote_executors().get(worker)
            leased = WorkspaceLeased(worker, machine.name if machine else FLEET, await self._copy_to(worker))
            return await self._set_up(leased) or leased

        return await ask_again_if_gone(choose, lease, pause=self._workers.changed)

    async def take_over(self) -> str:
        """The executor that has taken the copy over from the lease's, or an empty string if none finds it."""
        lease = self._state.lease
        assert lease
        unsynced = bool(self._state.unsynced)
        sandboxed = bool(self._state.config.sandbox)
        request = workspace_sync.TakeOverCopy(
            self._session, self._place, lease.folder, unsynced, self._copy_caller, sandboxed
        )

        async def ask_each(executors: list[str]) -> str:
            for executor in executors:
                if await self._ask_executor(executor, request):
                    return executor
            return ""

        return await ask_again_if_gone(partial(self._await_successors, lease), ask_each, pause=self._workers.changed)

    async def sync_back(self, worker: str, known_warnings: set[str]) -> workspace_sync.ExportedChanges:
        """Bring the copy's changes to the user's repository.

        `known_warnings` holds those of the last transfer, which are not given again. It is updated.
        """

        async def connect() -> Peer:
            while not (peer := self._workers.connection(worker)):  # the core withdraws this once the executor is lost
                await self._workers.changed()
            return peer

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

    async def _set_up(self, lease: WorkspaceLeased) -> SetupFailed | None:
        if not (command := self._run_context.settings.worktree.setup):
            return None
        self._router.setup_command = command
        is_ready = False
        try:
            failed = await set_up(self._deps, lease, self._router.workspace(self._caller), command)
            is_ready = not failed
        finally:
            self._router.setup_command = None
            if not is_ready:  # no lease is logged, so nothing else would release it
                self._workers.tell(lease.worker, workspace_sync.ReleaseCopy(self._session))
        return describe_failure(command, masked(failed, self._run_context.secrets)) if failed else None

    async def _copy_to(self, worker: str) -> str:
        """Have the executor reuse or create the copy. Returns its folder."""
        place = self._place
        name = self._state.branch_name
        settings = self._run_context.settings
        caller = self._copy_caller
        sandboxed = bool(self._state.config.sandbox)
        reuse = workspace_sync.ReuseCopy(self._session, place, bool(self._state.unsynced), caller, sandboxed)
        async with _transfer_locks.setdefault((worker, place.origin), asyncio.Lock()):
            held = await self._ask_executor(worker, reuse)
            if isinstance(held, str):
                return held
            patterns = settings.worktree.patterns_for(is_remote=bool(place.label))
            known = held if place.label else None
            export = workspace_sync.ExportOrigin(name, place, self._caller, known, sandboxed, patterns)
            exported = await self._ask_origin(export)
            for pack in (exported.history, exported.changes, exported.extra_archive):
                await _copy_pack(pack, self._ask_origin, partial(self._ask_executor, worker))
            has_rewind = settings.snapshots.enabled and not self._state.header.ephemeral
            create = workspace_sync.CreateCopy(self._session, name, place, exported, caller, sandboxed, has_rewind)
            if exported.history:
                return await self._ask_executor(worker, create)
        return await self._ask_executor(worker, create)

    async def _await_successors(self, lease: WorkspaceLeased) -> list[str]:
        """The executors on the lease's machine. Until one anywhere could take the work, that machine may come back."""
        if not (label := self._place.label):
            own = await self._workers.await_executor(self._session)
            others = self._workers.available("executor", self._workers.context_of(self._caller))
            return list(dict.fromkeys([own, *others]))
        while not self._scheduler.has_match(label):
            await self._workers.changed()
        machines = self._workers.remote_executors()
        return [worker for worker, each in machines.items() if each.name == lease.machine and each.matches(label)]

    async def _ask_executor(self, executor: str, request: Request[Answer]) -> Answer:
        if peer := self._workers.connection(executor):
            return await peer.ask(request)
        raise InspanError("The executor has left.", "gone")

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
