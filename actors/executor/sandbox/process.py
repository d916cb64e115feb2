"""One sandbox: its bubblewrap process and its guard, from the start until nothing is left running inside.

Every method blocks, and may be called on any thread.
"""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import RLock

import msgspec

from inspan.actors.executor.sandbox import bwrap_args
from inspan.actors.executor.sandbox.activity import Activity, activity_in
from inspan.actors.executor.sandbox.git_protection.guard import GitGuard, recover
from inspan.actors.executor.sandbox.hints import startup_advice
from inspan.actors.executor.workspace import path_outside
from inspan.bus.messages.executor import Workspace
from inspan.common.agent_dir import AgentDir
from inspan.common.text import one_line

_ENDING_SECONDS = 1
_OWN_PROCESSES = 2  # bubblewrap's init, and the one that runs the tools
_LOCK_RETRIES = 20
_LOCK_SECONDS = 0.025
_QUICK_CHECK_SHARE = 0.2  # of the time, while a command changes many files


class SandboxProcess:
    """A bubblewrap process, with the guard of its workspace."""

    def __init__(self, workspace: Workspace, agent_dir: AgentDir) -> None:
        self._agent_dir = agent_dir
        self._lock = RLock()
        self._ended = False
        self.was_used = False  # by a call that may write
        self._options = self._options_of(workspace)
        top = bwrap_args.writable_folder(workspace, agent_dir)
        search_path = path_outside(str(top), workspace.caller.variables)
        self._bwrap = bwrap_args.find_bwrap(search_path)
        self.visible = [top, Path(workspace.cwd), *map(Path, bwrap_args.readable_paths(workspace))]
        recover(agent_dir, top)
        self._guard = GitGuard.create(agent_dir, top, search_path)
        self._checked_activity: Activity | None = None  # as the last full check began
        self._guard.has_slept = self._has_slept
        with ExitStack() as unless_started:
            unless_started.callback(self._guard.finish)
            mounts = self._guard.protect({**workspace.caller.variables, "PATH": search_path})
            self.socket = self._start(bwrap_args.arguments_for(workspace, agent_dir, mounts))
            unless_started.pop_all()

    def prepare(self, workspace: Workspace, *, writes: bool) -> bool:
        """Prepares for a call. Returns False if that needs a new sandbox."""
        with self._lock:
            if self._options != self._options_of(workspace) or self._process.poll() is not None:
                return False
            if writes:
                if self._guard.needs_new_mounts():
                    return False
                self.begin_writing()
            elif not self._guard.is_active:
                self._guard.sync()
            return True

    def begin_writing(self) -> None:
        with self._lock:
            self.was_used = True
            self._guard.begin()

    def check(self, *, has_calls: bool) -> bool:
        """Runs the guard during or after calls that may write. Returns whether it has to be called again."""
        with self._lock:
            if self._ended:
                return False
            if self._guard.is_active:
                is_idle = not has_calls and not self._has_background_processes()
                activity = None if is_idle else self._activity()
                self._guard.check(is_idle=is_idle)
                self._checked_activity = activity
            elif self._guard.is_behind:
                self._guard.sync()
            self._guard.rest()
            return self._guard.is_active or self._guard.is_behind

    def check_changes_for(self, seconds: float) -> None:
        """Spends the time until the next `check` by checking each change as it is made."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and self._guard.wait_for_changes(left):
            with self._lock:
                if self._ended:
                    return
                began = time.thread_time()
                self._guard.check_changes()
            time.sleep((time.thread_time() - began) * (1 / _QUICK_CHECK_SHARE - 1))
        time.sleep(max(0, deadline - time.monotonic()))

    def wait_for_git_locks(self) -> None:
        """Gives the user's git a moment to finish with the files that a call has changed."""
        with self._lock:
            for _ in range(_LOCK_RETRIES):
                if self._guard.is_behind and not self._ended:
                    time.sleep(_LOCK_SECONDS)
                    self._guard.sync()

    def take_notes(self) -> list[str]:
        with self._lock:
            notes = list(self._guard.notes)
            self._guard.notes.clear()
            if self._guard.is_behind and not self._guard.is_active:
                notes.append("Some of git's files are locked, so changes to them have yet to pass into or out of here.")
            return notes

    def end(self) -> str:
        """Kills the sandbox and all inside it. Returns what it printed, with advice if any is known."""
        self._process.kill()
        with self._lock:
            if not self._ended:
                self._ended = True
                self._process.wait()
                self._wait_until_empty()
                self._guard.finish()
            self._errors.seek(0)
            error = one_line(self._errors.read()[-600:].decode(errors="replace"), 300)
        return f"{error} {startup_advice(error, self._bwrap)}".strip()

    def _start(self, arguments: list[str]) -> socket.socket:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._about = tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [self._bwrap, "--info-fd", str(self._about.fileno()), *arguments],
                stdin=theirs.fileno(),
                stdout=self._errors,
                stderr=self._errors,
                pass_fds=[self._about.fileno()],
                env={},
                start_new_session=True,
            )
        return ours

    def _options_of(self, workspace: Workspace) -> object:
        return workspace.cwd, workspace.sandbox, workspace.readable, (self._agent_dir.path / "carried").exists()

    def _init_process(self) -> Path:
        """The folder in /proc of the first process inside, which is the last to end."""
        about = msgspec.json.decode(os.pread(self._about.fileno(), 4096, 0))
        return Path(f"/proc/{about['child-pid']}")

    def _activity(self) -> Activity | None:
        try:
            return activity_in(self._init_process() / "root/proc")
        except msgspec.DecodeError:
            return None

    def _has_slept(self) -> bool:
        return self._checked_activity is not None and self._checked_activity == self._activity()

    def _has_background_processes(self) -> bool:
        try:
            return sum(map(str.isdigit, os.listdir(self._init_process() / "root/proc"))) != _OWN_PROCESSES
        except (msgspec.DecodeError, OSError):
            return self._process.poll() is None

    def _wait_until_empty(self) -> None:
        """Waits for the processes inside to end. They outlive bubblewrap by a moment."""
        deadline = time.monotonic() + _ENDING_SECONDS
        with suppress(msgspec.DecodeError, OSError):  # it never started, or is gone
            while b"State:\tZ" not in (self._init_process() / "status").read_bytes() and time.monotonic() < deadline:
                time.sleep(0.001)
