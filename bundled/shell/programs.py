"""The programs that only read, and the options with which they do. Whatever is not listed may do anything.

An option is listed only if it writes nothing and runs nothing, in GNU's and BSD's tools alike. Nor may it read files
that the arguments do not lead to, as by following links in a search or taking their names from a list.
"""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

# How much of what its arguments name a program shows: nothing, the names, the content of files, that of all the
# files under a folder, or that and a repository's history.
Depth = Literal["nothing", "names", "files", "tree", "history"]


class Program(NamedTuple):
    """How a program, or one of git's commands, may be called."""

    depth: Depth
    flags: str = ""  # the letters of short options
    valued: str = ""  # those that take a value, which may follow at once
    long: str = ""  # options that must be spelt out, with or without `=value`
    accepts: Callable[[Sequence[str]], bool] | None = None  # given all arguments, if some would make it write
    searches: bool = False  # its first operand is a pattern
    obeys_ignore_files: bool = False  # it searches no more than `rg --files --hidden` lists
    never_writes: bool = False  # nor runs a program, whatever options a glob may expand to
    deeper: "Program | None" = None  # the same with more options, with which it shows more


def _operands(arguments: Sequence[str]) -> list[str]:
    return [argument for argument in arguments if argument == "-" or not argument.startswith("-")]


def _lists(arguments: Sequence[str]) -> bool:
    """Whether `git branch` or `git tag` lists, since with a name alone it would make one."""
    first = next((argument for argument in arguments if argument not in ("-a", "-r", "-v", "-vv")), None)
    return first in ("-l", "--list", "--contains", "--merged", "--no-merged") or not _operands(arguments)


def _lists_remotes(arguments: Sequence[str]) -> bool:
    return list(arguments[:1]) == ["get-url"] or not _operands(arguments)


def _is_list(arguments: Sequence[str]) -> bool:
    return list(arguments) == ["list"]


def _names_no_output(arguments: Sequence[str]) -> bool:
    """Whether `uniq` has nothing after its input, as that would be a file to write."""
    return "--" not in arguments and not _operands(arguments[:-1])


_SED_TEXT = r"(?:[^/\\\[\n]|\\[^\nc])*+"
_SED_ADDRESS = rf"(?:\d+|\$|/{_SED_TEXT}/)"
_SED_STEP = rf"(?:{_SED_ADDRESS}(?:,(?:{_SED_ADDRESS}|\+\d+))?)? ?(?:[pdq=]|s/{_SED_TEXT}/{_SED_TEXT}/[gp]*)"


def _only_prints(arguments: Sequence[str]) -> bool:
    """Whether the script of `sed` has no command that writes, reads or runs."""
    script = next(iter(_operands(arguments)), "")
    return bool(re.fullmatch(rf"{_SED_STEP}(?:; ?{_SED_STEP})*;?", script))


_GREP_LONG = (
    "--after-context --before-context --context --color --count --extended-regexp --fixed-strings --ignore-case "
    "--files-with-matches --files-without-match --invert-match --line-number --max-count --only-matching --quiet "
    "--no-messages --word-regexp "
)
_FIND_LONG = (
    "-a -and -o -or -not -depth -empty -iname -ipath -iregex -maxdepth -mindepth -mmin -mtime -name -newer -path "
    "-perm -print -print0 -printf -prune -regex -size -type -wholename -executable -ls -quit"
)
_GREP = Program(
    "files", "acEFGHhIiLlnoPqsvwx", "ABCem", _GREP_LONG + "--exclude --include ", searches=True, never_writes=True
)
_RG = Program(
    "tree",
    "acFHIilNnoPqSsUvwx",
    "ABCeMmTt",
    _GREP_LONG + "--case-sensitive --count-matches --files --heading --hidden --json --max-columns --max-depth "
    "--multiline --no-filename --no-heading --smart-case --sort --stats --type --type-not ",
    searches=True,
)
_LS_LONG = "--all --color --group-directories-first --time-style"
_CHECKSUM = Program("files", "b", "a")

