"""Checks and merges versions of git's index, in a temporary git directory that nothing has configured."""

from collections.abc import Iterator
from contextlib import contextmanager

from inspan.actors.executor.git.command import Git, joined, split
from inspan.actors.executor.git.config import object_format_of
from inspan.actors.executor.git.index import is_safe_path, temporary_git
from inspan.actors.executor.sandbox.git_protection.folder import FileData, NoFollowFolder
from inspan.common.errors import InspanError

_Entries = dict[bytes, list[bytes]]  # by path; one with a merge conflict has several


class IndexReader:
    """Reads the content of a repository's index files, with git."""

    def __init__(self, common_dir: NoFollowFolder, search_path: str) -> None:
        self._common_dir = common_dir
        self._search_path = search_path

    def is_safe(self, index: bytes) -> bool:
        try:
            return all(map(is_safe_path, self._entries(index)))
        except InspanError:
            return False

    def merge(self, base: bytes, inside: FileData, outside: FileData) -> FileData:
        """Merges two versions of an index. Where both changed one path, the outside's entry stays."""
        old, ours, theirs = map(self._entries, (base, inside.content, outside.content))
        if theirs == old:  # `git status` rewrites the index without changing an entry
            return inside
        lines = []
        for path in old.keys() | ours.keys():
            if ours.get(path) != old.get(path) == theirs.get(path):
                lines += [b"0 %b\t%b" % (entry.split()[1], path) for entry in theirs.get(path, ())]
                lines += [b"%b\t%b" % (entry, path) for entry in ours.get(path, ())]
        with self._git_with(outside.content) as git:
            git.run("update-index", "-z", "--index-info", feed=joined(lines))
            return outside._replace(content=(git.directory / "index").read_bytes())

    def _entries(self, content: bytes) -> _Entries:
        entries: _Entries = {}
        if content:
            with self._git_with(content) as git:
                for line in split(git.run("ls-files", "--stage", "-z")):
                    entry, _, path = line.partition(b"\t")
                    entries.setdefault(path, []).append(entry)
        return entries

    @contextmanager
    def _git_with(self, index: bytes) -> Iterator[Git]:
        object_format = object_format_of(self._common_dir.content("config"))
        objects = self._common_dir.path / "objects"  # a sparse index refers to trees
        with temporary_git({"PATH": self._search_path}, object_format, index=index) as git:
            yield git.with_timeout().using(GIT_ALTERNATE_OBJECT_DIRECTORIES=str(objects))
