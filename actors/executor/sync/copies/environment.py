"""The user's environment as a worktree gets it: nothing in it leads back into the main checkout.

Variables that name a path there name the worktree's instead. Each of the project's virtual environments gets an overlay
that reads its packages and takes new ones. A folder of PATH or NODE_PATH with links into the checkout, as `npm link`
makes, is preceded by one with the same links into the worktree. `python_hook` redirects editable installs.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from inspan.bus.messages.executor import Workspace
from inspan.bus.model.caller import Caller

# What `git rev-parse --local-env-vars` lists, without the settings: each would make git work on the main checkout.
_REPOSITORY_VARIABLES = {
    f"GIT_{name}"
    for name in (
        *("DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "COMMON_DIR", "INDEX_FILE", "PREFIX", "CONFIG", "NAMESPACE"),
        *("OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "GRAFT_FILE", "SHALLOW_FILE"),
    )
}
_UNCHANGED_VARIABLES = ("TMPDIR", "SSH_AUTH_SOCK")  # a place for sockets and scratch files, which has to exist
_PATH_START = r"""(?:^|(?<=[\s:=,;"'])|(?<=//)|(?<=-[A-Za-z]))"""  # also as in file:///path and -I/path
_PATH_END = r"""(?=$|[\s/:,;"'])"""
_HOOK = Path(__file__).with_name("python_hook.py")
_MAX_SCRIPT_BYTES = 1 << 20


class EnvironmentState(Struct):
    """What has been prepared for a worktree so far."""

    overlays: list[str] = []
    moved: dict[str, str] = {}  # the worktree's path for each of the user's
    shadows: dict[str, str | None] = {}  # by the folder that each goes before


class WorktreeEnvironment:
    """The environment of one worktree. `prepare` makes its files, and blocks; `applied_to` only works on text."""

    def __init__(self, main: Path, worktree: Path, support: Path, agent_dir: Path, state: EnvironmentState) -> None:
        """`support` is a folder outside the worktree, for this class's own files."""
        self._main = main
        self._worktree = worktree
        self._support = support
        self._state = state
        self._note_moved({str(main): str(worktree), str(agent_dir): str(agent_dir)})

    def prepare(self, variables: Mapping[str, str], within: str) -> None:
        self._learn_spellings(variables)
        self._write_hook(self._support / "python/sitecustomize.py", "run_hidden_sitecustomize()\n")
        for folder in self._virtual_environments(variables, within):
            real = str(folder.resolve())
            overlay = self._state.moved.get(real) or str(self._overlay(folder))
            self._note_moved({real: overlay, str(folder): overlay})
        for folder in _folders(variables, "PATH"):
            if (folder.parent / "conda-meta").is_dir():  # a toolchain, which the worktree has no copy of
                self._note_moved({str(folder.parent): str(folder.parent)})
        for folder in (*_folders(variables, "PATH"), *_folders(variables, "NODE_PATH")):
            if str(folder) not in self._state.shadows and self.redirected(str(folder)) == str(folder):
                self._state.shadows[str(folder)] = self._shadow(folder)

    def applied_to(self, workspace: Workspace) -> Workspace:
        environ = Caller.of(self._variables(workspace.caller.variables)).environ
        prefix = workspace.shell_prefix and self.redirected(workspace.shell_prefix)
        return replace(workspace, caller=replace(workspace.caller, environ=environ), shell_prefix=prefix)

    def _variables(self, users: Mapping[str, str]) -> dict[str, str]:
        found = {
            name: value if name in _UNCHANGED_VARIABLES else self.redirected(value)
            for name, value in users.items()
            if name not in _REPOSITORY_VARIABLES
        }
        for name in {"PATH", "NODE_PATH"} & found.keys():
            pairs = ((self._state.shadows.get(str(Path(entry))), entry) for entry in found[name].split(os.pathsep))
            found[name] = os.pathsep.join(entry for pair in pairs for entry in pair if entry is not None)
        found["PYTHONPATH"] = os.pathsep.join(filter(None, (str(self._support / "python"), found.get("PYTHONPATH"))))
        return found

    def redirected(self, text: str) -> str:
        moved = self._state.moved
        longest_first = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))
        return re.sub(f"{_PATH_START}(?:{longest_first}){_PATH_END}", lambda found: moved[found[0]], text)

    def counterpart(self, path: str) -> str | None:
        """The same place in the worktree, if `path` leads into the main checkout."""
        real = os.path.realpath(path)
        moved = self.redirected(real)
        return moved if moved != real and Path(real).is_relative_to(self._main) else None

    def _note_moved(self, paths: dict[str, str]) -> None:
        self._state.moved = self._state.moved | paths  # a new dict, as another thread may be reading the old one

    def _unused_folder(self, kind: str) -> Path:
        folders = (self._support / f"{kind}-{number}" for number in count(1))
        return next(folder for folder in folders if not folder.exists())

    def _learn_spellings(self, variables: Mapping[str, str]) -> None:
        """Notes the other paths of the checkout, which the user may reach through a symbolic link."""
        for name in ("PWD", "PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV"):
            for folder in _folders(variables, name):
                for spelling in (folder, *folder.parents):
                    if os.path.realpath(spelling) == str(self._main):
                        self._note_moved({str(spelling): str(self._worktree)})

    def _virtual_environments(self, variables: Mapping[str, str], within: str) -> Iterator[Path]:
        """The checkout's virtual environments, and the active one, which `pip install -e .` would repoint."""
        beside = (found.parent for top in {".", within} for found in (self._main / top).glob("*/pyvenv.cfg"))
        on_path = (folder.parent for folder in _folders(variables, "PATH") if self.counterpart(str(folder)))
        for folder in (*beside, *on_path, *_folders(variables, "VIRTUAL_ENV")):
            if (folder / "pyvenv.cfg").is_file() and (folder / "bin").is_dir():
                yield folder

    def _overlay(self, original: Path) -> Path:
        """Makes a virtual environment on top of the user's: at the same place in the worktree, if that is free."""
        overlay = Path(self.redirected(str(original)))
        if os.path.lexists(overlay) or not overlay.parent.resolve().is_relative_to(self._worktree.resolve()):
            overlay = self._unused_folder("venv")
        (overlay / "bin").mkdir(parents=True)
        self._state.overlays.append(str(overlay))
        self._note_moved({str(original): str(overlay), str(original.resolve()): str(overlay)})
        (overlay / ".gitignore").write_text("*\n")
        (overlay / "pyvenv.cfg").write_bytes((original / "pyvenv.cfg").read_bytes())
        for program in (original / "bin").iterdir():
            with suppress(OSError):
                self._copy_program(program, overlay / "bin" / program.name)
        if (original / "lib64").is_symlink():
            (overlay / "lib64").symlink_to("lib")
        for packages in original.glob("lib*/*/site-packages"):
            own = overlay / packages.relative_to(original)
            self._write_hook(own / "_inspan_worktree.py")
            loading = f"import site; site.addsitedir({str(packages)!a}); import _inspan_worktree\n"
            (own / "~inspan_worktree.pth").write_text(loading)  # named to be read last
        return overlay

    def _copy_program(self, program: Path, copy: Path) -> None:
        """Puts a program in an overlay.

        A script names its interpreter by path, so it is rewritten. Anything else is linked.
        """
        is_small = not program.is_symlink() and program.is_file() and program.stat().st_size <= _MAX_SCRIPT_BYTES
        if not is_small or b"\0" in (content := program.read_bytes()):
            copy.symlink_to(program)
            return
        script = os.fsdecode(content)
        if found := re.match(r"#!(/\S+/python[^/\s]*)(.*)\n", script):
            interpreter = self.redirected(found[1])
            if re.search(r"\s", interpreter):  # which a #! line cannot quote
                interpreter = f"/bin/sh\n'''exec' {shlex.quote(interpreter)}{found[2]} \"$0\" \"$@\"\n' '''"
            else:
                interpreter += found[2]
            script = f"#!{interpreter}\n{self.redirected(script[found.end() :])}"
        else:
            script = self.redirected(script)
        copy.write_bytes(os.fsencode(script))
        copy.chmod(program.stat().st_mode & 0o777)

    def _shadow(self, folder: Path) -> str | None:
        shadow = self._unused_folder("links")
        with suppress(OSError):
            for link in (*folder.iterdir(), *folder.glob("@*/*")):
                if link.is_symlink() and (moved := self.counterpart(str(link))):
                    copy = shadow / link.relative_to(folder)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.symlink_to(moved)
        return str(shadow) if shadow.exists() else None

    def _write_hook(self, path: Path, ending: str = "") -> None:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            starting = f"redirect_imports({str(self._main)!a}, {os.path.realpath(self._worktree)!a})\n"
            path.write_text(f"{_HOOK.read_text()}\n\n{starting}{ending}")


def _folders(variables: Mapping[str, str], name: str) -> list[Path]:
    return [Path(entry) for entry in variables.get(name, "").split(os.pathsep) if os.path.isabs(entry)]
