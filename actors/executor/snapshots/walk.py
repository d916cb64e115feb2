"""One pass over a folder, or over the paths in it that have changed. It compares file times and reads no content.

Ignored files are listed too, within bounds, so that a change to one can be named although it cannot be restored.
"""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.executor.fs.no_follow import LIST_FOLDER, join, open_folder, parents, read_or_empty
from inspan.actors.executor.git.config import MAX_RULES_BYTES
from inspan.actors.executor.snapshots.checkout import Checkout
from inspan.actors.executor.snapshots.ignore import IgnoreRules
from inspan.actors.executor.snapshots.versions import SkipReason, Version, skipped_version
from inspan.actors.executor.snapshots.watcher import Watcher
from inspan.bus.model.snapshots import SnapshotSettings
from inspan.common.errors import InspanError

_CACHES = frozenset({b"__pycache__", b".pytest_cache", b".mypy_cache", b".ruff_cache"})  # not even listed
PACKAGE_FOLDERS = frozenset({b"node_modules", b".venv"})  # always ignored, and listed one level deep
_MAX_IGNORED_PATHS = 20_000
_MAX_IGNORED_FOLDER_SIZE = 5_000
_MAX_DEPTH = 200
_SECOND_NS = 10**9


class TooLarge(InspanError):
    """The folder is not copied. The message says why, as a clause."""


class IndexEntry(Struct, frozen=True, array_like=True, gc=False):
    """A path's version, and what `stat` said when it was read."""

    version: Version
    inode: int = 0
    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0
    is_racy: bool = False  # read so soon after a write that another could follow with the same times
    is_hard_linked: bool = False  # it can change through another name, which no watcher reports


def clock_slack_ns(file_time_ns: int) -> int:
    """How far a file's time may lag the clock. Some file systems keep only whole seconds, or even ones."""
    return 20_000_000 if file_time_ns % _SECOND_NS else 2 * _SECOND_NS


def entry_of(version: Version, status: os.stat_result, now_ns: int) -> IndexEntry:
    changed_ns = status.st_ctime_ns
    is_racy = changed_ns + clock_slack_ns(changed_ns) >= now_ns
    is_hard_linked = status.st_nlink > 1 and not version.is_folder
    return IndexEntry(version, status.st_ino, status.st_size, status.st_mtime_ns, changed_ns, is_racy, is_hard_linked)


class ScanScope(Struct, frozen=True):
    """What decides which files a snapshot has, apart from the folder's own contents."""

    root: bytes
    inode: tuple[int, int]
    excluded: frozenset[bytes]
    global_rules: bytes
    tracked: frozenset[bytes]
    max_file_bytes: int


class _Context(Struct, frozen=True):
    """What applies to the contents of one folder."""

    rules: IgnoreRules
    checkout: Checkout | None = None
    checkout_top: bytes = b""
    is_ignored: bool = False
    is_packages: bool = False
    is_uncovered: bool = False  # the last scan did not list it, so what it holds is not necessarily new


class ScanIndex:
    """Every path that the last scan saw."""

    def __init__(self) -> None:
        self.entries: dict[bytes, IndexEntry] = {}
        self.children: dict[bytes, set[bytes]] = defaultdict(set)
        self.hard_linked: set[bytes] = set()  # of the files that are saved
        self.links: dict[int, set[bytes]] = defaultdict(set)  # the names of each inode that has several
        self.ignored_count = 0
        self.scanned_ns = 0
        # These two are rebuilt by any full walk.
        self.contexts: dict[bytes, _Context] = {}
        self.checkouts: dict[bytes, Checkout] = {}

    def other_names(self, path: bytes) -> set[bytes]:
        """The file's hard links within the folder."""
        entry = self.entries.get(path)
        return self.links[entry.inode] - {path} if entry and entry.is_hard_linked else set()

    def update(self, updates: Mapping[bytes, IndexEntry | None], scanned_ns: int) -> None:
        self.scanned_ns = scanned_ns
        for path, entry in updates.items():
            folder, _, name = path.rpartition(b"/")
            if old := self.entries.pop(path, None):
                self.ignored_count -= old.version.skipped == "ignored"
                self.hard_linked.discard(path)
                if old.is_hard_linked:
                    self.links[old.inode].discard(path)
                self.children[folder].discard(name)
            if entry:
                self.entries[path] = entry
                self.children[folder].add(name)
                self.ignored_count += entry.version.skipped == "ignored"
                if entry.is_hard_linked:
                    self.links[entry.inode].add(path)
                if entry.is_hard_linked and entry.version.blob:
                    self.hard_linked.add(path)


