"""Builds the commits of the branch `inspan/NAME`: the session's work alone, in a form that can be merged and pushed.

A copy starts with the user's uncommitted and untracked files, so the model's commits may hold them. Each commit is
rewritten without them, and a last one adds what the model left uncommitted. A change that cannot be told apart from the
user's, that repeats their uncommitted text or that needs a filter stays off the branch; `apply` still brings it.
"""

from collections.abc import Iterable
from functools import cached_property

from inspan.actors.executor.git.command import split
from inspan.actors.executor.sync import trees
from inspan.actors.executor.sync.origin.attributes import Attributes
from inspan.actors.executor.sync.origin.commit_message import subject_from_files
from inspan.actors.executor.sync.origin.private_text import Addition, PrivateText
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.trees import TreeEdits, TreeEntries, TreeEntry
from inspan.bus.model.placement import SyncedCopy

_SHORTEST_TELLING_LINE = 4  # a shorter one, like `}`, could be anyone's
# Git looks for the source of a file only if its path is new, so the two sides are compared in folders of their own.
_OLD = b"old/"
_NEW = b"new/"
_MIXED = "mixed with uncommitted or untracked work of yours"
FILTERED = "stored through a git filter, which inspan does not run"
IN_SUBMODULE = "in a submodule or nested repository"
IGNORED = "ignored by your own git settings"


