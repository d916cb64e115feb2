"""Merges two versions of a text file. In a changelog, lines that both sides add at one place are all kept."""

import operator
import re
from functools import cached_property
from itertools import takewhile

from inspan.actors.executor.sync.origin.attributes import Attributes
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.trees import read_entries

_CHANGELOG = re.compile(
    rb"(?i)(^|/)(change[-_]?log|changes|news|history|release[-_ ]?notes|releases|whats[-_]?new)"
    rb"(([-_.][\w.-]+)?\.(md|mdx|markdown|rst|txt|adoc|org))?\Z"
)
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
        if merged is not None or not (_CHANGELOG.search(path) or self._attributes.merges_by_union(path)):
            return merged
        marked = git.merge_with_markers(ours, base, theirs, "--diff3", f"--marker-size={_MARKER_SIZE}")
        return marked and _with_both_additions(marked)

    def merge_with_markers(self, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """The content with conflict markers, or None if the file is binary."""
        return self._repository.git.merge_with_markers(ours, base, theirs, "-L", "checkout", "-L", "base", "-L", "task")

    @cached_property
    def _attributes(self) -> Attributes:
        return Attributes(self._repository, read_entries(self._repository.git, self._commit))


def _with_both_additions(marked: bytes) -> bytes | None:
    """Settles each conflict in which both sides only add lines. None if there is another kind.

    `git merge-file --union` would also keep both versions of a line that both sides have changed.
    """
    settled, *parts = _CONFLICT.split(marked)
    for ours, base, theirs, after in zip(parts[::4], parts[1::4], parts[2::4], parts[3::4], strict=True):
        if not (ours.startswith(base) and theirs.startswith(base)):  # a last line gains a line feed on both sides
            return None
        settled += _joined(ours.splitlines(keepends=True), theirs.splitlines(keepends=True)) + after
    return settled


def _joined(ours: list[bytes], theirs: list[bytes]) -> bytes:
    """Our lines and then theirs. Lines that both begin with, such as a heading, come once."""
    shared = len(list(takewhile(bool, map(operator.eq, ours, theirs))))
    added = theirs[shared:]
    if not added:
        return b"".join(ours)
    both_end_blank = len(ours) > shared and not ours[-1].strip() and not added[-1].strip()
    continues_list = both_end_blank and added[0].lstrip().startswith((b"- ", b"* ", b"+ "))
    return b"".join([*(ours[:-1] if continues_list else ours), *added])
