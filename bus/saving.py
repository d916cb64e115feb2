"""Replaces a file so that a crash or a full disk leaves the old one whole."""

import os
from collections.abc import Iterable
from contextlib import suppress


def replace_file(path: str | os.PathLike[str], pieces: Iterable[bytes]) -> None:
    """The new file is private. A link, as into a dotfiles repository, stays a link. Raises OSError."""
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
        with open(path, "wb") as stream:
            stream.writelines(pieces)
        return
    target = os.path.realpath(path)
    if os.path.exists(target):
        os.close(os.open(target, os.O_WRONLY))  # renaming would get around a file's being read-only
    draft = os.path.join(os.path.dirname(target), f".inspan-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)
