"""Takes a task's changes to the user's checkout, brings it up to date with that checkout, or drops it.

The executor that has the checkout acts first, and the outcome is logged afterwards. Its steps can be repeated, so after
a kill between the two, the same request finds nothing left to do and is logged then.
"""

import asyncio

from msgspec.structs import replace

from inspan.actors.coordinator.core.events import LandingFinished, Report
from inspan.actors.coordinator.core.refusals import require_discardable, require_landable
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.workers.registry import WorkerRegistry
from inspan.actors.coordinator.workspace.router import local_caller
from inspan.bus.messages import workspace_sync
from inspan.bus.messages.changes import ApplyChanges, DiscardChanges, UpdateWorkspace
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import NOTHING_NEW, Applied, MergeConflict
from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.records import ApplyConflicted, ChangesApplied, Discarded, LandingFact, WorkspaceUpdated
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.common.text import one_line
from inspan.store.projections.tasks import task_of

_STAYS_APPLIED = "What was applied stays in your checkout."


class LandingRequests:
    """Answers the requests that decide what becomes of one session's synced copy."""

    def __init__(
        self, workers: WorkerRegistry, core: SessionCore, log: LogWriter, report: Report, lock: asyncio.Lock
    ) -> None:
        """`lock` is the one that commands take, so that no prompt starts a run meanwhile."""
        self._workers = workers
        self._core = core
        self._log = log
        self._report = report
        self._lock = lock

    async def apply(self, request: ApplyChanges) -> Applied | MergeConflict:
        if request.message is not None and (not request.message.strip() or "\0" in request.message):
            raise InspanError("The commit message is empty, or is not text.")
        async with self._lock:
            state = self._core.state
            place = require_landable(state, even_if_discarded=request.again)
            caller = self._caller_for(request.caller)
            if place.closed == "committed" and not request.again:
                await self._remove_leftovers(place, caller)
                return Applied(commit=state.landing.commit if request.commit else None, notes=(NOTHING_NEW,))
            commit = workspace_sync.CommitOptions(_commit_title(state), request.message) if request.commit else None
            applying = workspace_sync.ApplyToOrigin(
                state.branch_name, place, caller, commit, request.again, request.allow_markers
            )
            outcome = await self._workers.ask("executor", applying)
            result = outcome.result
            if isinstance(result, MergeConflict):
                await self._record(place, ApplyConflicted(result.paths))
                return result
            await self._record(place, ChangesApplied(result.commit, outcome.is_complete))
            now = self._core.state.config.placement
            if isinstance(now, SyncedCopy) and now.closed == "committed":
                await self._remove_leftovers(now, caller)
            return replace(result, notes=(*_describe_unfinished(state), *result.notes))

    async def update(self, request: UpdateWorkspace) -> tuple[str, ...]:
        async with self._lock:
            state = self._core.state
            place = require_landable(state)
            if place.closed:
                return ()
            updating = workspace_sync.MergeWithOrigin(state.branch_name, place, self._caller_for(request.caller))
            merged = await self._workers.ask("executor", updating)
            await self._record(place, WorkspaceUpdated(merged.copy, merged.unapplied, merged.conflicts))
            return merged.conflicts

    async def discard(self, request: DiscardChanges) -> tuple[str, ...]:
        async with self._lock:
            state = self._core.state
            require_discardable(state)
            place = state.config.placement
            if not isinstance(place, SyncedCopy):
                await self._record(None, Discarded())
                return ()
            notes = await self._remove_leftovers(place, self._caller_for(request.caller))
            await self._record(place, Discarded())
            return (*notes, _STAYS_APPLIED) if place.closed in ("applied", "committed") else notes

    async def _record(self, place: SyncedCopy | None, fact: LandingFact) -> None:
        self._report(LandingFinished(fact, place.latest if place else None))
        await self._log.saved_or_refused()

    async def _remove_leftovers(self, place: SyncedCopy, caller: Caller) -> tuple[str, ...]:
        """Remove the task's branch, refs and copies. Returns notes on anything that stays."""
        state = self._core.state
        closing = workspace_sync.CloseTask(state.branch_name, place, caller, state.id)
        notes = await self._workers.ask("executor", closing)
        for executor in self._workers.remote_executors() if place.label else ():
            self._workers.tell(executor, workspace_sync.RemoveCopy(state.id))
        return notes

    def _caller_for(self, offered: Caller) -> Caller:
        return local_caller(offered, self._core.run_context.caller).without_key()


def _describe_unfinished(state: SessionState) -> list[str]:
    task = task_of(state)
    return (
        [f"The task had not finished. {one_line(task.reason or '', 300)}"] if task.state in ("failed", "paused") else []
    )


def _commit_title(state: SessionState) -> str:
    """What the user called the task or, once part of it is committed, what they asked for next."""
    landing = state.landing
    return landing.next_prompt if landing.commit and landing.next_prompt else state.title
