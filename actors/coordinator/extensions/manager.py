"""Starts and stops a session's extension host.

A host runs while someone is attached or work is under way. Its tools and hooks are in the log under one name,
whichever process serves them, so a host that is down drops no hook: the next call starts another.
While one starts, the session stands still.

    Down --> Starting --> Running --> Stopping --> Down
                |            |
                +------------+--> Down, after a crash
"""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.coordinator.core.events import ExtensionHostCrashed, Report, WorldChanged
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.extensions.discovery import with_sources
from inspan.actors.coordinator.extensions.process import HostProcess
from inspan.actors.coordinator.session.attached_clients import AttachedClients
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.workers.registry import Listener
from inspan.bus.messages.extensions import (
    AddExtensions,
    ExtensionManifest,
    FlagsGiven,
    LoadPlan,
    NewCaller,
    StartHost,
    StopHost,
)
from inspan.bus.messages.session_ui import ExtensionUi
from inspan.bus.messages.workers import Process
from inspan.bus.model.bundled import with_bundled
from inspan.bus.model.caller import Caller
from inspan.bus.model.records import Notified, Record, Registered
from inspan.bus.model.registrants import extension_host_incarnation
from inspan.bus.model.resources import ExtensionSource, Resources
from inspan.bus.transport.loop import ignore_result
from inspan.bus.transport.sockets import Peer
from inspan.bus.transport.wire import Answer, Request
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError
from inspan.common.ids import short_id

_IDLE_TICKS = 2
_STOP_SECONDS = 5
_MAX_CRASHES = 3  # after that, only a call starts another host
StartReason = Literal["startup", "reload", "restart"]


class _Down(Struct):
    process: None = None


class _Starting(Struct):
    task: asyncio.Task[None]
    process: HostProcess | None = None  # that of the latest attempt


class _Running(Struct):
    process: HostProcess


class _Stopping(Struct):
    task: asyncio.Task[None]
    process: HostProcess


