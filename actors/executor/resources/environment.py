"""Describes a workspace for the system prompt: the system, the top of the folder, and the state of its repository."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from inspan.actors.executor.fs.path_hints import folder_summary
from inspan.actors.executor.git.layout import git_branch, is_own_git_directory, unfinished_operations
from inspan.actors.executor.workspace import path_outside
from inspan.bus.messages.workspace_queries import DescribeEnvironment
from inspan.common.errors import InspanError
from inspan.common.text import one_line, well_formed

_MAX_NAMES = 40
_MAX_CHANGED = 15
_MAX_LINE = 1200
_GIT_SECONDS = 0.3  # the first request waits for it


def describe_environment(request: DescribeEnvironment) -> tuple[str, ...]:
    cwd = request.cwd
    repository = _repository(cwd, request.caller.variables)
    lines = (f"System: {_system()}", f"Git: {repository}", f"The folder {folder_summary(cwd, _MAX_NAMES)}")
    return tuple(one_line(well_formed(line), _MAX_LINE) for line in lines)


def _system() -> str:
    uname = os.uname()
    return f"{'macOS' if sys.platform == 'darwin' else uname.sysname} on {uname.machine}"


def _repository(cwd: str, variables: Mapping[str, str]) -> str:
    if not (branch := git_branch(Path(cwd))):
        return "not a repository"
    try:
        return "; ".join((f"on {branch}", *_work_in_progress(cwd, variables)))
    except (InspanError, OSError, ValueError):  # such as a repository without a commit
        return f"on {branch}"


def _work_in_progress(cwd: str, variables: Mapping[str, str]) -> list[str]:
    """The unfinished operations and the uncommitted changes.

    `git status` would run the filters that the repository names. So it runs in an empty git directory, which borrows
    only the index and the objects.
    """
    from inspan.actors.executor.git.command import Git, split
    from inspan.actors.executor.git.index import temporary_git

    variables = {**variables, "PATH": path_outside(cwd, variables)}
    asked = ("--show-toplevel", "--absolute-git-dir", "--git-path", "objects", "--show-object-format", "HEAD")
    answers = Git.of_user(cwd, variables).with_timeout(_GIT_SECONDS).line("rev-parse", *asked)
    top, git_dir, objects, object_format, head = answers.splitlines()
    if not is_own_git_directory(Path(git_dir), Path(cwd)):
        return []
    facts = [f"a {name} is in progress" for name in unfinished_operations(Path(git_dir))]
    with temporary_git(variables, object_format, work_tree=top) as private:
        (private.directory / "HEAD").write_text(head)
        git = private.with_timeout(_GIT_SECONDS).using(
            GIT_INDEX_FILE=f"{git_dir}/index", GIT_OBJECT_DIRECTORY=os.path.join(cwd, objects), GIT_OPTIONAL_LOCKS="0"
        )
        options = ("--porcelain", "-z", "--untracked-files=no", "--ignore-submodules=all", "--no-renames")
        status = git.run("-c", "core.fileMode=false", "status", *options)
    changed = [
        os.path.relpath(os.path.join(top, os.fsdecode(line[3:])), os.path.realpath(cwd)) for line in split(status)
    ]
    more = f" and {len(changed) - _MAX_CHANGED} more" if len(changed) > _MAX_CHANGED else ""
    listed = f"uncommitted changes in {', '.join(changed[:_MAX_CHANGED])}{more}"
    return [*facts, listed if changed else "no uncommitted changes to tracked files"]
