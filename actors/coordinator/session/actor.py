"""One open session: its core, and the parts that do its I/O."""

import logging
from collections.abc import Callable

from inspan.actors.coordinator.core import events
from inspan.actors.coordinator.core.events import Event, World
from inspan.actors.coordinator.core.session_core import SessionCore, Step
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.extensions.host_requests import HostRequests
from inspan.actors.coordinator.extensions.manager import ExtensionHostManager
from inspan.actors.coordinator.session.attached_clients import AttachedClients
from inspan.actors.coordinator.session.command_handler import CommandHandler
from inspan.actors.coordinator.session.context_loader import ContextLoader
from inspan.actors.coordinator.session.effect_runner import EffectRunner
from inspan.actors.coordinator.session.idle_timer import IdleTimer
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.session.notifier import Notifier
from inspan.actors.coordinator.session.progress_buffer import ProgressBuffer
from inspan.actors.coordinator.session.saved_secrets import SavedSecrets
from inspan.actors.coordinator.session.status import needs_user, waiting_reason
from inspan.actors.coordinator.workspace.file_requests import FileRequests
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.actors.coordinator.workspace.snapshots import SnapshotTracker
from inspan.bus.messages.commands import Attach, Receipt
from inspan.bus.messages.gateway import GatewayOverrides
from inspan.bus.messages.store import SessionOpened
from inspan.bus.messages.tasks import PresenceChanged
from inspan.bus.model.caller import Caller
from inspan.bus.model.records import Answered, Asked, Record, Registered
from inspan.bus.model.state import SessionState
from inspan.bus.model.tasks import SessionPresence
from inspan.bus.transport.sockets import Peer
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms
from inspan.store.projections.tasks import NOT_OPEN

log = logging.getLogger(__name__)


