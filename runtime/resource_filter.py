"""The patterns in a list of resources: `!glob` switches files off, `+path` one on again, and `-path` one off for good.

A pattern names a file, or a folder that it is in: by its absolute path, its path from the base folder, or its name.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

SIGNS = ("!", "+", "-")


class ResourceFilter(NamedTuple):
    """Decides which of the files that were found are loaded. If there are patterns without a sign, one must match."""

    patterns: Sequence[str] = ()
    base: Path = Path("/")
    user_home: str = ""

    def allows(self, path: Path) -> bool:
        if not self.patterns:
            return True
        names = set(self._names(path))
        if names.intersection(self._with_sign("-")):
            return False
        if names.intersection(self._with_sign("+")):
            return True
        wanted = [self._normal(pattern) for pattern in self.patterns if not pattern.startswith(SIGNS)]
        return (not wanted or _any_matches(names, wanted)) and not _any_matches(names, self._with_sign("!"))

    def _names(self, path: Path) -> Iterator[str]:
        folders = [folder for folder in path.parents if self.base in folder.parents]
        if path.name.lower() == "skill.md":
            folders.append(path.parent)
        yield path.stem
        for each in (path, *folders):
            yield from (str(each), os.path.relpath(each, self.base), each.name)

    def _with_sign(self, sign: str) -> list[str]:
        return [self._normal(pattern[1:]) for pattern in self.patterns if pattern.startswith(sign)]

    def _normal(self, pattern: str) -> str:
        return os.path.normpath(with_home(pattern, self.user_home))


def is_pattern(entry: str) -> bool:
    """Whether an entry of a list of resources chooses among files, and so is no path to search."""
    return entry.startswith(SIGNS) or "*" in entry or "?" in entry


def with_home(path: str, user_home: str) -> str:
    return user_home + path[1:] if path.startswith("~/") else path


def _any_matches(names: set[str], globs: list[str]) -> bool:
    if not globs:
        return False
    from wcmatch import glob

    return bool(glob.globfilter(list(names), globs, flags=glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB, limit=0))
