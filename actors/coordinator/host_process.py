"""One process of an extension host, and what is left of it afterwards.

It is the coordinator's child, in a session of its own that the supervisor ends if the coordinator
dies. Each second it rewrites the start of a shared file, its black box, with what it is running; when
it crashes or hangs, its stacks are dumped after that. So even a segmentation fault has a file and line.
"""

import asyncio
import os
import re
import subprocess
import sys
from collections.abc import Sequence

from inspan.actors.groups import kill_group, kill_session
from inspan.actors.runtime import Actor
from inspan.bus.caller import Caller
from inspan.bus.errors import InspanError
from inspan.bus.extensions import NOTE_BYTES
from inspan.bus.loop import resolve
from inspan.bus.sockets import Peer

_SLACK_TICKS = 10  # for starting, and for the host's own watchdog to act first


class HostProcess:
    def __init__(self, actor: Actor, session: str, incarnation: str, caller: Caller, cwd: str, deadline: float) -> None:
        from tempfile import TemporaryFile

        self.peer: Peer | None = None
        self._actor, self._deadline, self._loop = actor, deadline, asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self._greeted: asyncio.Future[None] = self._loop.create_future()
        self._silent_ticks = self._written_at = 0
        self._note = self._dump = ""
        try:
            self._box = TemporaryFile(dir=actor.home.run)  # noqa: SIM115
            arguments = [str(actor.home.path), session, incarnation, str(self._box.fileno()), str(deadline)]
            self._process = subprocess.Popen(
                # Neither the folder nor the caller's PYTHONPATH may stand in for inspan's own modules.
                [sys.executable, "-E", "-P", "-m", "inspan.actors.host", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,  # nothing is written to it: it closes when the process ends
                cwd=cwd if os.path.isdir(cwd) else "/",
                env=caller.variables,
                umask=caller.umask,
                pass_fds=[self._box.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            raise InspanError(f"The extension host could not be started: {error.strerror}.") from error
        self.pid = self._process.pid
        actor.watch_group(self.pid)
        assert self._process.stdout
        self._line = self._process.stdout
        self._loop.add_reader(self._line, self.kill)

    def greet(self, peer: Peer) -> None:
        self.peer = peer
        greeted, self._greeted = self._greeted, self._loop.create_future()
        greeted.set_result(None)

    async def connection(self) -> Peer | None:
        """None once the process has ended."""
        while not (self.ended.done() or (self.peer and self.peer.connected)):
            await asyncio.wait([self.ended, self._greeted], return_when=asyncio.FIRST_COMPLETED)
        return None if self.ended.done() else self.peer

    def tick(self) -> None:
        """Its own watchdog cannot act on a process that has been stopped."""
        written_at = os.fstat(self._box.fileno()).st_mtime_ns
        self._silent_ticks = self._silent_ticks + 1 if written_at == self._written_at else 0
        self._written_at = written_at
        if self._silent_ticks > self._deadline + _SLACK_TICKS:
            self.kill()

    def kill(self) -> None:
        if self.ended.done():
            return
        self._loop.remove_reader(self._line)
        kill_group(self.pid)
        kill_session(self.pid)
        self._process.wait()
        self._actor.unwatch_group(self.pid)
        with self._box, self._line:
            left = os.pread(self._box.fileno(), 1 << 20, 0)
        self._note, self._dump = (part.decode(errors="replace") for part in (left[:NOTE_BYTES], left[NOTE_BYTES:]))
        resolve(self.ended, None)
        if self.peer:
            self.peer.end()

    def post_mortem(self, paths: Sequence[str]) -> tuple[str | None, str]:
        """The extension that was running when the process ended, and a sentence on how and where."""
        culprit, _, place = self._note.strip("\0 ").partition("\n")
        frames = re.findall(r'File "(.+)", line (\d+)', self._dump)
        inside = [(path, f"{file}:{line}") for file, line in frames for path in paths if file.startswith(path)]
        culprit, place = next((pair for pair in inside if pair[0] == culprit), next(iter(inside), (culprit, place)))
        status = self._process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if "Timeout" in self._dump[:20] or self._silent_ticks > self._deadline:
            how = f"was blocked for over {self._deadline:g} s and was ended"
        where = f" at {place}" if place else "; `inspan logs` may say why"
        return culprit or None, f"The extension host {how}{where}."
