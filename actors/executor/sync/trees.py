"""Git trees as dictionaries of paths."""

import os
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from inspan.actors.executor.fs.no_follow import parents
from inspan.actors.executor.git.command import Git, split
from inspan.actors.executor.git.index import add_to_index, checked_path, list_tree
from inspan.common.text import one_line, well_formed

FILE = 0o100644
PROGRAM = 0o100755
SUBMODULE = 0o160000
_LISTED_PATHS = 10


class TreeEntry(NamedTuple):
    """A file, link or submodule in a git tree."""

    mode: int  # as git has it
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode in (FILE, PROGRAM)


TreeEntries = dict[bytes, TreeEntry]
TreeEdits = dict[bytes, TreeEntry | None]  # None removes the path


def read_entries(git: Git, commit: str | None) -> TreeEntries:
    return {path: TreeEntry(mode, object_id) for path, mode, object_id in list_tree(git, commit)} if commit else {}


def read_similar(git: Git, commit: str, other: str | None, others_entries: TreeEntries) -> TreeEntries:
    """Like `read_entries`, but it reads only how the commit differs from another whose entries are known."""
    if not other:
        return read_entries(git, commit)
    entries = dict(others_entries)
    fields = split(git.run("diff-tree", "-r", "-z", "--ignore-submodules=none", other, commit))
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, object_id, status = about.split()
        if status == b"D":
            del entries[path]
        else:
            entries[checked_path(path)] = TreeEntry(int(mode, 8), object_id.decode())
    return entries


def write_entries(git: Git, entries: TreeEntries) -> str:
    """Returns the id of the tree. In a partial clone, its files need not be there."""
    return with_index(git, entries).line("write-tree", "--missing-ok")


def with_index(git: Git, entries: TreeEntries) -> Git:
    """The same private git directory, with a new index that has just these entries."""
    indexed = git.using(GIT_INDEX_FILE=f"{git.directory}/index-{os.urandom(4).hex()}")
    add_to_index(indexed, ((path, entry.mode, entry.id) for path, entry in sorted(entries.items())))
    return indexed


def edited(entries: TreeEntries, edits: TreeEdits) -> TreeEntries:
    """The entries with the edits made. Where a file and a folder then have the same name, the edit wins."""
    added = {path for path, entry in edits.items() if entry and path not in entries}
    folders = {folder for path in added for folder in parents(path)}
    kept = {
        path: entry
        for path, entry in entries.items()
        if not added or (path not in folders and added.isdisjoint(parents(path)))
    }
    return {path: entry for path, entry in (kept | edits).items() if entry}


def differing(old: Mapping[bytes, object], new: Mapping[bytes, object]) -> list[bytes]:
    changed = [path for path, value in old.items() if new.get(path) != value]
    return sorted([*changed, *(new.keys() - old.keys())])


def submodules(entries: TreeEntries) -> set[bytes]:
    return {path for path, entry in entries.items() if entry.mode == SUBMODULE}


def is_within(path: bytes, folders: Set[bytes]) -> bool:
    return bool(folders) and not folders.isdisjoint(parents(path))


def object_format(commit: str) -> str:
    return "sha1" if len(commit) == 40 else "sha256"


def shown(path: bytes) -> str:
    return well_formed(os.fsdecode(path))


def all_shown(paths: Iterable[bytes]) -> tuple[str, ...]:
    return tuple(map(shown, sorted(paths)))


def listed(paths: Iterable[bytes]) -> str:
    """The first few paths, for a message."""
    names = [one_line(shown(path), 200) for path in sorted(paths)]
    more = f" and {len(names) - _LISTED_PATHS:,} more" if len(names) > _LISTED_PATHS else ""
    return ", ".join(names[:_LISTED_PATHS]) + more


def listed_by_reason(reasons: Mapping[bytes, str]) -> dict[str, str]:
    """For each reason, the first few of the paths that have it."""
    return {
        reason: listed(path for path, each in reasons.items() if each == reason)
        for reason in dict.fromkeys(reasons.values())
    }
