"""Keeps actors running: it forks them, listens for their heartbeats, and replaces one that dies or hangs.

Time is counted in ticks of this process, so a laptop that slept is not taken for a fleet that hung.
"""

import logging
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from inspan.actors.process_groups import WatchedGroups, kill_orphans
from inspan.actors.supervision.fork_server import ForkServer
from inspan.actors.supervision.preloading import preload_for_all, preload_for_all_but_gateway
from inspan.actors.supervision.startup import SIGNALS, become_actor, fork
from inspan.actors.supervisor_messages import (
    ActorHeartbeat,
    ForkedHostExited,
    ForkHost,
    KillForkedHost,
    MessageReader,
    ToSupervisor,
    UnwatchGroup,
    WatchGroup,
    encode_line,
)
from inspan.bus.model.settings import Settings
from inspan.common.agent_dir import AgentDir
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError
from inspan.common.installation import is_outdated
from inspan.common.process_context import current_context
from inspan.common.system import CAN_FORK_WITHOUT_EXEC, set_process_title
from inspan.runtime import fleet_control
from inspan.runtime.settings_files import read_settings

_SILENT_TICKS = 10  # a tick is a second
_STARTING_TICKS = 0 if CAN_FORK_WITHOUT_EXEC else 20  # more for a new interpreter, which first has everything to import
_STOP_TICKS = 2
_WORKERS_IDLE_TICKS = 10  # once the coordinator has no use for them, or the fleet is gone
_STEADY_SECONDS = 5  # an actor that lived this long is restarted at once
_STARTED_SECONDS = 0.25  # or this long, if it did not fail but was killed
_MAX_DELAY_SECONDS = 10
_MAX_LOG_BYTES = 4 << 20
log = logging.getLogger(__name__)


class SupervisedActor:
    """A slot of the fleet, and the process that fills it now."""

    def __init__(self, slot: str) -> None:
        self.slot = slot
        self.role = slot.partition(".")[0]
        self.pid = 0  # while it is not running
        self.channel: socket.socket | None = None
        self.started_at = 0.0
        self.due_at = 0.0  # when to start it again
        self.quick_deaths = 0
        self.silent_ticks = 0
        self.busy = False
        self.watched = WatchedGroups()
        self._reader: MessageReader[ToSupervisor] = MessageReader(ToSupervisor)

    def on_started(self, pid: int, channel: socket.socket) -> None:
        self.pid = pid
        self.channel = channel
        self.started_at = time.monotonic()
        self.silent_ticks = -_STARTING_TICKS
        self._reader = MessageReader(ToSupervisor)  # its predecessor may have died in the middle of a message

    def receive(self, data: bytes, fork_server: ForkServer) -> None:
        """Handles what has been read from the actor."""
        self.silent_ticks = 0
        for message in self._reader.feed(data):
            match message:
                case ActorHeartbeat(busy):
                    self.busy = busy
                case WatchGroup() | UnwatchGroup():
                    self.watched.apply(message)
                case ForkHost():
                    self._fork_host(fork_server, message)
                case KillForkedHost(host_id):
                    fork_server.kill(host_id)

    def _fork_host(self, fork_server: ForkServer, request: ForkHost) -> None:
        try:
            pid = fork_server.start(request.host_id, request.host_args)
        except Exception:
            log.exception("an extension host could not be started")
            self.send(ForkedHostExited(request.host_id, status=1))
        else:
            self.watched.groups.add(pid)

    def send(self, message: ForkedHostExited) -> None:
        with suppress(OSError):
            if self.channel:
                self.channel.send(encode_line(message), socket.MSG_DONTWAIT)


def _read(channel: int) -> bytes:
    """What an actor has sent, or nothing once it is gone. One that dies with something unread resets its socket."""
    with suppress(ConnectionResetError):
        return os.read(channel, 1 << 16)
    return b""


def restart_delay(quick_deaths: int) -> float:
    """Seconds to wait before restarting an actor that has died soon after its start so many times in a row."""
    return min(0.05 * 2.0 ** min(quick_deaths - 3, 20), _MAX_DELAY_SECONDS) if quick_deaths > 2 else 0


