"""Merges two versions of a text file. In a changelog, lines that both sides add at one place are all kept."""

import re
from functools import cached_property

from inspan.actors.executor.sync.origin.attributes import Attributes
from inspan.actors.executor.sync.origin.changelogs import is_changelog, join_additions
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.trees import read_entries

_MARKER_SIZE = 61  # longer than any that a file would have of its own
_CONFLICT = re.compile(
    rb"(?ms)^<{%d} [^\n]*\n(.*?)^\|{%d} [^\n]*\n(.*?)^={%d}\r?\n(.*?)^>{%d} [^\n]*\n" % ((_MARKER_SIZE,) * 4)
)


class TextMerger:
    """Three-way merges of the files of one checkout."""

    def __init__(self, repository: Repository, commit: str) -> None:
        """The `.gitattributes` of `commit` can name more files to be merged as changelogs, with `merge=union`."""
        self._repository = repository
        self._commit = commit

    def merge(self, path: bytes, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """The merged content, or None if there is a merge conflict or the file is binary."""
        git = self._repository.git
        merged = git.merge(ours, base, theirs)
        if merged is not None or not (is_changelog(path) or self._attributes.merges_by_union(path)):
            return merged
        marked = git.merge_with_markers(ours, base, theirs, "--diff3", f"--marker-size={_MARKER_SIZE}")
        return marked and _with_both_additions(marked, has_headings=is_changelog(path))

    def merge_with_markers(self, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """The content with conflict markers, or None if the file is binary."""
        return self._repository.git.merge_with_markers(ours, base, theirs, "-L", "checkout", "-L", "base", "-L", "task")

    @cached_property
    def _attributes(self) -> Attributes:
        return Attributes(self._repository, read_entries(self._repository.git, self._commit))


def _with_both_additions(marked: bytes, *, has_headings: bool) -> bytes | None:
    """Settles each conflict in which both sides only add lines. None if there is another kind.

    `git merge-file --union` would also keep both versions of a line that both sides have changed.
    """
    settled, *parts = _CONFLICT.split(marked)
    for ours, base, theirs, after in zip(parts[::4], parts[1::4], parts[2::4], parts[3::4], strict=True):
        if not (ours.startswith(base) and theirs.startswith(base)):  # a last line gains a line feed on both sides
            return None
        lines = join_additions(
            ours.splitlines(keepends=True), theirs.splitlines(keepends=True), has_headings=has_headings
        )
        if lines is None:
            return None
        settled += b"".join(lines) + after
    return settled
