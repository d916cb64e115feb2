"""What frontends ask about a session's files. Whichever executor has them gives the answer."""

from typing import Any

from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.workspace.router import NO_CALLER, WorkspaceRouter, local_caller
from inspan.actors.coordinator.workspace.snapshots import restore, rewind_path
from inspan.bus.messages.changes import ShowChanges
from inspan.bus.messages.commands import PreviewRewind
from inspan.bus.messages.executor import DiffTurns
from inspan.bus.messages.workspace_sync import DiffCopy
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import Diff
from inspan.bus.model.config import Config
from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.snapshots import Restoration
from inspan.common.errors import InspanError


class FileRequests:
    """Answers the requests about one session's files. None of them changes the session."""

    def __init__(self, deps: CoordinatorDeps, core: SessionCore, log: LogWriter, router: WorkspaceRouter) -> None:
        self._deps = deps
        self._core = core
        self._log = log
        self._router = router

    async def query(self, query: Any) -> object:
        """Ask the workspace. For a synced copy that no executor has now, the user's checkout answers instead."""
        config = self._core.state.config
        if isinstance(config.placement, SyncedCopy) and not self._router.executor():
            config = Config(config.cwd, sandbox=config.sandbox)
        return await self._router.query(query, self._caller_for(query.caller), config)

    async def preview_rewind(self, request: PreviewRewind) -> Restoration:
        await self._log.saved()
        return await restore(self._deps.store, self._router, self._core, self._caller_for(NO_CALLER), request)

    async def show_changes(self, request: ShowChanges) -> Diff:
        state = self._core.state
        place = state.config.placement
        caller = self._caller_for(request.caller)
        if isinstance(place, SyncedCopy):
            diff_copy = DiffCopy(state.branch_name, place, caller.without_key(), request.unapplied)
            return await self._deps.workers.ask("executor", diff_copy)
        if state.header.ephemeral:
            raise InspanError("A session that is not saved has no snapshots, so its changes cannot be shown.")
        await self._log.saved()
        path = await rewind_path(self._deps.store, state, None)
        return await self._router.ask(DiffTurns(self._router.workspace(caller), path))

    def _caller_for(self, offered: Caller) -> Caller:
        return local_caller(offered, self._core.run_context.caller)
