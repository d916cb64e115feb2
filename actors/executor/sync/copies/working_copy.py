"""One session's copy of a checkout: made from a checkpoint, and read back into the next one.

work/     the files, with a repository that the model may use as it likes
git/      our own objects. Nothing in `work` can configure it
session   whose copy it is
"""

import os
from pathlib import Path

from msgspec.structs import replace

from inspan.actors.executor.fs.no_follow import parents
from inspan.actors.executor.git.command import Git, create_directory, joined
from inspan.actors.executor.git.config import format_config
from inspan.actors.executor.snapshots.scanner import Scanner
from inspan.actors.executor.snapshots.versions import Tree
from inspan.actors.executor.snapshots.walk import TooLarge
from inspan.actors.executor.sync import checkpoints, trees
from inspan.actors.executor.sync.copies.environment import WorktreeEnvironment
from inspan.actors.executor.sync.copies.git_refs import ModelRefs, read_model_refs, restore_model_refs
from inspan.actors.executor.sync.copies.ignored_files import IgnoredFiles
from inspan.actors.executor.sync.packs import PackFiles
from inspan.actors.executor.sync.stores import create_store, set_alternates
from inspan.bus.messages.workspace_sync import CreateCopy, ExportedChanges
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import Checkpoint, SyncedCopy
from inspan.common.errors import InspanError

_NO_CONVERSIONS = "* -text -eol -filter -ident -working-tree-encoding\n"


class WorkingCopy:
    """The files and git directories of one synced copy."""

    def __init__(self, folder: Path, request: CreateCopy, history: Path, caller: Caller, agent_dir: Path) -> None:
        """`history` is the object directory that has the checkout's commits. `caller` is whose commands run here."""
        self.folder = folder
        self.work = folder / "work"
        self.environment: WorktreeEnvironment | None = None
        self._request = request
        self._caller = caller
        self._agent_dir = agent_dir
        self._links: dict[str, str] = {}  # the blobs of links that were led into the copy, with the ones they had
        self._initial_files: frozenset[bytes] = frozenset()
        self._origin_notes: tuple[str, ...] = ()
        shallow = request.exported_origin.shallow
        object_format = trees.object_format(request.copy.base.commit)
        directory = self.work / ".git"
        folder.mkdir(0o700)
        (folder / "session").write_text(request.session)
        create_directory(directory, object_format)
        set_alternates(directory, [history], shallow)
        self._store = create_store(
            folder / "git", caller.variables, object_format, [history, directory / "objects"], shallow
        )
        self._models_git = self._git_on(directory)
        self._scanner = Scanner(str(self.work), self._store, caller.variables)
        self._ignored = IgnoredFiles(os.fsencode(self.work), self._store, caller.umask)

    def check_out(self, packs: PackFiles) -> None:
        """Fills the copy, so that its files are as on the user's disk and `git status` shows the same."""
        request = self._request
        latest = request.copy.latest
        # Ours first: it would skip what it can borrow from the model's, who may prune that.
        packs.open(request.exported_origin.changes, self._store.git, self._models_git)
        manifest = checkpoints.read_manifest(self._store.git, latest.commit)
        self._origin_notes = checkpoints.read_manifest(self._store.git, request.copy.base.commit).notes
        files = checkpoints.read_files(self._store, latest.commit, manifest, self._caller.umask)
        self._initial_files = frozenset(path for path, version in files.items() if version.blob)
        (self._store.directory / "info/attributes").write_text(_NO_CONVERSIONS)
        self._git_on(self._store.directory).run(
            "-c", "core.protectNTFS=false", "read-tree", "--reset", "-u", latest.commit
        )
        for path in (*manifest.empty_folders, os.fsencode(request.copy.subfolder)):
            self._make_folders(path, files)
        relinked = self._redirect_links_into_copy(files)
        self._configure(request.exported_origin.settings)
        restore_model_refs(self._models_git, request.name, ModelRefs(latest.head, manifest.branch, manifest.refs))
        if latest.head:
            self._models_git.run("read-tree", latest.head)
            self._hide([*request.exported_origin.hidden, *relinked])
        if manifest.ignored:
            self._ignored.restore(manifest.ignored)
        for path, _ in sorted(manifest.permissions, reverse=True):
            if path in files and not files[path].is_link:
                self._path(path).chmod(files[path].mode & 0o777)

    def prepare_for(self, caller: Caller, *, sandboxed: bool) -> None:
        """Prepares a worktree's environment before a run. A sandbox needs none: it cannot see the main checkout."""
        if not sandboxed:
            place = self._request.copy
            self.environment = self.environment or WorktreeEnvironment(
                Path(place.origin), self.work, self.folder / "environment", self._agent_dir
            )
            self.environment.prepare(caller.variables, place.subfolder)

    def export_changes(self, place: SyncedCopy, packs: PackFiles) -> ExportedChanges:
        """A new checkpoint, if anything differs from `place.latest`."""
        git = self._store.git
        previous = checkpoints.read_manifest(git, place.latest.commit)
        try:
            self._scanner.scan(checkpoints.LIMITS, also=self._initial_files)
        except TooLarge as error:
            raise InspanError(f"The workspace's changes are too large to send back: {error}.") from error
        files = self._with_links_to_origin(checkpoints.scanned_files(self._scanner))
        if unsaved := checkpoints.unsaved_paths(self._scanner):  # they keep the version that they had
            old = checkpoints.read_files(self._store, place.latest.commit, previous, self._caller.umask)
            files |= {path: each for path, each in old.items() if path in unsaved or trees.is_within(path, unsaved)}
        ignored, not_kept = self._ignored.save(self._scanner.index, self._overlays())
        notes = [*self._origin_notes, *self._describe_unsynced(unsaved, not_kept)]
        refs = ModelRefs(place.latest.head, previous.branch, previous.refs)
        found = read_model_refs(self._models_git, self._request.name, place.base.head)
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
        origin = self._request.copy.origin
        relinked = []
        for path, version in files.items():
            target = os.readlink(self._path(path)) if version.is_link else ""
            spellings = (Path(target), *Path(target).parents) if os.path.isabs(target) else ()
            if top := next((each for each in spellings if os.path.realpath(each) == origin), None):
                moved = self.work / Path(target).relative_to(top)
                self._path(path).unlink()
                self._path(path).symlink_to(moved)
                self._links[self._store.put(bytes(moved))] = version.blob
                relinked.append(path)
        return relinked

    def _with_links_to_origin(self, files: Tree) -> Tree:
        """The files, with each link into the copy pointed at the origin, as the copy's path means nothing there."""
        links = {path: version for path, version in files.items() if version.is_link}
        for blob, target in self._store.get({each.blob for each in links.values()} - self._links.keys()).items():
            within = Path(os.fsdecode(target))
            self._links[blob] = blob
            if within.is_relative_to(self.work):
                moved = Path(self._request.copy.origin, within.relative_to(self.work))
                self._links[blob] = self._store.put(bytes(moved))
        return files | {path: replace(each, blob=self._links.get(each.blob, each.blob)) for path, each in links.items()}

    def _overlays(self) -> set[bytes]:
        """The virtual environments that were made here for the worktree, and not by the model."""
        overlays = self.environment.overlays if self.environment else ()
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
