"""Folders that can be made again, and so are removed once they have long gone unused."""

import os
import time
from contextlib import suppress
from pathlib import Path

_UNUSED_SECONDS = 30 * 86_400


def touch_and_expire(copy: Path) -> None:
    """Marks a cached folder as used, and removes the folders beside it that have long gone unused."""
    from shutil import rmtree

    with suppress(OSError):
        os.utime(copy)
        for other in copy.parent.iterdir():
            if other.lstat().st_mtime < time.time() - _UNUSED_SECONDS:
                rmtree(other)
