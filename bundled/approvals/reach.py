"""Which of a script's commands only read, and whether they reach a file that a rule on `read` protects.

Globs, links and folders are looked at where the tools run. If that fails or takes long, the command may reach anything.
"""

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from inspan.bundled.approvals.rules import Rules, anchored, is_bare_name
from inspan.bundled.approvals.subject import Subject, is_within
from inspan.bundled.shell.parsing import Command
from inspan.bundled.shell.probing import output_of
from inspan.bundled.shell.reading import Reading, commands_of, readings, run_nothing_else
from inspan.extension import Context, ToolUse

_SECONDS = 3
_MAX_PATHS = 500
# Prints the kind and the path of each word that names something. It fails on a path with a control character, which
# would not come back whole, and on one that a program would take for an option.
_LIST = """for path in {words}; do
  case $path in *[[:cntrl:]]*) test -e "$path" && exit 1;; -*) exit 1;; /*) ;; *) path=$PWD/$path;; esac
  if test -d "$path"; then printf 'd%s\\n' "$path"; elif test -e "$path"; then printf 'f%s\\n' "$path"; fi
done"""
_OF_A_PROCESS = re.compile(r"/+(proc/(thread-)?self|dev/fd)\b")  # where these lead depends on who asks
_TOP = 'top=$(git rev-parse --show-toplevel) && echo "d$top"'


class _Named(NamedTuple):
    """A file or folder that a command names."""

    given: str
    real: str
    is_folder: bool


async def with_readings(subject: Subject, call: ToolUse, rules: Rules, ctx: Context) -> Subject:
    """The subject with its harmless commands, and the files that they name."""
    commands = commands_of(call, ctx) or []
    found = {index: reading for index, reading in enumerate(readings(commands)) if reading}
    is_git_safe = await run_nothing_else(list(found.values()), ctx)
    harmless = {index for index, reading in found.items() if is_git_safe or not reading.uses_git}
    may_change_files = len(found) < len(commands)
    if 0 in found and may_change_files and await _leaves(commands[0], subject.root, ctx):
        harmless.discard(0)  # a rule allows a command in this project, not in another
    reads: list[Subject] = []
    if patterns := rules.limits_on("read"):
        for index, reading in found.items():
            named = await _named(reading, ctx) if index in harmless else []
            reads += [Subject("read", True, subject.root, None, each.real, each.given) for each in named or ()]
            # What it will show is not known yet if another command may link or move a file first.
            is_unknown = named is None or (may_change_files and reading.depth != "names" and reading.paths)
            if is_unknown or await _may_reach(reading, named or (), patterns, subject.root, ctx):
                harmless.discard(index)
    return replace(subject, harmless=frozenset(harmless), reads=tuple(reads))


async def _leaves(command: Command, root: str, ctx: Context) -> bool:
    """Whether it may be a `cd` to outside the project. Only the shell knows where links, `~` and `CDPATH` lead."""
    if command[0].text != "cd":
        return False
    target = await output_of(f"cd {command[1].source} >/dev/null && pwd -P", ctx, _SECONDS)
    return not (target and target.startswith("/") and is_within(target.removesuffix("\n"), root))


async def _named(reading: Reading, ctx: Context) -> list[_Named] | None:
    if not reading.paths:
        return []
    script = _LIST.format(words=" ".join(word.source for word in reading.paths))
    script += f"\n{_TOP}" if reading.depth == "history" else ""
    listings = [await output_of(f"{folder} || exit 1\n{script}", ctx, _SECONDS) for folder in reading.folders]
    lines = {line for listing in listings for line in (listing or "").split("\n") if line}
    if None in listings or len(lines) > _MAX_PATHS:
        return None
    if any(_OF_A_PROCESS.match(os.path.normpath(line[1:])) for line in lines):
        return None
    return [_Named(os.path.normpath(line[1:]), await ctx.real_path(line[1:]), line[0] == "d") for line in sorted(lines)]


async def _may_reach(
    reading: Reading, named: Sequence[_Named], patterns: Sequence[str | None], root: str, ctx: Context
) -> bool:
    """Whether a protected file may be in a folder whose files the command shows."""
    folders = [each.real for each in named if each.is_folder]
    if reading.depth == "names" or not folders:
        return False
    if reading.depth == "files" or None in patterns:  # `diff` follows the links in a folder
        return True
    globs = [anchored(pattern, root) for pattern in patterns if pattern and not is_bare_name(pattern)]
    if any(_may_overlap(folder, glob) for folder in folders for glob in globs):
        return True
    names = [pattern.rstrip("/") for pattern in patterns if pattern and is_bare_name(pattern)]
    return bool(names) and await output_of(_search(reading, folders, names), ctx, _SECONDS) != ""


def _may_overlap(folder: str, glob: str) -> bool:
    inside = f"{folder.rstrip('/')}/".lower()
    fixed = re.split(r"[*?[]", glob.lower())[0]
    return inside.startswith(fixed) or fixed.startswith(inside)


def _search(reading: Reading, folders: Sequence[str], names: Sequence[str]) -> str:
    """A script that prints something if one of the names is in the folders or, for git, in the history."""
    tests = " -o ".join(f"-iname {shlex.quote(name)}" for name in names)
    find = f"find {shlex.join(folders)} \\( {tests} \\) -print"
    if reading.obeys_ignore_files:
        searched = f"rg --files --hidden {shlex.join(folders)}"
        return f'found=$({find} -prune) || exit 1; test -z "$found" || {searched} | grep -F -- "$found" | head -n 1'
    in_folders = f"{find} -quit"
    if reading.depth != "history":
        return in_folders
    specs = shlex.join(f":(top,icase,glob)**/{name}{tail}" for name in names for tail in ("", "/**"))
    in_git = f"git ls-files -- {specs} && git log --all --reflog --full-history -1 --format=%h -- {specs}"
    steps = [f"({folder} && {in_git})" for folder in reading.folders]
    # Given a path outside the repository, `git diff` also shows files that git does not track.
    may_leave = any(re.search(r"^[/~]|(^|/)\.\.(/|$)", word.text) for word in reading.paths)
    return " && ".join([*steps, in_folders] if may_leave else steps)
