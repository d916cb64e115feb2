"""Runs git, and waits for it: call it on a thread."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.executor.workspace import path_outside
from inspan.actors.threads import STUCK_CAUSES, STUCK_SECONDS
from inspan.bus.model.caller import Caller
from inspan.common.errors import InspanError
from inspan.common.text import one_line

MINIMUM_VERSION = (2, 32)  # the first with GIT_CONFIG_GLOBAL
# No setting of a repository's may start a program or a background job. Before git 2.36, "false" names a program too.
_QUIET = ("core.fsmonitor=", f"core.hooksPath={os.devnull}", "gc.auto=0", "maintenance.auto=false")
# A partial clone would fetch a missing object, with whatever command its configuration gives for that.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
_MAX_COUNTED_CONFLICTS = 127  # in the exit status of `git merge-file`; a higher one is an error
AUTHOR = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "inspan"), ("EMAIL", "inspan@localhost"))
}


class Git(Struct, frozen=True):
    """A way to run git: a folder and an environment. Hooks, background jobs and fetching are always off."""

    cwd: str
    environment: Mapping[str, str]
    umask: int = -1  # for the files that git makes; -1 is this process's
    timeout: float | None = None  # seconds, for `run` and `line`

    @classmethod
    def of_user(cls, cwd: str, variables: Mapping[str, str]) -> "Git":
        """Git with the user's and the repository's configuration.

        Never use it for a command that reads a file's content, which would run the repository's filters. Variables that
        point at one repository, as in a hook, are dropped.
        """
        kept = {name: value for name, value in variables.items() if name[:4] != "GIT_" or name[:11] == "GIT_CONFIG_"}
        folders = filter(os.path.isabs, os.get_exec_path(variables))
        return cls(cwd, {**kept, **AUTHOR, **_OFFLINE, "PATH": os.pathsep.join(folders), "LC_ALL": "C"})

    @classmethod
    def private(cls, directory: Path, tree: str | None, variables: Mapping[str, str]) -> "Git":
        """Git on a git directory of ours, with nobody's configuration."""
        isolated = cls.of_user(tree or str(directory), {"PATH": variables.get("PATH", os.defpath)})
        isolated = isolated.using(GIT_DIR=str(directory), GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        # glibc would return zlib's buffers to the kernel after each file, which takes as long as hashing it.
        isolated = isolated.using(MALLOC_TOP_PAD_=str(4 << 20))
        return isolated.using(GIT_WORK_TREE=tree) if tree else isolated

    @property
    def directory(self) -> Path:
        """The git directory of a `private` one."""
        return Path(self.environment["GIT_DIR"])

    def using(self, **variables: str) -> "Git":
        return replace(self, environment={**self.environment, **variables})

    def with_timeout(self, seconds: float = STUCK_SECONDS) -> "Git":
        return replace(self, timeout=seconds)

    def start(
        self, *arguments: str, stdin: IO[bytes] | int = subprocess.PIPE, stdout: IO[bytes] | int = subprocess.PIPE
    ) -> subprocess.Popen[bytes]:
        command = ["git", *(part for setting in _QUIET for part in ("-c", setting)), *arguments]
        try:
            return subprocess.Popen(
                command,
                cwd=self.cwd,
                env=self.environment,
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                umask=self.umask,
            )
        except FileNotFoundError as error:
            missing = "git is not installed" if os.path.isdir(self.cwd) else f"{self.cwd} is gone"
            raise InspanError(f"On {os.uname().nodename}, {missing}.") from error

    def run(self, *arguments: str, feed: bytes = b"") -> bytes:
        """Returns what the command prints. Raises InspanError if it fails or takes longer than `timeout`."""
        try:
            return output_of(self.start(*arguments), feed, self.timeout)
        except subprocess.TimeoutExpired as error:
            raise InspanError(f"git {arguments[0]} did not finish. {STUCK_CAUSES}") from error

    def line(self, *arguments: str, feed: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, feed=feed)).removesuffix("\n")

    def attempt(self, *arguments: str, feed: bytes = b"") -> tuple[int, bytes]:
        """Returns the exit status and the output, for a command whose failure is part of its answer."""
        with self.start(*arguments) as process:
            output, _ = process.communicate(feed)
        _raise_if_killed(process.returncode)
        return process.returncode, output

    def resolve(self, name: str) -> str | None:
        return self.attempt("rev-parse", "--quiet", "--verify", name)[1].decode().strip() or None

    def merge(self, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """A three-way merge of file contents, or None if there is a merge conflict or the file is binary."""
        conflicts, merged = self._merge_file(ours, base, theirs)
        return None if conflicts else merged

    def merge_with_markers(self, ours: bytes, base: bytes, theirs: bytes, *options: str) -> bytes | None:
        """Like `merge`, but each conflict is written between markers. `options` are those of `git merge-file`."""
        conflicts, merged = self._merge_file(ours, base, theirs, *options)
        return merged if conflicts <= _MAX_COUNTED_CONFLICTS else None

    def _merge_file(self, ours: bytes, base: bytes, theirs: bytes, *options: str) -> tuple[int, bytes]:
        with tempfile.TemporaryDirectory(prefix="inspan-merge-") as folder:
            paths = [Path(folder, name) for name in ("ours", "base", "theirs")]
            for path, content in zip(paths, (ours, base, theirs), strict=True):
                path.write_bytes(content)
            return self.attempt("merge-file", "--stdout", *options, *map(str, paths))


@cache
def require_minimum_version(search_path: str) -> None:
    """Raises if the git on this PATH is too old. Only a success is remembered, so an upgrade is noticed."""
    said = Git.of_user("/", {"PATH": search_path}).line("version")
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < MINIMUM_VERSION:
        needed = ".".join(map(str, MINIMUM_VERSION))
        raise InspanError(
            f"A copy of a checkout needs git {needed} or later, and {os.uname().nodename} has {said}; upgrade git."
        )


def without_programs_in(folder: str, caller: Caller) -> Caller:
    """The caller, with a PATH on which `folder` cannot supply a `git` of its own, as in `.venv/bin`."""
    path = path_outside(folder, caller.variables)
    return replace(caller, environ=Caller.of({**caller.variables, "PATH": path}).environ)


def output_of(process: subprocess.Popen[bytes], feed: bytes = b"", seconds: float | None = None) -> bytes:
    with process:
        try:
            output, errors = process.communicate(feed, seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            raise
    _raise_if_killed(process.returncode)
    if process.returncode:
        reason = one_line(errors.decode(errors="replace"), 300) or f"exit status {process.returncode}"
        raise InspanError(f"git failed: {reason}")
    return output


def _raise_if_killed(status: int) -> None:
    if status < 0:
        raise InspanError(f"git was killed by signal {-status}; try again.")


def create_directory(directory: Path, object_format: str = "sha1") -> None:
    """Makes a bare git directory, faster than `git init`. HEAD comes last, so it marks a complete one."""
    for folder in ("objects/info", "refs", "info"):
        (directory / folder).mkdir(0o700, parents=True, exist_ok=True)
    if object_format != "sha1":
        config = f"[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = {object_format}\n"
        (directory / "config").write_text(config)
    draft = directory / f"HEAD.{os.urandom(4).hex()}"
    draft.write_text("ref: refs/heads/main\n")
    draft.replace(directory / "HEAD")  # another executor may be using the directory already


def split(output: bytes) -> list[bytes]:
    return output.split(b"\0")[:-1]


def joined(paths: list[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in paths)
