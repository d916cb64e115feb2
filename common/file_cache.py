"""A value read from files, and read again when one of them changes."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")


class FileCache(Generic[T]):
    """Call it for the value. `read` runs again only when one of the files has changed."""

    def __init__(self, read: Callable[[], T], *paths: Path) -> None:
        self._read = read
        self._paths = [str(path) for path in paths]
        self._latest: tuple[object, T] | None = None

    def __call__(self) -> T:
        stamps = [file_stamp(path) for path in self._paths]
        if self._latest is None or self._latest[0] != stamps:
            self._latest = stamps, self._read()
        return self._latest[1]


def file_stamp(path: str | Path) -> tuple[int, int, int] | None:
    """A value that changes when the file does."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
