"""The bubblewrap arguments for a workspace. It starts from an empty root, so what is not named here is not there."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

import inspan
from inspan.actors.executor.sandbox.git_protection.guard import Mounts
from inspan.actors.executor.sandbox.messages import JOURNALS_INSIDE
from inspan.actors.executor.workspace import require_folder
from inspan.bus.messages.executor import Workspace
from inspan.bus.model.caller import Caller
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_SECRETS = ("/etc/shadow", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")  # root could read them
_VARIABLES = ("PATH", "LANG", "LANGUAGE", "TZ", "TERM", "USER", "LOGNAME", "NO_COLOR", "INSPAN_PORT", "INSPAN_PORTS")
_PREFIXES = ("LC_", "GIT_AUTHOR_", "GIT_COMMITTER_")
# A split index could not be checked, and automatic upkeep is left to the git outside, which sees every ref at once.
_GIT_SETTINGS = {"GIT_CONFIG_PARAMETERS": "'core.splitIndex=false' 'gc.auto=0' 'maintenance.auto=false'"}
_HOME = "/tmp/home"
_COPY_DEPTH = 4  # workspaces/EXECUTOR/NUMBER/work
_PACKAGE = Path(inspan.__file__).parent
_LIBRARIES = Path(msgspec.__file__).parents[1]


def environment_for(caller: Caller) -> Caller:
    """The caller with only the variables that are known to be harmless. Any other may be a key."""
    kept = {name: value for name, value in caller.variables.items() if name in _VARIABLES or name.startswith(_PREFIXES)}
    return Caller.of({**kept, **_GIT_SETTINGS, "HOME": _HOME, "TMPDIR": "/tmp"}, caller.umask)


def writable_folder(workspace: Workspace, agent_dir: AgentDir) -> Path:
    """The folder that the sandbox may write to: the session's or, in a synced copy, the whole copy."""
    require_folder(workspace.cwd)
    folder = Path(workspace.cwd).resolve()
    is_synced_copy = folder.is_relative_to(agent_dir.path / "workspaces")
    if _user_folder(workspace).is_relative_to(folder) or (folder.is_relative_to(agent_dir.path) and not is_synced_copy):
        raise InspanError(f"A sandbox in {folder} could not keep your own files out; work in a project's folder.")
    return Path(*folder.parts[: len(agent_dir.path.parts) + _COPY_DEPTH]) if is_synced_copy else folder


def find_bwrap(search_path: str) -> str:
    if not (bwrap := shutil.which("bwrap", path=search_path)):
        cure = "install the package `bubblewrap`" if sys.platform == "linux" else "use an executor on Linux"
        raise InspanError(f"The sandbox needs bubblewrap, which {os.uname().nodename} does not have; {cure}.")
    return bwrap


def readable_paths(workspace: Workspace) -> list[str]:
    assert workspace.sandbox
    user = _user_folder(workspace)
    paths = [*_SYSTEM, *_own_program(), *(_expanded(path, user) for path in workspace.readable)]
    paths += [os.path.realpath("/etc/resolv.conf")] * workspace.sandbox.network
    return list(filter(os.path.exists, dict.fromkeys(paths)))


def arguments_for(workspace: Workspace, agent_dir: AgentDir, mounts: Mounts) -> list[str]:
    assert workspace.sandbox
    top = writable_folder(workspace, agent_dir)
    is_synced_copy = top.is_relative_to(agent_dir.path)
    readable = readable_paths(workspace)
    arguments = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    arguments += ["--share-net"] * workspace.sandbox.network
    arguments += ["--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc", "--tmpfs", "/tmp", "--dir", _HOME]
    arguments += _bind(mounts.git_settings, f"{_HOME}/.config/git")
    arguments += ["--bind-try", str(mounts.journals), str(JOURNALS_INSIDE)]
    for path in readable:
        arguments += _read_only(path)
    arguments += [] if is_synced_copy else _bind(top, top)
    for private in (_user_folder(workspace), agent_dir.path, agent_dir.sockets, *map(Path, _SECRETS)):
        if private.exists() and any(private.is_relative_to(os.path.realpath(each)) for each in (*readable, str(top))):
            arguments += ["--tmpfs", str(private)] if private.is_dir() else ["--ro-bind", os.devnull, str(private)]
            arguments += _bind(top, top) if top.is_relative_to(private) and not is_synced_copy else []
    if is_synced_copy:
        arguments += _bind(top, top)
        arguments += _read_only((top.parent / "git/objects/info/alternates").read_text().partition("\n")[0])
    arguments += _protecting(top, mounts)
    arguments += _read_only(agent_dir.path / "carried") if (agent_dir.path / "carried").exists() else []
    if not Path(workspace.cwd).is_relative_to(top):
        arguments += ["--symlink", os.path.realpath(workspace.cwd), workspace.cwd]
    arguments += ["--remount-ro", "/", "--chdir", "/", "--setenv", "PYTHONPATH", f"{_PACKAGE.parent}:{_LIBRARIES}"]
    return [*arguments, sys.executable, "-sP", "-X", "utf8", "-m", __package__]


def _protecting(top: Path, mounts: Mounts) -> list[str]:
    """Mounts over what would later run outside. A folder comes before what is in it."""
    installed = {Path(os.path.realpath(path)) for path in _own_program()}
    read_only = {*mounts.read_only, *(path for path in installed if top in path.parents)}
    by_destination = [(destination, _bind(source, destination)) for source, destination in mounts.writable]
    by_destination += [(path, _read_only(path)) for path in read_only]
    by_destination += [(target, ["--ro-bind", str(source), str(target)]) for source, target in mounts.borrowed]
    return [argument for _, mount in sorted(by_destination) for argument in mount]


def _bind(source: Path, destination: Path | str) -> list[str]:
    return ["--bind", str(source), str(destination)]


def _read_only(path: Path | str) -> list[str]:
    return ["--ro-bind", str(path), str(path)]


def _own_program() -> Iterator[str]:
    """Python and inspan, wherever they are installed. In a source checkout the package is made of links."""
    yield from (sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix), str(_PACKAGE), str(_LIBRARIES))
    yield from (str(part.resolve()) for part in _PACKAGE.iterdir() if part.is_symlink())


def _user_folder(workspace: Workspace) -> Path:
    return Path(workspace.caller.variables.get("HOME") or Path.home()).resolve()


def _expanded(path: str, user: Path) -> str:
    return str(user / path.removeprefix("~").lstrip("/")) if path.startswith("~") else path
