"""An empty folder that is there only to be mounted over, so that nothing in a sandbox can make one of that name.

Removing it undoes the mount in every sandbox. So each holds a shared lock on it, and the last to end removes it.
"""

import fcntl
import os
import stat
from contextlib import suppress
from pathlib import Path

from inspan.actors.executor.workspace import explain
from inspan.bus.errors import InspanError

_MARK = stat.S_ISVTX  # tells it from a folder of the user's, also after a crash


class Placeholder:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._held = _hold(path)
        except OSError as error:
            raise InspanError(f"The sandbox needs to write to its folder: {explain(error)}.") from error

    def release(self, *, remove: bool = True) -> None:
        if self._held is None:
            return
        with suppress(OSError):  # another sandbox holds it, or the user has put something in it
            if remove and os.fstat(self._held).st_mode & _MARK:
                fcntl.flock(self._held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _is_at(self._path, self._held):
                    self._path.rmdir()
        os.close(self._held)
        self._held = None


def _hold(path: Path) -> int | None:
    """None if something else than a folder has the name."""
    while True:
        with suppress(FileExistsError):
            path.mkdir(0o777 | _MARK)
        try:
            held = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except NotADirectoryError:
            return None
        except FileNotFoundError:
            continue
        with suppress(OSError):  # a disk without locks, where it is then never removed
            fcntl.flock(held, fcntl.LOCK_SH)
        if _is_at(path, held):
            return held
        os.close(held)  # another sandbox has just ended, and removed it


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.lstat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
