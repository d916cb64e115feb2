"""Works out what a script reads, if it does nothing else. In doubt, it does something else."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from inspan.bundled.shell import git
from inspan.bundled.shell.parsing import Command, Word, simple_commands
from inspan.bundled.shell.programs import GIT_COMMANDS, GIT_OPTIONS, PROGRAMS, Depth, Program
from inspan.extension import Context, ToolUse

_NEVER_AN_OPTION = re.compile(r"-+|-\d+[kMG]?")
_RUNS_GPG = re.compile(r"%[-+ ]?G|(^|%\(|--sort=)[-*]*signature\b")  # in a format or a sort key
_SHELL_TOOLS = ("bash", "job_start")
_HERE = Word(".", ".")


class Reading(NamedTuple):
    """One command that only reads."""

    depth: Depth
    paths: tuple[Word, ...]  # all that it may take for the name of a file
    folders: tuple[str, ...] = ()  # where it may run, each as a script that goes there
    uses_git: bool = False
    obeys_ignore_files: bool = False


async def only_reads(call: ToolUse, ctx: Context) -> bool:
    """Whether a call changes nothing, because its tool is read-only or its script only reads."""
    if call.read_only:
        return True
    commands = commands_of(call, ctx)
    found = readings(commands or ())
    if not found or None in found:
        return False
    return await run_nothing_else(list(filter(None, found)), ctx)


def commands_of(call: ToolUse, ctx: Context) -> list[Command] | None:
    """The simple commands of a call that runs a script. None for others, and if the shell has another grammar."""
    script = call.arguments.get("command")
    is_bash = os.path.basename(str(ctx.settings.get("shellPath") or "bash")) in ("bash", "sh")
    return simple_commands(script) if call.name in _SHELL_TOOLS and is_bash and isinstance(script, str) else None


async def run_nothing_else(found: Sequence[Reading], ctx: Context) -> bool:
    """Whether git, if these commands use it, would run no program that a repository names."""
    folders = {folder for reading in found if reading.uses_git for folder in reading.folders}
    return all([await git.runs_nothing(folder, ctx) for folder in sorted(folders)])


def readings(commands: Sequence[Command]) -> list[Reading | None]:
    """For each command, what it reads, or None if it may do more. Only the first may be a `cd`."""
    found = [_reading(command) for command in commands]
    starts = [":"]
    for index, command in enumerate(commands):
        reading = found[index]
        if reading and (index == 0 or command[0].text != "cd"):
            folders = tuple(" && ".join((start, *reading.folders)) for start in starts)
            found[index] = reading._replace(folders=folders)
        else:
            found[index] = None
        if reading and command[0].text == "cd":
            starts.append(f"cd {command[1].source} >/dev/null")  # the rest may run whether or not it succeeds
    return found


def _reading(command: Command) -> Reading | None:
    name, *arguments = command
    if name.text == "git":
        return _git_reading(arguments)
    return _checked(PROGRAMS.get(name.text), arguments)


def _git_reading(arguments: list[Word]) -> Reading | None:
    steps = []
    while arguments and arguments[0].text in (*GIT_OPTIONS, "-C"):
        if arguments.pop(0).text == "-C":
            if not arguments or arguments[0].is_glob or arguments[0].text[:1] in ("", "-"):
                return None
            steps.append(f"CDPATH= cd -P {arguments.pop(0).source}")
    if not arguments or any(_RUNS_GPG.search(word.text) for word in arguments):
        return None
    reading = _checked(GIT_COMMANDS.get(arguments[0].text), arguments[1:])
    return reading and reading._replace(folders=tuple(steps), uses_git=True)


def _checked(program: Program | None, arguments: Sequence[Word]) -> Reading | None:
    """What the program reads with these arguments, if each is allowed.

    Every word that begins with a dash must be an allowed option, even where it is another's value or follows `--`.
    So nothing depends on reading the arguments just as the program does.
    """
    if not program or (program.accepts and not program.accepts([word.text for word in arguments])):
        return None
    paths = []
    for word in arguments:
        if word.is_glob and (program.accepts or (_may_expand_to_option(word) and not program.never_writes)):
            return None
        if not word.text.startswith("-"):
            paths.append(word)
        elif not _is_allowed_option(word.text, program):
            return _checked(program.deeper, arguments)
    if program.searches and paths and _is_pattern(paths[0], arguments):
        del paths[0]
    if program.depth == "history" or (program.depth == "tree" and _may_search_here(arguments, program)):
        paths.append(_HERE)
    named = () if program.depth == "nothing" else tuple(paths)
    return Reading(program.depth, named, obeys_ignore_files=program.obeys_ignore_files)


def _is_pattern(operand: Word, arguments: Sequence[Word]) -> bool:
    """Whether a search's first operand is surely no path. It is one if the pattern is an option's, or has a dash."""
    if operand.is_glob or any(re.match(r"-\w*e|--files$", word.text) for word in arguments):
        return False
    earlier = [word.text for word in arguments[: arguments.index(operand)]]
    return "-" not in earlier and "--" not in earlier[:-1]


def _may_expand_to_option(glob: Word) -> bool:
    """Whether a file could make a glob an option of its own, as one called `--pre=sh` would `*`."""
    return not re.match(r"--[\w-]+=|[^-*?\[]", glob.text)


def _is_allowed_option(option: str, program: Program) -> bool:
    if _NEVER_AN_OPTION.fullmatch(option) or option.partition("=")[0] in program.long.split():
        return True
    rest = option[1:].lstrip(program.flags + "0123456789")
    return not rest or rest[0] in program.valued


def _may_search_here(arguments: Sequence[Word], program: Program) -> bool:
    """Whether a search may name no path, and so cover its folder. The first operand is its pattern."""
    operands = 0
    may_be_value = False
    for word in arguments:
        is_option = word.text.startswith("-")
        operands += not (is_option or may_be_value)
        is_long = word.text.startswith("--") and word.text != "--"
        may_be_value = is_option and ("=" not in word.text if is_long else word.text[-1] in program.valued)
    return operands < 2
