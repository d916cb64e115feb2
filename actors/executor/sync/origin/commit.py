"""Prepares the commit of `apply --commit`: HEAD with a session's changes, and nothing of the user's own.

The changes are merged three times over: into the files by `merging`, and here into HEAD and into the index. So what the
user has changed or staged stays changed or staged, also in the same file.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from inspan.actors.executor.fs.no_follow import join, parents, status_of
from inspan.actors.executor.git.command import split
from inspan.actors.executor.git.layout import read_head, unfinished_operations
from inspan.actors.executor.snapshots.objects import git_mode
from inspan.actors.executor.snapshots.reading import read_version
from inspan.actors.executor.sync import trees
from inspan.actors.executor.sync.origin.attributes import Attributes
from inspan.actors.executor.sync.origin.branch import FILTERED, IGNORED, IN_SUBMODULE
from inspan.actors.executor.sync.origin.changelogs import is_changelog
from inspan.actors.executor.sync.origin.commit_message import message_for
from inspan.actors.executor.sync.origin.pending import PendingChanges
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.trees import TreeEdits, TreeEntries, TreeEntry
from inspan.bus.messages.workspace_sync import CommitOptions
from inspan.bus.model.changes import Commit
from inspan.common.errors import InspanError
from inspan.common.text import one_line


class PreparedCommit(Struct, frozen=True):
    """A commit whose objects are in the repository, and what has to change for it to become HEAD."""

    commit: Commit
    parent: str | None
    old_index: TreeEdits
    new_index: TreeEdits


class _Overlap(Exception):
    """The session's change to a file cannot be separated from the user's."""


class CommitBuilder:
    """Builds one commit. It refuses, by raising InspanError, before anything is changed."""

    def __init__(self, repository: Repository, pending: PendingChanges) -> None:
        self._repository = repository
        self._git = repository.git
        self._root = os.fsencode(repository.top)
        self._pending = pending
        self._since = pending.committed or pending.place.base.commit
        self._left_out: dict[bytes, str] = {}  # with the reason

    def prepare(self, options: CommitOptions) -> PreparedCommit | None:
        """The commit, or None if HEAD has all of the changes."""
        repository = self._repository
        pending = self._pending
        if operations := unfinished_operations(repository.directory):
            raise _refusal(f"a {operations[0]} is in progress in the checkout", "Finish it first")
        if not repository.identity:
            raise _refusal("git does not know who you are", "Set user.name and user.email with `git config`")
        parent = repository.refs.resolve("HEAD^{commit}")
        head = trees.read_entries(self._git, parent)
        entries = head
        for old_id, new_id in (*pending.uncommitted_before_update, (self._since, pending.ancestor_id)):
            entries = self._with_changes(entries, old_id, new_id, was_applied=True)
        entries = self._with_changes(entries, pending.ancestor_id, pending.place.latest.commit, was_applied=False)
        if entries == head:
            return None
        old_index, new_index = self._index_edits(head, entries)
        message = (options.message or message_for(options.title, self._own_messages(), head, entries)).strip()
        arguments = ("commit-tree", *(("-p", parent) if parent else ()), trees.write_entries(self._git, entries))
        commit = self._git.using(**repository.identity).line(*arguments, feed=f"{message}\n".encode())
        staged = trees.write_entries(self._git, trees.edited({}, new_index))
        repository.keep([commit, staged], filter(None, [parent]))
        return PreparedCommit(self._described(commit, message), parent, old_index, new_index)

    def earlier_commit(self) -> Commit | None:
        """The commit that an earlier request made of these same changes. A kill may have swallowed its answer."""
        if not (commit := self._pending.earlier_commit):
            return None
        _, _, message = self._git.run("cat-file", "commit", commit).partition(b"\n\n")
        return self._described(commit, message.decode(errors="replace"))

    def notes(self) -> list[str]:
        """Notes for the user on what the commit lacks."""
        return [
            f"Applied but not committed, as they are {reason}: {paths}."
            for reason, paths in trees.listed_by_reason(self._left_out).items()
        ]

    def _described(self, commit: str, message: str) -> Commit:
        subject = one_line(message.partition("\n")[0], 200)
        return Commit(commit, subject, read_head(self._repository.directory).branch)

    def _with_changes(self, entries: TreeEntries, old_id: str, new_id: str, *, was_applied: bool) -> TreeEntries:
        """`entries` with the changes from one state of the session's files to another.

        Of changes that were applied earlier, the user may have committed or undone some. Those files stay as they are.
        """
        if old_id == new_id:
            return entries
        old = trees.read_entries(self._git, old_id)
        new = trees.read_entries(self._git, new_id)
        rules = Attributes(self._repository, new)
        paths = trees.differing(old, new)
        on_disk = rules.as_committed(self._on_disk(paths), entries) if was_applied else {}
        if was_applied:
            paths = [path for path in paths if on_disk.get(path) != entries.get(path)]
        paths = self._committable(paths, entries, new, rules)
        sources = self._renames(old_id, new_id)
        former = {sources.get(path, path) for path in paths}
        before = Attributes(self._repository, old).as_committed(_only(old, former), entries)
        after = rules.as_committed(_only(new, paths), entries)
        edits: TreeEdits = {}
        overlapping = []
        for path in paths:
            source = sources.get(path, path) if path not in entries else path
            try:
                theirs = after.get(path)
                edits[path] = theirs and self._merge(path, entries.get(source), before.get(source), theirs)
            except _Overlap:
                overlapping.append(path)
        if overlapping:
            problem = f"the changes to {trees.listed(overlapping)} build on uncommitted changes of yours"
            raise _refusal(problem, "Commit yours first")
        # Entries that are committed in another order than they were applied in would leave the file changed.
        for path in filter(is_changelog, on_disk):
            if (merged := edits.get(path)) and self._have_same_lines(merged, on_disk[path]):
                edits[path] = TreeEntry(merged.mode, on_disk[path].id)
        return trees.edited(entries, edits)

    def _have_same_lines(self, one: TreeEntry, other: TreeEntry) -> bool:
        contents = self._repository.store.get([one.id, other.id])
        return sorted(contents[one.id].split(b"\n")) == sorted(contents[other.id].split(b"\n"))

    def _committable(
        self, paths: list[bytes], entries: TreeEntries, new: TreeEntries, rules: Attributes
    ) -> list[bytes]:
        """The paths that `git add` would take as they are. The others are noted as left out."""
        folders = {folder for path in paths for folder in parents(path)}
        nested = trees.submodules(entries) | {each for each in folders if status_of(self._root, join(each, b".git"))}
        present = [path for path in paths if path in new]
        left_out = dict.fromkeys(rules.ignored_by_user([path for path in present if path not in entries]), IGNORED)
        left_out |= dict.fromkeys(rules.filtered([path for path in present if new[path].is_file]), FILTERED)
        left_out |= {path: IN_SUBMODULE for path in paths if trees.is_within(path, nested)}
        self._left_out |= left_out
        return [path for path in paths if path not in left_out]

    def _index_edits(self, head: TreeEntries, committed: TreeEntries) -> tuple[TreeEdits, TreeEdits]:
        """The index's entries for the paths that the commit changes: as they are, and as they will have to be."""
        index = self._repository.read_index()
        if index is None:
            raise _refusal("the checkout has an unresolved merge conflict", "Resolve it first")
        edits: TreeEdits = {}
        overlapping = set()
        for path in trees.differing(head, committed):
            try:
                edits[path] = self._merge(path, index.get(path), head.get(path), committed.get(path))
            except _Overlap:
                overlapping.add(path)
        overlapping |= index.keys() - trees.edited(index, edits).keys() - edits.keys()
        if overlapping:
            problem = f"the commit would replace what you have staged for {trees.listed(overlapping)}"
            raise _refusal(problem, "Commit or unstage that first")
        return {path: index.get(path) for path in edits}, edits

    def _merge(
        self, path: bytes, ours: TreeEntry | None, base: TreeEntry | None, theirs: TreeEntry | None
    ) -> TreeEntry | None:
        if ours and base and theirs and ours.is_file and base.is_file and theirs.is_file:
            ignores_modes = self._repository.is_set_to("core.filemode", False)
            mode = ours.mode if ignores_modes or base.mode == theirs.mode else theirs.mode
            return TreeEntry(mode, self._merge_content(path, ours.id, base.id, theirs.id))
        if ours in (base, theirs):
            return theirs
        if base == theirs:
            return ours
        if ours and theirs and not base and ours.is_file and theirs.is_file:
            return TreeEntry(ours.mode, self._merge_content(path, ours.id, self._repository.store.put(b""), theirs.id))
        raise _Overlap

    def _merge_content(self, path: bytes, ours: str, base: str, theirs: str) -> str:
        if ours in (base, theirs):
            return theirs
        if base == theirs:
            return ours
        contents = self._repository.store.get([ours, base, theirs])
        if contents.keys() == {ours, base, theirs}:
            merged = self._pending.merger.merge(path, contents[ours], contents[base], contents[theirs])
            if merged is not None:
                return self._repository.store.put(merged)
        raise _Overlap

    def _on_disk(self, paths: Iterable[bytes]) -> TreeEntries:
        entries = {}
        store = self._repository.store
        for path in paths:
            with suppress(OSError):
                found = read_version(self._root, path, store.object_format)
                if found and found[0].blob:
                    entries[path] = TreeEntry(git_mode(found[0]), store.put(found[1]))
        return entries

    def _renames(self, old_id: str, new_id: str) -> dict[bytes, bytes]:
        """The former path of each renamed file."""
        fields = split(self._git.run("diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", old_id, new_id))
        return dict(zip(fields[2::3], fields[1::3], strict=True))

    def _own_messages(self) -> list[str]:
        """The messages of the commits that the model has made for these changes, oldest first."""
        if not (head := self._pending.place.latest.head):
            return []
        listing = self._git.run("log", "-z", "--reverse", "--no-merges", "--format=%B", head, f"^{self._since}", "--")
        return [message.decode(errors="replace") for message in split(listing) if message.strip()]


def _only(entries: TreeEntries, paths: Iterable[bytes]) -> TreeEntries:
    return {path: entries[path] for path in paths if path in entries}


def _refusal(problem: str, cure: str) -> InspanError:
    return InspanError(f"Nothing was applied, as {problem}. {cure}, or apply without committing.")
