"""Finds the git directories, `.git` files and `.inspan` folders in a workspace, in ignored folders too.

A folder is listed again only if its ctime has changed, so a later scan costs one `lstat` for each folder. Between two
scans a watcher reports what appears, at once. It is no more than a head start: each scan finds everything by itself.
"""

import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from inspan.actors.executor.fs.no_follow import open_folder
from inspan.actors.executor.sandbox.git_protection.folder import NoFollowFolder, Stamp, stamp_of
from inspan.actors.executor.snapshots.watcher import Watcher, start_watcher

_FINE_CLOCK_NS = 50_000_000
_COARSE_CLOCK_NS = 2_000_000_000
_TELLING_NAMES = (".git", ".inspan", "head", "commondir", "objects", "refs")
_UNWATCHED = ("/node_modules/", "/.venv/", "/.git/objects/")  # they would use up the watches that an editor needs


class GitPaths(NamedTuple):
    """The git directories, `.git` files and `.inspan` folders that a scan found."""

    git_dirs: dict[Path, int]  # with their inodes
    git_pointers: list[Path]  # each `.git` that is a file or a link
    settings_folders: list[Path]


class _Listing(NamedTuple):
    stamp: Stamp | None  # None if a change within the same tick of the clock could have been missed
    subfolders: list[str]
    is_git_dir: bool = False
    special: tuple[str, ...] = ()


class TreeScan:
    """A repeatable scan of a workspace, which remembers each folder's listing."""

    def __init__(self, roots: Sequence[Path], skipped: Path, since_ns: int) -> None:
        """Only a folder that has changed since `since_ns` can have been closed by a command."""
        self._roots = roots
        self._skipped = str(skipped)
        self._since_ns = since_ns
        self._listings: dict[str, _Listing] = {}
        self._found: list[str] = []  # the folders whose listings have something to report
        self._watcher: Watcher | None = None

    def watch(self) -> None:
        """Watches each folder that is listed from now on. It then has to be closed."""
        self._watcher = start_watcher(bytes(self._roots[0]))

    def wait_for_changes(self, seconds: float) -> bool:
        return bool(self._watcher and self._watcher.wait(seconds))

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def run(self) -> GitPaths:
        self._listings, found = self._walk(list(map(str, self._roots)), enters_unchanged=True)
        return found

    def run_on_changes(self) -> tuple[GitPaths, set[Path]]:
        """Like `run`, but only looks where something was found before or the watcher points. Also returns its paths."""
        changed = {os.fsdecode(path) for path in (self._watcher and self._watcher.changed()) or ()}
        holders = {os.path.dirname(path) for path in changed if os.path.basename(path).lower() in _TELLING_NAMES}
        listings, found = self._walk([*changed, *holders, *self._found], enters_unchanged=False)
        self._listings |= listings
        return found, set(map(Path, changed))

    def _walk(self, pending: list[str], *, enters_unchanged: bool) -> tuple[dict[str, _Listing], GitPaths]:
        found = GitPaths({}, [], [])
        listings: dict[str, _Listing] = {}
        self._found = []
        while pending:
            path = pending.pop()
            try:
                status = os.lstat(path)
            except OSError:
                continue
            if not stat.S_ISDIR(status.st_mode) or path == self._skipped or path in listings:
                continue
            listing = known = self._listings.get(path)
            if not listing or listing.stamp != stamp_of(status):
                listing = self._list(path, status)
            listings[path] = listing
            if enters_unchanged or listing is not known:
                pending += listing.subfolders
            if listing.is_git_dir or listing.special:
                self._found.append(path)
            if listing.is_git_dir:
                found.git_dirs[Path(path)] = status.st_ino
            for name in listing.special:
                (found.git_pointers if name == ".git" else found.settings_folders).append(Path(path, name))
        return listings, found

    def _list(self, path: str, status: os.stat_result) -> _Listing:
        tick = _FINE_CLOCK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_CLOCK_NS
        stamp = stamp_of(status) if status.st_ctime_ns < time.time_ns() - tick else None
        if status.st_mode & 0o500 == 0o100 and status.st_ctime_ns > self._since_ns:  # git could enter, but not we
            with suppress(OSError):
                NoFollowFolder(Path(path).parent).restore_access(Path(path).name)
        subfolders = []
        files = set()
        try:
            if self._watcher and not any(part in path for part in _UNWATCHED):
                with suppress(OSError), open_folder(b"/", os.fsencode(path)) as descriptor:
                    self._watcher.watch(os.fsencode(path), descriptor)
            with os.scandir(path) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        subfolders.append(entry.path)
                    else:
                        files.add(entry.name.lower())
        except OSError:
            return _Listing(None, [])
        names = files | {os.path.basename(each).lower() for each in subfolders}
        # `git init` would complete a `.git` that is not yet a repository, and keep its hooks.
        is_git_dir = path.lower().endswith("/.git") or (
            "head" in files and ("commondir" in files or {"objects", "refs"} <= names)
        )
        special = (".git",) * (".git" in files) + (".inspan",) * (".inspan" in names)
        return _Listing(stamp, subfolders, is_git_dir, special)
