"""Writes a file so that a crash, a kill or a full disk leaves its old or its new content, never a mixture.

The new content goes to a temporary file, which is renamed over the old one. Where a rename would change what the file
is (it has hard links, another owner, or is a mount point), `overwrite` writes it in place instead.
"""

import errno
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import BinaryIO

from inspan.common.system import sync_file

TEMPORARY_NAMES = b".inspan-*.part"  # the pattern of the temporary files, which a kill can leave behind
_CANNOT_RENAME = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)
_COPYFILE_ACL_AND_XATTR = 0b101  # from macOS's copyfile.h


def is_temporary(path: bytes) -> bool:
    return fnmatchcase(os.path.basename(path), TEMPORARY_NAMES)


def replace_file(path: str | os.PathLike[str], pieces: Iterable[bytes], *, private: bool = True) -> None:
    """Save one of inspan's own files, and sync it. Raises OSError.

    The new file is its owner's alone. Unless it has to be `private`, it keeps an old one's mode and hard links.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
        with open(path, "wb") as stream:
            stream.writelines(pieces)
        return
    write_atomically(path, pieces, new_mode=0o600, keep_metadata=not private, sync=True)


def write_atomically(
    path: str | os.PathLike[str],
    pieces: Iterable[bytes],
    *,
    new_mode: int,
    keep_metadata: bool = True,
    sync: bool = False,
) -> None:
    """Give the file that `path` leads to a new content, whole or not at all. Raises OSError.

    With `keep_metadata`, an old file keeps its mode, owner, extended attributes and hard links. Otherwise, and for a
    new file, the mode is `new_mode`. A symbolic link stays a link.
    """
    target = os.path.realpath(path)
    try:
        if not os.path.exists(target):
            _write_and_rename(target, pieces, new_mode, None, sync)
            return
        with open(target, "r+b", buffering=0) as old:  # renaming alone would get around a file's being read-only
            if keep_metadata:
                _rewrite(target, old, list(pieces), sync)
            else:
                _write_and_rename(target, pieces, new_mode, None, sync)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # not the temporary file's name


def _rewrite(target: str, old: BinaryIO, pieces: list[bytes], sync: bool) -> None:
    found = os.fstat(old.fileno())
    if found.st_nlink == 1:
        try:
            _write_and_rename(target, pieces, stat.S_IMODE(found.st_mode), old, sync)
            return
        except OSError as error:
            if error.errno not in _CANNOT_RENAME:
                raise
    from inspan.common.overwrite import overwrite

    overwrite(os.fsencode(target), old, b"".join(pieces))
    if sync:
        sync_file(old.fileno())


def _write_and_rename(target: str, pieces: Iterable[bytes], mode: int, old: BinaryIO | None, sync: bool) -> None:
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".inspan-{os.urandom(6).hex()}.part")
    unnamed = _open_unnamed(folder)
    try:
        with open(unnamed or os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(pieces)
            file.flush()
            if old:
                copy_owner(old.fileno(), file.fileno())
                copy_attributes(old.fileno(), file.fileno())
            os.fchmod(file.fileno(), mode)
            if sync:
                sync_file(file.fileno())
            if unnamed:  # only with a folder's descriptor does Python call `linkat`, which follows the link
                os.link(f"/proc/self/fd/{unnamed}", temporary, src_dir_fd=unnamed)
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    if sync:
        with suppress(PermissionError):  # a folder that may be written to, but not listed
            sync_folder(folder)


def sync_folder(folder: str | os.PathLike[str]) -> None:
    """Returns once the folder's names are on the disk. Until then, a power cut can undo a rename in it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync_file(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # a file system that cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def _open_unnamed(folder: str) -> int | None:
    """Open a file that has no name yet, so that a kill leaves nothing behind. None where the system has none."""
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_WRONLY | os.O_TMPFILE, 0o600)
    return None


def copy_owner(old: int, new: int) -> None:
    wanted = os.fstat(old)
    made = os.fstat(new)
    if (wanted.st_uid, wanted.st_gid) != (made.st_uid, made.st_gid):
        try:
            os.fchown(new, wanted.st_uid, wanted.st_gid)
        except OSError as error:  # EINVAL, for an owner that a user namespace does not map
            raise PermissionError(errno.EPERM, error.strerror) from error


def copy_attributes(old: int, new: int) -> None:
    """Copy the extended attributes and the access control list."""
    if sys.platform == "darwin":
        import ctypes

        ctypes.CDLL(None).fcopyfile(old, new, None, _COPYFILE_ACL_AND_XATTR)
        return
    try:
        wanted = {name: os.getxattr(old, name) for name in os.listxattr(old)}
        inherited = {name: os.getxattr(new, name) for name in os.listxattr(new)}
    except OSError:  # the file system has none
        return
    if "system.posix_acl_access" in inherited.keys() - wanted.keys():  # from the folder's default
        os.removexattr(new, "system.posix_acl_access")
    for name, value in wanted.items() - inherited.items():
        os.setxattr(new, name, value)
