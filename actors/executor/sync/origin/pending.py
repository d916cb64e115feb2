"""Which of a session's changes have yet to reach the user's checkout.

refs/inspan/NAME/applied    the session's files as they were last applied, which the next `apply` merges from
refs/inspan/NAME/merged     how much of the branch the user had merged with git by then
refs/inspan/NAME/committed  the session's files as they were last committed by `apply --commit`
refs/inspan/NAME/commit     the commit that this made, which a repeat of it names
refs/inspan/NAME/uncommitted/N/from and to
                            changes that were applied but not committed, from before the copy had its present base
"""

import re
import stat
from functools import cached_property
from itertools import count, takewhile

from msgspec.structs import replace

from inspan.actors.executor.fs.no_follow import parents
from inspan.actors.executor.git.command import split
from inspan.actors.executor.snapshots.diffing import diff_trees, list_changes
from inspan.actors.executor.snapshots.versions import Tree, Version, diff, with_executable
from inspan.actors.executor.sync import checkpoints, trees
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.origin.text_merge import TextMerger
from inspan.actors.executor.sync.origin.transfer import describe_refs
from inspan.bus.model.changes import ChangeSize, Diff, FileAction, FileDiff
from inspan.bus.model.placement import SyncedCopy
from inspan.common.errors import InspanError
from inspan.common.text import one_line

CONFLICT_SUFFIX = b".inspan-conflict"  # for the session's side of a conflict that markers cannot show
_MARKER = "^(<<<<<<<|>>>>>>>) "


