"""Commands for what a session may load: install, remove, list and update for packages, and trust for projects."""

import os
from pathlib import Path

import click

from inspan.bus.codec import JsonStruct
from inspan.bus.model.resources import Scope
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import update_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.cli.completers import complete_path
from inspan.frontends.cli.lookup import current_folder
from inspan.frontends.cli.tables import json_flag, show_json, show_table
from inspan.frontends.client import package_install
from inspan.frontends.shared.blocking import show, warn
from inspan.runtime import project_trust
from inspan.runtime.packages import ResourceRoot, is_path
from inspan.runtime.settings_files import read_settings_file

local_flag = click.option("-l", "--local", is_flag=True, help="In this project's .inspan, instead of the user's.")


class PackageRow(JsonStruct, frozen=True, omit_defaults=False):
    """One package in `inspan list`."""

    source: str
    scope: Scope
    path: str
    installed: bool
    contents: dict[str, int]


def config_folder(*, local: bool) -> Path:
    """The project's `.inspan`, or else the agent directory."""
    AgentDir().prepare()
    return Path(current_folder(), ".inspan") if local else AgentDir().path


def _resource_root(*, local: bool) -> ResourceRoot:
    agent_dir = AgentDir()
    folder = config_folder(local=local)
    settings, _ = read_settings_file(folder / "settings.json")
    return ResourceRoot(folder, settings, "project" if local else "user", agent_dir.path, str(Path.home()))


def is_trusted() -> bool:
    """Whether the current folder's own settings and extensions may load."""
    return project_trust.is_trusted(AgentDir(), current_folder())


def _resource_roots() -> list[ResourceRoot]:
    """The folders that list packages. Installing can run a package's code, so a project counts only if trusted."""
    own = config_folder(local=True)
    if own == AgentDir().path or not (own / "settings.json").exists():
        return [_resource_root(local=False)]
    if not is_trusted():
        warn("This project's packages are left out, as it is not trusted; see `inspan trust`.")
        return [_resource_root(local=False)]
    return [_resource_root(local=True), _resource_root(local=False)]


@click.command()
@click.argument("source", shell_complete=complete_path)
@local_flag
def install(source: str, local: bool) -> None:
    """Install a package from PyPI, git or a folder. Its code will run with your rights, so read it first.

    \b
      inspan install NAME==1.2
      inspan install git:github.com/USER/REPO@v1
      inspan install ./my-package
    """
    root = _resource_root(local=local)
    source = package_install.as_listed(source, root)
    package_install.install(root, source)
    replaced = [old.source for old in root.packages if package_install.is_same(root, old.source, source)]
    _replace_in_settings(root, replaced, source)
    for old in set(replaced) - {source}:
        package_install.uninstall(root, old)
    contents = ", ".join(f"{count} in {kind}" for kind, count in package_install.contents(root.root_of(source)).items())
    show(f"Installed {source} ({contents}).")
    if local and not is_trusted():
        warn("It loads once this project is trusted; see `inspan trust`.")


@click.command()
@click.argument("source", shell_complete=complete_path)
@local_flag
def remove(source: str, local: bool) -> None:
    """Remove a package. A folder that was installed by its path stays where it is.

    \b
      inspan remove ./my-package
    """
    root = _resource_root(local=local)
    if not (found := _matching_sources(root, source)):
        raise InspanError(f"{source} is not in {root.folder / 'settings.json'}; `inspan list` shows what is.")
    _replace_in_settings(root, found, None)
    for each in found:
        package_install.uninstall(root, each)
        show(f"Removed {each}.")


@click.command("list")
@json_flag
def list_packages(as_json: bool) -> None:
    """List the packages of this project and of the user.

    \b
      inspan list --json
    """
    found = []
    for root in _resource_roots():
        for package in root.packages:
            path = root.root_of(package.source)
            found.append(
                PackageRow(package.source, root.scope, str(path), path.is_dir(), package_install.contents(path))
            )
    if as_json:
        show_json(found)
    elif found:
        rows = [(row.source, row.scope, ", ".join(row.contents) or "missing; run `inspan update`") for row in found]
        show_table(("SOURCE", "SCOPE", "CONTENTS"), rows)
    else:
        show("No package is installed; see `inspan install --help`.")


@click.command()
@click.argument("source", required=False)
def update(source: str | None) -> int:
    """Reinstall one package, or all. A pinned version or ref stays as it is.

    \b
      inspan update
    """
    wanted = [
        (root, name)
        for root in _resource_roots()
        for name in (_matching_sources(root, source) if source else [each.source for each in root.packages])
    ]
    if source and not wanted:
        raise InspanError(f"{source} is not installed; `inspan list` shows what is.")
    status = 0
    for root, name in wanted:
        try:
            package_install.install(root, name)
            show(f"Updated {name}.")
        except InspanError as error:
            warn(str(error))
            status = 1
    return status


@click.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False))
@click.option("--no", "refuse", is_flag=True, help="Do not trust it, and do not ask again.")
@click.option("--forget", is_flag=True, help="Ask again.")
def trust(folder: str, refuse: bool, forget: bool) -> None:
    """Let FOLDER, and those below it, load their own settings, skills, extensions and MCP servers.

    \b
      inspan trust
      inspan trust ~/src --forget
    """
    agent_dir = AgentDir()
    folder = os.path.realpath(folder)
    agent_dir.prepare()
    project_trust.remember_trust(agent_dir, folder, None if forget else not refuse)
    show(f"{folder} is {'undecided' if forget else 'not trusted' if refuse else 'trusted'}.")


def _matching_sources(root: ResourceRoot, source: str) -> list[str]:
    names = {source, os.path.abspath(os.path.expanduser(source))} if is_path(source) else {source}
    listed = (package.source for package in root.packages)
    return [
        each for each in listed if each == source or any(package_install.is_same(root, each, name) for name in names)
    ]


def _replace_in_settings(root: ResourceRoot, old: list[str], new: str | None) -> None:
    """Replaces `old` with `new` in the list of packages. A new version keeps the old one's filters."""

    def change(settings: JsonObject) -> None:
        listed = settings.get("packages") or []
        entries = listed if isinstance(listed, list) else [listed]
        gone = [entry for entry in entries if (entry.get("source") if isinstance(entry, dict) else entry) in old]
        added = gone[0] | {"source": new} if gone and isinstance(gone[0], dict) else new
        settings["packages"] = [entry for entry in entries if entry not in gone] + ([added] if new else [])

    root.folder.mkdir(exist_ok=True)
    update_config(root.folder / "settings.json", change)
