"""The life of an actor's process, from the supervisor's fork to its exit."""

import asyncio
import logging
import os
import resource
import select
import signal
import socket
import time
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import uvloop
from setproctitle import setproctitle

from inspan.actors.runtime import Actor
from inspan.bus import fleet
from inspan.bus.garbage import collect_seldom
from inspan.bus.home import Home, lock

SHARED_MODULES = ("inspan.bus.commands", "inspan.bus.generation", "inspan.bus.ledger", "inspan.store.fold")
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGCHLD)  # that a supervisor handles
_SINGLE_ROLES = ("store", "coordinator", "gateway", "compactor")
_ORPHAN_SECONDS = 2
_HUB_DESCRIPTORS = 8192


def fork() -> int:
    """The child must unblock `SIGNALS` once it has its own handlers. The supervisor's would swallow them."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    parent = os.getpid()
    try:
        return os.fork()
    finally:
        if os.getpid() == parent:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


def run_actor(home: Home, slot: str, line: socket.socket) -> NoReturn:
    role, status = slot.partition(".")[0], 1
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        setproctitle(f"inspan {role}")
        line.setblocking(False)
        actor = Actor(home, slot, 0, line.send)
        signal.signal(signal.SIGUSR1, lambda *_: actor.draining.set())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        if role in _SINGLE_ROLES:
            actor.epoch = _claim(actor, role, line)
            allow_many_connections()
        uvloop.new_event_loop().run_until_complete(_live(actor, role, line))
        status = 0
    except Exception:
        logging.getLogger(__name__).exception("%s failed", slot)
    finally:
        os._exit(status)


async def _live(actor: Actor, role: str, line: socket.socket) -> None:
    module = import_module(f"inspan.actors.{role}")
    collect_seldom()
    loop, serving = asyncio.get_running_loop(), asyncio.create_task(module.serve(actor))

    def stop() -> None:
        if not serving.cancelling():
            loop.remove_reader(line)
            serving.cancel()

    def hear() -> None:
        with suppress(ConnectionResetError):
            if data := line.recv(1 << 16):
                return actor.hear(data)
        return stop()  # the supervisor is gone

    loop.add_signal_handler(signal.SIGTERM, stop)
    loop.add_signal_handler(signal.SIGUSR1, actor.draining.set)
    loop.add_reader(line, hear)
    while not (await asyncio.wait([serving], timeout=1))[0]:
        actor.beat()
    if not serving.cancelled():
        serving.result()


def _claim(actor: Actor, role: str, line: socket.socket) -> int:
    """Waits to be the only one in its role, since a second bind would silently steal the socket. Returns the epoch."""
    path, patience = actor.home.run / f"{role}.lock", time.monotonic() + _ORPHAN_SECONDS
    while (held := lock(path)) is None:
        if select.select([line], (), (), 0.01)[0]:  # so early, that can only be the supervisor's end
            os._exit(0)
        actor.beat()
        holder = path.read_bytes().split()
        if holder and time.monotonic() > patience and int(holder[2]) not in fleet.supervisors(actor.home):
            fleet.send_signal(int(holder[1]), signal.SIGKILL)
    epoch = int((os.read(held, 64).split() or [b"0"])[0]) + 1
    os.pwrite(held, b"%20d %20d %20d" % (epoch, os.getpid(), os.getppid()), 0)
    return epoch


def allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _HUB_DESCRIPTORS)), hard))
