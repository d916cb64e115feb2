"""One process of an extension host, and the report of how it ended.

The supervisor forks it, in a session of its own that ends if the coordinator dies. For a caller in another process
context, the `launcher` of that context has its own supervisor do so.

Each second it rewrites the start of a shared file, its crash report, with what it is running; when it crashes or hangs,
its stacks are dumped after that. So even a segmentation fault has a file and line.
"""

import asyncio
import os
import re
import signal
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from inspan.actors.actor import Actor
from inspan.actors.process_groups import kill_process_tree, marked
from inspan.bus.codec import encode
from inspan.bus.messages.extensions import CRASH_NOTE_BYTES, HostArgs, KillHost, LaunchHost, read_at_start
from inspan.bus.model.caller import Caller
from inspan.bus.transport.loop import Future
from inspan.bus.transport.sockets import Peer
from inspan.common.errors import InspanError

_SLACK_TICKS = 10  # for starting, and for the host's own watchdog to act first
_EXIT_SECONDS = 2


class HostProcess:
    """A running extension host: its connection, its end, and the report that it leaves."""

    def __init__(
        self,
        actor: Actor,
        launcher: Peer | None,
        *,
        session: str,
        incarnation: str,
        caller: Caller,
        cwd: str,
        deadline: float,
    ) -> None:
        self.peer: Peer | None = None
        self.pid = 0  # until it is ready
        self._deadline = deadline
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[int] = self._loop.create_future()  # with its exit status
        self._ready: asyncio.Future[None] = self._loop.create_future()
        self._silent_ticks = 0
        self._written_at = 0
        self._note = ""
        self._dump = ""
        self._marked = ExitStack()
        marker = self._marked.enter_context(marked(actor.agent_dir.run))
        try:
            # Under the marker's name, so that it is cleared away even if this process is killed.
            self._report_file = (actor.agent_dir.run / marker).open("w+b", 0)
        except OSError as error:
            self._marked.close()
            raise InspanError(f"The extension host could not be started: {error.strerror}.") from error
        agent_dir = str(actor.agent_dir.path)
        at_start = read_at_start(caller.variables)
        arguments = HostArgs(agent_dir, session, incarnation, os.getppid(), marker, deadline, cwd, at_start)
        self._launcher = launcher
        self._marker = marker
        if launcher:
            launcher.ask(LaunchHost(arguments)).add_done_callback(self._launch_ended)
        else:
            actor.start_host(encode(arguments), self._end)

    def _launch_ended(self, status: Future[int]) -> None:
        """Take the exit status from the launcher. A host is killed when its launcher dies or loses its connection."""
        self._end(-signal.SIGKILL if status.exception() else status.result())

    def on_ready(self, peer: Peer, pid: int) -> None:
        self.peer = peer
        self.pid = pid
        self._ready.set_result(None)
        self._ready = self._loop.create_future()

    async def connection(self) -> Peer | None:
        """Wait for the host to connect. None once the process has ended."""
        while not (self.ended.done() or (self.peer and self.peer.connected)):
            either: list[asyncio.Future[Any]] = [self.ended, self._ready]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return None if self.ended.done() else self.peer

    def tick(self) -> None:
        """Kill a host that has gone silent. Its own watchdog cannot act on a process that has been stopped."""
        if self.ended.done():
            return
        written_at = os.fstat(self._report_file.fileno()).st_mtime_ns
        self._silent_ticks = self._silent_ticks + 1 if written_at == self._written_at else 0
        self._written_at = written_at
        if self._silent_ticks > self._deadline + _SLACK_TICKS:
            self.kill()

    def kill(self) -> None:
        """Kill the host; `ended` then resolves.

        Before `HostReady` there is no pid. That host has run no extension, and exits when its `HostReady` is refused.
        """
        if not self.ended.done():
            if self._launcher:  # the pid may be of another namespace
                self._launcher.send(KillHost(self._marker))
            elif self.pid:
                kill_process_tree(self.pid)
            self._marked.close()
            self._loop.call_later(_EXIT_SECONDS if self.pid else 0, self._end, -signal.SIGKILL)

    def _end(self, status: int) -> None:
        if self.ended.done():
            return
        with self._marked, self._report_file:
            report = self._report_file.read(1 << 20)
        self._note = report[:CRASH_NOTE_BYTES].decode(errors="replace")
        self._dump = report[CRASH_NOTE_BYTES:].decode(errors="replace")
        self.ended.set_result(status)
        if self.peer:
            self.peer.end()

    def crash_report(self, paths: Sequence[str]) -> tuple[str | None, str]:
        """The extension that was running when the process ended, and a sentence on how and where."""
        culprit, _, location = self._note.strip("\0 ").partition("\n")
        frames = re.findall(r'File "(.+)", line (\d+)', self._dump)
        inside = [(path, f"{file}:{line}") for file, line in frames for path in paths if file.startswith(path)]
        culprit, location = next(
            (pair for pair in inside if pair[0] == culprit), next(iter(inside), (culprit, location))
        )
        status = self.ended.result()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if "Timeout" in self._dump[:20] or self._silent_ticks > self._deadline:
            how = f"was blocked for over {self._deadline:g} s and was ended"
        where = f" at {location}" if location else "; `inspan logs` may say why"
        return culprit or None, f"The extension host {how}{where}."
