"""Locks between processes, which end with their holder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def lock(path: Path | str, *, shared: bool = False) -> int | None:
    """Locks a file, and returns the descriptor that holds the lock, or None if it is taken.

    The lock survives a fork.
    """
    try:
        return _open_and_lock(path, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return None


def wait_for_lock(path: Path | str) -> int:
    """Locks a file as soon as it is free, and returns the descriptor that holds the lock."""
    return _open_and_lock(path, fcntl.LOCK_EX)


@contextmanager
def holding_lock(path: Path | str) -> Iterator[int]:
    """Holds a file's lock for the length of the block, which gets its descriptor."""
    descriptor = wait_for_lock(path)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def temporary_lock(path: Path) -> Iterator[None]:
    """Waits for a lock whose file exists only while it is held, or after its holder was killed."""
    while True:
        descriptor = wait_for_lock(path)
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                break
        os.close(descriptor)  # the last holder has removed this file, and another may have taken its name
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def _open_and_lock(path: Path | str, operation: int) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, operation)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor
