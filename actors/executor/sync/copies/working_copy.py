"""One session's copy of a checkout: made from a checkpoint, and read back into the next one.

work/     the files, with a repository that the model may use as it likes
git/      our own objects. Nothing in `work` can configure it
session   whose copy it is
state     the rest of what is known about it
"""

import os
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

from inspan.actors.executor.fs.no_follow import parents
from inspan.actors.executor.git.command import Git, create_directory, joined
from inspan.actors.executor.git.config import format_config
from inspan.actors.executor.git.index import checked_path
from inspan.actors.executor.rewind.seeding import seed_history
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.scanner import Scanner
from inspan.actors.executor.snapshots.versions import Tree
from inspan.actors.executor.snapshots.walk import TooLarge
from inspan.actors.executor.sync import checkpoints, extra_files, trees
from inspan.actors.executor.sync.copies.environment import WorktreeEnvironment
from inspan.actors.executor.sync.copies.git_refs import ModelRefs, read_model_refs, restore_model_refs
from inspan.actors.executor.sync.copies.ignored_files import IgnoredFiles
from inspan.actors.executor.sync.copies.state import STATE_FILE, CopyState, save_state
from inspan.actors.executor.sync.packs import PackFiles
from inspan.actors.executor.sync.stores import set_alternates
from inspan.bus.messages.workspace_sync import CreateCopy, ExportedChanges, ExportedOrigin
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import Checkpoint, SyncedCopy
from inspan.common.atomic_write import is_temporary
from inspan.common.errors import InspanError

