"""An executor on another machine than its fleet. Whatever started it may start another in its place."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import FileIO
from typing import Any

import uvloop
from msgspec.structs import replace

from inspan.actors.actor import Actor
from inspan.actors.executor import serve
from inspan.actors.process_groups import start_reaper
from inspan.bus.codec import decoder
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import remote_slot
from inspan.bus.remote.access import Token, key_id
from inspan.bus.remote.join_config import JoinConfig
from inspan.bus.remote.link import RemoteLink
from inspan.bus.transport.loop import reject, resolve
from inspan.bus.transport.sockets import Link, Routes
from inspan.bus.transport.wire import Greeting
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.system import set_process_title
from inspan.common.text import printable

_QUIET_SECONDS = 3  # without a connection, before that is said
_DRAIN_SECONDS = 30  # without a connection, before results that nobody takes are given up


class RemoteExecutor(Actor):
    """The actor of an executor that has joined a fleet from another machine."""

    def __init__(self, config: JoinConfig, report: Callable[[bytes], int]) -> None:
        self.target = Token.parse(config.token) if config.token else config.socket
        key = key_id(self.target.public) if isinstance(self.target, Token) else config.key_id
        super().__init__(AgentDir(), remote_slot(key, os.urandom(6).hex()), 0, report)
        umask = os.umask(0o077)
        os.umask(umask)
        self.machine = replace(config.machine, name=config.machine.name or os.uname().nodename.partition(".")[0])
        self.own_caller = Caller.of(os.environ, umask)
        self.sandbox = config.sandbox
        self.link: Link | None = None
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def dial(self, routes: Routes, on_greeting: Callable[[Greeting], object]) -> Link:
        loop = asyncio.get_running_loop()
        refused = partial(reject, self.ended)
        self.link = RemoteLink(loop, self.target, "coordinator", routes, on_greeting=on_greeting, on_refused=refused)
        return self.link

    def stop(self) -> None:
        """Starts draining the first time, and stops at once the second."""
        if self.draining.is_set():
            resolve(self.ended, None)
        elif self.busy():
            _say("Finishing the calls under way; signal again to stop at once.")
        self.draining.set()


def main(config: JoinConfig) -> None:
    set_process_title("inspan executor")  # the command line may hold the token
    AgentDir().prepare()
    uvloop.run(_run(config, start_reaper(AgentDir().run)))


async def _run(config: JoinConfig, reaper: int) -> None:
    def read_stdin() -> None:
        if os.read(0, 64):
            executor.stop()
        else:
            resolve(executor.ended, None)

    loop = asyncio.get_running_loop()
    executor = RemoteExecutor(config, lambda line: os.write(reaper, line))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # nohup
            loop.add_signal_handler(number, executor.stop)
    if config.watch_stdin:
        loop.add_reader(0, read_stdin)
    tasks: list[asyncio.Future[Any]] = [
        asyncio.create_task(serve(executor)),
        asyncio.create_task(_report_connection(executor)),
    ]
    try:
        done, _ = await asyncio.wait([*tasks, executor.ended], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        loop.remove_reader(0)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        if config.socket:
            with suppress(OSError):
                os.unlink(config.socket)


async def _report_connection(executor: RemoteExecutor) -> None:
    """Tells the user when the fleet is reached or lost. Returns if it stays lost while the executor is draining."""
    assert executor.machine
    fleet = f"the fleet at {executor.target.address}" if isinstance(executor.target, Token) else "the fleet"
    tenths_offline = 0
    announced = False
    while not (executor.draining.is_set() and tenths_offline > 10 * _DRAIN_SECONDS):
        await asyncio.sleep(0.1)
        tenths_offline = 0 if executor.link and executor.link.peer else tenths_offline + 1
        if not tenths_offline and not announced:
            _say(f"Joined {fleet} as {executor.machine.name}, with room for {executor.machine.capacity}.")
            announced = True
        elif tenths_offline == 10 * _QUIET_SECONDS:
            _say(f"Cannot reach {fleet}; trying on. Is it running, and is the port open?")
            announced = False


def _say(text: str) -> None:
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


if __name__ == "__main__":  # as Ray starts it: the first line of stdin says how to join
    try:
        main(decoder(JoinConfig).decode(FileIO(0, closefd=False).readline()))
    except InspanError as refusal:
        _say(str(refusal))
        sys.exit(2)
