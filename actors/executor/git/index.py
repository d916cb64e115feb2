"""Works on git indexes and trees in private git directories, where no repository's configuration applies."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from inspan.actors.executor.git.command import Git, create_directory, joined, split
from inspan.common.errors import InspanError
from inspan.common.text import one_line

_UNSAFE_PATH = re.compile(rb"(?i)(^|/)(\.git|\.\.?|)(/|\Z)")


@contextmanager
def temporary_git(
    variables: Mapping[str, str], object_format: str, *, index: bytes = b"", work_tree: str | None = None
) -> Iterator[Git]:
    """Git on an empty, temporary git directory, which may be given the content of an index."""
    with tempfile.TemporaryDirectory(prefix="inspan-index-") as name:
        directory = Path(name)
        create_directory(directory, object_format)
        if index:
            (directory / "index").write_bytes(index)
        yield Git.private(directory, work_tree or name, variables)


def add_to_index(git: Git, entries: Iterable[tuple[bytes, int, str]], *options: str) -> None:
    """Adds entries, each a path, git's mode and an object id, without reading any file. Mode 0 removes a path."""
    lines = [b"%o %b\t%b" % (mode, object_id.encode(), path) for path, mode, object_id in entries]
    git.run(*options, "-c", "core.protectNTFS=false", "update-index", "-z", "--index-info", feed=joined(lines))


def list_tree(git: Git, treeish: str) -> Iterator[tuple[bytes, int, str]]:
    """The path, git's mode and object id of each file, link and submodule. Refuses a tree with an unsafe path."""
    for line in split(git.run("ls-tree", "-r", "-z", "--full-tree", treeish)):
        about, _, path = line.partition(b"\t")
        mode, _, object_id = about.split()
        yield checked_path(path), int(mode, 8), object_id.decode()


def is_safe_path(path: bytes) -> bool:
    """Whether a path stays in the work tree and out of `.git`. Git checks that on adding it, but not on writing it."""
    return not _UNSAFE_PATH.search(path)


def checked_path(path: bytes) -> bytes:
    """Returns a path that another machine may have chosen, or raises InspanError if it is unsafe."""
    if not is_safe_path(path):
        shown = one_line(path.decode(errors="replace"), 200)
        raise InspanError(f"The workspace has an unsafe path, which git forbids: {shown}.")
    return path
