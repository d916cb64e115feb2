"""Replaces a file so that a crash or a full disk leaves the old one whole."""

import os
from collections.abc import Iterable
from contextlib import suppress


def replace_file(path: str | os.PathLike[str], pieces: Iterable[bytes], *, private: bool = True) -> None:
    """A link, as into a dotfiles repository, stays a link. Raises OSError.

    The new file is its owner's alone. Unless it has to be `private`, it keeps an old one's mode and hard links.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
        with open(path, "wb") as stream:
            stream.writelines(pieces)
        return
    target = os.path.realpath(path)
    old = os.stat(target) if os.path.exists(target) else None
    if old:
        os.close(os.open(target, os.O_WRONLY))  # renaming would get around a file's being read-only
    draft = os.path.join(os.path.dirname(target), f".inspan-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(pieces)
            file.flush()
            if old and not private:
                with suppress(OSError):  # the group may not be ours to give, and then nor is its access
                    os.fchown(file.fileno(), -1, old.st_gid)
                    os.fchmod(file.fileno(), old.st_mode & 0o777)
            os.fsync(file.fileno())
        if old and not private and old.st_nlink > 1:
            _copy_in_place(draft, target)
        else:
            os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def _copy_in_place(draft: str, target: str) -> None:
    """The draft has shown that there is room, and gives it back first."""
    with open(draft, "rb") as new, open(target, "r+b") as file:
        data = new.read()
        os.truncate(draft, 0)
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())
