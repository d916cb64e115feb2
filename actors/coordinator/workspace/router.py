"""One session's way to its workspace. Whatever is asked about the project's files goes through here.

It is also the one place that decides what an executor is told: one on another machine gets nothing of
the caller's, and no setting that names a path or may hold a secret.
"""

import os
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from inspan.actors.coordinator.core.effects import AcquireWorkspace
from inspan.actors.coordinator.core.refusals import WorkspaceUnavailable
from inspan.actors.coordinator.core.run_context import WorkspaceAddress
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.bus.codec import decoder, encode
from inspan.bus.messages.executor import Workspace
from inspan.bus.messages.workspace_queries import WorkspaceQuery
from inspan.bus.messages.workspace_sync import ReleaseCopy
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.bus.model.placement import ExecutorStatus, PinnedFolder, Placement, SharedCopy, SyncedCopy, is_remote
from inspan.bus.model.records import WorkspaceLeased
from inspan.bus.transport.sockets import Peer
from inspan.bus.transport.wire import Answer, Request, answer_type
from inspan.common.errors import InspanError
from inspan.common.text import one_line

NO_CALLER = Caller(b"")
_LOGIN_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "INSPAN_DIR", "INSPAN_OFFLINE")


def local_caller(offered: Caller, known: Caller | None) -> Caller:
    """The caller to run with.

    A frontend on another machine brings no environment, so the session keeps its own, or gets a login's worth.
    """
    if offered.environ:
        return offered
    base = known or Caller.of({name: os.environ[name] for name in _LOGIN_VARIABLES if name in os.environ})
    if offered.api_key:
        return replace(base, api_key=offered.api_key, api_key_provider=offered.api_key_provider)
    return base


class WorkspaceRouter:
    """Finds the executor that has a session's workspace, and sends it requests."""

    def __init__(self, deps: CoordinatorDeps, core: SessionCore) -> None:
        self._workers = deps.workers
        self._scheduler = deps.scheduler
        self._core = core
        self._session = core.state.id
        self._pinned_to: str | None = None
        self.setup_command: str | None = None  # while it runs in a new synced copy

    def executor(self, config: Config | None = None) -> str | None:
        """The executor that can take a call now."""
        match (config or self._core.state.config).placement:
            case None:
                return self._workers.executor_for(self._session)
            case PinnedFolder() as place:
                self._pinned_to = self._scheduler.pinned(place, self._pinned_to)
                return self._pinned_to
            case SharedCopy(worker) if not self._workers.serves(worker, self._session):
                return self._workers.executor_for(self._session)  # another on this machine, which sees the same folder
            case SharedCopy(worker):
                return worker if self._workers.connection(worker) else None
        lease = self._core.state.lease
        return lease.worker if lease and self.lease_status == "here" else None

    def address(self, config: Config) -> WorkspaceAddress | None:
        """The executor and folder of a workspace that is elsewhere, while it is within reach."""
        executor = self.executor(config) if config.placement else None
        return WorkspaceAddress(executor, replace(self._core.state, config=config).folder) if executor else None

    @property
    def lease_status(self) -> ExecutorStatus:
        """The status of the executor that has the session's synced copy, or its parent's."""
        state = self._core.state
        if isinstance(state.config.placement, SharedCopy):
            return self._workers.status(state.config.placement.worker)
        if not state.lease:
            return "here"
        status = self._workers.status(state.lease.worker)
        if status == "here" and not self._workers.serves(state.lease.worker, self._session):
            return "draining"  # so that the workspace moves to the new caller's executor
        return status

    @property
    def waiting_reason(self) -> str | None:
        state = self._core.state
        place = state.config.placement
        lease = state.lease
        if self.setup_command:
            return f"It is setting up its workspace: {one_line(self.setup_command, 200)}"
        if isinstance(place, PinnedFolder) and not self.executor():
            return f"It is waiting for the executor on {place.machine}, which has its folder {place.path}."
        if lease and self.lease_status == "away":
            return f"It is waiting for {lease.machine} to come back, and will move on if that takes too long."
        has_no_executor = self._scheduler.is_queued(self._session) or self.lease_status == "lost"
        if isinstance(place, SyncedCopy) and place.label and has_no_executor:
            wanted = "to have room" if self._scheduler.has_match(place.label) else "to join"
            return f"It is waiting for an executor that matches `{place.label}` {wanted}."
        return None

    def follow_lease(self, before: WorkspaceLeased | None) -> None:
        """Make the executor and the scheduler agree with the log's lease, which was `before` until this step."""
        state = self._core.state
        if before and not state.lease:
            self._workers.tell(before.worker, ReleaseCopy(self._session, given_up=before.folder))
        if not any(isinstance(effect, AcquireWorkspace) for effect in self._core.wanted):  # that claims its own slot
            self._scheduler.set_slot(self._session, state.lease.worker if state.lease and state.run else None)

    def workspace(self, caller: Caller, config: Config | None = None) -> Workspace:
        """What an executor is told of the session. `config` stands in for its own while that is being changed."""
        run_context = self._core.run_context
        state = replace(self._core.state, config=config) if config else self._core.state
        variables = {
            "AI_AGENT": "inspan",
            "INSPAN_SESSION_ID": self._session,
            "INSPAN_PROVIDER": run_context.model.provider,
            "INSPAN_MODEL": run_context.model.id,
            "INSPAN_REASONING_LEVEL": run_context.thinking,
        }
        bare = Workspace(
            self._session,
            state.folder,
            NO_CALLER,
            variables=variables,
            image_limits=run_context.image_limits,
            sandbox=state.config.sandbox,
        )
        if _is_on_remote_machine(state.config.placement):
            return bare
        return replace(
            bare,
            caller=caller.without_key(),
            shell_path=run_context.settings.shell_path,
            shell_prefix=run_context.settings.shell_command_prefix,
            readable=run_context.settings.sandbox.readable,
        )

    async def query(self, query: Request[Answer], caller: Caller, config: Config | None = None) -> Answer:
        """Ask something that changes nothing. The query's own folder and caller are replaced by the workspace's."""
        bare: Any = query
        bare = replace(bare, caller=NO_CALLER) if hasattr(query, "caller") else bare
        request = WorkspaceQuery(self.workspace(caller, config), type(query).__name__, Raw(encode(bare)))
        answer: Answer = decoder(answer_type(type(query))).decode(await self.ask(request, config))
        return answer

    async def ask(self, request: Request[Answer], config: Config | None = None) -> Answer:
        """Send a request that does no harm twice. It does not wait for another machine."""
        if not (config or self._core.state.config).placement:
            return await self._workers.ask_executor(self._session, request)
        executor = self.executor(config)
        peer = self._workers.connection(executor) if executor else None
        if not peer:
            raise WorkspaceUnavailable(self._core.state)
        try:
            return await peer.ask(request)
        except InspanError as error:
            raise WorkspaceUnavailable(self._core.state) if error.code == "gone" else error from None

    async def await_worker(self, worker: str) -> Peer | None:
        """Wait for a worker's connection. None if it is lost; for a pinned folder, once another has that."""
        if not is_remote(worker):
            return await self._workers.await_worker(worker)
        while not (peer := self._workers.connection(worker)):
            is_pinned = isinstance(self._core.state.config.placement, PinnedFolder)
            if self._workers.status(worker) == "lost" and (not is_pinned or self.executor()):
                return None
            await self._workers.changed()
        return peer


def _is_on_remote_machine(place: Placement | None) -> bool:
    if isinstance(place, SyncedCopy):
        return place.label is not None
    return is_remote(place.worker) if isinstance(place, SharedCopy) else place is not None
