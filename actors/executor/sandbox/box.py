"""One sandbox: its bubblewrap process, from the start until nothing is left running inside."""

import asyncio
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from inspan.actors.executor.sandbox.placeholder import Placeholder
from inspan.actors.executor.sandbox.walls import command_for, writable_folder
from inspan.bus.home import Home
from inspan.bus.pipes import converse
from inspan.bus.sockets import Peer, Routes
from inspan.bus.text import one_line
from inspan.bus.tools import Workspace

_ENDING_SECONDS = 1


class Box:
    def __init__(self, workspace: Workspace, home: Home, routes: Routes) -> None:
        self.cwd, self.works = workspace.cwd, set[str]()
        self.idle: asyncio.TimerHandle | None = None
        self._home = home
        self._walls = self._walls_for(workspace)
        self._placeholder = Placeholder(writable_folder(workspace, home) / ".inspan")
        with ExitStack() as unless_started:
            unless_started.callback(self._placeholder.release)
            bwrap, *arguments = command_for(workspace, home)
            self._errors, self._about = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
            ours, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    [bwrap, "--info-fd", str(self._about.fileno()), *arguments],
                    stdin=theirs.fileno(),
                    stdout=self._errors,
                    stderr=self._errors,
                    pass_fds=[self._about.fileno()],
                    env={},
                    start_new_session=True,
                )
            unless_started.pop_all()
        self.line: asyncio.Task[tuple[Peer, asyncio.Task[None]]] = asyncio.create_task(converse(ours, routes))

    def serves(self, workspace: Workspace) -> bool:
        return self._walls == self._walls_for(workspace) and self._process.poll() is None

    def end(self) -> str:
        """Everything inside dies with it. Returns its last words."""
        self._process.kill()
        self._process.wait()
        self._placeholder.release(remove=self._has_emptied())
        self._errors.seek(0)
        return one_line(self._errors.read()[-600:].decode(errors="replace"), 300)

    def _walls_for(self, workspace: Workspace) -> object:
        return workspace.cwd, workspace.sandbox, workspace.readable, Path(self._home.path, "carried").exists()

    def _has_emptied(self) -> bool:
        """What is inside outlives bubblewrap by a moment. The first process there is the last to end."""
        self._about.seek(0)
        with suppress(msgspec.DecodeError, OSError):  # it never started, or is gone
            status = Path(f"/proc/{msgspec.json.decode(self._about.read())['child-pid']}/status")
            deadline = time.monotonic() + _ENDING_SECONDS
            while b"State:\tZ" not in status.read_bytes():
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.001)
        return True
