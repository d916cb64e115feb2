"""Reads what is in an untrusted folder without following a link or waiting on a named pipe."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LIST_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_ENTER_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_READ_FILE = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY
MAX_FILE_BYTES = 1 << 30


@contextmanager
def open_folder(
    root: bytes, folder: bytes, *, dir_fd: int | None = None, make: Callable[[int, bytes], None] | None = None
) -> Iterator[int]:
    """Opens a folder below `root`, to pass as `dir_fd`. Raises NotADirectoryError if a link or file is on the way.

    `make` is called with the parent and name of each folder before it is entered, to create it if it is missing.
    """
    descriptor = os.open(root, _ENTER_FOLDER & ~os.O_NOFOLLOW, dir_fd=dir_fd)
    try:
        for name in filter(None, folder.split(b"/")):
            if make:
                make(descriptor, name)
            try:
                inner = os.open(name, _ENTER_FOLDER, dir_fd=descriptor)
            except OSError as error:
                if error.errno == errno.ELOOP:  # how macOS reports a link
                    raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), name) from error
                raise
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def read_regular(
    name: bytes, folder: int | None = None, max_bytes: int = MAX_FILE_BYTES
) -> tuple[os.stat_result, bytes]:
    """A regular file's status and content. Raises OSError for anything else."""
    descriptor = os.open(name, _READ_FILE, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", name)
        if status.st_size > max_bytes:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), name)
        data = os.read(descriptor, status.st_size)
        while len(data) < status.st_size and (more := os.read(descriptor, status.st_size - len(data))):
            data += more
        return status, data
    finally:
        os.close(descriptor)


def read_or_empty(name: bytes, folder: int | None = None, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """The content of a readable, regular file, or else nothing, which is how git treats its optional files."""
    try:
        return read_regular(name, folder, max_bytes)[1]
    except (OSError, ValueError):  # ValueError: the name came from a file, and has a NUL
        return b""


def status_of(root: bytes, path: bytes) -> os.stat_result | None:
    """The `lstat` of `path` below `root`. None if nothing is there, or if it could only be reached through a link."""
    folder, _, name = path.rpartition(b"/")
    try:
        with open_folder(root, folder) as descriptor:
            return os.lstat(name, dir_fd=descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return None


def join(folder: bytes, name: bytes) -> bytes:
    """Joins a folder and a name. Paths within a root are relative, and the root itself is the empty path."""
    return folder + b"/" + name if folder else name


def parents(path: bytes) -> Iterator[bytes]:
    """The folders above `path`, nearest first, without the root."""
    while path := path.rpartition(b"/")[0]:
        yield path
