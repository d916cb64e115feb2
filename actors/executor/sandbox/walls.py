"""The bubblewrap command for a workspace. It starts from an empty root, so what is not named here is not there."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

import inspan
from inspan.actors.executor.workspace import find_program, require_folder
from inspan.bus.caller import Caller
from inspan.bus.errors import InspanError
from inspan.bus.home import Home
from inspan.bus.tools import Workspace

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_SECRETS = ("/etc/shadow", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")  # root could read them
_VARIABLES = ("PATH", "LANG", "LANGUAGE", "TZ", "TERM", "USER", "LOGNAME", "NO_COLOR")
# What would run outside, unasked, the next time that someone uses git or inspan in the folder
_GIT_READ_ONLY = ("config", "hooks")
_HOME = "/tmp/home"
_COPY_DEPTH = 4  # workspaces/EXECUTOR/BERTH/work
_PACKAGE, _LIBRARIES = Path(inspan.__file__).parent, Path(msgspec.__file__).parents[1]


def environment_for(caller: Caller) -> Caller:
    """Any other variable may be a key."""
    kept = {name: value for name, value in caller.variables.items() if name in _VARIABLES or name.startswith("LC_")}
    return Caller.of({**kept, "HOME": _HOME, "TMPDIR": "/tmp"}, caller.umask)


def writable_folder(workspace: Workspace, home: Home) -> Path:
    """The session's folder or, if that travels, the whole of the copy."""
    require_folder(workspace.cwd)
    folder = Path(workspace.cwd).resolve()
    travelling = folder.is_relative_to(home.path / "workspaces")
    if _user_folder(workspace).is_relative_to(folder) or (folder.is_relative_to(home.path) and not travelling):
        raise InspanError(f"A sandbox in {folder} could not keep your own files out; work in a project's folder.")
    return Path(*folder.parts[: len(home.path.parts) + _COPY_DEPTH]) if travelling else folder


def command_for(workspace: Workspace, home: Home) -> list[str]:
    assert workspace.sandbox
    if not (bwrap := find_program("bwrap", workspace)):
        cure = "install the package `bubblewrap`" if sys.platform == "linux" else "use an executor on Linux"
        raise InspanError(f"The sandbox needs bubblewrap, which {os.uname().nodename} does not have; {cure}.")
    top, folder, user = writable_folder(workspace, home), Path(workspace.cwd).resolve(), _user_folder(workspace)
    travelling = top.is_relative_to(home.path)
    walls = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    walls += ["--share-net"] * workspace.sandbox.network
    walls += ["--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc", "--tmpfs", "/tmp", "--dir", _HOME]
    visible = [*_SYSTEM, *_own_program(), *(_expanded(path, user) for path in workspace.readable)]
    visible += [os.path.realpath("/etc/resolv.conf")] * workspace.sandbox.network
    for path in filter(os.path.exists, dict.fromkeys(visible)):
        walls += ["--ro-bind", path, path]
    walls += [] if travelling else _writable(top)
    for private in (user, home.path, home.sockets, *map(Path, _SECRETS)):
        if private.exists() and any(private.is_relative_to(os.path.realpath(each)) for each in (*visible, str(top))):
            walls += ["--tmpfs", str(private)] if private.is_dir() else ["--ro-bind", os.devnull, str(private)]
            walls += _writable(top) if top.is_relative_to(private) and not travelling else []
    if travelling:
        walls += _writable(top)
        history = (top.parent / "git/objects/info/alternates").read_text().partition("\n")[0]
        walls += ["--ro-bind", history, history]
    walls += _read_only(home.path / "carried", home.path)
    walls += ["--symlink", str(folder), workspace.cwd] if not Path(workspace.cwd).is_relative_to(top) else []
    walls += ["--remount-ro", "/", "--chdir", "/", "--setenv", "PYTHONPATH", f"{_PACKAGE.parent}:{_LIBRARIES}"]
    return [bwrap, *walls, sys.executable, "-sP", "-m", __package__]


def _writable(top: Path) -> list[str]:
    walls = ["--bind", str(top), str(top)]
    if (git := top / ".git").is_dir() and not git.is_symlink():
        (git / "hooks").mkdir(exist_ok=True)
        walls += ["--bind", str(git), str(git)]  # a mount point cannot be moved aside
        walls += [part for name in _GIT_READ_ONLY for part in _read_only(git / name, top)]
    else:
        walls += _read_only(git, top)
    own = top / ".inspan"
    # A placeholder that has been removed meanwhile must stop the sandbox from starting.
    return walls + (_read_only(own, top) if own.is_symlink() else ["--ro-bind", str(own), str(own)])


def _read_only(path: Path, within: Path) -> list[str]:
    """A link that leads elsewhere must not bring its target in."""
    inside = path.exists() and (real := path.resolve()).is_relative_to(within)
    return ["--ro-bind", str(real), str(real)] if inside else []


def _own_program() -> Iterator[str]:
    """Python and inspan, wherever they are installed. In a source checkout the package is made of links."""
    yield from (sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix), str(_PACKAGE), str(_LIBRARIES))
    yield from (str(part.resolve()) for part in _PACKAGE.iterdir() if part.is_symlink())


def _user_folder(workspace: Workspace) -> Path:
    return Path(workspace.caller.variables.get("HOME") or Path.home()).resolve()


def _expanded(path: str, user: Path) -> str:
    return str(user / path.removeprefix("~").lstrip("/")) if path.startswith("~") else path
