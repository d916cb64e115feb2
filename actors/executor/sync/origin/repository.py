"""The user's git repository, used so that nothing in its configuration can run a program.

Git sees that configuration only in commands on refs, settings, packs and the index. Whatever reads or makes content
runs in a temporary git directory that can read the repository's objects, and `keep` then moves the new objects over.
"""

import os
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from inspan.actors.executor.fs.no_follow import read_or_empty
from inspan.actors.executor.git.command import AUTHOR, Git, joined, require_minimum_version, split, without_programs_in
from inspan.actors.executor.git.config import MAX_RULES_BYTES, list_settings, read_user_rules
from inspan.actors.executor.git.index import add_to_index
from inspan.actors.executor.git.layout import is_object_id, points_back
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.versions import blob_id
from inspan.actors.executor.sync.packs import read_pack, write_pack
from inspan.actors.executor.sync.stores import create_store
from inspan.actors.executor.sync.trees import TreeEdits, TreeEntries, TreeEntry
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import Commit
from inspan.common.errors import InspanError

_IDENTITY = re.compile(r"(.+) <(.*)> (\d+ [-+]\d+)\n")
_INDEX_WAIT_SECONDS = 2
_INDEX_FLAGS = {"--skip-worktree": b"Ss", "--assume-unchanged": b"hs"}  # as `git ls-files -v` shows each
_PATIENCE = ("-c", "core.packedRefsTimeout=10000")  # all tasks share the one lock that deleting a ref takes


