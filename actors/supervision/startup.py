"""The life of an actor's process, from the supervisor's fork to its exit."""

import asyncio
import logging
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import uvloop

from inspan.actors.actor import Actor
from inspan.common.agent_dir import AgentDir
from inspan.common.callbacks import do_nothing
from inspan.common.file_lock import lock
from inspan.common.gc_tuning import collect_seldom
from inspan.common.process_context import current_context
from inspan.common.system import CAN_FORK_WITHOUT_EXEC, namespace, python_command, set_process_title
from inspan.runtime import fleet_control

# The signals that a supervisor handles.
SIGNALS = (
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGCHLD,
    fleet_control.HAND_OVER,
    fleet_control.HAND_OVER_IF_OUTDATED,
)
_SINGLE_ROLES = ("store", "coordinator", "gateway", "compactor")
_SHARED_ROLES = ("store", "coordinator", "compactor")  # these serve callers of every process context
_ORPHAN_SECONDS = 2
_WANTED_DESCRIPTORS = 8192


def fork() -> int:
    """Forks with `SIGNALS` blocked.

    The child must unblock `SIGNALS` once it has its own handlers. The supervisor's would swallow them.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    parent = os.getpid()
    try:
        return os.fork()
    finally:
        if os.getpid() == parent:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


def log_to(*handlers: logging.Handler) -> None:
    layout = "%(asctime)s %(levelname)s [%(process)d] %(message)s"
    logging.basicConfig(format=layout, level=logging.WARNING, handlers=handlers, force=True)
    logging.getLogger("inspan").setLevel(logging.INFO)  # libraries would log addresses, which may hold keys


def become_actor(agent_dir: AgentDir, slot: str, context: str, channel: socket.socket) -> NoReturn:
    """Turns a child of the supervisor into an actor: directly where that is safe, or else as a new program."""
    if CAN_FORK_WITHOUT_EXEC:
        _run_actor(agent_dir, slot, context, channel)
    try:
        channel.set_inheritable(True)
        files = [handler.baseFilename for handler in logging.root.handlers if isinstance(handler, logging.FileHandler)]
        arguments = (slot, str(agent_dir.path), context, str(channel.fileno()), *files)
        os.execv(sys.executable, python_command("-m", __name__, *arguments))
    except OSError:
        logging.getLogger(__name__).exception("%s could not be started", slot)
    finally:
        os._exit(1)


def _run_actor(agent_dir: AgentDir, slot: str, context: str, channel: socket.socket) -> NoReturn:
    role = slot.partition(".")[0]
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number in (signal.SIGINT, signal.SIGHUP):  # a terminal sends these to all; the supervisor acts on them
            signal.signal(number, do_nothing)
        set_process_title(f"inspan {role}")
        channel.setblocking(False)
        actor = Actor(agent_dir, slot, 0, channel.send)
        actor.context = context
        actor.fleet_context = current_context() if role == "coordinator" else ""
        signal.signal(signal.SIGUSR1, lambda *_: actor.draining.set())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        if role in _SINGLE_ROLES:
            allow_many_connections()
            if not context:
                actor.epoch = _claim_role(actor, role, channel)
        if role in _SHARED_ROLES:
            _lift_soft_limits()
        uvloop.new_event_loop().run_until_complete(_serve(actor, role, channel))
        status = 0
    except Exception:
        logging.getLogger(__name__).exception("%s failed", slot)
    finally:
        os._exit(status)


async def _serve(actor: Actor, role: str, channel: socket.socket) -> None:
    """Runs the role's `serve`, and sends a heartbeat each second until that ends."""
    module = import_module(f"inspan.actors.{role}")
    collect_seldom()
    loop = asyncio.get_running_loop()
    serving = asyncio.create_task(module.serve(actor))

    def stop() -> None:
        if not serving.cancelling():
            loop.remove_reader(channel)
            serving.cancel()

    def on_readable() -> None:
        with suppress(ConnectionResetError):
            if data := channel.recv(1 << 16):
                return actor.receive(data)
        return stop()  # the supervisor is gone

    loop.add_signal_handler(signal.SIGTERM, stop)
    loop.add_signal_handler(signal.SIGUSR1, actor.draining.set)
    loop.add_reader(channel, on_readable)
    while not (await asyncio.wait([serving], timeout=1))[0]:
        actor.send_heartbeat()
    if not serving.cancelled():
        serving.result()


def _claim_role(actor: Actor, role: str, channel: socket.socket) -> int:
    """Waits to be the only one in its role, since a second bind would silently steal the socket. Returns the epoch."""
    path = actor.agent_dir.run / f"{role}.lock"
    kill_orphan_at = time.monotonic() + _ORPHAN_SECONDS
    while (held := lock(path)) is None:
        if select.select([channel], (), (), 0.01)[0]:  # so early, that can only be the supervisor's end
            os._exit(0)
        actor.send_heartbeat()
        holder = path.read_bytes().split()
        if holder and time.monotonic() > kill_orphan_at and _is_orphan(actor.agent_dir, *holder[2:]):
            fleet_control.send_signal(int(holder[1]), signal.SIGKILL)
    epoch = int((os.read(held, 64).split() or [b"0"])[0]) + 1
    os.pwrite(held, b"%20d %20d %20d %20b" % (epoch, os.getpid(), os.getppid(), namespace("pid").encode()), 0)
    return epoch


def _is_orphan(agent_dir: AgentDir, supervisor: bytes, pid_namespace: bytes = b"") -> bool:
    """Whether the holder of a role's lock has lost its supervisor."""
    if not fleet_control.is_own_pid_namespace(pid_namespace.decode()):
        return False
    return int(supervisor) not in fleet_control.supervisors(agent_dir)


def _lift_soft_limits() -> None:
    """Raises soft limits to the hard ones.

    A `ulimit -S` of whoever started the fleet must not stop the database or the sessions of others.
    """
    for limit in (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
        hard = resource.getrlimit(limit)[1]
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (hard, hard))


def allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _WANTED_DESCRIPTORS)), hard))


def _main(slot: str, path: str, context: str, descriptor: str, *log_files: str) -> NoReturn:
    log_to(logging.StreamHandler(), *map(logging.FileHandler, log_files))
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    _run_actor(AgentDir(path), slot, context, channel)


if __name__ == "__main__":
    _main(*sys.argv[1:])
