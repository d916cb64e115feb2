"""Keeps the ignored files that the model makes in a copy, such as a report or an `.env`, which may be its only work.

They go with each checkpoint, and return when the copy is made anew. What a tool can make again is only named:
installed packages, and folders with very many files.
"""

import os
import time
from collections import defaultdict
from collections.abc import Set

from msgspec import Struct

from inspan.actors.executor.fs.no_follow import parents
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.reading import read_version
from inspan.actors.executor.snapshots.versions import Change, Tree, Version
from inspan.actors.executor.snapshots.walk import PACKAGE_FOLDERS, IndexEntry, ScanIndex
from inspan.actors.executor.snapshots.writer import write_changes
from inspan.actors.executor.sync import checkpoints, trees
from inspan.actors.executor.sync.checkpoints import CheckpointManifest, IgnoredCommit

_MAX_FILE_BYTES = 16 << 20
_MAX_TOTAL_BYTES = 64 << 20
_MAX_FOLDER_FILES = 1000
_BACKDATED_SECONDS = 3600


class IgnoredState(Struct):
    """What is known of a copy's ignored files, and cannot be read from them."""

    supplied: dict[bytes, Version] = {}
    unrestored: Tree = {}  # as where the disk ignores case; they stay in each later commit
    files: Tree = {}
    commit: IgnoredCommit | None = None  # which has `files`


class IgnoredFiles:
    """The ignored files of one copy."""

    def __init__(self, root: bytes, store: ObjectStore, umask: int, state: IgnoredState) -> None:
        self._root = root
        self._store = store
        self._umask = umask
        self._state = state
        self._read: dict[bytes, tuple[IndexEntry, Version]] = {}

    def leave_out(self, index: ScanIndex, models_own: Set[bytes]) -> None:
        """Notes the ignored files that were copied in or set up. They are the model's only once it changes them."""
        for path, entry in index.entries.items():
            is_models = path in self._state.files or path in models_own or trees.is_within(path, models_own)
            if entry.version.skipped == "ignored" and not is_models:
                self._state.supplied[path] = entry.version

    def restore(self, kept: IgnoredCommit) -> None:
        manifest = checkpoints.read_manifest(self._store.git, kept.commit)
        files = checkpoints.read_files(self._store, kept.commit, manifest, self._umask)
        self._state.files = {path: version for path, version in files.items() if version.blob}
        self._state.commit = kept
        changes = [Change(path, None, version) for path, version in self._state.files.items()]
        failed = write_changes(self._root, changes, self._store, self._umask)
        self._state.unrestored = {path: self._state.files[path] for path in failed}
        past = time.time() - _BACKDATED_SECONDS  # or `make` would take an old build for a current one
        for path in self._state.files.keys() - failed.keys():
            os.utime(os.path.join(self._root, path), (past, past), follow_symlinks=False)

    def save(self, index: ScanIndex, excluded: Set[bytes]) -> tuple[IgnoredCommit | None, set[bytes]]:
        """Commits the ignored files in `index`, smallest first. Returns the commit, and the paths that it lacks."""
        ignored = {path: entry for path, entry in index.entries.items() if entry.version.skipped == "ignored"}
        groups: dict[bytes, list[bytes]] = defaultdict(list)  # by the outermost ignored path, or folder of packages
        for path, entry in ignored.items():
            is_content = bool(entry.version.stamp)  # a file, or a folder that the scan did not list
            is_supplied = self._state.supplied.get(path) == entry.version
            is_ours = is_supplied or path in excluded or trees.is_within(path, excluded)
            if is_content and not is_ours:
                groups[_group_of(path, ignored.keys())].append(path)
        lacking = {top for top, paths in groups.items() if _is_packages(top) or len(paths) > _MAX_FOLDER_FILES}
        wanted = [path for top in groups.keys() - lacking for path in groups[top]]
        files = dict(self._state.unrestored)
        room = _MAX_TOTAL_BYTES
        for path in sorted(wanted, key=lambda path: (ignored[path].size, path)):
            entry = ignored[path]
            if entry.size <= min(room, _MAX_FILE_BYTES) and (version := self._save_file(path, entry)):
                files[path] = version
                room -= entry.size
            else:
                lacking.add(path)
        if files != self._state.files:
            tops = tuple(sorted(top for top, paths in groups.items() if not files.keys().isdisjoint(paths)))
            self._state.commit = IgnoredCommit(self._write_commit(files), tops) if files else None
            self._state.files = files
        return self._state.commit, lacking

    def _save_file(self, path: bytes, entry: IndexEntry) -> Version | None:
        known = self._read.get(path)
        if known and known[0] == entry and not entry.is_racy:
            return known[1]
        try:
            found = read_version(self._root, path, self._store.object_format, _MAX_FILE_BYTES)
        except OSError:
            return None
        if not found or found[0].is_folder:
            return None
        version, content = found
        self._store.put(content)
        self._read[path] = (entry, version)
        return version

    def _write_commit(self, files: Tree) -> str:
        manifest = checkpoints.with_modes(CheckpointManifest(), files, self._umask)
        return checkpoints.write_commit(self._store.git, self._store.write_tree(files), manifest, [], "Ignored files")


def _group_of(path: bytes, ignored: Set[bytes]) -> bytes:
    outermost_first = [each for each in reversed([path, *parents(path)]) if each in ignored]
    return next(filter(_is_packages, outermost_first), outermost_first[0])


def _is_packages(path: bytes) -> bool:
    return os.path.basename(path) in PACKAGE_FOLDERS
