"""Finds a repository's directories and its HEAD by reading git's files, without running git.

Any of these files may be a pipe, or a link to anywhere. So only what has the form of a ref or an id is returned.
"""

import os
import re
from pathlib import Path

from msgspec import Struct

from inspan.actors.executor.fs.files import first_line
from inspan.actors.executor.fs.no_follow import read_or_empty
from inspan.common.text import printable, well_formed

_MAX_LINE_BYTES = 8192
_SYMBOLIC_REF = r"ref: (refs/(?:(?!\.\.)[^\x00-\x20])+)"
# The file that git keeps while each is unfinished.
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}


class GitHead(Struct, frozen=True):
    """What a HEAD file says. It has neither field if the file is missing or malformed."""

    ref: str | None = None
    commit: str | None = None  # if it is detached

    @property
    def branch(self) -> str | None:
        return self.ref and well_formed(self.ref.removeprefix("refs/heads/"))


def checkout_top(folder: str | Path) -> str | None:
    """The nearest folder, from `folder` upwards, that has a `.git`."""
    start = Path(folder)
    return next((str(each) for each in (start, *start.parents) if os.path.lexists(f"{each}/.git")), None)


def git_directory(top: Path) -> Path:
    """Where the `.git` in `top` leads. It is a file in a linked worktree and in a submodule."""
    pointer = first_line(top / ".git")
    return top / (pointer.removeprefix("gitdir: ") if pointer.startswith("gitdir: ") else ".git")


def common_directory(git_dir: Path) -> Path:
    """The directory with the refs, objects and configuration. Only a linked worktree's is not `git_dir` itself."""
    return git_dir / _read_line(git_dir / "commondir")


def points_back(git_dir: Path, top: Path) -> bool:
    """Whether `git_dir` says that it belongs to the linked worktree at the real path `top`."""
    pointer = _read_line(git_dir / "gitdir")
    return bool(pointer) and os.path.realpath(git_dir / pointer) == str(top / ".git")


def is_own_git_directory(git_dir: Path, folder: Path) -> bool:
    """Whether it lies in a `.git` in or above `folder`, or points back there. A `.git` file or link can name any."""
    folder = Path(os.path.realpath(folder))
    git_dir = Path(os.path.realpath(git_dir))
    return any(git_dir.is_relative_to(top / ".git") or points_back(git_dir, top) for top in (folder, *folder.parents))


def read_head(git_dir: Path) -> GitHead:
    line = _read_line(git_dir / "HEAD")
    if symbolic := re.fullmatch(_SYMBOLIC_REF, line):
        return GitHead(ref=symbolic[1])
    return GitHead(commit=line if is_object_id(line) else None)


def read_ref(common_dir: Path, ref: str) -> str | None:
    """The commit of a loose or packed ref."""
    commit = _read_line(common_dir / ref)
    if not commit:
        packed = read_or_empty(bytes(common_dir / "packed-refs"))
        before, found, _ = packed.partition(b" %b\n" % os.fsencode(ref))
        commit = os.fsdecode(before.rpartition(b"\n")[2]) if found else ""
    return commit if is_object_id(commit) else None


def git_branch(folder: Path) -> str | None:
    """The branch that is checked out around `folder`, or the start of the commit's id."""
    for top in (folder, *folder.parents):
        git_dir = git_directory(top)
        if os.path.isfile(git_dir / "HEAD"):
            head = read_head(git_dir)
            return printable(head.branch) if head.branch else head.commit and head.commit[:8]
    return None


def unfinished_operations(git_dir: Path) -> list[str]:
    """The names of the operations that are in progress, such as `merge`."""
    return [name for file, name in _OPERATIONS.items() if os.path.exists(git_dir / file)]


def is_object_id(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", name))


def _read_line(path: Path) -> str:
    """The content of one of git's one-line files. Empty if it is a link, which could show part of any file."""
    return os.fsdecode(read_or_empty(bytes(path), max_bytes=_MAX_LINE_BYTES).strip().replace(b"\0", b""))
