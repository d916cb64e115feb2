"""Decides how each of a workspace's git directories and settings folders is protected from a sandbox.

What exists when the sandbox starts is the user's, and is protected by mounts: a private copy over each git directory,
and read-only mounts over `.git` files, `.inspan` folders, and hooks and configuration in the working tree. What appears
while a command runs is the sandbox's, and is cleaned. What appears while none runs is the user's again, and takes
a new sandbox. So is what appears while all processes inside are asleep; it stays until one of them changes it.

Its state is in a folder in the agent directory, so that another executor can finish the work after a crash. It blocks.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, convert, to_builtins

from inspan.actors.executor.git.layout import git_directory, points_back
from inspan.actors.executor.resources.project_files import project_root
from inspan.actors.executor.sandbox.git_protection.cleaning import GitCleaner
from inspan.actors.executor.sandbox.git_protection.folder import FileData, NoFollowFolder, Stamp, stamp_of
from inspan.actors.executor.sandbox.git_protection.placeholder import Placeholder
from inspan.actors.executor.sandbox.git_protection.private_copy import BORROWED_OBJECTS, GitDirState, PrivateGitDir
from inspan.actors.executor.sandbox.git_protection.tree_scan import GitPaths, TreeScan
from inspan.actors.executor.sandbox.git_protection.user_config import UserConfig
from inspan.actors.executor.workspace import explain
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.file_lock import lock, wait_for_lock
from inspan.common.system import boot_id

_MAX_REPOSITORIES = 400  # bubblewrap takes 9,000 arguments


class Mounts(Struct):
    """The mounts with which a sandbox must start, to protect its workspace."""

    git_settings: Path  # for ~/.config/git
    journals: Path  # of files that are overwritten in place
    writable: list[tuple[Path, Path]] = []  # source and destination
    read_only: list[Path] = []
    borrowed: list[tuple[Path, Path]] = []  # read-only, and at another path


class _State(Struct):
    top: Path
    search_path: str
    started_ns: int
    boot_id: str
    roots: list[Path]  # to scan
    copies: list[GitDirState] = []
    hooks_and_includes: list[Path] = []
    absent: set[Path] = set()  # those of them that did not exist
    users_inodes: set[int] = set()  # of what is mounted read-only
    users_pointers: set[Path] = set()  # where the user's `.git` files lead
    users_files: dict[str, Stamp] = {}  # unsafe, and written by the user while the sandbox was running
    unmounted: set[Path] = set()  # the hooks and includes in the working tree that those name


class GitGuard:
    """The protection of git's and inspan's files in one sandbox's workspace."""

    def __init__(self, agent_dir: AgentDir, folder: Path, state: _State, held: int | None) -> None:
        self.notes: dict[str, None] = {}  # for the model, in order
        self.is_active = False  # a command may be running
        self._folder = folder
        self._state = state
        self._descriptors = [] if held is None else [held]
        self._scan = TreeScan(state.roots, agent_dir.path, state.started_ns)
        self._cleaner = GitCleaner(state.top, state.search_path)
        self._placeholder = Placeholder(state.top, folder.with_name(f"placeholder-{_key(state.top)}"))
        self._journals = folder.with_name(f"overwrites-{_key(state.top)}")
        # After a power cut, files of a copy may be empty, which would read as deleted branches.
        is_intact = state.boot_id == boot_id()
        self._copies = [self._copy(number) for number in range(len(state.copies))] if is_intact else []
        self._made_inside: set[Path] = set()
        self._variables: dict[str, str] = {}
        self.has_slept: Callable[[], bool] = lambda: False  # nothing inside has run since the last `check` began

    @classmethod
    def create(cls, agent_dir: AgentDir, top: Path, search_path: str) -> "GitGuard":
        folder = sandboxes_folder(agent_dir) / f"{_key(top)}-{os.urandom(6).hex()}"
        folder.parent.mkdir(0o700, exist_ok=True)
        held = wait_for_lock(folder.with_suffix(".lock"))
        folder.mkdir(0o700)
        return cls(agent_dir, folder, _State(top, search_path, time.time_ns(), boot_id(), [top]), held)

    def protect(self, variables: dict[str, str]) -> Mounts:
        """Finds what is the user's. Returns the mounts that the sandbox must start with."""
        state = self._state
        self._variables = variables
        self._scan.watch()
        checkout = project_root(state.top, variables.get("HOME", ""))
        config = UserConfig(checkout, variables)
        mounts = Mounts(self._folder / "git-settings", self._journals)
        self._journals.mkdir(0o700, exist_ok=True)
        config.write_for_sandbox(mounts.git_settings)
        self._placeholder.install()
        found = self._scan.run()
        git_dirs = [path for path in found.git_dirs if not _is_linked_worktree(path, found)]
        if common_dir := _outer_common_dir(state.top):
            git_dirs.append(common_dir)
            state.roots.append(common_dir / "lfs")
            if NoFollowFolder(common_dir).has_folder("objects"):
                mounts.borrowed.append((common_dir / "objects", common_dir / BORROWED_OBJECTS))
        if len(git_dirs) > _MAX_REPOSITORIES:
            raise InspanError(
                f"{state.top} holds over {_MAX_REPOSITORIES} git repositories; sandbox a folder within it."
            )
        for path in sorted(git_dirs):
            self._descriptors.append(os.open(path, os.O_PATH | os.O_NOFOLLOW))  # keeps its inode from being reused
            inode = os.fstat(self._descriptors[-1]).st_ino
            state.copies.append(GitDirState(str(path), inode))
            self._copies.append(self._copy(len(self._copies)))
            mounts.writable += self._copies[-1].create()
        linked = [link for path in git_dirs for link in _linked_hooks_and_config(path)]
        named = [Path(os.path.realpath(link)) for link in linked] + config.hooks_and_includes()
        for nested in {path.parent for path in (*git_dirs, *found.git_pointers) if path.name == ".git"} - {state.top}:
            named += UserConfig(nested, variables).hooks_and_includes()
        state.hooks_and_includes = [path for path in named if self._is_in_working_tree(path, git_dirs)]
        for path in (*found.settings_folders, *state.hooks_and_includes, *found.git_pointers):
            if (protected := _inode(path)) is not None:
                state.users_inodes.add(protected)
                real = Path(os.path.realpath(path))
                mounts.read_only += [real] if self._is_in_working_tree(real, git_dirs) else []
        state.absent = {path for path in state.hooks_and_includes if _inode(path) is None}
        state.users_pointers = set(map(_target, found.git_pointers))
        self._save()
        return mounts

    def needs_new_mounts(self) -> bool:
        """Whether the user has added something to protect since the last command ended."""
        if self.is_active:
            return False
        self._placeholder.install()
        found = self._scan.run()
        return (
            bool(self._new_protected_paths(found))
            or any(self._is_users(path, found) for path in self._uncovered(found))
            or not self._state.users_pointers.issuperset(self._outward_pointers(found).values())
        )

    def begin(self) -> None:
        """Notes that a call which may write is starting, and syncs the git directories."""
        if not self.is_active:
            (self._folder / "active").touch()
            self.is_active = True
        self.sync()

    def check(self, *, is_idle: bool) -> None:
        """Disables what calls have left that could run outside. `is_idle` says that no process is left inside."""
        found = self._scan.run()
        self._made_inside = set(self._uncovered(found))
        self._clean(found, self._made_inside)
        self.sync()  # last, since a new index may name a repository that was not clean
        if is_idle:
            self.is_active = False
            (self._folder / "active").unlink(missing_ok=True)
            self._placeholder.stash()

    def wait_for_changes(self, seconds: float) -> bool:
        """Waits until a file in the workspace has changed, and says whether one has. It alone needs no lock."""
        return self._scan.wait_for_changes(seconds)

    def check_changes(self) -> None:
        """The quick form of `check`, for only the paths that have just changed."""
        found, changed = self._scan.run_on_changes()
        if self.is_active:
            made_inside = set(self._uncovered(found))
            touched = {folder for path in changed for folder in (path.parent, path.parent.parent)}
            self._clean(found, made_inside - (self._made_inside - touched))
            self._made_inside |= made_inside

    def sync(self) -> None:
        changed = False
        for copy in self._copies:
            if _inode(Path(copy.state.real)) == copy.state.inode:  # or else the user has removed it
                try:
                    changed |= copy.sync()
                except (OSError, InspanError) as error:
                    cause = explain(error) if isinstance(error, OSError) else error
                    self._note(f"Changes to {copy.state.real} cannot be copied: {cause}")
        if changed:
            self._save()

    @property
    def is_behind(self) -> bool:
        return any(copy.is_behind for copy in self._copies)

    def rest(self) -> None:
        """Stashes the placeholder, unless a call that may write has begun."""
        if not self.is_active:
            self._placeholder.stash()

    def finish(self) -> None:
        """Makes a last check and removes the guard's state, once nothing is left running inside."""
        try:
            if self.is_active:
                self.check(is_idle=True)
            elif self.is_behind:
                self.sync()
            self._placeholder.stash()
            if self.is_behind:  # a lock of the user's is in the way, so `recover` must try again
                return
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder.with_suffix(".lock").unlink(missing_ok=True)
            if not any(self._folder.parent.glob(f"{_key(self._state.top)}-*.lock")):
                self._placeholder.remove()
                with suppress(OSError):  # a journal is left, for the next sandbox
                    self._journals.rmdir()
        finally:
            self._scan.close()
            while self._descriptors:
                os.close(self._descriptors.pop())

    def _clean(self, found: GitPaths, git_dirs: Iterable[Path]) -> None:
        """Disables what is unsafe in these git directories and in the working tree, unless it is the user's."""
        for path in git_dirs:
            try:
                disabled = self._cleaner.clean(path, found.git_dirs, self._is_users_file)
                self._note_disabled([path / name for name in disabled])
            except (FileNotFoundError, NotADirectoryError):  # it has been moved; the next scan finds it
                continue
            except OSError:
                self._disable(path / "HEAD")  # without which it is no repository
        outward = [path for path, to in self._outward_pointers(found).items() if to not in self._state.users_pointers]
        # A file that was replaced may be the user's `git pull`.
        new = [path for path in self._new_protected_paths(found) if path in self._state.absent or os.path.isdir(path)]
        for path in (*outward, *new, *self._state.unmounted):
            if not all(map(self._is_users_file, _with_contents(path))):
                self._disable(path)

    def _is_users_file(self, path: Path) -> bool:
        """Whether the file is as the user left it, which is certain only if it changed while the sandbox slept."""
        state = self._state
        try:
            stamp = stamp_of(path.lstat())
        except OSError:
            return False
        if state.users_files.get(str(path)) == stamp:
            return True
        if not self.has_slept():
            return False
        state.users_files[str(path)] = stamp
        named = [Path(os.path.realpath(path))] if path.is_symlink() and path.name != ".git" else []
        if path.name == "config" and path.parent.name == ".git":
            named += UserConfig(path.parent.parent, self._variables).hooks_and_includes()
        state.unmounted.update(each for each in named if self._is_in_working_tree(each, []))
        self._save()
        return True

    def _uncovered(self, found: GitPaths) -> list[Path]:
        """The git directories with no copy over them. One with a copy is followed if its parent was renamed."""
        by_inode = {inode: path for path, inode in found.git_dirs.items()}
        for copy in self._state.copies:
            if found.git_dirs.get(Path(copy.real)) != copy.inode and Path(copy.real).is_relative_to(self._state.top):
                copy.real = str(by_inode.get(copy.inode, copy.real))
        covered = {Path(copy.real) for copy in self._state.copies if found.git_dirs.get(Path(copy.real)) == copy.inode}
        return [
            path
            for path in found.git_dirs.keys() - covered
            if not (path.parent.name == "worktrees" and path.parent.parent in covered)
        ]

    def _is_users(self, git_dir: Path, found: GitPaths) -> bool:
        """While no command runs: whether the user has made it, or has added to one that was left clean."""
        return git_dir not in self._made_inside or any(self._cleaner.fixes(git_dir, found.git_dirs))

    def _new_protected_paths(self, found: GitPaths) -> list[Path]:
        paths = (*found.settings_folders, *self._state.hooks_and_includes)
        return [path for path in paths if _inode(path) not in (None, *self._state.users_inodes)]

    def _outward_pointers(self, found: GitPaths) -> dict[Path, Path]:
        targets = {path: _target(path) for path in found.git_pointers}
        return {path: target for path, target in targets.items() if not target.is_relative_to(self._state.top)}

    def _is_in_working_tree(self, path: Path, git_dirs: list[Path]) -> bool:
        return self._state.top in path.parents and not any(map(path.is_relative_to, git_dirs))

    def _copy(self, number: int) -> PrivateGitDir:
        state = self._state
        return PrivateGitDir(state.copies[number], self._folder / str(number), state.top, state.search_path, self._note)

    def _disable(self, path: Path) -> None:
        parent = NoFollowFolder(Path(os.path.realpath(path.parent)))
        try:
            if any(map(parent.path.is_relative_to, self._state.roots)):
                parent.restore_access(".")
                parent.disable(path.name)
                self._note_disabled([path])
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self._note(f"{path} may run something outside the sandbox, and could not be disabled: {explain(error)}")

    def _note_disabled(self, paths: list[Path]) -> None:
        if paths:
            names = ", ".join(os.path.relpath(path, self._state.top) for path in paths[:10])
            self._note(f"What could run outside the sandbox was taken out of {names}. The originals end in .disabled.")

    def _note(self, text: str) -> None:
        self.notes[text] = None

    def _save(self) -> None:
        text = json.dumps(to_builtins(self._state, enc_hook=str))  # msgspec would refuse a path that is not UTF-8
        NoFollowFolder(self._folder).write("state", FileData(text.encode()))


