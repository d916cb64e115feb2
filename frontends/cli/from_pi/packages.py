"""Brings the skills, templates and themes of the packages that Pi has installed, and names the code that is left."""

import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from inspan.bus.model.resources import Kind
from inspan.bus.model.settings import Package
from inspan.common.config_file import read_config
from inspan.common.json_values import JsonObject
from inspan.frontends.cli.from_pi.copying import bring
from inspan.frontends.cli.from_pi.migration import Migration
from inspan.runtime.packages import ResourceRoot, package_paths

_KINDS: tuple[Kind, ...] = ("skills", "prompts", "themes")
_NPM = r"npm:\s*((?:@[\w.-]+/)?\w[\w.-]*)(?:@.*)?"
_GIT = r"(?=git:|git@|\w+://)(?:git:(?!//))?(?:\w+://)?(?:[^@/]+@)?(\w[\w.-]*)(?::\d+)?[:/]([^@#]+?)(?:\.git)?/?(?:[@#].*)?"
_BUILT_IN = {  # by a word in the name of an extension or a package
    "mcp": "MCP is built in",
    "sub-?agent": "use --subagents",
    "plan": "use --plan",
    "permission|guard|approv|confirm|protect": "set `approvals`",
    "sandbox": "use --sandbox",
    "usage|cost": "see /cost",
    "rewind|checkpoint": "use /rewind",
    "worktree": "use --worktree",
    "notif": "set `notify`",
}


def bring_packages(migration: Migration, root: ResourceRoot) -> tuple[list[JsonObject], list[str]]:
    """The entries for our `packages`, and the names of the packages whose code is left behind."""
    entries = []
    with_code = []
    for package in root.packages:
        installed = _installed_folder(migration, package.source)
        folder = installed or root.absolute(package.source)
        if folder == migration.source:  # all that it has is brought anyway
            continue
        has_resources = False
        with migration.step(_short(package.source)):
            migration.require_readable(folder)
            has_resources = folder.is_dir() and _has_resources(package, folder)
            if has_resources:
                source = _bring_package(migration, folder)
                entries.append(msgspec.json.decode(msgspec.json.encode(replace(package, source=source, extensions=()))))
            if has_resources and package.extensions != () and _has_code(folder):
                with_code.append(f"the code of {_short(package.source)}")
        if not has_resources:
            with_code.append(_short(package.source))
    return entries, with_code


def name_code(migration: Migration, names: Iterable[str]) -> None:
    """Reports the extensions and packages that are left, each with what inspan has of its kind."""

    def described(name: str) -> str:
        instead = next((words for word, words in _BUILT_IN.items() if re.search(word, name.lower())), None)
        return f"{name} ({instead})" if instead else name

    if listed := ", ".join(map(described, dict.fromkeys(names))):
        migration.report.left.append(f"Extensions, since inspan's are Python (see `inspan docs extensions`): {listed}.")


def _installed_folder(migration: Migration, source: str) -> Path | None:
    """Where Pi installs a package from npm or git."""
    if npm := re.fullmatch(_NPM, source):
        return migration.source / "npm/node_modules" / npm[1]
    git = re.fullmatch(_GIT, source)
    return migration.source / "git" / git[1] / git[2] if git and ".." not in git[2].split("/") else None


def _bring_package(migration: Migration, folder: Path) -> str:
    """Returns its source for our settings. One in Pi's folder is copied, and any other is used where it is."""
    if not folder.is_relative_to(migration.source):
        return listed_path(migration, folder)
    name = "-".join(
        part for part in folder.relative_to(migration.source).parts if part not in ("npm", "node_modules", "git")
    )
    path = f"./packages/from-pi/{name.lstrip('@.')}"
    new = bring(migration, folder, migration.target / path, without=(".git", "node_modules"))
    migration.report.count("package", len(new))
    return path


def listed_path(migration: Migration, path: Path) -> str:
    """How our settings name a path outside Pi's folder: from the project or the home folder, if it is in one."""
    if migration.project and path.is_relative_to(migration.project):
        return f"../{path.relative_to(migration.project)}"
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def _has_resources(package: Package, folder: Path) -> bool:
    wanted = [kind for kind in _KINDS if getattr(package, kind) != ()]
    return any(place.path.exists() for kind in wanted for place in package_paths(folder, kind))


def _has_code(folder: Path) -> bool:
    manifest = read_config(folder / "package.json", JsonObject).get("pi")
    return bool(manifest.get("extensions")) if isinstance(manifest, dict) else (folder / "extensions").is_dir()


def _short(source: str) -> str:
    """A source without the password that an address may hold."""
    return re.sub(r"(?<=//)[^/@]*@", "", source)