class BranchBuilder:
    """Builds the branch's commits for one checkpoint."""

    def __init__(self, repository: Repository, place: SyncedCopy) -> None:
        self._repository = repository
        self._git = repository.git
        self._place = place
        self._committed = trees.read_entries(self._git, place.base.head)
        self._base = self._entries_of(place.base.commit)
        self._latest = self._entries_of(place.latest.commit)
        self._base_rules = Attributes(repository, self._base)
        self._latest_rules = Attributes(repository, self._latest)
        self._rewritten: dict[str, str] = {}
        self._left_out: dict[bytes, str] = {}  # with the reason
        # The user's own changes, and files that only differ from their commit by a conversion
        submodules = trees.submodules(self._committed)
        self._suspects = {
            path
            for path in trees.differing(self._committed, self._base)
            if path not in submodules and not trees.is_within(path, submodules)
        }
        uncommitted = self._additions(self._base, self._suspects)
        self._private_text = PrivateText(repository.store, place.base, uncommitted.values())

    def rewritten(self, commit: str) -> str:
        """A commit of the model's, with the user's own work taken out of it and of its ancestors."""
        known = [f"^{each}" for each in (self._place.base.head, *self._rewritten) if each]
        asked = "".join(f"{each}\n" for each in (commit, *known)).encode()
        for each in self._git.line("rev-list", "--topo-order", "--reverse", "--stdin", feed=asked).split():
            self._rewritten[each] = self._rewrite(each)
        return self._rewritten.get(commit, commit)

    def tip(self, taken: Iterable[str]) -> str:
        """Makes the branch's last commit.

        `taken` are earlier commits of the branch that the user has merged or pushed. They stay its ancestors.
        """
        latest = self._place.latest
        has_commits = latest.head != self._place.base.head
        head = self.rewritten(latest.head) if latest.head and has_commits else latest.head
        self._left_out.clear()
        checked_out = self._entries_of(latest.head) if has_commits else self._committed
        entries = self._without_users_work(self._with_uncommitted(checked_out))
        tree = trees.write_entries(self._git, entries)
        parents = list(dict.fromkeys(filter(None, (head, *taken))))
        if len(parents) > 1:
            independent = self._git.line("merge-base", "--independent", *parents).split()
            parents = [parent for parent in parents if parent in independent]
        if len(parents) == 1 and self._git.resolve(f"{parents[0]}^{{tree}}") == tree:
            return parents[0]
        date = self._git.line("log", "-1", "--date=raw", "--format=@%cd", latest.commit)
        git = self._git.using(**self._repository.identity)
        git = git.using(GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)  # so a repeat makes the same commit
        # Not the prompt, which the user may not mean to push
        subject = subject_from_files(self._entries_of(head) if has_commits else self._committed, entries)
        return git.line("commit-tree", "-m", subject, *(part for each in parents for part in ("-p", each)), tree)

    def notes(self) -> list[str]:
        """Notes for the user on what the last `tip` lacks."""
        return [
            f"Only `inspan apply` brings these changes, not the branch, as they are {reason}: {paths}."
            for reason, paths in trees.listed_by_reason(self._left_out).items()
        ]

    def _entries_of(self, commit: str | None) -> TreeEntries:
        return trees.read_similar(self._git, commit, self._place.base.head, self._committed) if commit else {}

    def _rewrite(self, commit: str) -> str:
        entries = self._entries_of(commit)
        cleaned = self._without_users_work(entries)
        header, _, written = self._git.run("cat-file", "commit", commit).partition(b"\n\n")
        message = self._private_text.removed_from(written)
        tree, *lines = header.split(b"\n")
        parents = [line[7:].decode() for line in lines if line.startswith(b"parent ")]
        new_parents = [self._rewritten.get(parent, parent) for parent in parents]
        if cleaned == entries and new_parents == parents and message == written:
            return commit
        if cleaned != entries:
            tree = f"tree {trees.write_entries(self._git, cleaned)}".encode()
        people = [line for line in lines if line.startswith((b"author ", b"committer ", b"encoding "))]  # no signature
        text = b"\n".join([tree, *(f"parent {parent}".encode() for parent in new_parents), *people, b"", message])
        return self._git.line("hash-object", "-t", "commit", "-w", "--stdin", feed=text)

    def _with_uncommitted(self, checked_out: TreeEntries) -> TreeEntries:
        """The tree that `git add --all` would give in the copy, but for what the model has not touched."""
        submodules = trees.submodules(checked_out)
        edits: TreeEdits = {}
        for path in trees.differing(checked_out, self._latest):
            is_untouched = self._latest.get(path) == self._base.get(path)
            if path in submodules and path not in self._latest:
                continue
            if trees.is_within(path, submodules):
                continue
            if not is_untouched or checked_out.get(path) != self._committed.get(path):
                edits[path] = self._latest.get(path)
        for path in trees.differing(self._base, self._latest) if submodules else ():
            if trees.is_within(path, submodules):
                self._left_out[path] = IN_SUBMODULE
        for path in self._latest_rules.ignored_by_user([path for path in edits if path not in checked_out]):
            self._left_out[path] = IGNORED
            del edits[path]
        present = {path: entry for path, entry in edits.items() if entry}
        return trees.edited(checked_out, edits | self._latest_rules.as_committed(present, checked_out))

    def _without_users_work(self, entries: TreeEntries) -> TreeEntries:
        changed = trees.differing(self._committed, entries)
        sources = self._sources_of({path: entries[path] for path in changed if path in entries})
        involved = self._suspects.intersection(changed).union(sources.values()) & self._base.keys()
        users = self._base_rules.as_committed({path: self._base[path] for path in involved}, self._committed)
        filtered = self._base_rules.filtered(changed) | self._latest_rules.filtered(changed)
        edits: TreeEdits = {}
        for path in changed:
            theirs = entries.get(path)
            source = sources.get(path, path)
            is_renamed = self._is_new(path) and source in self._committed and source not in entries
            former = source if is_renamed else path
            committed = self._committed.get(former)
            if path in filtered and theirs and theirs.is_file and theirs.id not in self._committed_ids:
                edits[path] = committed
                if theirs != users.get(former):
                    self._left_out[path] = FILTERED
            elif source != former and self._has_users_lines(entries[path], users[source], source, path):
                edits[path] = committed
                self._left_out[path] = _MIXED
            elif former in self._suspects:
                edits[path] = self._subtract(path, theirs, users.get(former), committed)
        return self._without_private_text(self._edited_without_loss(entries, edits))

    def _without_private_text(self, entries: TreeEntries) -> TreeEntries:
        """The entries, with each file that still adds some of the user's uncommitted text as it was committed."""
        additions = self._additions(entries, trees.differing(self._committed, entries))
        found = self._private_text.found_in(additions.values())
        held_back = [path for path, addition in additions.items() if addition in found]
        self._left_out |= dict.fromkeys(held_back, _MIXED)
        return self._edited_without_loss(entries, {path: self._committed.get(path) for path in held_back})

    def _additions(self, entries: TreeEntries, paths: Iterable[bytes]) -> dict[bytes, Addition]:
        """Of these paths, the files and links whose content is not committed."""
        additions = {}
        for path in paths:
            entry = entries.get(path)
            old = self._committed.get(path)
            if entry and entry.mode != trees.SUBMODULE and entry.id not in self._committed_ids:
                additions[path] = (entry.id, old.id if old and old.mode != trees.SUBMODULE else None)
        return additions

    def _edited_without_loss(self, entries: TreeEntries, edits: TreeEdits) -> TreeEntries:
        """The edited entries. What an edit displaces, as when a file takes a folder's place, is noted as left out."""
        cleaned = trees.edited(entries, edits)
        self._left_out |= dict.fromkeys(entries.keys() - cleaned.keys() - edits.keys(), _MIXED)
        return cleaned

    def _subtract(
        self, path: bytes, theirs: TreeEntry | None, users: TreeEntry | None, committed: TreeEntry | None
    ) -> TreeEntry | None:
        """The model's version of a file, less the user's change from `committed` to `users`."""
        if theirs == users:
            return committed
        if not theirs or not users or users == committed:
            return theirs
        if committed and all(entry.is_file for entry in (theirs, users, committed)):
            mode = committed.mode if theirs.mode == users.mode else theirs.mode
            if users.id in (committed.id, theirs.id):
                return TreeEntry(mode, theirs.id if users.id == committed.id else committed.id)
            contents = self._repository.store.get([committed.id, users.id, theirs.id])
            if committed.id in contents:
                merged = self._git.merge(contents[committed.id], contents[users.id], contents[theirs.id])
                if merged is not None:
                    return TreeEntry(mode, self._repository.store.put(merged))
        self._left_out[path] = _MIXED
        return committed

    def _is_new(self, path: bytes) -> bool:
        return path not in self._committed and path not in self._base

    def _sources_of(self, changed: TreeEntries) -> dict[bytes, bytes]:
        """For each changed file that git takes for a renamed or copied file of the user's, which that is."""
        new = {_NEW + path: entry for path, entry in changed.items() if entry.is_file and entry != self._base.get(path)}
        if not new or not self._users_tree:
            return {}
        comparing = ("diff-tree", "-r", "-z", "--find-copies", "--name-status", "--diff-filter=CR")
        fields = split(self._git.run(*comparing, self._users_tree, trees.write_entries(self._git, new)))
        pairs = zip(fields[1::3], fields[2::3], strict=True)
        return {path.removeprefix(_NEW): source.removeprefix(_OLD) for source, path in pairs}

    def _has_users_lines(self, theirs: TreeEntry, users: TreeEntry, source: bytes, path: bytes) -> bool:
        """Whether the file at `path` has gained a line that the user has added to `source`."""
        known = [self._committed.get(source), self._committed.get(path), self._base.get(path)]
        old = [entry for entry in known if entry and entry.is_file]
        contents = self._repository.store.get(entry.id for entry in (theirs, users, *old))

        def lines(entry: TreeEntry) -> set[bytes]:
            return {line.strip() for line in contents.get(entry.id, b"").split(b"\n")}

        gained = (lines(theirs) & lines(users)).difference(*map(lines, old))
        return any(len(line) >= _SHORTEST_TELLING_LINE for line in gained)

    @cached_property
    def _users_tree(self) -> str | None:
        files = {_OLD + path: entry for path in self._suspects if (entry := self._base.get(path)) and entry.is_file}
        return trees.write_entries(self._git, files) if files else None

    @cached_property
    def _committed_ids(self) -> set[str]:
        """Content that has been through the filters already."""
        return {entry.id for entry in self._committed.values()}
