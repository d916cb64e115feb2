"""Runs a program in its own session, with no terminal and as a rule no input, and hands on what it prints.

`Popen` spawns with vfork, whose cost does not grow with this process; the event loop's own
subprocesses fork.
"""

import asyncio
import errno
import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future as ThreadFuture
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.actor import Actor
from inspan.actors.process_groups import MARKER_VARIABLE, kill_group, kill_process_tree, marked
from inspan.actors.threads import POOL, start_thread
from inspan.bus.transport.loop import Future, resolve
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError

# Once a program has exited, children that it left behind may still hold its pipe.
_QUIET_SECONDS = 0.1
_LINGER_SECONDS = 1.0
_DEFAULT_PIPE_BYTES = 64 << 10
_WIDE_PIPE_BYTES = 1 << 20

Pause = asyncio.Future[None]  # no more output is read until it is done
Sink = Callable[[bytes], bool | Pause | None]  # returns True when it has had enough
KillReason = Literal["cancelled", "timeout", "enough"]
_Spawned = tuple[subprocess.Popen[bytes], int]  # with the pipe that it writes to


class ProcessSpec(Struct, frozen=True):
    """A program to run, and how."""

    argv: Sequence[str]
    cwd: str
    environment: Mapping[str, str]
    umask: int
    timeout: float | None = None
    stdio: int | None = None  # a descriptor for its stdin and stdout; then only stderr is handed on


class ProcessExit(Struct, frozen=True):
    """How a program ended."""

    status: int  # negative for death by that signal
    killed_for: KillReason | None = None

    @property
    def code(self) -> int:
        """The exit code, as a shell would report it."""
        return self.status if self.status >= 0 else 128 - self.status


