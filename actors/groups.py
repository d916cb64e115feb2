"""Ends a command together with everything that it started.

An actor tells its supervisor of each process group, which covers the death of either. A mark covers the
rest: both dying at once, or the actor dying before it could tell. It is a file that exists from before
the command starts until it ends, and whose name is in the command's environment.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MARK_VARIABLE = "INSPAN_COMMAND"


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS says EPERM for a group of zombies
        os.killpg(group, signal.SIGKILL)


def kill_session(session: int) -> None:
    """`timeout`, and a shell with job control, move their children to groups of their own."""
    names = os.listdir("/proc") if sys.platform == "linux" else subprocess.getoutput("/bin/ps -Ao pid=").split()
    for pid in map(int, filter(str.isdigit, names)):
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == session:
                kill_group(os.getpgid(pid))


@contextmanager
def marked(folder: Path) -> Iterator[str]:
    mark = f"{os.getpid()}-{os.urandom(6).hex()}.command"
    path = f"{folder}/{mark}"
    with suppress(OSError):  # a full disk must not stop the command that would clear it
        os.close(os.open(path, os.O_CREAT, 0o600))
    try:
        yield mark
    finally:
        with suppress(OSError):
            os.unlink(path)


def kill_orphans(folder: Path, dying: int | None = None) -> None:
    """Ends the commands whose actor is gone or `dying`. It needs /proc, so elsewhere it only clears their marks."""
    owners = {mark: int(mark.name.partition("-")[0]) for mark in folder.glob("[0-9]*.command")}
    marks = [mark for mark, owner in owners.items() if owner == dying or not _is_alive(owner)]
    wanted = {f"{MARK_VARIABLE}={mark.name}".encode() for mark in marks}
    sessions = set()
    for environ in Path("/proc").glob("[0-9]*/environ") if marks else ():
        with suppress(OSError):
            if not wanted.isdisjoint(environ.read_bytes().split(b"\0")):
                sessions.add(os.getsid(int(environ.parent.name)))
    for session in sessions - {os.getsid(0)}:
        kill_group(session)
        kill_session(session)
    for mark in marks:
        mark.unlink(missing_ok=True)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
