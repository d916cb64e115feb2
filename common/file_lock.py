"""Locks between processes, which end with their holder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def lock(path: Path | str, *, shared: bool = False, wait: bool = False) -> int | None:
    """Locks a file, and returns the descriptor that holds the lock, or None if it is taken.

    The lock survives a fork.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


@contextmanager
def temporary_lock(path: Path) -> Iterator[None]:
    """Waits for a lock whose file exists only while it is held, or after its holder was killed."""
    while True:
        descriptor = lock(path, wait=True)
        assert descriptor is not None
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                break
        os.close(descriptor)  # the last holder has removed this file, and another may have taken its name
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)