_NO_CONVERSIONS = "* -text -eol -filter -ident -working-tree-encoding\n"
_WORKERS = max(1, min(8, (os.cpu_count() or 1) // 2))
_CHECKING_OUT = ("-c", "core.protectNTFS=false", "-c", f"checkout.workers={_WORKERS}", "read-tree", "--reset", "-u")
_SEEDED_FILES = 500  # fewer are copied for rewind in no time


class Inheritance(NamedTuple):
    """The model's ignored files that only the copy before this one has, such as the packages that it installed."""

    work: Path
    paths: tuple[bytes, ...]


class WorkingCopy:
    """The files and git directories of one synced copy."""

    def __init__(self, folder: Path, state: CopyState, caller: Caller, agent_dir: Path) -> None:
        """`caller` is whose commands run here. For a new copy, call `create_repository` next."""
        self.folder = folder
        self.work = folder / "work"
        self.environment: WorktreeEnvironment | None = None
        self._state = state
        self._root = os.fsencode(self.work)
        self._caller = replace(caller, umask=state.umask)
        self._agent_dir = agent_dir
        self._store = ObjectStore(folder / "git", caller.variables, trees.object_format(state.place.base.commit))
        self._models_git = self._git_on(self.work / ".git")
        self._scanner = Scanner(str(self.work), self._store, caller.variables)
        self._ignored = IgnoredFiles(self._root, self._store, state.umask, state.ignored)

    @property
    def is_set_up(self) -> bool:
        return self._state.is_set_up

    def create_repository(self, request: CreateCopy, history: Path, packs: PackFiles) -> None:
        """Gives the copy its git history, settings and refs, which is quick. `fill` then writes the files.

        `history` is the object directory that has the checkout's commits.
        """
        shallow = request.exported_origin.shallow
        directory = self.work / ".git"
        self.folder.mkdir(0o700)
        (self.folder / "session").write_text(request.session)
        create_directory(directory, self._store.object_format)
        set_alternates(directory, [history], shallow)
        self._store.create()
        set_alternates(self._store.directory, [history, directory / "objects"], shallow)
        latest = request.copy.latest
        # Ours first: it would skip what it can borrow from the model's, who may prune that.
        packs.open(request.exported_origin.changes, self._store.git, self._models_git)
        manifest = checkpoints.read_manifest(self._store.git, latest.commit)
        self._state.origin_notes = checkpoints.read_manifest(self._store.git, request.copy.base.commit).notes
        self._configure(request.exported_origin.settings)
        restore_model_refs(self._models_git, request.name, ModelRefs(latest.head, manifest.branch, manifest.refs))

    def fill(self, request: CreateCopy, packs: PackFiles, inherited: Inheritance | None) -> None:
        """Writes the files, so that they are as on the user's disk and `git status` shows the same."""
        latest = request.copy.latest
        manifest = checkpoints.read_manifest(self._store.git, latest.commit)
        files = checkpoints.read_files(self._store, latest.commit, manifest, self._caller.umask)
        self._state.initial_files = frozenset(path for path, version in files.items() if version.blob)
        self._state.initial_folders = frozenset(files.keys() - self._state.initial_files)
        (self._store.directory / "info/attributes").write_text(_NO_CONVERSIONS)
        self._git_on(self._store.directory).run(*_CHECKING_OUT, latest.commit)
        for path in (*manifest.empty_folders, os.fsencode(request.copy.subfolder)):
            self._make_folders(path, files)
        relinked = self._redirect_links_into_copy(files)
        if latest.head:
            # With the times in our index, the model's first `git status` need not read every file.
            (self._store.directory / "index").replace(self.work / ".git/index")
            self._models_git.run("read-tree", "--reset", latest.head)
            self._hide([*request.exported_origin.hidden, *relinked])
        if manifest.ignored:
            self._ignored.restore(manifest.ignored)
        if inherited:
            self._state.not_kept = set(extra_files.with_room(self._root, inherited.paths))
            extra_files.move(bytes(inherited.work), self._root, sorted(self._state.not_kept))
        self._add_extra_files(request.exported_origin, packs)
        for path, _ in sorted(manifest.permissions, reverse=True):
            if path in files and not files[path].is_link:
                self._path(path).chmod(files[path].mode & 0o777)
        self._note_supplied_files(just_written=_unambiguous(files))
        if request.has_rewind and len(files) >= _SEEDED_FILES:
            root = os.path.realpath(self.work)
            seed_history(
                self._agent_dir, root, self._caller.variables, request.session, self._scanner.index, self._store
            )
        self._save_state()

    def mark_set_up(self) -> None:
        self._note_supplied_files()
        self._state.is_set_up = True
        self._save_state()

    def remove_unfinished_writes(self) -> None:
        """Removes the temporary files of a killed executor, which would pass for the model's work."""
        self._scan()
        for path in self._scanner.tree().keys() - self._state.initial_files:
            if is_temporary(path):
                self._path(path).unlink()

    def set_aside(self) -> Inheritance:
        """Frees the copy's folder for its successor."""
        (self.folder / STATE_FILE).unlink(missing_ok=True)
        moved = self.folder.rename(self.folder.with_suffix(".old"))
        return Inheritance(moved / "work", tuple(sorted(self._state.not_kept)))

    def prepare_for(self, caller: Caller, *, sandboxed: bool) -> None:
        """Prepares a worktree's environment before a run. A sandbox needs none: it cannot see the main checkout."""
        if not sandboxed:
            place = self._state.place
            self.environment = self.environment or WorktreeEnvironment(
                Path(place.origin), self.work, self.folder / "environment", self._agent_dir, self._state.environment
            )
            self.environment.prepare(caller.variables, place.subfolder)
            self._save_state()

    def export_changes(self, place: SyncedCopy, packs: PackFiles) -> ExportedChanges:
        """A new checkpoint, if anything differs from `place.latest`."""
        git = self._store.git
        previous = checkpoints.read_manifest(git, place.latest.commit)
        self._scan()
        files = checkpoints.without_if_empty(checkpoints.scanned_files(self._scanner), self._state.supplied_folders)
        files = self._with_links_to_origin(files)
        if unsaved := checkpoints.unsaved_paths(self._scanner):  # they keep the version that they had
            old = checkpoints.read_files(self._store, place.latest.commit, previous, self._caller.umask)
            files |= {path: each for path, each in old.items() if path in unsaved or trees.is_within(path, unsaved)}
        ignored, not_kept = self._ignored.save(self._scanner.index, self._overlays())
        if (ignored, not_kept) != (previous.ignored, self._state.not_kept):
            self._state.not_kept = not_kept
            self._save_state()
        notes = [*self._state.origin_notes, *self._describe_unsynced(unsaved, self._state.not_kept)]
        refs = ModelRefs(place.latest.head, previous.branch, previous.refs)
        found = read_model_refs(self._models_git, self._state.name, place.base.head)
        if found and (found == refs or self._is_whole(found, place)):
            refs = found
        else:
            notes.append("The copy's git repository is damaged, so its files came back but not its latest commits.")
        manifest = checkpoints.with_modes(previous, files, self._caller.umask)
        manifest = replace(manifest, branch=refs.branch, refs=refs.others, ignored=ignored, notes=tuple(notes))
        tree = self._store.write_tree(files)
        has_same_refs_and_modes = manifest == previous and refs.head == place.latest.head
        if has_same_refs_and_modes and tree == git.resolve(f"{place.latest.commit}^{{tree}}"):
            return ExportedChanges(place.latest)
        manifest = replace(manifest, earlier=previous.following(place.latest.commit))
        named = [place.base.commit, refs.head, *refs.others.values(), *manifest.ignored_commits]
        commit = checkpoints.write_commit(git, tree, manifest, named, "The files as they came back")
        # Git leaves out the files of a commit that the other side has only if it is a parent, or its tree is named.
        sent = [f"{each}^{{tree}}" for each in (place.latest.commit, *previous.ignored_commits)]
        pack = packs.pack(git, [commit], [place.latest.commit, place.base.commit, *sent])
        return ExportedChanges(Checkpoint(commit, refs.head), pack)

    def _save_state(self) -> None:
        save_state(self.folder, self._state)

    def _scan(self, just_written: Tree | None = None) -> None:
        try:
            self._scanner.refresh(checkpoints.LIMITS, also=self._state.initial_files, just_written=just_written)
        except TooLarge as error:
            raise InspanError(f"The workspace's changes are too large to send back: {error}.") from error

    def _note_supplied_files(self, just_written: Tree | None = None) -> None:
        self._scan(just_written)
        self._ignored.leave_out(self._scanner.index, self._state.not_kept)
        holders = {folder for path in self._scanner.skipped() for folder in parents(path)}
        self._state.supplied_folders = holders - self._state.initial_folders

    def _add_extra_files(self, exported: ExportedOrigin, packs: PackFiles) -> None:
        """Brings the user's ignored files that `worktree.copy` names, except where the model has its own."""
        paths = extra_files.with_room(self._root, [checked_path(path) for path in exported.extra_files])
        if exported.extra_archive:
            with packs.received(exported.extra_archive) as archive, TemporaryDirectory(dir=self.folder) as unpacked:
                extra_files.unpack(archive, Path(unpacked))
                extra_files.move(os.fsencode(unpacked), self._root, paths)
        else:
            extra_files.copy(os.fsencode(self._state.place.origin), self._root, paths)
        (self.work / ".git/info/exclude").write_bytes(extra_files.as_ignore_rules(exported.extra_files))
        for path in extra_files.links_among(self._root, paths):
            leads_to = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(bytes(self._path(path)))))
            if leads_to.startswith(b"../"):  # out of the checkout, as to a shared `.env`
                self._relink(path, Path(self._state.place.origin, os.fsdecode(leads_to)))
            else:
                self._redirect_link(path)

    def _git_on(self, directory: Path) -> Git:
        git = Git.private(directory, str(self.work), self._caller.variables)
        return replace(git, umask=self._caller.umask)

    def _path(self, path: bytes) -> Path:
        return self.work / os.fsdecode(path)

    def _make_folders(self, path: bytes, files: Tree) -> None:
        for folder in reversed([path, *parents(path)]):
            if folder in files and not files[folder].is_folder:
                return
            if not self._path(folder).exists():
                self._path(folder).mkdir()
                self._path(folder).chmod(0o777 & ~self._caller.umask)

    def _configure(self, settings: dict[str, str]) -> None:
        settings = {"user.name": "inspan", "user.email": "inspan@localhost", **settings}
        with (self.work / ".git/config").open("ab") as config:
            config.write(format_config(settings.items()))

    def _hide(self, paths: list[bytes]) -> None:
        """Keeps git from showing, committing or resetting them."""
        tracked = set(self._models_git.run("ls-files", "-z").split(b"\0")) if paths else set()
        if hidden := [path for path in paths if path in tracked]:
            self._models_git.run("update-index", "--skip-worktree", "-z", "--stdin", feed=joined(hidden))

    def _redirect_links_into_copy(self, files: Tree) -> list[bytes]:
        """Points links with an absolute path into the main checkout at the copy instead. Returns their paths."""
        relinked = []
        for path, version in files.items():
            if version.is_link and (moved := self._redirect_link(path)):
                self._state.links[self._store.put(bytes(moved))] = version.blob
                relinked.append(path)
        return relinked

    def _redirect_link(self, path: bytes) -> Path | None:
        """Does that for one link. Returns its new target, if it has one."""
        target = self._path(path).readlink()
        spellings = (target, *target.parents) if target.is_absolute() else ()
        top = next((each for each in spellings if os.path.realpath(each) == self._state.place.origin), None)
        return top and self._relink(path, self.work / target.relative_to(top))

    def _relink(self, path: bytes, target: Path) -> Path:
        self._path(path).unlink()
        self._path(path).symlink_to(target)
        return target

    def _with_links_to_origin(self, files: Tree) -> Tree:
        """The files, with each link into the copy pointed at the origin, as the copy's path means nothing there."""
        links = {path: version for path, version in files.items() if version.is_link}
        for blob, target in self._store.get({each.blob for each in links.values()} - self._state.links.keys()).items():
            within = Path(os.fsdecode(target))
            self._state.links[blob] = blob
            if within.is_relative_to(self.work):
                moved = Path(self._state.place.origin, within.relative_to(self.work))
                self._state.links[blob] = self._store.put(bytes(moved))
        blobs = self._state.links
        return files | {path: replace(each, blob=blobs.get(each.blob, each.blob)) for path, each in links.items()}

    def _overlays(self) -> set[bytes]:
        """The virtual environments that were made here for the worktree, and not by the model."""
        overlays = map(Path, self._state.environment.overlays)
        return {bytes(each.relative_to(self.work)) for each in overlays if each.is_relative_to(self.work)}

    def _describe_unsynced(self, unsaved: set[bytes], ignored: set[bytes]) -> list[str]:
        notes = [f"Not sent back, {checkpoints.describe_unsaved(unsaved)}"] if unsaved else []
        if ignored:
            notes.append(
                f"Not sent back, being ignored by git, and packages, too large or unreadable: {trees.listed(ignored)}. "
                f"They are in {self.work} for now."
            )
        if nested := [top for top in self._scanner.index.checkouts if top]:
            notes.append(
                f"These are git repositories, whose files came back but not their commits: {trees.listed(nested)}."
            )
        if (self.work / ".git/worktrees").is_dir():
            notes.append("The session made further git worktrees. Of those outside the copy, only commits came back.")
        return notes

    def _is_whole(self, refs: ModelRefs, place: SyncedCopy) -> bool:
        """Whether we can read all that the refs reach. The model may have fetched shallowly, or deleted objects."""
        wanted = "".join(
            f"{commit}\n" for commit in (refs.head, *refs.others.values(), f"^{place.base.commit}") if commit
        )
        return not self._store.git.attempt(
            "rev-list", "--quiet", "--objects", "--missing=allow-any", "--stdin", feed=wanted.encode()
        )[0]


def _unambiguous(files: Tree) -> Tree:
    """The files whose names no disk could take for another's, by ignoring case or Unicode normalisation."""
    spellings = Counter(path.lower() for path in files)
    return {path: version for path, version in files.items() if path.isascii() and spellings[path.lower()] == 1}
