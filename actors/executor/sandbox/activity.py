"""Tells whether any process in a sandbox has run between two moments. If none has, what changed was the user's doing.

The kernel tells an unprivileged program nothing else about who changed a file: inotify has no process id, fanotify
withholds it, and the sandbox's files have the user's owner.
"""

import re
from pathlib import Path

_SWITCHES = re.compile(rb"ctxt_switches:\s*(\d+)")

Activity = dict[Path, list[bytes]]  # how often each thread has left the processor


def activity_in(proc: Path) -> Activity | None:
    """A value that is the same later only if no thread in this /proc has run since. None if one may be running now."""
    activity = {}
    try:
        for process in (each for each in proc.iterdir() if each.name.isdigit()):
            for thread in (process / "task").iterdir():
                is_asleep = (thread / "wchan").read_bytes() != b"0"  # unlike `State`, only once it is off the processor
                status = (thread / "status").read_bytes()
                if not (is_asleep or b"\nState:\tZ" in status):
                    return None
                activity[thread] = _SWITCHES.findall(status)
    except OSError:  # one has just ended
        return None
    return activity or None
