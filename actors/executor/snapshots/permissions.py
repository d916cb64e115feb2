"""Git keeps only the executable bit. This keeps what else a file denied, so that a private one comes back private."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from inspan.actors.executor import files
from inspan.bus.saving import replace_file

_USUAL_FILE, _USUAL_FOLDER = 0o644, 0o055


def read_denied(directory: Path) -> dict[bytes, int]:
    """For each path that was last seen with less than the usual, the bits that it lacked."""
    try:
        return msgspec.msgpack.decode((directory / "denied").read_bytes(), type=dict[bytes, int])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def note_modes(directory: Path, root: bytes, modes: Mapping[bytes, int]) -> None:
    """`modes` has those of the files that have changed, by absolute path. Their folders are looked at too."""
    denied = dict(before := read_denied(directory))
    for path, mode in (*modes.items(), *_folders(root, modes)):
        usual, kept = (_USUAL_FOLDER, 0o077) if stat.S_ISDIR(mode) else (_USUAL_FILE, 0o666)
        if ~mode & usual:
            denied[path] = ~mode & kept
        else:
            denied.pop(path, None)
    if denied != before:
        replace_file(directory / "denied", [msgspec.msgpack.encode(denied)])


def _folders(root: bytes, paths: Iterable[bytes]) -> list[tuple[bytes, int]]:
    found: dict[bytes, int] = {}
    for path in paths:
        with suppress(OSError):
            while (path := os.path.dirname(path)).startswith(root + b"/") and path not in found:
                found[path] = os.lstat(path).st_mode
    return list(found.items())


class Maker:
    """Makes files and folders that allow no more than the umask does, nor than they last did."""

    def __init__(self, directory: Path, umask: int) -> None:
        self._denied, self._umask = read_denied(directory), umask

    def file(self, path: str) -> BinaryIO:
        self.folder(os.path.dirname(path))
        return files.create(path, self._umask | self._denied.get(os.fsencode(path), 0))

    def folder(self, path: str) -> None:
        if not os.path.exists(path):
            self.folder(os.path.dirname(path))
            files.create_folder(path, self._umask | self._denied.get(os.fsencode(path), 0) & 0o077)