class ExtensionHostManager:
    """The life cycle of one session's extension host, and the manifest of what its extensions offer."""

    def __init__(
        self,
        deps: CoordinatorDeps,
        core: SessionCore,
        log: LogWriter,
        clients: AttachedClients,
        *,
        report: Report,
        on_manifest: Callable[[], None],
    ) -> None:
        self._deps = deps
        self._core = core
        self._log = log
        self._clients = clients
        self._report = report
        self._on_manifest = on_manifest
        self._state: _Down | _Starting | _Running | _Stopping = _Down()
        self._plan: LoadPlan | None = None
        self._manifest_is_complete = False
        self._idle_ticks = 0
        self._crashes = 0
        self.manifest = ExtensionManifest()
        self.incarnation = _new_incarnation()
        self.caller = Caller(b"")  # whose environment the host has; it gets one before the session accepts it
        self.warnings: list[Notified] = []  # since the latest host began to load
        self.crash_message: str | None = None

    @property
    def is_starting(self) -> bool:
        return isinstance(self._state, _Starting)

    @property
    def is_trusted(self) -> bool:
        """Whether the extensions were chosen for a trusted project."""
        return bool(self._plan and self._plan.trusted)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(source.path for source in self._plan.sources) if self._plan else ()

    @property
    def registered(self) -> Registered | None:
        """The extensions' tools and hooks. None until they have loaded: the log's word stands, so its hooks block."""
        return self.manifest.registered if self._manifest_is_complete else None

    @property
    def ended(self) -> asyncio.Future[int]:
        """Resolved when the present process ends."""
        assert self._state.process
        return self._state.process.ended

    def describe(self) -> Process | None:
        process = self._state.process
        if not (process and process.pid and self._plan):
            return None
        return Process("extensions", process.pid, f"{len(self.paths)} for {short_id(self._core.state.id)}")

    async def configure(self, plan: LoadPlan | None, caller: Caller, *, reload: bool) -> None:
        """Start, replace or stop the host to suit the plan.

        One that runs keeps its code until there is a reload, or the session asks for other extensions. A bundled one
        that the settings have switched on joins it.
        """
        old = self._plan
        self._idle_ticks = 0
        if self._deps.workers.context_of(caller) != self._deps.workers.context_of(self.caller):
            await self.stop()  # a process cannot change its context
        process = self._state.process
        if caller != self.caller and process and process.peer:
            process.peer.send(NewCaller(caller))
        self.caller = caller
        is_up = process is not None and not isinstance(self._state, _Stopping)
        if is_up and not reload and _has_same_extensions(old, plan):
            await self._start_and_wait("startup")
            assert plan and self._plan
            self._plan = replace(self._plan, settings=plan.settings, project_mcp=plan.project_mcp)
            if added := [each for each in plan.sources if each.scope == "bundled" and each.path not in self.paths]:
                await self._extend(with_sources(self._plan, added))
            return
        await self.stop()
        self._plan = plan
        self._crashes = 0
        if plan:
            await self._start_and_wait("reload" if is_up and reload and self._clients else "startup")
        else:
            self.manifest = ExtensionManifest()
            self._manifest_is_complete = True
            self.warnings = []

    async def add_bundled(self, name: str) -> None:
        """Have one more bundled extension loaded beside those that there are. A host that is down is started."""
        assert self._plan
        plan = replace(self._plan, resources=with_bundled(self._plan.resources, name))
        await self._extend(with_sources(plan, [] if name in self.paths else [ExtensionSource(name, "bundled")]))

    async def _extend(self, plan: LoadPlan) -> None:
        self._plan = plan
        process = self._state.process
        if self.is_starting and process and process.peer:  # an extension asks as it starts, and the start waits for it
            await process.peer.ask(AddExtensions(plan))
        else:
            await self.ask(AddExtensions(plan))
        self._on_manifest()

    async def connect(self, incarnation: str) -> Peer | None:
        """Wait for that host's connection, starting it if it is the next to run. None if it is lost."""
        if isinstance(self._state, _Stopping):
            await self.stop()
        if self._plan and incarnation == self.incarnation:
            await self._start_and_wait("restart")
        process = self._state.process
        return await process.connection() if process and incarnation == self.incarnation else None

    async def ask(self, request: Request[Answer], work: str = "", listener: Listener = do_nothing) -> Answer:
        """Ask the host something outside the run, starting it if need be. If it dies meanwhile, no other is asked."""
        peer = await self.connect(self.incarnation)
        if not peer:
            raise InspanError(self.crash_message or "The session has no extension host.")
        try:
            return await self._deps.workers.assign(peer, work or os.urandom(6).hex(), request, listener)
        except InspanError as error:
            raise InspanError(self.crash_message or str(error)) if error.code == "gone" else error from None

    async def send_flags(self, named: Resources | None) -> None:
        """Tell the extensions of the flags that the session is being opened with."""
        if self._plan and named and named.flags:
            await self.ask(FlagsGiven(named.flags))

    def on_ready(self, peer: Peer, pid: int) -> None:
        process = self._state.process
        assert process, "an incarnation is known only to the process that was started for it"
        self._deps.workers.connect(self.incarnation, peer)
        process.on_ready(peer, pid)

    def update_manifest(self, manifest: ExtensionManifest) -> None:
        self.manifest = manifest
        self._on_manifest()
        self._report(WorldChanged())

    def update_ui(self, peer: Peer, extension_ui: ExtensionUi) -> None:
        process = self._state.process
        if process and process.peer is peer:
            self._clients.send_extension_ui(extension_ui)

    def collect_warnings(self, records: Sequence[Record]) -> None:
        """Keep what extensions say as they load, for frontends that open the session later."""
        if self.is_starting:
            facts = (record.fact for record in records)
            self.warnings += [fact for fact in facts if isinstance(fact, Notified) and fact.extension]

    def start_if_down(self) -> None:
        if self._plan and isinstance(self._state, _Down) and self._crashes < _MAX_CRASHES:
            self._begin_start("restart" if self._crashes else "startup")

    def tick(self, *, needed: bool) -> None:
        self._idle_ticks = 0 if needed else self._idle_ticks + 1
        if self._state.process:
            self._state.process.tick()
        if needed:
            self.start_if_down()
        elif self._idle_ticks > _IDLE_TICKS:
            self._begin_stop()

    async def stop(self) -> None:
        if isinstance(self._state, _Starting):
            await asyncio.wait([self._state.task])
        self._begin_stop()
        if isinstance(self._state, _Stopping):
            await asyncio.shield(self._state.task)

    def close(self) -> None:
        self._plan = None
        if isinstance(self._state, _Starting):
            self._state.task.cancel()
        self._go_down()

    async def _start_and_wait(self, reason: StartReason) -> None:
        if isinstance(self._state, _Down):
            self._begin_start(reason)
        if isinstance(self._state, _Starting):
            task = self._state.task
            await asyncio.wait([task])
            if task.cancelled():
                raise InspanError("The session changed meanwhile.", "stale")
            task.result()

    def _begin_start(self, reason: StartReason) -> None:
        task = asyncio.create_task(self._start(reason))
        ignore_result(task)
        self._state = _Starting(task)

    async def _start(self, reason: StartReason) -> None:
        try:
            process = await self._load(reason)
        except BaseException:
            self._crashes += 1
            self._go_down()
            raise
        finally:
            asyncio.get_running_loop().call_soon(self._report, WorldChanged())
        self._state = _Running(process)
        self._manifest_is_complete = True
        process.ended.add_done_callback(lambda _: self._on_exit(process))
        self._on_manifest()

    async def _load(self, reason: StartReason) -> HostProcess:
        """Start a process that loads the extensions. One that ends the process is left out of the next attempt."""
        plan = self._plan
        starting = self._state
        assert plan and isinstance(starting, _Starting)
        fatal: dict[str, str] = {}  # by an extension's path, how it ended the process
        self.warnings = []
        self._manifest_is_complete = False
        while True:
            workers = self._deps.workers
            launcher = await workers.await_any("launcher", self.caller) if workers.context_of(self.caller) else None
            state = self._core.state
            process = HostProcess(
                self._deps.actor,
                launcher,
                session=state.id,
                incarnation=self.incarnation,
                caller=self.caller,
                cwd=state.config.cwd,
                deadline=plan.deadline,
            )
            starting.process = process
            self._report(WorldChanged())
            await self._log.saved()  # the host reads the session from the store
            try:
                if peer := await process.connection():
                    await peer.ask(StartHost(plan, state, self.caller, reason, fatal))
                    return process
            except InspanError as error:
                if error.code != "gone":
                    raise
            process.kill()
            await asyncio.shield(process.ended)
            culprit, message = process.crash_report([source.path for source in plan.sources])
            if not culprit or culprit in fatal:
                raise InspanError(message)
            fatal[culprit] = message

    def _on_exit(self, process: HostProcess) -> None:
        if self._state == _Running(process):
            culprit, self.crash_message = process.crash_report(self.paths)
            self._crashes += 1
            self._go_down()
            self._report(ExtensionHostCrashed(self.crash_message, culprit))

    def _begin_stop(self) -> None:
        if isinstance(self._state, _Running):
            process = self._state.process
            self._state = _Stopping(asyncio.create_task(self._stop(process)), process)

    async def _stop(self, process: HostProcess) -> None:
        with suppress(InspanError, TimeoutError):
            if peer := process.peer:
                await self._log.saved()
                await asyncio.wait_for(peer.ask(StopHost(self._core.state.seq)), _STOP_SECONDS)
        process.kill()
        await asyncio.shield(process.ended)
        self._go_down()
        self._report(WorldChanged())

    def _go_down(self) -> None:
        """Kill the process, if there is one. Its incarnation ends with it."""
        process = self._state.process
        self._state = _Down()
        if process:
            self._deps.workers.disconnect(self.incarnation)
            self.incarnation = _new_incarnation()
            process.kill()
            self._clients.send_extension_ui(ExtensionUi(self._core.state.id))


def _new_incarnation() -> str:
    return extension_host_incarnation(os.urandom(6).hex())


def _has_same_extensions(old: LoadPlan | None, new: LoadPlan | None) -> bool:
    return bool(old and new and old.resources == new.resources and old.trusted == new.trusted)
