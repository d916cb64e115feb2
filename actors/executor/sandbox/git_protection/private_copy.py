"""A sandbox's private copy of a git directory, which is mounted over the real one.

Git writes a file by making another beside it, so a git directory that allows a commit also allows a new `config`.
Inside, only the folders in `SHARED` are the real ones (outside the workspace, only `lfs`). The rest is
copied: inwards everything, and outwards only what `rules` knows to be data. Each change is made under git's own lock,
and only if the other side has not changed the same thing, so the user can go on using git outside.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from inspan.actors.executor.git.command import Git
from inspan.actors.executor.git.config import parse_config
from inspan.actors.executor.sandbox.git_protection import rules
from inspan.actors.executor.sandbox.git_protection.folder import FileData, NoFollowFolder, Stamp
from inspan.actors.executor.sandbox.git_protection.index import IndexReader
from inspan.actors.executor.sandbox.git_protection.new_objects import NewObjects
from inspan.actors.executor.sandbox.git_protection.refs import (
    PACKED,
    TABLE_LIST,
    copy_reftable,
    is_ref_file,
    read_refs,
    update_ref,
)
from inspan.actors.executor.workspace import explain
from inspan.common.errors import InspanError

T = TypeVar("T")
SHARED = ("objects", "lfs", "modules")
BORROWED_OBJECTS = "borrowed-objects"  # where the objects of a repository outside the workspace are, read-only
_COPIED_FOLDERS = (
    r"(worktrees/[^/]+/)?(refs|logs|hooks|info|reftable|rebase-merge|rebase-apply|sequencer)(/.*)?|worktrees(/[^/]+)?"
)
_NOT_COPIED = r"\.lock$|^(worktrees/[^/]+/)?reftable/(?!tables\.list$)"  # tables go with their list
_WORTH_A_NOTE = r"hooks/.+|info/attributes|commondir|config\.worktree"
_TRACKING = r"branch\..+\.(remote|merge)"


class GitDirState(Struct):
    """What both sides held when they last agreed. It is saved, so that a sync can be finished after a crash."""

    real: str
    inode: int
    inside: dict[str, Stamp] = {}
    outside: dict[str, Stamp] = {}
    refs: dict[str, bytes] = {}
    config: bytes = b""


class PrivateGitDir:
    """The private copy of one git directory, and its two-way sync with the real one."""

    def __init__(
        self, state: GitDirState, folder: Path, top: Path, search_path: str, note: Callable[[str], None]
    ) -> None:
        self.state = state
        self.inside = NoFollowFolder(folder / "git")
        self._bases = NoFollowFolder(folder / "indexes")  # each index as it was when both sides last agreed
        self._new_objects = NewObjects(self.inside, search_path)
        self._top = top
        self._search_path = search_path
        self._note = note
        self.is_behind = False  # some change has yet to be copied

    @property
    def outside(self) -> NoFollowFolder:
        return NoFollowFolder(Path(self.state.real))

    @property
    def _is_outer(self) -> bool:
        """Whether the repository lies outside the workspace."""
        return not self.outside.path.is_relative_to(self._top)

    def create(self) -> list[tuple[Path, Path]]:
        """Makes the copy. Returns the mounts that put it in place, as pairs of source and destination."""
        real = self.outside
        object_info = self.inside.path.with_name("object-info")  # its `alternates` could lead git to other repositories
        for path in (self.inside.path, self._bases.path, object_info):
            path.mkdir(parents=True)
        self.inside.path.chmod(real.path.stat().st_mode & 0o777 | 0o700)
        self.inside.make_folder("refs")
        if packed := real.read(PACKED):
            self.inside.write(PACKED, packed)
            self.state.refs = read_refs(self.inside, ())
        self.sync()
        mounts = [(self.inside.path, real.path)]
        if real.has_folder("objects"):
            with suppress(OSError):  # the repository is not the user's to write
                for name in ("objects/info", *self._folders_to_make()):
                    real.make_folder(name)
        shared = ("lfs",) if self._is_outer else SHARED
        mounts += [(real.path / name, real.path / name) for name in shared if real.has_folder(name)]
        if self._is_outer:
            self.inside.write("objects/info/alternates", FileData(bytes(real.path / BORROWED_OBJECTS) + b"\n"))
        elif real.has_folder("objects/info"):
            if alternates := real.read("objects/info/alternates"):
                NoFollowFolder(object_info).write("alternates", alternates)
            mounts.append((object_info, real.path / "objects/info"))
        return mounts

    def sync(self) -> bool:
        """Copies each side's changes to the other. Returns whether there were any."""
        self.is_behind = False
        inside = _stamps(self.inside, self.state.inside)
        outside = _stamps(self.outside, self.state.outside)
        changed_inside = _differing(inside, self.state.inside)
        changed = changed_inside | _differing(outside, self.state.outside)
        if any(map(is_ref_file, changed)):
            self._sync_refs(inside, outside)
        worktrees = self._own_worktrees(changed_inside)
        removed = {name for name in changed if name not in (inside if name in changed_inside else outside)}
        files = sorted(name for name in changed if not is_ref_file(name))
        for name in sorted(files, key=lambda it: it not in removed):  # a removed file may be in a new folder's way
            with self._retrying_later(name):
                if name.endswith(TABLE_LIST):
                    self._sync_reftable(name, inside.get(name), outside.get(name), rules.is_state(name, worktrees))
                elif name not in changed_inside:
                    self._copy_in(name, inside.get(name))
                elif rules.is_state(name, worktrees):
                    self._copy_out(name, inside.get(name), outside.get(name))
                else:
                    self._keep_inside(name, inside.get(name), outside.get(name))
        return bool(changed)

    def _sync_refs(self, inside_files: dict[str, Stamp], outside_files: dict[str, Stamp]) -> None:
        inside = read_refs(self.inside, inside_files)
        outside = read_refs(self.outside, outside_files)
        self._copy_objects_out()
        base = self.state.refs
        changed = _differing(inside, base) | _differing(outside, base)
        for name in sorted(changed, key=lambda it: not (it in base and (it not in inside or it not in outside))):
            with self._retrying_later(name):  # removals came first, since `a/b` is in the way of `a`
                self._sync_ref(name, inside.get(name), outside.get(name))
        for known, files in ((self.state.inside, inside_files), (self.state.outside, outside_files)):
            for name in filter(is_ref_file, known.keys() | files.keys()) if not self.is_behind else ():
                _record(known, name, files.get(name))

    def _sync_ref(self, name: str, inside: bytes | None, outside: bytes | None) -> None:
        base = self.state.refs.get(name)
        winner = inside if outside == base else outside
        if inside != outside:
            if outside == base:
                done = update_ref(self.outside, name, outside, inside)
            else:
                done = update_ref(self.inside, name, inside, outside)
            if not done:
                raise BlockingIOError
            if inside and inside not in (base, winner):
                lost = os.fsdecode(inside).strip()
                self._note(f"{name} was moved outside the sandbox at the same time. Inside, it was {lost}.")
        _record(self.state.refs, name, winner)

    def _sync_reftable(self, name: str, inside: Stamp | None, outside: Stamp | None, may_leave: bool) -> None:
        """Syncs a reftable.

        In this format all refs are one whole, so if both sides have changed any, the outside's all stay.
        """
        if outside != self.state.outside.get(name):
            if inside != self.state.inside.get(name):
                self._note("Refs were changed outside the sandbox at the same time, which undid those changed inside.")
            inside = copy_reftable(self.outside, self.inside, name, inside)
        elif may_leave and (inside or name != TABLE_LIST):
            self._copy_objects_out()
            outside = copy_reftable(self.inside, self.outside, name, outside)
        self._agree(name, None, inside, outside)

    def _copy_objects_out(self) -> None:
        """Call it between reading what names objects and writing that outside."""
        if self._is_outer:
            self._new_objects.copy_to(self.outside)

    def _copy_in(self, name: str, inside: Stamp | None) -> None:
        outside = self.outside.stamp(name)
        file = self.outside.read(name)
        self._agree(name, file, _replace(self.inside, name, inside, file), outside)

    def _copy_out(self, name: str, inside: Stamp | None, outside: Stamp | None) -> None:
        file = self.inside.read(name)
        self._copy_objects_out()
        within = rules.split_worktree(name)[1]
        safe = file and self._without_commands(within, file)
        if safe != file:
            self._note(f"{self._shown(name)} could make git run or write something, so it was not copied out as it is.")
        if (file and not safe) or (not file and name == "HEAD"):
            self._keep_inside(name, inside, outside)
        elif outside == self.state.outside.get(name):
            self._agree(name, safe, inside, _replace(self.outside, name, outside, safe))
        elif within == "index" and safe and (theirs := self.outside.read(name)):
            merged = IndexReader(self.outside, self._search_path).merge(self._bases.content(_flat(name)), safe, theirs)
            outside = _replace(self.outside, name, outside, merged)
            self._agree(name, merged, _replace(self.inside, name, inside, merged), outside)
        else:
            self._copy_in(name, inside)

    def _without_commands(self, name: str, file: FileData) -> FileData | None:
        if file.is_link or (name == "index" and not IndexReader(self.outside, self._search_path).is_safe(file.content)):
            return None
        if name == "gitdir" and not self._is_in_workspace(file.content):
            return None
        content = rules.without_commands(name, file.content)
        return None if content is None else file._replace(content=content)

    def _keep_inside(self, name: str, inside: Stamp | None, outside: Stamp | None) -> None:
        """Leaves a changed file inside the sandbox, until the outside's version changes."""
        has_more = name == "config" and self._copy_tracking_out()
        if has_more or re.fullmatch(_WORTH_A_NOTE, name):
            self._note(f"The change to {self._shown(name)} holds only inside the sandbox, and ends with it.")
        if outside == self.state.outside.get(name):
            _record(self.state.inside, name, inside)
        else:
            self._copy_in(name, inside)

    def _copy_tracking_out(self) -> bool:
        """Copies out which of the user's remotes each branch tracks. Returns whether other settings changed too."""
        content = self.inside.content("config")
        try:
            old, new, real = (
                dict(parse_config(each, self._search_path))
                for each in (self.state.config, content, self.outside.content("config"))
            )
        except InspanError:
            return True
        changed = _differing(old, new)
        git = Git.of_user("/", {"PATH": self._search_path}).with_timeout()
        for key in sorted(key for key in changed if re.fullmatch(_TRACKING, key)):
            remote = new.get(key.rpartition(".")[0] + ".remote", ".")
            if remote == "." or f"remote.{remote}.url" in real:
                changed.remove(key)
                if new.get(key) != real.get(key):
                    change = ("--replace-all", key, new[key]) if key in new else ("--unset-all", key)
                    git.run("config", f"--file={self.state.real}/config", *change)
        self.state.config = content
        return bool(changed)

    def _agree(self, name: str, file: FileData | None, inside: Stamp | None, outside: Stamp | None) -> None:
        _record(self.state.inside, name, inside)
        _record(self.state.outside, name, outside)
        if name == "config":
            self.state.config = file.content if file else b""
        elif rules.split_worktree(name)[1] == "index":
            self._bases.write(_flat(name), file or FileData(b""))

    def _own_worktrees(self, names: set[str]) -> set[str]:
        """The worktrees that are in the workspace. The others look deleted from inside, so git would prune them."""
        own = set() if self._is_outer else {""}
        for worktree in {rules.split_worktree(name)[0] for name in names} - {""}:
            pointer = f"worktrees/{worktree}/gitdir"
            side = self.outside if self.outside.has_folder(f"worktrees/{worktree}") else self.inside
            if self._is_in_workspace(self.outside.content(pointer) or side.content(pointer)):
                own.add(worktree)
        return own

    def _is_in_workspace(self, pointer: bytes) -> bool:
        """Whether a `gitdir` file leads into the workspace.

        A relative path starts from the worktree's folder in the git directory.
        """
        path = os.path.normpath(self.outside.path / "worktrees/name" / os.fsdecode(pointer.strip()))
        return bool(pointer.strip()) and Path(path).is_relative_to(self._top)

    def _folders_to_make(self) -> list[str]:
        """Shared folders that git would otherwise make in the copy, where they would be lost with it."""
        uses_lfs = b"filter=lfs" in NoFollowFolder(self._top).content(".gitattributes")
        return ["modules", "lfs"] if uses_lfs else ["modules"]

    def _shown(self, name: str) -> str:
        return os.path.relpath(self.outside.path / name, self._top)

    @contextmanager
    def _retrying_later(self, name: str) -> Iterator[None]:
        try:
            yield
        except (FileExistsError, BlockingIOError):  # git is at work on that file
            self.is_behind = True
        except (OSError, InspanError) as error:
            self.is_behind = True
            cause = explain(error) if isinstance(error, OSError) else error
            self._note(f"{self._shown(name)} could not be copied into or out of the sandbox: {cause}")


