"""What the coordinator answers: commands for sessions, and requests that it passes on to the gateway."""

import os
from typing import Any

from msgspec.structs import replace

from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.extensions.routes import add_extension_routes
from inspan.actors.coordinator.session.actor import SessionActor
from inspan.actors.coordinator.session_registry import SessionRegistry
from inspan.actors.coordinator.workspace.routes import add_workspace_routes
from inspan.actors.threads import in_thread
from inspan.bus.messages.commands import (
    Attach,
    Command,
    DescribeFleet,
    Detach,
    FleetStatus,
    Open,
    Opened,
    Receipt,
)
from inspan.bus.messages.compactor import SummaryProgress
from inspan.bus.messages.gateway import (
    BeginSignIn,
    FinishSignIn,
    Generate,
    ListModels,
    ListProviders,
    RefreshCatalogue,
    ResolveModel,
    SecretsRenewed,
    SignOut,
)
from inspan.bus.messages.workers import Cancel, Hello, OfferWorkers, Process, Progress
from inspan.bus.model.conversation import AssistantMessage
from inspan.bus.transport.sockets import Peer, Routes
from inspan.common.errors import InspanError
from inspan.common.filesystem_view import REMOTE_VIEW, filesystem_view, identify_folders


class CoordinatorRoutes:
    """The handlers of the coordinator's socket."""

    def __init__(self, deps: CoordinatorDeps, sessions: SessionRegistry) -> None:
        self._deps = deps
        self._workers = deps.workers
        self._relayed = deps.relayed
        self._sessions = sessions
        self._view = filesystem_view()

    def routes(self) -> Routes:
        routes = Routes()
        routes.on(Hello, self._hello)
        routes.on(OfferWorkers, lambda peer, offer: self._workers.on_offer(peer, offer.context))
        routes.on(Progress, self._workers.on_progress)
        routes.on(SummaryProgress, self._workers.on_progress)
        routes.on(Open, self._open)
        routes.on(Attach, self._attach)
        routes.on(Detach, self._detach)
        routes.on(Command, self._command)
        routes.on(DescribeFleet, self._describe)
        routes.on(Generate, self._generate)
        routes.on(Cancel, lambda peer, cancel: self._relayed.cancel(cancel.work, peer))
        for kind in (ResolveModel, ListModels, ListProviders, RefreshCatalogue, BeginSignIn, FinishSignIn, SignOut):
            routes.on(kind, self._relay_to_gateway)
        routes.on(SecretsRenewed, self._mask_secrets)
        add_extension_routes(routes, self._sessions, self._relayed)
        add_workspace_routes(routes, self._deps, self._sessions)
        return routes

    def on_gone(self, peer: Peer) -> None:
        self._workers.on_gone(peer)
        self._relayed.cancel_all(peer)
        for session in self._sessions.open.values():
            session.on_peer_gone()

    def _hello(self, peer: Peer, hello: Hello) -> None:
        self._workers.on_hello(peer, hello)
        for session in list(self._sessions.open.values()):
            session.on_worker_connected()

    async def _open(self, _: Peer, request: Open) -> Opened:
        async def open_if_same_files(session: SessionActor) -> Opened:
            if request.view not in (self._view, REMOTE_VIEW):
                await _require_same_folders(request.folders, str(self._deps.agent_dir.path), session.state.config.cwd)
            return await session.commands.open(request)

        return await self._sessions.use(request.session, open_if_same_files, request.create)

    async def _attach(self, peer: Peer, attach: Attach) -> None:
        async def attach_if_connected(session: SessionActor) -> None:
            if peer.connected:
                parent = self._sessions.open.get(session.state.header.parent_session or "")
                await session.attach(peer, attach, parent)

        await self._sessions.use(attach.session, attach_if_connected)

    async def _detach(self, _: Peer, detach: Detach) -> None:
        self._workers.disconnect(detach.frontend)
        if session := self._sessions.open.get(detach.session):
            await session.detach(detach.frontend)

    async def _command(self, _: Peer, command: Command) -> Receipt:
        return await self._sessions.use(command.session, lambda session: session.commands.handle(command))

    async def _relay_to_gateway(self, peer: Peer, request: Any) -> object:
        """Pass a request on. A frontend sees the models as its session does, with its settings and providers."""
        if isinstance(request, ResolveModel | ListModels) and not request.overrides:
            for session in self._sessions.open.values():
                if overrides := session.overrides_for(peer):
                    request = replace(request, overrides=overrides)
        return await self._workers.ask("gateway", request)

    def _mask_secrets(self, _: Peer, renewed: SecretsRenewed) -> None:
        for session in list(self._sessions.open.values()):
            session.mask_secrets(renewed.secrets)

    async def _generate(self, peer: Peer, request: Generate) -> AssistantMessage:
        with self._relayed.track(request.work, peer):
            return await self._workers.ask("gateway", request, request.work, peer.send)

    def _describe(self, _: Peer, __: DescribeFleet) -> FleetStatus:
        sessions = self._sessions.open.values()
        working = sum(session.state.busy for session in sessions)
        own = Process("coordinator", os.getpid(), f"{len(sessions)} open, {working} working")
        hosts = filter(None, (session.extension_host.describe() for session in sessions))
        presences = {session.id: session.presence for session in sessions}
        return FleetStatus([own, *self._workers.processes(), *hosts], presences)


async def _require_same_folders(theirs: dict[str, str], *paths: str) -> None:
    """Refuse a frontend to which these paths mean other folders, as sessions, trust and snapshots are kept by path."""
    ours = await in_thread(identify_folders, *paths)
    if not all(path in ours and ours[path] == theirs.get(path) for path in paths):
        raise InspanError(
            "The fleet runs in another container or mount namespace, where paths mean other files; "
            "set INSPAN_DIR to a folder of this one's own."
        )