class SessionActor:
    """An open session. It gives each event to the core, and passes what comes of it to the other parts.

    Requests go to the four public parts: `commands`, `files`, `extension_host` and `host_requests`.
    """

    def __init__(
        self,
        deps: CoordinatorDeps,
        core: SessionCore,
        unsaved_log: list[Record] | None,
        on_refused: Callable[["SessionActor"], None],
    ) -> None:
        """`unsaved_log` is the log so far of an ephemeral session. `on_refused` hears of the store's refusal."""
        self.id = core.state.id
        self._deps = deps
        self._core = core
        self._closed = False
        self._clients = AttachedClients(self.id)
        self._published = NOT_OPEN  # the presence that the store has
        self._idle = IdleTimer()
        self._log = LogWriter(deps.store, self.id, deps.epoch, core.load_id, unsaved_log, lambda: on_refused(self))
        self._saved_secrets = SavedSecrets(deps.agent_dir)
        self._progress = ProgressBuffer(deps.store, core, self._mask_saved_secrets)
        self._notifier = Notifier(deps, core, self._log)
        self._router = WorkspaceRouter(deps, core)
        self._snapshots = SnapshotTracker(deps.workers, core, self._router)
        self.extension_host = ExtensionHostManager(
            deps, core, self._log, self._clients, report=self._report, on_manifest=self._publish_manifest
        )
        self._loader = ContextLoader(deps, core, self.extension_host, self._router, self._clients, self._report)
        self.commands = CommandHandler(
            deps,
            core,
            log=self._log,
            loader=self._loader,
            host=self.extension_host,
            router=self._router,
            clients=self._clients,
            report=self._report,
        )
        self.files = FileRequests(deps, core, self._log, self._router)
        self.host_requests = HostRequests(deps, core, self._log, self.extension_host, self._router, self._report)
        self._effects = EffectRunner(
            deps,
            core,
            clients=self._clients,
            log=self._log,
            host=self.extension_host,
            router=self._router,
            snapshots=self._snapshots,
            progress=self._progress,
            report=self._report,
            reload_context=self.commands.reload_context,
        )

    @property
    def state(self) -> SessionState:
        return self._core.state

    @property
    def is_working(self) -> bool:
        """Whether it has work, and the caller that it needs to go on."""
        return self.state.has_work and self._core.run_context.caller is not None

    @property
    def is_needed(self) -> bool:
        """Whether it has work or a frontend."""
        return self.state.has_work or bool(self._clients)

    @property
    def log_problem(self) -> InspanError | None:
        return self._log.problem

    @property
    def presence(self) -> SessionPresence:
        waiting = waiting_reason(self._core, self._log, self._deps.workers, self._router)
        is_loading = self.commands.is_busy  # a caller, which may bring what is missing
        return SessionPresence(self._clients.kinds, waiting, needs_user(waiting, self._log) and not is_loading)

    def publish_presence(self) -> None:
        """Tell the frontends and the task list who is attached and what holds the session up, if that has changed."""
        presence = self.presence
        self._clients.send_presence(presence.waiting)
        if presence != self._published:
            self._published = presence
            self._deps.store.send(PresenceChanged(self.id, presence))

    def overrides_for(self, peer: Peer) -> GatewayOverrides | None:
        """The session's own providers and settings, if this connection is one of its frontends."""
        overrides = self._core.run_context.overrides
        return overrides if overrides and self._clients.includes(peer) else None

    async def resume(self, caller: Caller, pending_alert: str | None) -> None:
        """Go on with what the store has kept from the last coordinator."""
        await self.commands.adopt(caller)
        self._notifier.repeat(pending_alert)

    async def attach(self, peer: Peer, attach: Attach, parent: "SessionActor | None") -> None:
        self._deps.workers.connect(attach.frontend, peer)
        self._clients.add(peer, attach)
        self._report(events.RegistrationChanged(Registered(attach.frontend, attach.tools, attach.hooks)))
        if parent and attach.is_parent:  # a child changes its parent's files, and rewinding the parent takes that back
            self._snapshots.record_for(parent._snapshots)
            self._report(events.ParentAttached(parent.state.lease))
        await self.commands.adopt(attach.caller)
        self.extension_host.start_if_down()
        self.publish_presence()

    async def detach(self, frontend: str) -> None:
        if not self._clients.remove(frontend):
            return
        self._report(events.RegistrationChanged(Registered(frontend)))
        self._report(events.FrontendsLeft())
        self.publish_presence()
        await self._log.saved()
        if not self.is_needed:
            await self.extension_host.stop()

    def take_clients_of(self, old: "SessionActor") -> None:
        """Keep the frontends of the actor that this one replaces."""
        self._clients.add_all(old._clients)

    def on_peer_gone(self) -> None:
        self._clients.drop_disconnected()

    def on_worker_connected(self) -> None:
        if self.state.busy:
            self._report(events.WorldChanged())

    def mask_secrets(self, secrets: tuple[str, ...]) -> None:
        self._report(events.SecretsAdded(secrets))

    def on_store_connected(self) -> None:
        """Tell the store what it keeps only in memory, and so has lost if it has restarted."""
        self._deps.store.send(SessionOpened(self.id, self._core.run_context.caller))
        self._log.resend_unsaved_log()
        self._progress.resend()
        self._notifier.resend()
        self._deps.store.send(PresenceChanged(self.id, self._published))

    def tick(self) -> bool:
        """Do what is due each second. Returns whether the session should stay open."""
        state = self.state
        absent = self._idle.count_absent(state.registrations, self._clients)
        is_abandoned = self._idle.count_alone(alone=not self._clients and self._core.run_context.caller is not None)
        for registrant in absent:
            self._report(events.RegistrationChanged(Registered(registrant)))
        if absent or (state.has_work and is_abandoned):
            self._report(events.FrontendsLeft())
        elif state.config.placement:  # its executor may have left, or have been away for too long
            self._report(events.WorldChanged())
        self.publish_presence()
        needed = bool(self._clients) or state.has_work or self.commands.is_busy
        self.extension_host.tick(needed=needed)
        in_use = needed or bool(self._core.wanted) or not self._log.is_empty
        return not self._idle.count_unused(in_use=in_use, ephemeral=state.header.ephemeral)

    def close(self) -> None:
        self._closed = True
        self._effects.close()
        self._deps.scheduler.set_slot(self.id, None)
        self.extension_host.close()
        self._log.abandon(self._log.problem or InspanError("The session changed meanwhile.", "stale"))

    def _report(self, event: Event) -> Receipt | None:
        """Give the core an event, and act on what it decides. Raises its refusal, if there is one."""
        if self._closed:
            if isinstance(event, events.AwaitedEvent | events.ConfigChosen):  # their senders try again
                assert self._log.problem
                raise self._log.problem
            return None
        if isinstance(event, events.AwaitedEvent):
            self._idle.reset()
        if isinstance(event, events.EffectFinished | events.CommandReceived):  # either may bring a command's output
            self._mask_saved_secrets()
        before = self.state
        step = self._core.handle(event, self._world())
        self._carry_out(step, before)
        if step.refusal:
            raise step.refusal
        return step.receipt

    def _mask_saved_secrets(self) -> None:
        if secrets := self._saved_secrets.unmasked_in(self._core.run_context):
            self.mask_secrets(secrets)

    def _world(self) -> World:
        return World(
            now=now_ms(),
            executor=self._router.executor(),
            attended=bool(self._clients),
            scripted=self._clients.is_scripted,
            extension_host=self.extension_host.incarnation,
            loading_extensions=self.extension_host.is_starting,
            lease_status=self._router.lease_status,
        )

    def _carry_out(self, step: Step, before: SessionState) -> None:
        if step.bug:
            log.error("session %s is paused", self.id, exc_info=step.bug)
        if step.records:
            self._notifier.update(attended=bool(self._clients))
        self._log.write(step.records, sync=step.sync)
        if not self._clients.has_parent:  # it has detached, or its extension host has died
            self._snapshots.record_for(None)
        self._effects.reconcile()
        self._router.follow_lease(before.lease)
        self.extension_host.collect_warnings(step.records)
        self.host_requests.deliver_answers(step.records)
        if any(isinstance(record.fact, Asked | Answered) for record in step.records):
            self.publish_presence()

    def _publish_manifest(self) -> None:
        self._loader.publish()