class Supervisor:
    """The parent process of a fleet's actors, or of the workers of one process context."""

    def __init__(
        self, agent_dir: AgentDir, kind: fleet_control.Kind, fleet_lock: int, slots: list[str], context: str = ""
    ) -> None:
        self._agent_dir = agent_dir
        self._kind = kind
        self._context = context
        self._children = [SupervisedActor(slot) for slot in slots]
        self._fork_server = ForkServer()
        self._restarting = True
        self._stopping = False
        self._idle_ticks = 0
        self._stop_ticks = 0
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in SIGNALS:
            signal.signal(number, do_nothing)
        self._fleet_lock: int | None = fleet_lock
        self._registration = fleet_control.register(agent_dir, kind, context)
        self._own_descriptors = [self._signals, wakeup, self._registration]  # closed in each actor

    def run(self) -> None:
        set_process_title("inspan workers" if self._context else "inspan fleet")
        preload_for_all()
        if self._children[0].role == "gateway":
            self._start(self._children[0])
        preload_for_all_but_gateway()
        next_tick = time.monotonic() + 1
        while self._restarting or self._living:
            waiting = [child for child in self._children if self._restarting and not child.pid]
            for child in waiting:
                if child.due_at <= time.monotonic():
                    self._start(child)
            wake_at = min([next_tick, *(child.due_at for child in waiting if not child.pid)])
            self._listen(wake_at - time.monotonic())
            if time.monotonic() >= next_tick:
                next_tick = time.monotonic() + 1
                self._tick()
        if self._context and self._fleet_lock is not None:
            # Most contexts never come again.
            fleet_control.lock_path(self._agent_dir, self._context).unlink(missing_ok=True)
        log.info("stopped")

    @property
    def _living(self) -> list[SupervisedActor]:
        return [child for child in self._children if child.pid]

    def _start(self, child: SupervisedActor) -> None:
        ours, theirs = socket.socketpair()
        pid = fork()
        if pid == 0:
            channels = [other.channel.detach() for other in self._living if other.channel]
            for descriptor in (*self._own_descriptors, *channels, ours.detach(), *filter(None, [self._fleet_lock])):
                os.close(descriptor)
            become_actor(self._agent_dir, child.slot, self._context, theirs)
        theirs.close()
        child.on_started(pid, ours)
        log.info("started %s as process %d", child.slot, pid)

    def _listen(self, seconds: float) -> None:
        channels = {child.channel.fileno(): child for child in self._living if child.channel}
        ready = select.select([self._signals, *channels], (), (), max(0, seconds))[0]
        if self._signals in ready:
            handlers: dict[int, Callable[[], None]] = {
                fleet_control.HAND_OVER: self._give_way,
                fleet_control.HAND_OVER_IF_OUTDATED: self._give_way_if_outdated,
                signal.SIGCHLD: self._reap_hosts,
            }
            for number in os.read(self._signals, 64):
                handlers.get(number, self._stop)()
        for descriptor in channels.keys() & ready:
            if data := _read(descriptor):
                channels[descriptor].receive(data, self._fork_server)
            else:
                self._reap(channels[descriptor])

    def _reap_hosts(self) -> None:
        for pid, host_id, status in self._fork_server.reap_exited():
            for child in self._living:
                if pid in child.watched.groups:
                    child.watched.kill(pid)
                    child.send(ForkedHostExited(host_id, status))

    def _reap(self, child: SupervisedActor) -> None:
        """Cleans up after an actor that has exited, and schedules its restart."""
        assert child.channel
        child.channel.close()
        code = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
        child.pid = 0
        child.channel = None
        child.busy = False
        child.watched.reap(self._agent_dir.run)
        if self._restarting:
            steady = _STARTED_SECONDS if code == -signal.SIGKILL else _STEADY_SECONDS
            child.quick_deaths = child.quick_deaths + 1 if time.monotonic() < child.started_at + steady else 0
            delay = restart_delay(child.quick_deaths)
            child.due_at = time.monotonic() + delay
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            log.warning("%s %s; restarting it in %.2f s", child.slot, how, delay)

    def _tick(self) -> None:
        if self._stopping:
            self._stop_ticks += 1
        kill_orphans(self._agent_dir.run)
        for child in self._living:
            child.silent_ticks += 1
            if child.silent_ticks > _SILENT_TICKS or self._stop_ticks > _STOP_TICKS:
                log.warning("%s does not answer; killing it", child.slot)
                fleet_control.send_signal(child.pid, signal.SIGKILL)
        self._idle_ticks = 0 if self._is_needed() else self._idle_ticks + 1
        if self._should_stop() or (self._kind != "managed" and self._idle_ticks > self._idle_limit()):
            self._stop()
        self._rotate_log()

    def _rotate_log(self) -> None:
        with suppress(OSError):
            if self._agent_dir.log.stat().st_size > _MAX_LOG_BYTES:
                self._agent_dir.log.with_suffix(".old.log").write_bytes(self._agent_dir.log.read_bytes())
                os.truncate(self._agent_dir.log, 0)  # in place, as every actor has it open

    def _is_needed(self) -> bool:
        with suppress(OSError):
            return any(child.busy for child in self._living) and (
                not self._context or fleet_control.is_running(self._agent_dir)
            )
        return False

    def _should_stop(self) -> bool:
        """Whether `inspan down` was run, or the locks were removed, after which a second fleet may start."""
        return fleet_control.was_stopped(self._agent_dir) or not (
            self._agent_dir.run.is_dir() and os.fstat(self._registration).st_nlink
        )

    def _idle_limit(self) -> int:
        try:
            seconds = max(1, read_settings(self._agent_dir).fleet_idle_seconds)
        except InspanError:
            seconds = Settings().fleet_idle_seconds
        return min(seconds, _WORKERS_IDLE_TICKS) if self._context else seconds

    def _stop(self) -> None:
        self._restarting = False
        self._stopping = True
        for child in self._living:
            fleet_control.send_signal(child.pid, signal.SIGTERM)

    def _give_way_if_outdated(self) -> None:
        if is_outdated():
            self._give_way()

    def _give_way(self) -> None:
        """Hands over to a new supervisor.

        The executor finishes its calls, and the coordinator hands its callers to the next store.
        """
        if self._kind == "managed" or self._fleet_lock is None:
            return
        log.info("giving way to a successor")
        os.close(self._fleet_lock)
        self._fleet_lock = None
        self._restarting = False
        for child in self._living:
            drains = child.role in ("executor", "coordinator")
            fleet_control.send_signal(child.pid, signal.SIGUSR1 if drains else signal.SIGTERM)
        context = self._context or current_context()
        if self._context or fleet_control.successor(self._agent_dir) != context:
            with suppress(InspanError, OSError):  # detached runs have no frontend that could start these
                fleet_control.start_workers_if_absent(self._agent_dir, context)
