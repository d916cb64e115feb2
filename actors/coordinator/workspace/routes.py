"""Routes frontends' requests about a session's files to that session."""

from typing import Any

from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.session_registry import SessionRegistry
from inspan.actors.coordinator.workspace.placement_options import resolve_synced_copy
from inspan.bus.messages.changes import ApplyChanges, DiscardChanges, ShowChanges, UpdateWorkspace
from inspan.bus.messages.commands import PreviewRewind, SnapshotCheckout
from inspan.bus.messages.workspace_queries import CompletePath, DescribeWorkspace, ReadPath
from inspan.bus.model.config import Config
from inspan.bus.transport.sockets import Peer, Routes


def add_workspace_routes(routes: Routes, deps: CoordinatorDeps, sessions: SessionRegistry) -> None:
    async def query(_: Peer, request: Any) -> object:
        return await sessions.use(request.session, lambda session: session.files.query(request))

    async def preview_rewind(_: Peer, request: PreviewRewind) -> object:
        return await sessions.use(request.session, lambda session: session.files.preview_rewind(request))

    async def show_changes(_: Peer, request: ShowChanges) -> object:
        return await sessions.use(request.session, lambda session: session.files.show_changes(request))

    async def apply(_: Peer, request: ApplyChanges) -> object:
        return await sessions.use(request.session, lambda session: session.commands.landing.apply(request))

    async def update(_: Peer, request: UpdateWorkspace) -> object:
        return await sessions.use(request.session, lambda session: session.commands.landing.update(request))

    async def discard(_: Peer, request: DiscardChanges) -> object:
        return await sessions.use(request.session, lambda session: session.commands.landing.discard(request))

    async def snapshot_checkout(_: Peer, request: SnapshotCheckout) -> object:
        return await resolve_synced_copy(deps, Config(request.cwd), request.label, request.caller)

    for kind in (DescribeWorkspace, CompletePath, ReadPath):
        routes.on(kind, query)
    routes.on(PreviewRewind, preview_rewind)
    routes.on(ShowChanges, show_changes)
    routes.on(ApplyChanges, apply)
    routes.on(UpdateWorkspace, update)
    routes.on(DiscardChanges, discard)
    routes.on(SnapshotCheckout, snapshot_checkout)