def sandboxes_folder(agent_dir: AgentDir) -> Path:
    return agent_dir.path / "sandboxes"


def recover(agent_dir: AgentDir, top: Path | None = None) -> None:
    """Finishes the guards of sandboxes whose executor died: those in the folder `top`, or else all."""
    for path in sandboxes_folder(agent_dir).glob(f"{_key(top) if top else ''}*.lock"):
        if (held := lock(path)) is None:
            continue
        folder = path.with_suffix("")
        try:
            state = convert(json.loads((folder / "state").read_bytes()), _State, dec_hook=lambda _, path: Path(path))
        except (FileNotFoundError, ValueError):  # it never started, or the power failed
            shutil.rmtree(folder, ignore_errors=True)
            path.unlink(missing_ok=True)
            os.close(held)
            continue
        guard = GitGuard(agent_dir, folder, state, held)
        guard.is_active = (folder / "active").exists()
        if not guard.is_active:  # a lock of the user's may have held a change back
            guard.sync()
        guard.finish()


def _key(top: Path) -> str:
    return hashlib.sha256(os.fsencode(top)).hexdigest()[:16]


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _with_contents(path: Path) -> list[Path]:
    """A file, or a folder and all that is in it. Nothing if there is no such path."""
    if path.is_symlink() or not path.is_dir():
        return [path] if os.path.lexists(path) else []
    return [path, *(Path(folder, name) for folder, folders, files in os.walk(path) for name in (*folders, *files))]


def _target(pointer: Path) -> Path:
    return Path(os.path.realpath(git_directory(pointer.parent)))


def _is_linked_worktree(git_dir: Path, found: GitPaths) -> bool:
    return git_dir.parent.name == "worktrees" and git_dir.parent.parent in found.git_dirs


def _outer_common_dir(top: Path) -> Path | None:
    """If `top` is a linked worktree, the repository's git directory. That must point back, as `.git` can name any."""
    git_dir = _target(top / ".git")
    if git_dir.is_relative_to(top) or git_dir.parent.name != "worktrees":
        return None
    return git_dir.parent.parent if points_back(git_dir, top) else None


def _linked_hooks_and_config(git_dir: Path) -> list[Path]:
    hooks = git_dir / "hooks"
    return [path for path in (git_dir / "config", hooks, *hooks.glob("*")) if path.is_symlink()]