class Processes:
    """Runs an executor's child processes, and kills them on a cancel, a timeout or shutdown."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self._children: set[_Child] = set()

    async def run(self, command: ProcessSpec, sink: Sink, cancelled: Future[None]) -> ProcessExit:
        if cancelled.done():
            return ProcessExit(-signal.SIGKILL, "cancelled")
        with marked(self._actor.agent_dir.run) as mark:
            environment = {**command.environment, MARKER_VARIABLE: mark}
            return await self._run(replace(command, environment=environment), sink, cancelled)

    async def _run(self, command: ProcessSpec, sink: Sink, cancelled: Future[None]) -> ProcessExit:
        loop = asyncio.get_running_loop()
        child = _Child(*await _start(command), sink)
        self._actor.watch_group(child.process.pid)
        self._children.add(child)
        cancelled.add_done_callback(lambda _: child.kill("cancelled"))
        deadline = loop.call_later(command.timeout, child.kill, "timeout") if command.timeout else None
        try:
            status = await self._exit_of(child.process)
            if deadline:
                deadline.cancel()
            await child.drain_output()
            return ProcessExit(status, child.killed_for)
        except BaseException:
            child.kill("cancelled")
            raise
        finally:
            child.detach()
            self._children.remove(child)
            self._actor.unwatch_group(child.process.pid)

    async def _exit_of(self, process: subprocess.Popen[bytes]) -> int:
        """Waits for the exit status. Where the kernel has no descriptors for processes, a thread waits."""
        loop = asyncio.get_running_loop()
        if (descriptor := _open_pidfd(process.pid)) is None:
            return await asyncio.wrap_future(POOL.submit(process.wait))
        exited: asyncio.Future[None] = loop.create_future()
        loop.add_reader(descriptor, resolve, exited, None)
        try:
            await exited
        finally:
            loop.remove_reader(descriptor)
            os.close(descriptor)
        return process.wait()

    def kill_all(self) -> None:
        for child in self._children:
            child.kill("cancelled")


async def _start(command: ProcessSpec) -> _Spawned:
    """Spawns on a thread, since the working directory or the program may be on a mount that is stuck."""
    spawning = start_thread(lambda: _spawn(command))
    try:
        return spawning.result() if spawning.done() else await asyncio.wrap_future(spawning)
    except asyncio.CancelledError:
        spawning.add_done_callback(_kill_late_start)
        raise


def _spawn(command: ProcessSpec) -> _Spawned:
    read_end, write_end = os.pipe()
    try:
        process = subprocess.Popen(
            command.argv,
            stdin=subprocess.DEVNULL if command.stdio is None else command.stdio,
            stdout=write_end if command.stdio is None else command.stdio,
            stderr=write_end,
            cwd=command.cwd,
            env=command.environment,
            umask=command.umask,
            start_new_session=True,
        )
    except BaseException as error:
        os.close(read_end)
        if isinstance(error, OSError) and error.errno == errno.E2BIG:
            raise InspanError("The command is too long for the system. Write it to a file and run that.") from error
        raise
    finally:
        os.close(write_end)
    return process, read_end


def _kill_late_start(spawning: ThreadFuture[_Spawned]) -> None:
    if not spawning.cancelled() and not spawning.exception():
        process, pipe = spawning.result()
        kill_group(process.pid)
        os.close(pipe)
        POOL.submit(process.wait)


class _Child:
    """A process group and the pipe that takes its stdout and stderr."""

    def __init__(self, process: subprocess.Popen[bytes], pipe: int, sink: Sink) -> None:
        self.process = process
        self._pipe = pipe
        self.killed_for: KillReason | None = None
        self._sink: Sink | None = sink
        self._loop = asyncio.get_running_loop()
        self._closed: asyncio.Future[None] = self._loop.create_future()
        self._read_size = _DEFAULT_PIPE_BYTES
        self._reads = 0
        self._pause: Pause | None = None
        os.set_blocking(self._pipe, False)
        self._loop.add_reader(self._pipe, self._read)

    def kill(self, reason: KillReason) -> None:
        if self._sink and not self.killed_for:
            self.killed_for = reason
            if reason == "enough":  # only a searcher is stopped for that, and it starts nothing
                kill_group(self.process.pid)
            else:
                kill_process_tree(self.process.pid)

    async def drain_output(self) -> None:
        """Reads on until the pipe closes or falls silent, but not for long."""
        if self._pause:
            await asyncio.wait([self._pause])
        self._read()
        give_up = self._loop.time() + _LINGER_SECONDS
        heard = -1
        while not self._closed.done() and heard != self._reads and self._loop.time() < give_up:
            heard = self._reads
            if self._pause:
                await asyncio.wait([self._pause])
            await asyncio.wait([self._closed], timeout=_QUIET_SECONDS)

    def detach(self) -> None:
        self._sink = None
        if not self._closed.done():
            self._loop.remove_reader(self._pipe)
            self._discard()

    def _discard(self) -> None:
        """Reads and drops output from now on.

        Closing the pipe would kill a server in the background with its next log line.
        """
        self._read()
        if not self._closed.done():
            self._loop.call_later(_QUIET_SECONDS, self._discard)

    def _read(self) -> None:
        if self._closed.done() or (self._pause and self._sink):
            return
        try:
            chunk = os.read(self._pipe, self._read_size)
        except BlockingIOError:
            return
        if not chunk:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            resolve(self._closed, None)
            return
        self._reads += 1
        if len(chunk) == self._read_size < _WIDE_PIPE_BYTES:
            self._widen()
        answer = self._sink(chunk) if self._sink else None
        if isinstance(answer, asyncio.Future):
            self._loop.remove_reader(self._pipe)
            self._pause = answer
            answer.add_done_callback(self._resume)
        elif answer:
            self.kill("enough")

    def _resume(self, _: Pause) -> None:
        self._pause = None
        if self._sink:
            self._loop.add_reader(self._pipe, self._read)

    def _widen(self) -> None:
        """Enlarges the pipe. Only for a program that fills its pipe, since a user's pipes share a quota."""
        self._read_size = _WIDE_PIPE_BYTES
        if sys.platform == "linux":
            with suppress(PermissionError):
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)


def _open_pidfd(pid: int) -> int | None:
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):  # some builds of Python lack it, as do old kernels
            return os.pidfd_open(pid)
    return None


def stop_passing_on_ignored_signals() -> None:
    """Replaces each ignored signal by an empty handler, so that commands get the default action.

    An ignored signal stays ignored in a child, while a handled one goes back to its default.
    """
    reset_by_popen = {signal.SIGPIPE, signal.SIGXFSZ}
    terminal_only = {signal.SIGTTIN, signal.SIGTTOU}
    for number in set(signal.Signals) - reset_by_popen - terminal_only:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, do_nothing)
