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
        signatures = [file_signature(path) for path in self._paths]
        if self._latest is None or self._latest[0] != signatures:
            self._latest = signatures, self._read()
        return self._latest[1]


def file_signature(path: str | bytes | Path) -> tuple[int, ...]:
    """A value that differs once the file has been written or replaced. It is empty if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
