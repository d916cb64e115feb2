"""Overwrites a file in place, for where a rename would change what the file is, as when it has hard links.

A separate process writes, and finishes even if this one is killed. Against the death of both, and a power cut, the old
and the new content are first saved in a journal, from which the next process puts a half-written file back.
"""

import logging
import os
import stat
import sys
from pathlib import Path
from typing import BinaryIO

import msgspec

from inspan.common.file_lock import lock, wait_for_lock
from inspan.common.system import sync_file

JOURNALS = "overwrites"  # the folder's name in the agent directory
_BLOCK_BYTES = 4096
# Copies stdin over stdout, and removes the journal that its argument names.
# What the file grows by comes first, so a full disk is met while the old content is whole.
_WRITER = """
import os, signal, sys
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN)
def write(data, at):
    while data:
        written = os.pwrite(1, data, at)
        data = data[written:]
        at += written
data = memoryview(sys.stdin.buffer.read())
size = os.fstat(1).st_size
try:
    try:
        write(data[size:], size)
        write(data[:size], 0)
        size = len(data)
    finally:
        os.ftruncate(1, size)
    os.fsync(1)
    for journal in filter(os.path.exists, sys.argv[1:]):
        os.unlink(journal)
except OSError as error:
    sys.exit(error.errno)
"""

_journals: Path | None = None


class _Journal(msgspec.Struct, frozen=True):
    path: bytes
    inode: int
    old: bytes
    new: bytes


def keep_journals_in(folder: Path) -> None:
    """Has this process journal its overwrites from now on."""
    global _journals  # noqa: PLW0603 (it holds for the whole process, like the destination of its log)
    _journals = folder


def overwrite(path: bytes, file: BinaryIO, content: bytes) -> None:
    """Gives `file`, which is open for reading and writing at the real path `path`, a new content. Raises OSError."""
    if not _journals:
        _write_in_child(file, content)
        return
    _journals.mkdir(0o700, parents=True, exist_ok=True)
    journal = _journals / os.urandom(8).hex()
    held = wait_for_lock(journal)
    try:
        file.seek(0)
        with open(held, "wb", closefd=False) as saved:
            saved.write(msgspec.msgpack.encode(_Journal(path, os.fstat(file.fileno()).st_ino, file.read(), content)))
        sync_file(held)
        _write_in_child(file, content, journal, held)
    except OSError:
        _roll_back(journal)
        raise
    finally:
        os.close(held)


def recover_overwrites(folder: Path) -> None:
    """Gives each file that was left half written its old content."""
    for journal in folder.glob("*"):
        try:
            # An empty one may be about to be locked, and a locked one's writer is still at work.
            if journal.is_file() and journal.stat().st_size and (held := lock(journal)) is not None:
                try:
                    _roll_back(journal)
                finally:
                    os.close(held)
        except OSError as error:
            logging.getLogger(__name__).error("cannot recover from %s: %s", journal, error)


def _roll_back(journal: Path) -> None:
    """Undoes a half-done overwrite, and removes its journal. A file that someone has saved since is left alone."""
    try:
        saved = msgspec.msgpack.decode(journal.read_bytes(), type=_Journal)
        with open(os.open(saved.path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK), "r+b", buffering=0) as file:
            status = os.fstat(file.fileno())
            is_same_file = stat.S_ISREG(status.st_mode) and status.st_ino == saved.inode
            if is_same_file and _is_mixture(file.read(), saved.old, saved.new):
                _write_in_child(file, saved.old)
    except (msgspec.DecodeError, ValueError, FileNotFoundError):  # the overwrite never began, or its file is gone
        pass
    journal.unlink(missing_ok=True)


def _is_mixture(content: bytes, old: bytes, new: bytes) -> bool:
    """Whether it is neither version, but has each byte from one of them. A power cut can also append zeros."""
    if content in (old, new) or not min(len(old), len(new)) <= len(content) <= max(len(old), len(new)):
        return False
    old = old.ljust(len(content), b"\0")
    new += old[len(new) :]
    for start in range(0, len(content), _BLOCK_BYTES):
        block, *versions = (each[start : min(start + _BLOCK_BYTES, len(content))] for each in (content, old, new))
        if block not in versions and any(byte not in pair for byte, *pair in zip(block, *versions, strict=True)):
            return False
    return True


def _write_in_child(file: BinaryIO, content: bytes, journal: Path | None = None, held: int | None = None) -> None:
    """`held` is the journal's lock, which the child holds too."""
    import subprocess
    import tempfile

    with tempfile.TemporaryFile() as source:  # through a pipe, this process's death would cut the content short
        source.write(content)
        command = [sys.executable, "-I", "-S", "-c", _WRITER, *([str(journal)] if journal else [])]
        inherited = [] if held is None else [held]
        status = -1
        while status < 0:  # a writer that was killed has left a mixture
            source.seek(0)
            status = subprocess.call(
                command, stdin=source, stdout=file, env={}, cwd="/", start_new_session=True, pass_fds=inherited
            )
    if status:
        raise OSError(status, os.strerror(status))
