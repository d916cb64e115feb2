"""Ends a command together with everything that it started."""

import os
import signal
import subprocess
import sys
from contextlib import suppress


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