PROGRAMS = {
    "basename": Program("nothing", "a", "s"),
    "cat": Program("files", "AbeEnstTv", never_writes=True),
    "cd": Program("names", accepts=lambda arguments: len(arguments) == 1 and arguments[0] not in ("-", "--")),
    "cmp": Program("files", "ls"),
    "comm": Program("files"),
    "command": Program("nothing", "v", accepts=lambda arguments: list(arguments[:1]) == ["-v"]),
    "cut": Program("files", "s", "bcdf"),
    "date": Program("nothing", "u", accepts=lambda arguments: all(each[:1] == "+" for each in _operands(arguments))),
    "df": Program("names", "hikT"),
    "diff": Program("files", "aBbcNqruwy", "U", "--brief --recursive --unified"),
    "dirname": Program("nothing"),
    "du": Program("names", "achkms", "d", "--max-depth", never_writes=True),
    "echo": Program("nothing", "enE", "-"),  # it prints what begins with two dashes
    "false": Program("nothing"),
    "file": Program("files", "bi", long="--mime --mime-type"),
    "find": Program("names", long=_FIND_LONG),
    "grep": _GREP._replace(
        deeper=_GREP._replace(depth="tree", flags=_GREP.flags + "r", long=_GREP.long + "--exclude-dir --recursive")
    ),
    "head": Program("files", "qv", "cn", "--bytes --lines", never_writes=True),
    "id": Program("nothing", "gGnu"),
    "ls": Program("names", "AaCdFGghiklnpRrSstU", long=_LS_LONG, never_writes=True),
    "md5sum": _CHECKSUM,
    "nl": Program("files", valued="bnsvw"),
    "od": Program("files", "bcx", "ANjt"),
    "pwd": Program("nothing", "LP"),
    "readlink": Program("names", "efn"),
    "realpath": Program("names"),
    "rg": _RG._replace(
        obeys_ignore_files=True,
        deeper=_RG._replace(
            flags=_RG.flags + "u", valued=_RG.valued + "g", long=_RG.long + "--glob --iglob --no-ignore"
        ),
    ),
    "sed": Program("files", "Enr", accepts=_only_prints),
    "sha256sum": _CHECKSUM,
    "shasum": _CHECKSUM,
    "sort": Program("files", "bdfghnrsuV", "kt", "--numeric-sort --reverse --unique"),
    "stat": Program("names", "fL", "c", "--format"),
    "tac": Program("files"),
    "tail": Program("files", "qv", "cn", "--bytes --lines"),
    "test": Program("names", "defLnrswxz"),
    "tr": Program("nothing", "cCds"),
    "tree": Program("names", "adfFL", long="--dirsfirst --gitignore --noreport -I"),
    "true": Program("nothing"),
    "uname": Program("nothing", "amnrsv"),
    "uniq": Program("files", "cdiu", accepts=_names_no_output),
    "wc": Program("files", "cLlmw", long="--bytes --lines --words", never_writes=True),
    "which": Program("nothing", "a"),
    "whoami": Program("nothing"),
}

_SUMMARIES = "--color --diff-filter --name-only --name-status --no-color --numstat --shortstat --stat --summary "
_REVISIONS = (
    "--abbrev-commit --after --all --author --before --branches --count --date --decorate --first-parent --follow "
    "--format --graph --grep --left-right --max-count --merges --no-decorate --no-merges --oneline --pretty --remotes "
    "--reverse --since --skip --tags --topo-order --until "
)
_PATCHES = (
    "--cached --check --color-words --exit-code --find-renames --ignore-all-space --merge-base --no-ext-diff "
    "--no-patch --no-renames --no-textconv --patch --quiet --staged --unified --word-diff "
)
_HISTORY = Program("history", "bipsuwz", "GLMnSU", _SUMMARIES + _REVISIONS + _PATCHES)
_REFS = "--contains --format --list --merged --no-merged --sort "

GIT_COMMANDS = {
    "blame": Program("history", "CelMsw", "L", "--date --line-porcelain --porcelain"),
    "branch": Program("names", "alrv", long=_REFS + "--all --remotes --show-current", accepts=_lists),
    "cat-file": Program("history", "epst"),
    "check-ignore": Program("names", "nqv"),
    "describe": Program("names", long="--abbrev --all --always --long --tags"),
    "diff": _HISTORY,
    "grep": Program("history", "cEFHhIiLlnoPpqvWw", "ABCe", _GREP_LONG + "--cached --name-only", searches=True),
    "log": Program("names", "iz", "n", _SUMMARIES + _REVISIONS, deeper=_HISTORY),
    "ls-files": Program("names", "cdmosz", long="--cached --deleted --exclude-standard --modified --others --stage"),
    "ls-tree": Program("names", "dlrtz", long="--name-only"),
    "merge-base": Program("names", long="--all --is-ancestor"),
    "reflog": Program("names", long="--date --oneline", accepts=lambda arguments: not _operands(arguments)),
    "remote": Program("names", "v", accepts=_lists_remotes),
    "rev-list": Program("names", valued="n", long=_REVISIONS),
    "rev-parse": Program(
        "names", "q", long="--abbrev-ref --git-dir --is-inside-work-tree --short --show-toplevel --verify"
    ),
    "shortlog": Program("names", "ens", long=_REVISIONS),
    "show": _HISTORY,
    "show-ref": Program("names", long="--head --heads --tags --verify"),
    "stash": Program("names", accepts=_is_list),
    "status": Program("names", "bsz", "u", "--branch --ignored --porcelain --short --untracked-files"),
    "tag": Program("names", "l", "n", _REFS, accepts=_lists),
    "worktree": Program("names", accepts=_is_list),
}
GIT_OPTIONS = ("--no-pager", "-P", "--no-optional-locks")  # before the command