class Repository:
    """The user's repository. `refs` runs git in it, and `git` in the temporary directory that holds content."""

    def __init__(self, top: str, caller: Caller, scratch: Path) -> None:
        require_minimum_version(caller.variables.get("PATH", os.defpath))
        self.top = top
        self.caller = caller
        self.scratch = scratch
        if not os.path.lexists(os.path.join(top, ".git")):
            problem = f"The git checkout at {top} is gone, or has been moved"
            raise InspanError(f"{problem}; put it back to go on with this session.", "missing")
        self.refs = replace(Git.of_user(top, caller.variables), umask=caller.umask).using(GIT_WORK_TREE=top)
        answer = self.refs.line("rev-parse", "--show-object-format", "--git-dir", "--git-common-dir")
        self.object_format, own, common = answer.split("\n")
        self.directory = Path(top, own).resolve()
        self.common_directory = Path(top, common).resolve()
        self.object_directory = (self.common_directory / "objects").resolve()
        self.shallow = _shallow_commits(self.common_directory)
        self.store = self.new_store(scratch / "git")
        self.git = self.store.git

    def new_store(self, directory: Path) -> ObjectStore:
        return create_store(directory, self.caller.variables, self.object_format, [self.object_directory], self.shallow)

    @cached_property
    def settings(self) -> dict[str, str]:
        """The configuration that git has in the checkout, by lower-case section and name."""
        return dict(list_settings(self.refs))

    @cached_property
    def identity(self) -> dict[str, str]:
        """The variables that make a commit the user's, as of now. Empty if git cannot tell who they are."""
        given = {name: value for name, value in self.caller.variables.items() if name in AUTHOR}
        environment = {name: value for name, value in self.refs.environment.items() if name not in AUTHOR}
        git = replace(self.refs, environment=environment | given)
        identity: dict[str, str] = {}
        for who in ("GIT_AUTHOR", "GIT_COMMITTER"):
            if not (found := _IDENTITY.match(os.fsdecode(git.attempt("var", f"{who}_IDENT")[1]))):
                return {}
            identity |= {f"{who}_NAME": found[1], f"{who}_EMAIL": found[2], f"{who}_DATE": f"@{found[3]}"}
        return identity

    @property
    def is_partial(self) -> bool:
        """Whether it is a partial clone, which may lack the content of its commits."""
        return any(name.endswith((".promisor", ".partialclone")) for name in self.settings)

    def is_set_to(self, setting: str, value: bool) -> bool:
        if setting not in self.settings:
            return False
        return self.refs.attempt("config", "--type=bool", setting)[1].strip() == (b"true" if value else b"false")

    def has_hook(self, name: str) -> bool:
        """Whether the user's git would run such a hook. The last `core.hooksPath` is ours, which switches them off."""
        folders = [value for key, value in list_settings(self.refs) if key == "core.hookspath"][:-1]
        folder = Path(self.top, os.path.expanduser(folders[-1])) if folders else self.common_directory / "hooks"
        return os.access(folder / name, os.X_OK)

    def rules(self, name: str, setting: str, default: str) -> tuple[str, str]:
        """The ignore or attribute patterns that are not in the tree: the user's global ones, and `info/NAME`."""
        users = read_user_rules(default, self.settings.get(setting), self.caller.variables, self.top)
        own = os.path.realpath(bytes(self.common_directory / "info" / name))
        return _patterns_in(users), _patterns_in(read_or_empty(own, max_bytes=MAX_RULES_BYTES))

    def read_refs(self, *patterns: str) -> dict[str, str]:
        lines = self.refs.line("for-each-ref", "--format=%(refname) %(objectname)", *patterns).splitlines()
        return {name: commit for name, _, commit in (line.partition(" ") for line in lines)}

    def update_refs(self, refs: Mapping[str, str | None]) -> None:
        """Sets all of them or none. None deletes a ref."""
        if refs:
            git, options = self._without_configured_programs()
            git.run(*options, "update-ref", "-z", "--stdin", feed=_ref_updates(refs))

    def advance_head(self, parent: str | None, commit: Commit, refs: Mapping[str, str | None]) -> None:
        """Like `update_refs`, and moves the checked-out branch too. It fails if that is no longer at `parent`."""
        git, options = self._without_configured_programs()
        head = f"update HEAD\0{commit.id}\0{parent or '0' * len(commit.id)}\0".encode()
        updating = ("update-ref", "-m", f"commit (inspan): {commit.subject}", "-z", "--stdin")
        git.using(**self.identity).run(*options, *updating, feed=head + _ref_updates(refs))

    def read_index(self) -> TreeEntries | None:
        """What is staged, or None if the index has a merge conflict."""
        entries = {}
        for line in split(self.refs.run("ls-files", "--stage", "-z")):
            about, _, path = line.partition(b"\t")
            mode, blob, stage = about.split()
            if stage != b"0":
                return None
            entries[path] = TreeEntry(int(mode, 8), blob.decode())
        return entries

    def update_index(self, edits: TreeEdits) -> None:
        """Stages these entries, without reading a file. It waits a moment for an editor's `git status` to finish."""
        if not edits:
            return
        deadline = time.monotonic() + _INDEX_WAIT_SECONDS
        while (self.directory / "index.lock").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        absent = TreeEntry(0, "0" * len(blob_id(b"", self.object_format)))
        removals_first = sorted(edits, key=lambda path: edits[path] is not None)
        git, options = self._without_configured_programs()
        tags = {line[2:]: line[:1] for line in split(git.run("ls-files", "-v", "-z")) if edits.get(line[2:])}
        add_to_index(git, ((path, *(edits[path] or absent)) for path in removals_first), *options)
        for flag, its_tags in _INDEX_FLAGS.items():  # a new entry has none
            if flagged := [path for path, tag in tags.items() if tag in its_tags]:
                git.run(*options, "update-index", flag, "-z", "--stdin", feed=joined(flagged))

    def move_branch(self, branch: str, commit: str) -> bool:
        """Creates or moves a branch, and says whether it could. One that is checked out cannot be moved."""
        git, options = self._without_configured_programs()
        moving = ("-c", "submodule.recurse=false", "branch", "--force", "--no-track", branch, commit)
        failed, _ = git.attempt(*options, *moving)
        return not failed

    def delete_branch(self, branch: str) -> bool:
        """Deletes a branch, and says whether it could. One that is checked out cannot be deleted."""
        git, options = self._without_configured_programs()
        failed, _ = git.attempt(*options, "branch", "--delete", "--force", branch)
        return not failed

    def keep(self, commits: Iterable[str], known: Iterable[str]) -> None:
        """Moves into the repository what these commits need of the temporary directory."""
        pack = self.scratch / "new.pack"
        if write_pack(self.git, pack, commits, known, "--local"):
            read_pack(self.refs, pack)

    def skipped_by_sparse_checkout(self) -> set[bytes]:
        return {line[2:] for line in split(self.refs.run("ls-files", "-t", "-z")) if line.startswith(b"S")}

    def is_the_checkouts_own(self) -> bool:
        """Whether the repository lies in the checkout or names it. A `.git` file or link alone could lead anywhere."""
        if not self.object_directory.is_relative_to(self.common_directory):
            return False
        if self.directory.is_relative_to(self.top):
            return self.common_directory.is_relative_to(self.top)
        if points_back(self.directory, Path(self.top)):
            return True
        named = self.settings.get("core.worktree")
        return bool(named and (self.directory / named).resolve() == Path(self.top))

    def _without_configured_programs(self) -> tuple[Git, list[str]]:
        """Git, and the options that switch off the hooks and filters in its settings, for changing refs or the index.

        From git 2.54 a hook can be a setting, which `core.hooksPath` does not affect. Writing the index makes git read
        the files that are as new as it, through their filters. `-c` would cut a name at a `=`.
        """
        hooks = (key.removesuffix(".event") for key in self.settings if re.fullmatch(r"hook\..*\.event", key))
        options = [f"--config-env={hook}.enabled=INSPAN_FALSE" for hook in hooks]
        for driver in {key.rpartition(".")[0] for key in self.settings if re.fullmatch(r"filter\..+\..+", key)}:
            options += [f"--config-env={driver}.{name}=INSPAN_EMPTY" for name in ("clean", "process", "required")]
        return self.refs.using(INSPAN_FALSE="false", INSPAN_EMPTY=""), [*_PATIENCE, *options]


@contextmanager
def open_repository(top: str, caller: Caller, temporary: Path) -> Iterator[Repository]:
    with tempfile.TemporaryDirectory(prefix="repository-", dir=temporary) as scratch:
        yield Repository(top, without_programs_in(top, caller), Path(scratch))


def _ref_updates(refs: Mapping[str, str | None]) -> bytes:
    """The input of `git update-ref -z --stdin`."""
    lines = (f"update {name}\0{at}\0\0" if at else f"delete {name}\0\0" for name, at in refs.items())
    return os.fsencode("".join(f"option no-deref\0{line}" for line in lines))


def _patterns_in(rules: bytes) -> str:
    return "".join(f"{line}\n" for line in os.fsdecode(rules).splitlines() if line and not line.startswith("#"))


def _shallow_commits(common_dir: Path) -> str:
    """The lines of `shallow`. They are copied into sandboxes and to other machines, so only ids are taken."""
    lines = os.fsdecode(read_or_empty(os.path.realpath(bytes(common_dir / "shallow")))).split()
    return "".join(f"{line}\n" for line in lines if is_object_id(line))
