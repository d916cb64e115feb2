"""Walks a tree as git sees it: hidden files are in, ignored ones and `.git` are out."""

from collections.abc import Iterator, Sequence
from pathlib import Path


def walk(root: str, *, require_git: bool, globs: Sequence[str] = ("!.git",)) -> Iterator[str]:
    """Yields `root` too. With `require_git`, a .gitignore counts only inside a repository."""
    import rignore

    # The global ignore file would be found through this process's HOME, not the caller's.
    walker = rignore.walk(
        Path(root), ignore_hidden=False, require_git=require_git, read_global_git_ignore=False, overrides=list(globs)
    )
    while True:
        try:
            yield from map(str, walker)
            return
        except (OSError, ValueError):  # a folder that cannot be read, or a name that is not UTF-8
            continue