def _stamps(git_dir: NoFollowFolder, known: dict[str, Stamp]) -> dict[str, Stamp]:
    stamps = git_dir.stamps(re.compile(_COPIED_FOLDERS).fullmatch)
    for name in known.keys() - stamps.keys():  # a listing can miss a file that is being replaced
        if not git_dir.has_folder(name):
            _record(stamps, name, git_dir.stamp(name))
    return {name: stamp for name, stamp in stamps.items() if not re.search(_NOT_COPIED, name)}


def _replace(git_dir: NoFollowFolder, name: str, expected: Stamp | None, file: FileData | None) -> Stamp | None:
    """Writes or removes a file, unless it has changed again. Returns its new stamp."""
    with git_dir.locked(name):
        if git_dir.stamp(name) != expected:
            raise BlockingIOError
        if file:
            git_dir.write(name, file)
            return git_dir.stamp(name)
        git_dir.remove(name)
    git_dir.remove_empty_parents(name, kept=())  # an empty `rebase-merge` is a rebase in progress
    return None


def _differing(one: Mapping[str, object], other: Mapping[str, object]) -> set[str]:
    return {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}


def _record(known: dict[str, T], name: str, value: T | None) -> None:
    if value is None:
        known.pop(name, None)
    else:
        known[name] = value


def _flat(name: str) -> str:
    return rules.split_worktree(name)[0] + ".index"
