"""Notices that the installation which this process runs from has been removed or upgraded.

Modules are imported on first use, so from then on the process would fail, or mix two versions.
"""

import os
import sys

# A clone is upgraded by `git pull` or `git checkout`, which leave most files alone but always add a line to this one.
_CLONE_HEAD_LOG = os.path.join(os.path.dirname(__file__), "../.git/logs/HEAD")


def _identify() -> list[tuple[int, int] | None]:
    return [_stamp(path) for path in (sys.executable, __file__, _CLONE_HEAD_LOG)]


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns


_AT_START = _identify()


def is_outdated() -> bool:
    return _identify() != _AT_START
