"""Keeps changes to files from losing each other, or a person's."""

import os
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Lock, RLock
from weakref import WeakValueDictionary

from inspan.bus.model.conversation import FileStamp
from inspan.bus.model.tools import ToolResult
from inspan.common.lru import LruCache

_REMEMBERED_WRITES = 4096


class WriteLocks:
    """A lock for each file being written, and the version that each session last wrote. It is thread-safe."""

    def __init__(self) -> None:
        self._guard = Lock()
        self._file_locks: WeakValueDictionary[object, RLock] = WeakValueDictionary()
        # The stamps that a call brings lack those of earlier calls in the same reply.
        self._written: LruCache[tuple[str, str], str] = LruCache(_REMEMBERED_WRITES)

    def exclusively(self, path: str, change: Callable[[], ToolResult]) -> ToolResult:
        """Runs `change` while no other session changes that file."""
        identity = _identity(path)
        with self._guard:
            file_lock = self._file_locks.setdefault(identity, RLock())
        with file_lock:
            return change()

    def changed_unseen(self, session: str, seen: Mapping[str, str], now: FileStamp) -> bool:
        """Whether the model knows some version of the file, but not this one."""
        known = self.known_versions(session, seen, now.path)
        return bool(known) and now.stamp not in known

    def known_versions(self, session: str, seen: Mapping[str, str], real_path: str) -> set[str]:
        return set(filter(None, (seen.get(real_path), self._written.get((session, real_path)))))

    def record(self, session: str, written: FileStamp) -> FileStamp:
        with self._guard:
            self._written[session, written.path] = written.stamp
        return written


def _identity(path: str) -> object:
    """A key that is equal for all names of one file: through symbolic links, hard links, or another letter case."""
    with suppress(OSError):
        found = os.stat(path)
        if found.st_nlink > 1:
            return found.st_dev, found.st_ino
    return unicodedata.normalize("NFC", os.path.realpath(path)).casefold()
