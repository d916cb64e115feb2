"""Tells a symbolic link that leads nowhere from a file that is simply not there."""

import os


def broken_link(path: str | os.PathLike[str]) -> str | None:
    """A sentence that says where the link leads, if `path` is a broken one."""
    if os.path.islink(path) and not os.path.exists(path):
        return f"It is a broken symbolic link to {os.readlink(path)}."
    return None
