"""Routes the requests of extension hosts to their sessions, and those of the gateway to the hosts."""

from typing import Any

from inspan.actors.coordinator.session.actor import SessionActor
from inspan.actors.coordinator.session_registry import SessionRegistry
from inspan.actors.coordinator.workers.relay import RelayedWork
from inspan.bus.messages.executor import ProcessInput
from inspan.bus.messages.extensions import AskQuestion, Exec, ExtensionCommand, HostReady, Inspect, UpdateManifest
from inspan.bus.messages.gateway import AfterResponse, BeforeRequest, StreamReply
from inspan.bus.messages.session_ui import ExtensionUi
from inspan.bus.transport.sockets import Peer, Routes
from inspan.common.errors import InspanError

_FromHost = HostReady | UpdateManifest | ExtensionCommand | AskQuestion | Exec | Inspect


def add_extension_routes(routes: Routes, sessions: SessionRegistry, relayed: RelayedWork) -> None:
    def session_of(request: _FromHost) -> SessionActor:
        session = sessions.open.get(request.session)
        if not session or session.extension_host.incarnation != request.incarnation:
            raise InspanError("This extension host has been replaced.", "stale")
        return session

    def update_ui(peer: Peer, extension_ui: ExtensionUi) -> None:
        if session := sessions.open.get(extension_ui.session):
            session.extension_host.update_ui(peer, extension_ui)

    async def relay_to_host(gateway: Peer, request: Any) -> object:
        session = sessions.open.get(request.session)
        if not session:
            raise InspanError("The session whose extension serves this request is closed.")
        with relayed.track(request.work, gateway):
            return await session.extension_host.ask(request, request.work, gateway.send)

    async def ask_user(_: Peer, request: AskQuestion) -> object:
        return await session_of(request).host_requests.ask_user(request.question)

    async def run_shell(peer: Peer, request: Exec) -> object:
        return await session_of(request).host_requests.run_shell(peer, request)

    routes.on(HostReady, lambda peer, ready: session_of(ready).extension_host.on_ready(peer, ready.pid))
    routes.on(UpdateManifest, lambda _, update: session_of(update).extension_host.update_manifest(update.manifest))
    routes.on(ExtensionUi, update_ui)
    routes.on(ExtensionCommand, lambda _, sent: session_of(sent).commands.handle_from_extension(sent.id, sent.action))
    routes.on(AskQuestion, ask_user)
    routes.on(Exec, run_shell)
    routes.on(ProcessInput, relayed.write_input)
    routes.on(Inspect, lambda _, request: session_of(request).host_requests.inspect())
    for kind in (BeforeRequest, AfterResponse, StreamReply):
        routes.on(kind, relay_to_host)