class Walk:
    """One comparison of a folder with its index. It collects index updates, and the files that must be read."""

    def __init__(
        self,
        scope: ScanScope,
        index: ScanIndex,
        limits: SnapshotSettings,
        variables: Mapping[str, str],
        watcher: Watcher | None,
    ) -> None:
        self.scope = scope
        self._limits = limits
        self.began_ns = time.time_ns()
        self.updates: dict[bytes, IndexEntry | None] = {}
        self.unread: dict[bytes, os.stat_result] = {}  # files and links whose content has to be saved
        self.uncovered: set[bytes] = set()  # paths in folders that are listed for the first time
        self._index = index
        self._variables = variables
        self._watcher = watcher
        self._listed: set[bytes] = set()
        self._written: set[bytes] = set()
        self._unread_bytes = 0
        self._ignored_count = index.ignored_count
        self._found_hard_link = False
        self._tracked_folders = {folder for path in scope.tracked for folder in parents(path)}

    def visit_all(self) -> None:
        self._index.contexts.clear()
        for checkout in self._index.checkouts.values():
            checkout.refresh()
        with open_folder(self.scope.root, b"") as root:
            self._list(root, b".", b"", _Context(IgnoreRules().extended(b"", self.scope.global_rules)))

    def visit_changed(self, paths: set[bytes]) -> None:
        self._written = paths
        names: dict[bytes, list[bytes]] = defaultdict(list)
        relisted = {top for top, checkout in self._index.checkouts.items() if checkout.refresh()}
        for path in paths.union(self._index.hard_linked, *map(self._index.other_names, paths)):
            folder, _, name = path.rpartition(b"/")
            if name in (b".gitignore", b".git"):
                relisted.add(folder)
            names[folder].append(name)
        if b"" in relisted:
            self.visit_all()
            return
        for path in relisted:
            folder, _, name = path.rpartition(b"/")
            names[folder].append(name)
        for folder in sorted(names):  # so a folder comes before those within it
            context = self._index.contexts.get(folder)
            if context and folder not in self._listed:
                try:
                    with open_folder(self.scope.root, folder) as descriptor:
                        self._visit(descriptor, folder, set(names[folder]), context)
                except (FileNotFoundError, NotADirectoryError, PermissionError):
                    continue  # the folder itself has changed, which is an event of its own
        for top, checkout in self._index.checkouts.items():
            self._record_head(top, checkout)
        if self._found_hard_link:  # its other names are unknown
            self.visit_all()

    def record(self, path: bytes, entry: IndexEntry | None) -> None:
        if entry != self._index.entries.get(path):
            self.updates[path] = entry
        else:
            self.updates.pop(path, None)

    def _list(self, parent: int, name: bytes, folder: bytes, context: _Context, max_size: int | None = None) -> bool:
        """Visits all that a folder holds, unless that is more than `max_size`."""
        descriptor = os.open(name, LIST_FOLDER, dir_fd=parent)
        try:
            os.stat(b".", dir_fd=descriptor)  # a folder may allow listing, but not entering
            if max_size is not None and _holds_more_than(descriptor, max_size):
                return False
            if self._watcher:
                self._watcher.watch(folder, descriptor)
            names = set(map(os.fsencode, os.listdir(descriptor)))
            context = self._context_within(descriptor, folder, names, context)
            self._index.contexts[folder] = replace(context, is_uncovered=False)
            self._listed.add(folder)
            for gone in self._index.children.get(folder, set()) - names:  # `lstat` might find it in another case
                self._remove(join(folder, gone))
            self._visit(descriptor, folder, names, context)
            return True
        finally:
            os.close(descriptor)

    def _context_within(self, descriptor: int, folder: bytes, names: set[bytes], context: _Context) -> _Context:
        checkout = self._index.checkouts.pop(folder, None)
        if b".git" in names and not context.is_ignored:
            checkout = checkout or Checkout(os.path.join(self.scope.root, folder), self._variables)
            self._index.checkouts[folder] = checkout
            self._record_head(folder, checkout)
            rules = context.rules.extended(folder, checkout.exclude)
            context = replace(context, rules=rules, checkout=checkout, checkout_top=folder)
        if b".gitignore" in names:
            text = read_or_empty(b".gitignore", descriptor, MAX_RULES_BYTES)
            context = replace(context, rules=context.rules.extended(folder, text))
        return context

    def _record_head(self, top: bytes, checkout: Checkout) -> None:
        self.record(join(top, b".git"), IndexEntry(Version(0, "", "head", checkout.head())))

    def _visit(self, descriptor: int, folder: bytes, names: Iterable[bytes], context: _Context) -> None:
        prefix = folder + b"/" if folder else b""
        for name in names:
            if name == b".git":
                continue
            path = prefix + name
            try:
                status = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                self._remove(path)
                continue
            if context.is_uncovered:
                self.uncovered.add(path)
            if stat.S_ISDIR(status.st_mode):
                self._visit_folder(descriptor, name, path, status, context)
            else:
                self._visit_file(name, path, status, context)

    def _visit_file(self, name: bytes, path: bytes, status: os.stat_result, context: _Context) -> None:
        old = self._index.entries.get(path)
        if old and old.version.is_folder:
            self._remove_contents(path)
        if status.st_nlink > 1 and not (old and old.is_hard_linked and old.inode == status.st_ino):
            self._found_hard_link = True
        if reason := self._skip_reason(name, path, status, context):
            self._ignored_count += reason == "ignored" and not old
            self.record(path, entry_of(skipped_version(status, reason), status, self.began_ns))
        elif path not in self.unread and not (old and _is_unchanged(old, status) and path not in self._written):
            self.unread[path] = status
            self._unread_bytes += status.st_size
            limits = self._limits
            if len(self.unread) > limits.max_files:
                raise TooLarge(f"it has over {limits.max_files:,} files")
            if self._unread_bytes > limits.max_megabytes << 20:
                raise TooLarge(f"it has over {limits.max_megabytes:,} MB of files")

    def _skip_reason(self, name: bytes, path: bytes, status: os.stat_result, context: _Context) -> SkipReason | None:
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return "special"
        if (context.is_ignored or context.rules.ignores(path, name, False)) and not self._is_tracked(path, context):
            return "ignored"
        return "too large" if status.st_size > self.scope.max_file_bytes else None

    def _visit_folder(self, parent: int, name: bytes, path: bytes, status: os.stat_result, context: _Context) -> None:
        matches = name in _CACHES or name in PACKAGE_FOLDERS or context.rules.ignores(path, name, True)
        is_ignored = (context.is_ignored or matches) and not self._is_tracked(path, context)
        is_skipped = is_ignored and not self._has_tracked_files(path, context)
        if path in self.scope.excluded or (is_skipped and name in _CACHES):
            self._remove(path)
            return
        old = self._index.entries.get(path)
        was_listed = bool(old and old.version.is_folder and not old.version.stamp)
        was_unlisted = bool(old and old.version.is_folder and old.version.stamp)
        self._ignored_count += is_skipped and not old
        # A folder that is listed stays so, and the other way round, or the bounds would look like changes.
        is_optional = is_skipped and not was_listed
        has_room = not (was_unlisted or context.is_packages or self._ignored_count > _MAX_IGNORED_PATHS)
        inner = replace(
            context,
            is_ignored=is_ignored,
            is_packages=is_ignored and (context.is_packages or name in PACKAGE_FOLDERS),
            is_uncovered=context.is_uncovered or was_unlisted,
        )
        version = skipped_version(status, "ignored" if is_skipped else "unreadable")
        is_wanted = (has_room or not is_optional) and path.count(b"/") < _MAX_DEPTH
        try:
            if is_wanted and self._list(parent, name, path, inner, _MAX_IGNORED_FOLDER_SIZE if is_optional else None):
                version = Version(status.st_mode, "", "ignored" if is_skipped else None)
        except (FileNotFoundError, NotADirectoryError):  # replaced since a moment ago
            self._remove(path)
            return
        except PermissionError:  # what it held when it could last be read stays in the index
            self._index.contexts.pop(path, None)
        self.record(path, IndexEntry(version, changed_ns=status.st_ctime_ns if version.stamp else 0))

    def _is_tracked(self, path: bytes, context: _Context) -> bool:
        checkout = context.checkout
        return path in self.scope.tracked or bool(checkout and checkout.tracks(_within_checkout(path, context)))

    def _has_tracked_files(self, path: bytes, context: _Context) -> bool:
        checkout = context.checkout
        return path in self._tracked_folders or bool(
            checkout and checkout.tracks_within(_within_checkout(path, context))
        )

    def _remove(self, path: bytes) -> None:
        self._remove_contents(path)
        self.record(path, None)

    def _remove_contents(self, folder: bytes) -> None:
        self._index.contexts.pop(folder, None)
        self._index.checkouts.pop(folder, None)
        for name in self._index.children.get(folder, ()):
            self._remove(folder + b"/" + name)


def _is_unchanged(entry: IndexEntry, status: os.stat_result) -> bool:
    return (
        entry.changed_ns == status.st_ctime_ns
        and entry.modified_ns == status.st_mtime_ns
        and entry.size == status.st_size
        and entry.inode == status.st_ino
        and not entry.is_racy
        and bool(entry.version.blob)
    )


def _within_checkout(path: bytes, context: _Context) -> bytes:
    return path[len(context.checkout_top) :].removeprefix(b"/")


def _holds_more_than(descriptor: int, count: int) -> bool:
    with os.scandir(descriptor) as listing:
        return next(islice(listing, count, None), None) is not None
