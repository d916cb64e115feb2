"""Works out the changes that bring a session's work into the user's files as they are now. It writes none of them."""

import os
import stat
from collections import defaultdict

from inspan.actors.executor.fs.no_follow import join, parents, status_of
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.reading import read_version
from inspan.actors.executor.snapshots.versions import Change, Tree, Version, with_executable
from inspan.actors.executor.sync import trees
from inspan.actors.executor.sync.origin.text_merge import TextMerger


class _Conflict(Exception):
    """The user's and the session's changes to a path cannot both be kept."""


class FolderMerge:
    """A three-way merge: from `ancestor` to `theirs`, onto the folder `root`. `store` gets every version involved."""

    def __init__(
        self, root: bytes, store: ObjectStore, merger: TextMerger, ancestor: Tree, theirs: Tree, *, mark: bool = False
    ) -> None:
        """With `mark`, a conflict within a text file is written between markers, and is not among `conflicts`."""
        self.conflicts: set[bytes] = set()
        self._root = root
        self._store = store
        self._merger = merger
        self._marks_conflicts = mark
        self._ancestor = ancestor
        self._theirs = theirs
        self._changes: dict[bytes, Change] = {}
        paths = trees.differing(ancestor, theirs)
        self._deleted = {_folded(path): path for path in paths if path not in theirs}
        for path in reversed(paths):  # what is in a folder comes before the folder
            try:
                self._merge_path(path)
            except (_Conflict, OSError):
                self.conflicts.add(path)
        for change in list(self._changes.values()):
            if change.after and not change.before:
                self._make_room(change.path)

    def changes(self) -> list[Change]:
        """The changes to make.

        A file is changed along with its other hard links, unless the session has changed those differently.
        """
        results: dict[int, set[Version]] = defaultdict(set)
        inodes = {}
        for path, change in self._changes.items():
            if change.after and (status := status_of(self._root, path)):
                inodes[path] = status.st_ino
                results[status.st_ino].add(change.after)
        return [
            Change(path, change.before, change.after, in_place=path in inodes and len(results[inodes[path]]) == 1)
            for path, change in sorted(self._changes.items())
        ]

    def _merge_path(self, path: bytes) -> None:
        ancestor = self._ancestor.get(path)
        theirs = self._theirs.get(path)
        ours, content = self._read(path)
        if ours and ours.is_folder:
            merged = self._onto_folder(path, ours, ancestor, theirs)
        elif ours:
            merged = self._onto_file(path, ours, content, ancestor, theirs)
        elif ancestor and theirs and ancestor.is_folder == theirs.is_folder:  # the user has deleted it
            if not theirs.is_folder:
                raise _Conflict
            merged = None
        else:
            merged = theirs
        if merged != ours:
            if merged and merged.is_folder and not (ours and ours.is_folder):
                merged = self._new_folder(path, merged.mode)
            if ours and ours.blob:
                self._store.put(content)  # to roll back with
            self._changes[path] = Change(path, ours, merged)

    def _read(self, path: bytes) -> tuple[Version | None, bytes]:
        """The user's version of a path, and its content.

        Where the disk ignores case, a file that is renamed only in case seems to be at its new name already.
        """
        twin = self._deleted.get(_folded(path), path)
        if twin != path and path not in self._ancestor:
            folder, _, name = path.rpartition(b"/")
            if status_of(self._root, path) and name not in os.listdir(os.path.join(self._root, folder)):
                return None, b""
        return read_version(self._root, path, self._store.object_format) or (None, b"")

    def _onto_folder(
        self, path: bytes, ours: Version, ancestor: Version | None, theirs: Version | None
    ) -> Version | None:
        was_folder = bool(ancestor and ancestor.is_folder)
        if theirs and theirs.is_folder:
            return Version(_merged_mode(ours, ancestor, theirs)) if was_folder else ours
        inside = (join(path, name) for name in os.listdir(os.path.join(self._root, path)))
        staying = [each for each in inside if each not in self._changes or self._changes[each].after]
        if not theirs:
            return ours if staying or not was_folder else None
        if staying or (ancestor and not was_folder):
            self.conflicts.update(staying or [path])
            return ours
        return theirs

    def _onto_file(
        self, path: bytes, ours: Version, content: bytes, ancestor: Version | None, theirs: Version | None
    ) -> Version | None:
        if ancestor and ancestor.is_folder and (not theirs or theirs.is_folder):  # the user has replaced the folder
            return ours
        if theirs and ours.is_file and theirs.is_file:
            if theirs.blob == ours.blob or (ancestor and ancestor.is_file and ancestor.blob == theirs.blob):
                return Version(_merged_mode(ours, ancestor, theirs), ours.blob)
            if not ancestor or ancestor.is_file:
                base = ancestor.blob if ancestor else None
                blob = theirs.blob if ours.blob == base else self._merge_lines(path, content, base, theirs.blob)
                return Version(_merged_mode(ours, ancestor, theirs), blob)
        if ours == theirs or (ancestor and self._is_same(ours, content, ancestor)):
            return theirs
        raise _Conflict

    def _is_same(self, ours: Version, content: bytes, ancestor: Version) -> bool:
        if stat.S_IFMT(ours.mode) != stat.S_IFMT(ancestor.mode):
            return False
        return ours.blob == ancestor.blob or _with_crlf(self._content(ancestor.blob)) == content

    def _merge_lines(self, path: bytes, ours: bytes, ancestor_blob: str | None, theirs_blob: str) -> str:
        ancestor = self._content(ancestor_blob) if ancestor_blob else b""  # both sides have made the file
        theirs = self._content(theirs_blob)
        # Git or an editor may have converted the user's line endings, which is not a change to every line.
        if b"\r\n" in ours and ours == _with_crlf(ours) and b"\r" not in ancestor and b"\0" not in ours + theirs:
            ancestor = _with_crlf(ancestor)
            theirs = _with_crlf(theirs)
        merged = self._merger.merge(path, ours, ancestor, theirs)
        if merged is None and self._marks_conflicts:
            merged = self._merger.merge_with_markers(ours, ancestor, theirs)
        if merged is None:
            raise _Conflict
        return self._store.put(merged)

    def _content(self, blob: str) -> bytes:
        if (content := self._store.get([blob]).get(blob)) is None:
            raise _Conflict
        return content

    def _make_room(self, path: bytes) -> None:
        """Adds the folders above a new path that the user has deleted, and finds what stands in their place."""
        for folder in parents(path):
            status = status_of(self._root, folder)
            if folder in self._changes or (status and stat.S_ISDIR(status.st_mode)):
                return
            if status:
                self.conflicts.add(folder)
                return
            self._changes[folder] = Change(folder, None, self._new_folder(folder, self._theirs[folder].mode))

    def _new_folder(self, path: bytes, mode: int) -> Version:
        """A folder as `mkdir` would make it, with the set-group-ID bit of the folder above."""
        above = (status_of(self._root, folder) for folder in parents(path))
        nearest = next((each for each in above if each and stat.S_ISDIR(each.st_mode)), None) or os.stat(self._root)
        return Version(mode | nearest.st_mode & stat.S_ISGID)


def _merged_mode(ours: Version, ancestor: Version | None, theirs: Version) -> int:
    """The user's mode, with the session's change to it if there was one."""
    is_executable = bool(theirs.mode & stat.S_IXUSR)
    if ancestor and ancestor.mode == theirs.mode:
        return ours.mode
    if not ancestor or (theirs.is_file and with_executable(ancestor.mode, is_executable) == theirs.mode):
        return with_executable(ours.mode, is_executable)
    return ours.mode & ~0o777 | theirs.mode & 0o777


def _with_crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _folded(path: bytes) -> str:
    return os.fsdecode(path).casefold()
