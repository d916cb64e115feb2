"""Files that are only needed for a while, such as output too long for the model. Each new one clears out old ones."""

import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

MAX_FILE_BYTES = 1 << 30
_KEPT_BYTES = 2 << 30
_KEPT_FILES = 1000
_KEPT_SECONDS = 7 * 86_400
_UNUSED_SECONDS = 30 * 86_400
_NAME = r"inspan-(bash|result)-[0-9a-f]{16}\.log"


def open_spill(folder: str, kind: Literal["bash", "result"]) -> BinaryIO:
    with suppress(OSError):
        _prune(folder)
    path = os.path.join(folder, f"inspan-{kind}-{os.urandom(8).hex()}.log")
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def note_use(copy: Path) -> None:
    """Of a folder that can be made again. Those beside it that have long gone unused are removed."""
    from shutil import rmtree

    with suppress(OSError):
        os.utime(copy)
        for other in copy.parent.iterdir():
            if other.lstat().st_mtime < time.time() - _UNUSED_SECONDS:
                rmtree(other)


def _prune(folder: str) -> None:
    own = []
    for name in (name for name in os.listdir(folder) if name.startswith("inspan-") and re.fullmatch(_NAME, name)):
        with suppress(FileNotFoundError):
            found = os.lstat(path := os.path.join(folder, name))
            if stat.S_ISREG(found.st_mode) and found.st_uid == os.getuid():
                own.append((found.st_mtime, found.st_size, path))
    total, oldest = 0, time.time() - _KEPT_SECONDS
    for count, (changed, size, path) in enumerate(sorted(own, reverse=True), 1):
        total += size
        if count >= _KEPT_FILES or total > _KEPT_BYTES or changed < oldest:
            with suppress(FileNotFoundError):
                os.unlink(path)
