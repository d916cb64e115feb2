"""Whether a repository would have a git command that only reads run a program.

It can through its config (`core.fsmonitor`, filters, diff drivers, the remote of a partial clone, and more), through a
hook on the index, and through those of its submodules. The user's own config is the user's choice.
"""

import re
import shlex

from inspan.bundled.shell.probing import output_of
from inspan.extension import Context

_MAX_REPOSITORIES = 20
_USERS_SCOPES = ("system", "global", "command", "unknown")  # Apple's git has a file of its own, whose scope is unknown
_HARMLESS_KEY = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol"
    r"|safecrlf|hookspath|worktree|sparsecheckout|sparsecheckoutcone|untrackedcache|quotepath|excludesfile)"
    r"|remote\..+\.(url|pushurl|fetch|push|prune|tagopt|gh-resolved)|submodule\.(active|.+\.(url|active|branch))"
    r"|extensions\.(worktreeconfig|objectformat|refstorage)|lfs\.(repositoryformatversion|.+\.(access|locksverify))"
    r"|(branch|user|pull|push|rebase|rerere|commit|color|advice|gc|init|alias|credential)\..+"
)
_CONFIG = "git config --list --show-scope --name-only"
_HOOK_AND_SUBMODULES = """\
git rev-parse --git-dir >/dev/null 2>&1 || exit 0
test -e "$(git rev-parse --git-path hooks/post-index-change)" && exit 1
git -c core.quotePath=false ls-files --stage -- :/ | sed -n 's/^160000 [0-9a-f]* [0-3].//p'"""


async def runs_nothing(folder: str, ctx: Context) -> bool:
    """Asks git, where the tools run. `folder` is a script that goes there."""
    folders = [folder]
    for each in folders:
        submodules = await _submodules_if_harmless(each, ctx)
        if submodules is None or len(folders) + len(submodules) > _MAX_REPOSITORIES:
            return False
        for path in submodules:
            quoted = shlex.quote(f"./{path}")
            folders.append(f"{each} && {{ test -e {quoted}/.git || exit 0; }} && cd -P {quoted}")
    return True


def is_harmless(config: str) -> bool:
    """Whether all that the repository itself sets is known to name no program."""
    entries = (line.partition("\t") for line in config.splitlines())
    return all(scope in _USERS_SCOPES or _HARMLESS_KEY.fullmatch(key) for scope, _, key in entries)


async def _submodules_if_harmless(folder: str, ctx: Context) -> list[str] | None:
    config = await output_of(f"{folder} && {_CONFIG}", ctx)
    if config is None or not is_harmless(config):  # first, as even listing the index obeys it
        return None
    listed = await output_of(f"{folder} || exit 1\n{_HOOK_AND_SUBMODULES}", ctx)
    return None if listed is None or '"' in listed else listed.splitlines()  # git quotes an unusual name
