"""What the user's git would make of a file: whether it ignores or filters it, and which bytes it would commit.

Only git's built-in conversions are made (line endings, encodings, `ident`). A filter is a program, so it is never run.
"""

import os
import tempfile
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from inspan.actors.executor.git.command import Git, create_directory, joined, split
from inspan.actors.executor.sync import trees
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.trees import TreeEntries, TreeEntry

_RULE_FILES = (b".gitattributes", b".gitignore")


class Attributes:
    """Git's attribute and ignore rules for one tree."""

    def __init__(self, repository: Repository, files: TreeEntries) -> None:
        """The rules are those in `files`, and the user's own."""
        self._repository = repository
        self._rule_files = {
            path: entry for path, entry in files.items() if path.endswith(_RULE_FILES) and entry.is_file
        }
        self._own_attributes = repository.rules("attributes", "core.attributesfile", "attributes")
        in_tree = any(path.endswith(b".gitattributes") for path in self._rule_files)
        self._has_attributes = in_tree or any(self._own_attributes)

    def filtered(self, paths: Collection[bytes]) -> set[bytes]:
        """The paths that a clean filter would be run on, such as Git LFS, git-crypt or nbstripout."""
        settings = self._repository.settings
        drivers = {name.rpartition(".")[0] for name in settings if name.endswith((".clean", ".process"))}
        if not (paths and drivers and self._has_attributes):
            return set()
        fields = split(self._git.run("check-attr", "-z", "--stdin", "filter", feed=joined(list(paths))))
        pairs = zip(fields[::3], fields[2::3], strict=True)
        return {path for path, driver in pairs if f"filter.{os.fsdecode(driver)}" in drivers}

    def merges_by_union(self, path: bytes) -> bool:
        if not self._has_attributes:
            return False
        return split(self._git.run("check-attr", "-z", "--stdin", "merge", feed=joined([path])))[-1] == b"union"

    def ignored_by_user(self, paths: Collection[bytes]) -> set[bytes]:
        """The paths that only `info/exclude` or the global ignore file leave out, which a copy may not have."""
        if not (paths and self._own_ignores):
            return set()
        asked = joined([b"./" + path for path in paths])  # so that none is taken for a pathspec's magic
        fields = split(self._git.attempt("check-ignore", "--no-index", "--verbose", "-z", "--stdin", feed=asked)[1])
        matches = zip(fields[::4], fields[2::4], fields[3::4], strict=True)
        return {path[2:] for source, rule, path in matches if source.endswith(b"info/exclude") and rule[:1] != b"!"}

    def as_committed(self, files: TreeEntries, committed: TreeEntries) -> TreeEntries:
        """`files` as `git add` would store them, in a checkout of `committed`."""
        regular = {path: entry for path, entry in files.items() if entry.is_file}
        autocrlf = self._repository.settings.get("core.autocrlf", "false")
        if not regular or not (self._has_attributes or autocrlf != "false"):
            return files
        folder = Path(tempfile.mkdtemp(dir=self._repository.scratch))
        self._write(folder, trees.edited(self._rule_files, dict(regular)))
        # With `text=auto`, a file that was committed with CRLF keeps it.
        index = trees.with_index(self._git, {path: committed[path] for path in regular if path in committed})
        git = Git(str(folder), index.environment).using(GIT_WORK_TREE=str(folder))
        adding = ("-c", f"core.autocrlf={autocrlf}", "-c", "core.safecrlf=false", "update-index", "--add", "--replace")
        converted = list(regular)
        if git.attempt(*adding, "-z", "--stdin", feed=joined(converted))[0]:  # one is not in its declared encoding
            converted = [path for path in regular if not git.attempt(*adding, "--", os.fsdecode(path))[0]]
        lines = (line.partition(b"\t") for line in split(git.run("ls-files", "--stage", "-z")))
        ids = {path: about.split()[1].decode() for about, _, path in lines}
        return files | {path: TreeEntry(files[path].mode, ids[path]) for path in converted if path in ids}

    @cached_property
    def _own_ignores(self) -> str:
        return "".join(self._repository.rules("exclude", "core.excludesfile", "ignore"))

    @cached_property
    def _git(self) -> Git:
        """Git on a folder that has only the rule files, with the objects of the repository's temporary directory."""
        repository = self._repository
        folder = Path(tempfile.mkdtemp(dir=repository.scratch))
        directory = folder / ".git"
        create_directory(directory, repository.object_format)
        (directory / "info/exclude").write_bytes(os.fsencode(self._own_ignores))
        weakest, strongest = map(os.fsencode, self._own_attributes)
        (directory / "git").mkdir()
        (directory / "git/attributes").write_bytes(weakest)
        (directory / "info/attributes").write_bytes(strongest)
        self._write(folder, self._rule_files)
        objects = f"{repository.git.directory}/objects"
        git = Git.private(directory, str(folder), repository.caller.variables)
        return git.using(GIT_OBJECT_DIRECTORY=objects, XDG_CONFIG_HOME=str(directory))

    def _write(self, folder: Path, files: TreeEntries) -> None:
        contents = self._repository.store.get(entry.id for entry in files.values())
        for path, entry in files.items():
            target = folder / os.fsdecode(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(contents.get(entry.id, b""))
