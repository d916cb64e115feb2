"""Makes a folder's files what a list of changes says, exactly in bytes and modes.

Every file is written as a draft first and then renamed, so a kill leaves each one old or new, and a full disk is met
before anything has changed. Running the same changes again finishes an interrupted job.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import BinaryIO

from inspan.actors.executor.fs.no_follow import join, open_folder, parents, status_of
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.reading import Spellings, read_version
from inspan.actors.executor.snapshots.versions import Change, Version
from inspan.common.atomic_write import copy_attributes, copy_owner
from inspan.common.overwrite import overwrite

CHANGED = "it was changed by someone else"
_BATCH_FILES = 256  # how many files' contents are in memory at once
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


def write_changes(
    root: bytes,
    changes: Collection[Change],
    objects: ObjectStore,
    umask: int,
    *,
    all_or_nothing: bool = False,
    remove_empty_folders: bool = False,
) -> dict[bytes, str]:
    """Makes the changes, and returns the paths that could not be changed, each with why.

    A path has to be as its change's `before` says, or already as `after` does. With `all_or_nothing`, one that is not,
    or whose draft cannot be written, leaves all as it was. The folders to remove are those that deletions empty.
    """
    writer = _Writer(root, changes, objects, umask)
    try:
        writer.prepare()
        if not (all_or_nothing and writer.failed):
            writer.commit(remove_empty_folders)
    finally:
        writer.clean_up()
    return writer.failed


def check_changes(root: bytes, changes: Collection[Change], objects: ObjectStore) -> dict[bytes, str]:
    """The paths that `write_changes` would refuse, each with why. It changes nothing."""
    writer = _Writer(root, changes, objects, 0)
    writer.check()
    return writer.failed


class _Writer:
    def __init__(self, root: bytes, changes: Collection[Change], objects: ObjectStore, umask: int) -> None:
        self.failed: dict[bytes, str] = {}
        self._root = root
        self._objects = objects
        self._umask = umask
        self._changes = {change.path: change for change in sorted(changes, key=lambda change: change.path)}
        self._spellings = Spellings(root, self._changes)
        self._drafts: dict[bytes, bytes] = {}  # by the path that each will take
        self._opened: dict[bytes, int] = {}  # folders made writable for the while, with the modes that they had

    def check(self) -> None:
        self._each(self._check, deepest_first=True)  # whether a folder can go depends on its contents
        self._each(self._check_parents)

    def prepare(self) -> None:
        self._remove_old_drafts()
        self.check()
        self._each(self._open_folder)
        files = [change for change in self._changes.values() if change.after and change.after.blob]
        for start in range(0, len(files), _BATCH_FILES):
            batch = files[start : start + _BATCH_FILES]
            contents = self._objects.get(change.after.blob for change in batch if change.after)
            for change in batch:
                try:
                    self._write_draft(change, contents)
                except OSError as error:
                    self._fail(change, error)

    def commit(self, remove_empty_folders: bool) -> None:
        self._each(self._remove, deepest_first=True)
        if remove_empty_folders:
            for change in self._changes.values():
                if not change.after:
                    self._remove_empty_folders_above(change.path)
        self._each(self._put)
        self._each(self._set_folder_mode, deepest_first=True)

    def clean_up(self) -> None:
        for draft in self._drafts.values():
            with suppress(OSError):
                self._at(draft, os.unlink)
        for folder, mode in sorted(self._opened.items(), reverse=True):
            with suppress(OSError):
                self._chmod_folder(folder, mode)

    def _each(self, step: Callable[[Change], None], *, deepest_first: bool = False) -> None:
        for change in sorted(self._changes.values(), key=lambda change: change.path, reverse=deepest_first):
            try:
                step(change)
            except OSError as error:
                self._fail(change, error)

    def _fail(self, change: Change, error: OSError) -> None:
        self.failed[change.path] = error.strerror or str(error)
        del self._changes[change.path]

    def _check(self, change: Change) -> None:
        now = self._version(change.path)
        file_is_gone = now and now.is_folder and change.before and not change.before.is_folder
        if now == change.after or (file_is_gone and not change.after):
            del self._changes[change.path]
            return
        if now and now.is_folder:
            self._check_folder(change, now)
        elif now != change.before and (now or not change.after or not _changes_kind(change)):
            raise OSError(CHANGED)

    def _check_folder(self, change: Change, now: Version) -> None:
        stays = bool(change.after and change.after.is_folder)
        # A list from a git tree has no folders: one may stand in a new file's place, or be made on the way.
        if change.before and not change.before.is_folder and not stays:
            raise OSError(CHANGED)
        if change.after and not stays and not self._will_be_empty(change.path):
            raise OSError(errno.ENOTEMPTY, "a folder that is not empty is in its place")

    def _open_folder(self, change: Change) -> None:
        status = self._status(change.path)
        if status and stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
            self._chmod_folder(change.path, status.st_mode | stat.S_IRWXU)
            self._opened[change.path] = status.st_mode

    def _remove_old_drafts(self) -> None:
        """Removes the drafts of a run that was killed, which may have been going the other way."""
        for path in self._changes:
            for folder in (*parents(path), b""):
                if os.path.lexists(os.path.join(self._root, folder, _draft_name(path))):
                    with suppress(OSError):
                        self._at(join(folder, _draft_name(path)), os.unlink)

    def _will_be_empty(self, folder: bytes) -> bool:
        for name in os.listdir(os.path.join(self._root, folder)):
            path = join(folder, name)
            change = self._changes.get(path)
            if self._is_folder(path):
                if not self._will_be_empty(path):
                    return False
            elif not change or change.after:
                return False
        return True

    def _check_parents(self, wanted: Change) -> None:
        for folder in parents(wanted.path) if wanted.after else ():
            if self._is_folder(folder):
                return
            change = self._changes.get(folder)
            makes_way = change and (not change.after or change.after.is_folder)
            if self._status(folder) and not makes_way:
                raise OSError(errno.ENOTDIR, "a file or link has taken the place of its folder")

    def _write_draft(self, change: Change, contents: dict[str, bytes]) -> None:
        assert change.after
        if change.after.blob not in contents:
            raise OSError(errno.ENOENT, "its snapshot is missing")
        data = contents[change.after.blob]
        draft = self._drafts[change.path] = self._draft_path(change.path)
        folder, _, name = draft.rpartition(b"/")
        old = self._status(change.path)
        with open_folder(self._root, folder) as descriptor:
            if change.after.is_link:
                os.symlink(data, name, dir_fd=descriptor)
                return
            with open(os.open(name, _CREATE, 0o600, dir_fd=descriptor), "wb") as file:
                file.write(data)
                file.flush()
                if old and stat.S_ISREG(old.st_mode):
                    self._copy_metadata(change.path, file.fileno())
                os.fchmod(file.fileno(), stat.S_IMODE(change.after.mode))

    def _copy_metadata(self, path: bytes, draft: int) -> None:
        """Gives a draft the file's owner, ACL and extended attributes, as far as that is permitted."""
        with suppress(OSError), self._open(path, os.O_RDONLY) as old:
            copy_attributes(old.fileno(), draft)
            copy_owner(old.fileno(), draft)

    def _open(self, path: bytes, access: int) -> BinaryIO:
        folder, _, name = path.rpartition(b"/")
        with open_folder(self._root, folder) as parent:
            descriptor = os.open(name, access | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        return open(descriptor, "r+b" if access == os.O_RDWR else "rb", buffering=0)

    def _draft_path(self, path: bytes) -> bytes:
        """Where to write a file's draft: in the nearest folder that exists and stays."""
        going = {each for each in parents(path) if each in self._changes and not self._changes[each].after}
        folder = next((each for each in parents(path) if each not in going and self._is_folder(each)), b"")
        return join(folder, _draft_name(path))

    def _remove(self, change: Change) -> None:
        """Removes what is at the path, unless a rename can replace it."""
        if not (status := self._status(change.path)):
            return
        wants_folder = bool(change.after and change.after.is_folder)
        if not stat.S_ISDIR(status.st_mode):
            if wants_folder or not change.after:
                self._require_unchanged(change)
                self._at(change.path, os.unlink)
        elif not change.after:
            self._at(change.path, os.rmdir)
            self._opened.pop(change.path, None)
        elif not wants_folder:
            self._remove_empty_tree(change.path)
            self._opened.pop(change.path, None)

    def _remove_empty_tree(self, folder: bytes) -> None:
        for name in os.listdir(os.path.join(self._root, folder)):
            if self._is_folder(join(folder, name)):
                self._remove_empty_tree(join(folder, name))
        self._at(folder, os.rmdir)

    def _remove_empty_folders_above(self, path: bytes) -> None:
        with suppress(OSError):
            for folder in parents(path):
                self._at(folder, os.rmdir)

    def _put(self, change: Change) -> None:
        if not change.after:
            return
        folder, _, name = change.path.rpartition(b"/")
        self._make_folder(folder, 0o777 & ~self._umask)
        if change.after.is_folder:
            self._make_folder(change.path, stat.S_IRWXU)
            return
        old = self._status(change.path)
        if old and self._version(change.path) == change.after:  # through another of its hard links
            return
        if old:
            self._require_unchanged(change)
        if old and change.in_place and old.st_nlink > 1 and stat.S_ISREG(old.st_mode) and change.after.is_file:
            self._overwrite(change.path, change.after)
            return
        draft_folder, _, draft = self._drafts[change.path].rpartition(b"/")
        with open_folder(self._root, draft_folder) as source, open_folder(self._root, folder) as target:
            os.rename(draft, name, src_dir_fd=source, dst_dir_fd=target)
        del self._drafts[change.path]

    def _overwrite(self, path: bytes, version: Version) -> None:
        """Overwrites a file in place, to keep its hard links. Its draft is removed first, to free the space."""
        data = self._objects.get([version.blob])[version.blob]
        self._at(self._drafts.pop(path), os.unlink)
        with self._open(path, os.O_RDONLY) as old:
            mode = os.fstat(old.fileno()).st_mode
            try:
                if old.read() != data:
                    with suppress(PermissionError):  # another user's file may still be writable
                        os.fchmod(old.fileno(), stat.S_IMODE(mode) | stat.S_IWUSR)
                    with self._open(path, os.O_RDWR) as file:
                        overwrite(os.path.join(self._root, path), file, data)
                mode = version.mode
            finally:
                if os.fstat(old.fileno()).st_mode != mode:
                    os.fchmod(old.fileno(), stat.S_IMODE(mode))

    def _make_folder(self, path: bytes, permissions: int) -> None:
        if path and not self._is_folder(path):
            folder, _, name = path.rpartition(b"/")
            self._make_folder(folder, 0o777 & ~self._umask)
            with open_folder(self._root, folder) as parent:
                os.mkdir(name, stat.S_IRWXU, dir_fd=parent)
                inherited = os.lstat(name, dir_fd=parent).st_mode & stat.S_ISGID
            self._chmod_folder(path, permissions | inherited)

    def _set_folder_mode(self, change: Change) -> None:
        if change.after and change.after.is_folder:
            self._chmod_folder(change.path, change.after.mode)
            self._opened.pop(change.path, None)

    def _chmod_folder(self, path: bytes, mode: int) -> None:
        with open_folder(self._root, path) as descriptor:
            # Linux has no fchmod for a descriptor that was opened without the right to read.
            os.chmod(f"/proc/self/fd/{descriptor}" if hasattr(os, "O_PATH") else descriptor, stat.S_IMODE(mode))

    def _require_unchanged(self, change: Change) -> None:
        if self._version(change.path) != change.before:
            raise OSError(CHANGED)

    def _version(self, path: bytes) -> Version | None:
        if self._spellings.is_absent(path):
            return None
        found = read_version(self._root, path, self._objects.object_format)
        return found[0] if found else None

    def _status(self, path: bytes) -> os.stat_result | None:
        return None if self._spellings.is_absent(path) else status_of(self._root, path)

    def _is_folder(self, path: bytes) -> bool:
        status = self._status(path)
        return bool(status and stat.S_ISDIR(status.st_mode))

    def _at(self, path: bytes, operation: Callable[..., None]) -> None:
        folder, _, name = path.rpartition(b"/")
        with open_folder(self._root, folder) as descriptor:
            operation(name, dir_fd=descriptor)


def _draft_name(path: bytes) -> bytes:
    """The name of a path's draft. It is the same each time, so that a second run finds the first one's."""
    return b".inspan-%b.part" % hashlib.sha256(path).hexdigest()[:16].encode()


def _changes_kind(change: Change) -> bool:
    """Whether a file becomes a folder, or the reverse, so that the path is absent in between."""
    return bool(change.before and change.after and change.before.is_folder != change.after.is_folder)