class PendingChanges:
    """The changes from an ancestor to a synced copy's latest checkpoint.

    The ancestor is what the user has taken so far, by `apply` or `git merge`, or with `everything` the copy's base.
    """

    def __init__(self, repository: Repository, name: str, place: SyncedCopy, *, everything: bool = False) -> None:
        self.place = place
        self.own = f"refs/inspan/{name}"
        self._repository = repository
        self._everything = everything
        if place.closed and not repository.git.resolve(f"{place.latest.commit}^{{commit}}"):
            raise InspanError(f"The task was {place.closed}, and git has since removed its files.")
        self.manifest = checkpoints.read_manifest(repository.git, place.latest.commit)
        self.refs = repository.read_refs("refs/inspan/*/applied", "refs/inspan/*/committed", self.own)
        self.applied = None if everything else self._last("applied")
        self.committed = None if everything else self._last("committed")
        self.merged = self._merged_with_git()
        self.merger = TextMerger(repository, place.latest.commit)

    @property
    def notes(self) -> list[str]:
        """What the session has made that no diff shows, and no `apply` brings."""
        return [*(one_line(note, 2000) for note in self.manifest.notes), *describe_refs(self.own, self.manifest)]

    @property
    def has_unappliable_work(self) -> bool:
        """Whether `notes` has more to say than what was never copied to the workspace."""
        return self.notes != list(checkpoints.read_manifest(self._repository.git, self.place.base.commit).notes)

    @cached_property
    def base(self) -> Tree:
        return self._files(self.place.base.commit)

    @cached_property
    def latest(self) -> Tree:
        return self._files(self.place.latest.commit)

    @cached_property
    def ancestor(self) -> Tree:
        files = self._files(self.applied) if self.applied else dict(self.base)
        if self._newly_merged:
            self._take_as_applied(files, *self._newly_merged)
        return files

    @cached_property
    def ancestor_id(self) -> str:
        """The ancestor as a git tree or commit."""
        if self._newly_merged:
            return self._repository.store.write_tree(self.ancestor)
        return self.applied or self.place.base.commit

    @cached_property
    def absent_submodules(self) -> set[bytes]:
        """The submodules that the user had not checked out. Nothing is applied there, as it would be in git's way."""
        committed = trees.read_entries(self._repository.git, self.place.base.head)
        return trees.submodules(committed) - {path.rpartition(b"/")[0] for path in self.base}

    @property
    def uncommitted_before_update(self) -> list[tuple[str, str]]:
        """Pairs of checkpoints, oldest first. Their changes are part of the base now, and yet are the session's."""
        prefixes = takewhile(lambda prefix: f"{prefix}/to" in self.refs, map(self._uncommitted_prefix, count()))
        return [(self.refs[f"{prefix}/from"], self.refs[f"{prefix}/to"]) for prefix in prefixes]

    @property
    def earlier_commit(self) -> str | None:
        """The commit that `apply --commit` has already made of the latest checkpoint."""
        is_committed = self.refs.get(f"{self.own}/committed") == self.place.latest.commit
        return self.refs.get(f"{self.own}/commit") if is_committed else None

    def refs_for_update(self) -> dict[str, str]:
        """The refs that keep what is applied and not committed, for when the copy gets another base."""
        earlier = self.uncommitted_before_update
        since = self.committed or self.place.base.commit
        if not self.applied or self.applied == since or (since, self.applied) in earlier:
            return {}
        prefix = self._uncommitted_prefix(len(earlier))
        return {f"{prefix}/from": since, f"{prefix}/to": self.applied}

    def sides(self) -> tuple[Tree, Tree]:
        """The ancestor and the latest files, as far as they are to be merged."""
        return _outside(self.ancestor, self.absent_submodules), _outside(self.latest, self.absent_submodules)

    def diff(self) -> Diff:
        found = diff_trees(self._repository.git, self.ancestor_id, self.place.latest.commit)
        return replace(found, files=self._with_what_git_overlooks(found.files), notes=tuple(self.notes))

    def size(self) -> ChangeSize:
        files = list_changes(self._repository.git, self.ancestor_id, self.place.latest.commit)
        return Diff(self._with_what_git_overlooks(files)).size

    def unresolved(self) -> set[bytes]:
        """The files that have gained conflict markers, and those with the session's side of a conflict beside them."""
        comparing = ("diff-tree", "-r", "-z", "-M", f"-G{_MARKER}", self.ancestor_id, self.place.latest.commit)
        fields = iter(split(self._repository.git.run(*comparing)))
        found = set()
        for about in fields:
            _, _, old, new, status = about.decode().split()
            path = next(fields)
            path = next(fields) if status.startswith("R") else path
            contents = self._repository.store.get([old, new])
            if _count_markers(contents.get(new, b"")) > _count_markers(contents.get(old, b"")):
                found.add(path)
        added = self.latest.keys() - self.ancestor.keys()
        return found | {path.removesuffix(CONFLICT_SUFFIX) for path in added if path.endswith(CONFLICT_SUFFIX)}

    def _uncommitted_prefix(self, number: int) -> str:
        return f"{self.own}/uncommitted/{number}"

    def _files(self, commit: str) -> Tree:
        manifest = checkpoints.read_manifest(self._repository.git, commit)
        return checkpoints.read_files(self._repository.store, commit, manifest, self._repository.caller.umask)

    def _last(self, kind: str) -> str | None:
        """This workspace's latest checkpoint with such a ref, perhaps of the session that this is a fork of."""
        marked = {commit for name, commit in self.refs.items() if name.endswith(f"/{kind}")}
        if self.place.latest.commit in marked or self.place.closed in (kind, "committed"):  # refs do not last
            return self.place.latest.commit
        positions = {position: each for each in marked if (position := self.manifest.position_of(each)) is not None}
        return positions[max(positions)] if positions else None

    def _merged_with_git(self) -> str | None:
        """The latest commit of the session's branch that the user's HEAD has."""
        git = self._repository.refs
        start = self.place.base.head
        tip = self.refs.get(f"{self.own}/tip")
        if not tip or self.refs.get(f"{self.own}/base") != self.place.base.commit:
            return None
        common = git.attempt("merge-base", "HEAD", tip)[1].decode().strip()
        is_old = (
            not common
            or common == start
            or (start and not git.attempt("merge-base", "--is-ancestor", common, start)[0])
        )
        return None if is_old else common

    @property
    def _newly_merged(self) -> tuple[str | None, str] | None:
        """The two commits of the branch between which `git merge` has brought changes since the last apply."""
        before = self.refs.get(f"{self.own}/merged") if self.applied else None
        if not self.merged or self.merged == before or self._everything:
            return None
        return before or self.place.base.head, self.merged

    def _take_as_applied(self, ancestor: Tree, old: str | None, new: str) -> None:
        """Adds to `ancestor` what `git merge` has brought since the last apply, as if that had applied it."""
        umask = self._repository.caller.umask
        before = self._repository.store.read_tree(old, umask) if old else {}
        after = self._repository.store.read_tree(new, umask)
        changes = diff(before, after)
        for change in changes:
            if not change.after and not (change.path in ancestor and ancestor[change.path].is_folder):
                ancestor.pop(change.path, None)
        for change in changes:
            if (version := change.after) is not None:
                ancestor[change.path] = _with_permissions_of(version, ancestor.get(change.path))
                for folder in parents(change.path):
                    if folder not in ancestor or not ancestor[folder].is_folder:
                        ancestor[folder] = checkpoints.usual_folder(umask)

    def _with_what_git_overlooks(self, files: tuple[FileDiff, ...]) -> tuple[FileDiff, ...]:
        """Adds the changes to empty folders and to permissions, where the diff has nothing else of that path."""
        old = checkpoints.read_manifest(self._repository.git, self.applied or self.place.base.commit)
        new = self.manifest
        permissions = {path for path, _ in set(old.permissions) ^ set(new.permissions)}
        folders = set(old.empty_folders) ^ set(new.empty_folders)
        if not (permissions or folders):
            return files
        paths = (path.encode() for file in files for path in (file.path, file.old_path) if path)
        listed = {each for path in paths for each in (path, *parents(path))}
        more = []
        for path in (permissions | folders) - listed:
            before = self.ancestor.get(path)
            after = self.latest.get(path)
            if before != after:
                name = trees.shown(path) + "/" * any(each and each.is_folder for each in (before, after))
                modes = (f"{before.mode:o}", f"{after.mode:o}") if before and after else None
                action: FileAction = "modify" if modes else "create" if after else "delete"
                more.append(FileDiff(name, action, beyond_git=True, modes=modes))
        return tuple(sorted((*files, *more), key=lambda file: file.path))


def _count_markers(content: bytes) -> int:
    return len(re.findall(_MARKER.encode(), content, re.MULTILINE))


def _outside(files: Tree, folders: set[bytes]) -> Tree:
    return {path: version for path, version in files.items() if not trees.is_within(path, folders)}


def _with_permissions_of(version: Version, other: Version | None) -> Version:
    if other and other.is_file and version.is_file:
        return Version(with_executable(other.mode, bool(version.mode & stat.S_IXUSR)), version.blob)
    return version
