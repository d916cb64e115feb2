"""Fetches a package with uv or git, into a folder of its own. Nothing is ever added to inspan's environment.

A package is built beside its old copy and then swapped in, so a failure leaves that as it was.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import distributions
from pathlib import Path
from typing import get_args

from inspan.bus.model.resources import Kind
from inspan.common.errors import InspanError
from inspan.common.text import one_line
from inspan.runtime.packages import ResourceRoot, children, is_path, package_paths

_GIT = r"(?:git:(?!//)|git\+|(?=git@|(?:https?|ssh|git|file)://))(?P<url>.+?[/:][^@]+?)(?:@(?P<ref>[^@:]+))?"
_REQUIREMENT = r"(?:pypi:)?(?P<name>[A-Za-z0-9][\w.-]*)(?P<rest>(\[[\w,. -]*\])?\s*([=<>~!][^;@]*)?)"
_KINDS: tuple[Kind, ...] = get_args(Kind)


def as_listed(source: str, resource_root: ResourceRoot) -> str:
    """The source as settings list it. A folder in a project gets a relative path, which holds in every checkout."""
    if not (is_path(source) or ("/" in source and os.path.isdir(source))):
        return source
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if resource_root.scope == "project" and path.is_relative_to(resource_root.folder.parent):
        return os.path.join(".", os.path.relpath(path, resource_root.folder))
    return str(path)


def is_same(resource_root: ResourceRoot, one: str, other: str) -> bool:
    """Whether two sources name the same package, whatever their versions."""

    def identity(source: str) -> str:
        if is_path(source):
            return str(resource_root.absolute(source))
        if git := re.fullmatch(_GIT, source):
            return re.sub(r"^\w+://|\.git$", "", git["url"])
        return _normal(named["name"]) if (named := re.fullmatch(_REQUIREMENT, source)) else source

    return identity(one) == identity(other)


def contents(root: Path) -> dict[str, int]:
    """How many resources of each kind a package has."""
    counts: dict[str, int] = {kind: sum(_count(place.path) for place in package_paths(root, kind)) for kind in _KINDS}
    return {kind: count for kind, count in counts.items() if count}


def _count(place: Path) -> int:
    is_one = place.is_file() or (place / "SKILL.md").is_file()
    return 1 if is_one else sum(path.name[0] != "_" for path in children(place))


def install(resource_root: ResourceRoot, source: str) -> None:
    store = resource_root.install_folder(source)
    try:
        store.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=store.parent, prefix=".") as scratch:
            new = Path(scratch, "new")
            new.mkdir()
            if not contents(_fetch(resource_root, source, new)):
                raise InspanError(f"it has none of the folders {', '.join(_KINDS)}; see docs/extensions.md.")
            if store.exists():
                store.rename(Path(scratch, "old"))
            new.rename(store)
    except (OSError, InspanError) as error:
        raise InspanError(f"{source} was not installed: {error}") from error


def uninstall(resource_root: ResourceRoot, source: str) -> None:
    shutil.rmtree(resource_root.install_folder(source), ignore_errors=True)


def _fetch(resource_root: ResourceRoot, source: str, into: Path) -> Path:
    """Downloads a package and its dependencies, and returns the folder with its resources."""
    root = into / "root"
    if is_path(source):
        if not (root := resource_root.absolute(source)).is_dir():
            raise InspanError("there is no such folder. Give a single file to `inspan -e` instead.")
    elif git := re.fullmatch(_GIT, source):
        url = git["url"] if re.match(r"\w+://|[\w.-]+@", git["url"]) else f"https://{git['url']}"
        _run("git", "init", "-q", root)
        _run("git", "-C", root, "fetch", "-q", "--depth=1", "--", url, git["ref"] or "HEAD")
        _run("git", "-C", root, "checkout", "-q", "FETCH_HEAD")
    elif named := re.fullmatch(_REQUIREMENT, source):
        _pip_install(into, "--", named["name"] + named["rest"])
        root.symlink_to(_resources_of(named["name"], into / "lib").relative_to(into))
        return root
    else:
        raise InspanError("it is not a PyPI requirement, a git address or a path. (npm packages are Pi's.)")
    if (root / "requirements.txt").is_file():
        _pip_install(into, "-r", root / "requirements.txt")
    elif needed := _dependencies(root / "pyproject.toml"):
        _pip_install(into, "--", *needed)
    return root


def _dependencies(project: Path) -> list[str]:
    try:
        needed: list[str] = tomllib.loads(project.read_text("utf-8-sig")).get("project", {}).get("dependencies", [])
    except FileNotFoundError:
        return []
    except ValueError as error:
        raise InspanError(f"its pyproject.toml cannot be read: {error}.") from error
    return needed


def _resources_of(name: str, library: Path) -> Path:
    """The first of the distribution's own top-level folders to hold any."""
    (own,) = (each for each in distributions(path=[str(library)]) if _normal(each.name) == _normal(name))
    tops = (library / top for top in sorted({file.parts[0] for file in own.files or ()} - {".."}))
    return next((top for top in tops if contents(top)), library)


def _pip_install(into: Path, *wanted: str | Path) -> None:
    """Installs requirements with uv. A package may depend on inspan, but it gets the one that loads it."""
    from uv import find_uv_bin

    overrides = into / "overrides.txt"
    overrides.write_text("inspan ; sys_platform == 'none'\n")
    options = ("-q", "--python", sys.executable, "--target", "lib", "--compile-bytecode", "--overrides", overrides.name)
    _run(find_uv_bin(), "pip", "install", "--upgrade", *options, *wanted, cwd=into)  # away from a project's uv.toml


def _run(*command: str | Path, cwd: Path | None = None) -> None:
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise InspanError(f"{Path(command[0]).name} said: {one_line(done.stderr, 500)}")


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
