"""Keeps a snapshot of a folder up to date: saves what has changed since the last scan, and says what that was."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress

from inspan.actors.executor.fs.no_follow import join, open_folder, read_regular
from inspan.actors.executor.git.config import global_ignore_rules
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.versions import (
    LINK_MODE,
    Change,
    SkipReason,
    Tree,
    Version,
    blob_id,
    skipped_version,
)
from inspan.actors.executor.snapshots.walk import (
    IndexEntry,
    ScanIndex,
    ScanScope,
    TooLarge,
    Walk,
    clock_slack_ns,
    entry_of,
)
from inspan.actors.executor.snapshots.watcher import Watcher, start_watcher
from inspan.bus.model.snapshots import SnapshotSettings

_PACK_FILES = 64  # from here on, one pack is quicker to write than a file for each
_UNKNOWN = "0:-1:0"  # a stamp that no file has


class Scanner:
    """Takes incremental snapshots of one folder."""

    def __init__(
        self,
        root: str,
        objects: ObjectStore,
        variables: Mapping[str, str],
        excluded: Sequence[str] = (),
        *,
        watch: bool = False,
    ) -> None:
        """`excluded` are folders to leave out, should they lie within `root`. With `watch`, it has to be closed."""
        self.variables = variables
        self.index = ScanIndex()
        self.updates: dict[bytes, IndexEntry | None] = {}  # what the last scan did to the index
        self._root = os.fsencode(root)
        self._objects = objects
        self._excluded = [*excluded, str(objects.directory)]
        self._watches = watch
        self._watcher: Watcher | None = None
        self._scope: ScanScope | None = None  # None makes the next scan a full one

    def scan(self, limits: SnapshotSettings, *, also: Collection[bytes] = (), full: bool = False) -> list[Change]:
        """The changes since the last scan. Paths in `also` count as tracked. If it raises, the index is as it was."""
        began_ns = time.time_ns()
        walk = self._walk(limits, frozenset(also), full)
        self._save(walk, limits)
        changes = self._changes(walk)
        self._finish(walk, began_ns)
        return changes

    def refresh(
        self,
        limits: SnapshotSettings,
        *,
        also: Collection[bytes] = (),
        stored: Container[str] = (),
        just_written: Tree | None = None,
    ) -> None:
        """Like `scan`, for a caller that wants only the index.

        The content in `stored` is not saved again. Files in `just_written` are not even read: the caller has written
        them from the store, and nobody else has had the folder since.
        """
        began_ns = time.time_ns()
        walk = self._walk(limits, frozenset(also), False)
        for path, version in (just_written or {}).items():
            if version.is_file and (status := walk.unread.pop(path, None)):
                walk.record(path, entry_of(Version(status.st_mode, version.blob), status, walk.began_ns))
        self._save(walk, limits, stored)
        self._finish(walk, began_ns)

    @property
    def is_watching(self) -> bool:
        return self._watcher is not None

    def tree(self) -> Tree:
        """The files and links whose content is saved."""
        return {path: entry.version for path, entry in self.index.entries.items() if entry.version.blob}

    def skipped(self) -> dict[bytes, SkipReason]:
        reasons = ((path, entry.version.skipped) for path, entry in self.index.entries.items())
        return {path: reason for path, reason in reasons if reason and reason != "head"}

    def start_from(self, index: ScanIndex) -> None:
        self.index = index
        self._scope = None

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = None
        self._scope = None

    def _finish(self, walk: Walk, began_ns: int) -> None:
        self.updates = walk.updates
        self.index.update(walk.updates, began_ns)
        self._scope = walk.scope

    def _walk(self, limits: SnapshotSettings, also: frozenset[bytes], full: bool) -> Walk:
        previous = self._scope
        self._scope = None  # until the scan has succeeded, because the watcher's events are used up
        status = os.stat(self._root)
        scope = ScanScope(
            root=self._root,
            inode=(status.st_dev, status.st_ino),
            excluded=previous.excluded if previous else self._excluded_paths(),
            global_rules=global_ignore_rules(self.variables, os.fsdecode(self._root)),
            tracked=also,
            max_file_bytes=limits.max_file_megabytes << 20,
        )
        if self._watches and (not previous or previous.inode != scope.inode):
            self.close()
            self._watcher = start_watcher(self._root)
        changed = self._watcher.changed() if self._watcher else None
        walk = Walk(scope, self.index, limits, self.variables, self._watcher)
        if changed is None or full or scope != previous:
            walk.visit_all()
        else:
            walk.visit_changed(changed)
        return walk

    def _excluded_paths(self) -> frozenset[bytes]:
        excluded = [os.path.realpath(os.fsencode(folder)) for folder in self._excluded]
        prefix = self._root.rstrip(b"/") + b"/"
        if self.variables.get("HOME"):
            user_home = os.path.realpath(os.fsencode(self.variables["HOME"]))
            if user_home == self._root or (user_home.startswith(prefix) and not os.path.lexists(prefix + b".git")):
                raise TooLarge("it is or holds your home folder, which is never copied")
            excluded.append(user_home)
        return frozenset(folder.removeprefix(prefix) for folder in excluded if folder.startswith(prefix))

    def _save(self, walk: Walk, limits: SnapshotSettings, stored: Container[str] = ()) -> None:
        """Reads the files that the walk found changed. It has counted them first, so a huge folder is not begun."""
        by_folder: dict[bytes, list[bytes]] = defaultdict(list)
        for path in walk.unread:
            folder, _, name = path.rpartition(b"/")
            by_folder[folder].append(name)
        many = len(walk.unread) > _PACK_FILES
        with self._objects.put_many() if many else nullcontext(self._objects.put) as save:

            def put_unless_stored(data: bytes) -> str:
                blob = blob_id(data, self._objects.object_format)
                return blob if blob in stored else save(data)

            put = put_unless_stored if stored else save
            for folder, names in by_folder.items():
                try:
                    with open_folder(self._root, folder) as descriptor:
                        entries = [_read(descriptor, name, walk, join(folder, name), put, limits) for name in names]
                except (FileNotFoundError, NotADirectoryError):  # removed since it was listed
                    entries = [None] * len(names)
                for name, entry in zip(names, entries, strict=True):
                    walk.record(join(folder, name), entry)

    def _changes(self, walk: Walk) -> list[Change]:
        changes = []
        known_blobs: set[str] | None = None
        olds = filter(None, map(self.index.entries.get, walk.updates))
        unsaved = {(old.inode, old.size, old.modified_ns) for old in olds if old.version.skipped}
        for path, new in walk.updates.items():
            old = self.index.entries.get(path)
            before = old.version if old else None
            after = new.version if new else None
            if before == after or (old and new and _only_rules_changed(old, new)):
                continue
            if new and not old and path in walk.uncovered:
                if new.changed_ns < self.index.scanned_ns - clock_slack_ns(new.changed_ns) or new.version.is_folder:
                    continue
                before = Version(new.version.mode, "", "ignored", _UNKNOWN)
            is_same_file = bool(old and new and old.inode == new.inode)
            in_place = bool(old and old.is_hard_linked and is_same_file)
            moved_in = False
            is_candidate = new and new.version.blob and not is_same_file
            if new and is_candidate and self._was_moved(new, unsaved, walk.began_ns):
                if known_blobs is None:
                    known_blobs = _blobs(self.index.entries.values())
                moved_in = new.version.blob not in known_blobs
            changes.append(Change(path, before, after, in_place, moved_in))
        return changes

    def _was_moved(self, entry: IndexEntry, unsaved: set[tuple[int, int, int]], now_ns: int) -> bool:
        """Whether it is a file that had no snapshot, or one that was not written since the last scan."""
        slack = clock_slack_ns(entry.modified_ns)
        is_new = self.index.scanned_ns - slack <= entry.modified_ns <= max(now_ns, entry.changed_ns) + slack
        was_unsaved = (entry.inode, entry.size, entry.modified_ns) in unsaved
        return (was_unsaved or not is_new) and entry.size > 0 and entry.version.is_file


def _read(
    folder: int, name: bytes, walk: Walk, path: bytes, put: Callable[[bytes], str], limits: SnapshotSettings
) -> IndexEntry | None:
    status = walk.unread[path]
    try:
        if stat.S_ISLNK(status.st_mode):
            mode = LINK_MODE
            data = os.readlink(name, dir_fd=folder)
        else:
            status, data = read_regular(name, folder, limits.max_file_megabytes << 20)
            mode = status.st_mode
    except FileNotFoundError:
        return None
    except OSError:
        with suppress(OSError):
            status = os.lstat(name, dir_fd=folder)
        return entry_of(skipped_version(status, "unreadable"), status, walk.began_ns)
    return entry_of(Version(mode, put(data)), status, walk.began_ns)


def _only_rules_changed(old: IndexEntry, new: IndexEntry) -> bool:
    """Whether the path is untouched, and has only begun or ceased to be ignored or too large."""
    if old.version.mode != new.version.mode or old.version.skipped == new.version.skipped:
        return False
    if old.version.is_folder:
        return "unreadable" not in (old.version.skipped, new.version.skipped)
    if old.is_racy and old.version.blob:
        return False
    return (old.inode, old.size, old.modified_ns) == (new.inode, new.size, new.modified_ns)


def _blobs(entries: Iterable[IndexEntry]) -> set[str]:
    return {entry.version.blob for entry in entries}
