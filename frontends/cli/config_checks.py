"""The checks of `inspan doctor` on what the user has configured. They use the readers that sessions and the TUI use.

A mistake is a problem, even where a session would go on without that piece. A key that has no effect is a note.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.commands import ConfigChange
from inspan.bus.messages.session_ui import SessionCatalog
from inspan.bus.model.resources import Resources
from inspan.common.agent_dir import AgentDir
from inspan.common.broken_links import broken_link
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.cli.lookup import current_folder
from inspan.frontends.cli.unused_settings import describe_unused
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import SessionTarget, locate
from inspan.frontends.client.session import Session
from inspan.frontends.shared.formatting import short_path
from inspan.frontends.tui.input.keymap import Keymap
from inspan.frontends.tui.preferences import preference_mistakes, read_preferences
from inspan.runtime.mcp.config import read_servers
from inspan.runtime.project_trust import is_trusted, read_trust
from inspan.runtime.settings_files import read_settings_file, repaired_settings

Status = Literal["ok", "note", "problem"]
_Finding = tuple[Status, str]


class Check(JsonStruct, frozen=True):
    """One line of the report."""

    name: str
    status: Status
    detail: str


def check_files(agent_dir: AgentDir) -> Iterator[Check]:
    """Checks the user's config files. The gateway checks the fields of models.json and auth.json."""
    inspections: dict[str, Callable[[JsonObject], Iterable[_Finding]]] = {
        "settings.json": lambda content: _settings(agent_dir, content),
        "models.json": lambda _: (),
        "auth.json": lambda _: (),
        "mcp.json": _servers,
        "keybindings.json": _keybindings,
        "trust.json": lambda _: _problems(read_trust(agent_dir).mistakes),
    }
    for name, inspect in inspections.items():
        path = agent_dir.path / name
        findings: list[_Finding]
        try:
            broken = broken_link(path)
            findings = (
                _problems([f"{path} was skipped. {broken}"]) if broken else list(inspect(read_config(path, JsonObject)))
            )
        except InspanError as error:
            findings = [("problem", str(error))]
        if path.exists() and not findings:
            findings = [("ok", short_path(str(path)))]
        yield from (Check(name, *finding) for finding in findings)


async def check_loading(connection: Connection, said: set[str]) -> list[Check]:
    """Opens a session in this folder that is never saved, and reports what it could not load. No MCP server starts.

    `said` has the details that are reported already.
    """
    header = await locate(connection, SessionTarget(current_folder(), ephemeral=True))
    session = await Session.open(connection, header, ConfigChange(resources=Resources(without=("mcp",))))
    catalog = session.catalog
    warnings = [each.message for each in session.opened.warnings if each.level in ("warning", "error")]
    warnings += [session.opened.problem.message] if session.opened.problem else []
    checks = [Check("loading", "problem", warning) for warning in warnings]
    checks += [Check("project", *finding) for finding in _project(connection.agent_dir, catalog)]
    checks += [Check("theme", *finding) for finding in _themes(connection.agent_dir, catalog)]
    return [check for check in checks if not any(check.detail in detail for detail in said)]


def _problems(details: Iterable[str]) -> list[_Finding]:
    return [("problem", detail) for detail in details]


def _settings(agent_dir: AgentDir, content: JsonObject) -> Iterator[_Finding]:
    yield from _problems([*read_settings_file(agent_dir.settings)[1], *preference_mistakes(agent_dir, {})])
    yield from _unused_settings(content)


def _unused_settings(content: JsonObject) -> Iterator[_Finding]:
    if unused := describe_unused(repaired_settings(content).content):
        yield "note", f"These settings have no effect, unless an extension reads them: {unused}."


def _servers(content: JsonObject, below: JsonObject | None = None) -> Iterator[_Finding]:
    """`below` is the user's file, if `content` is a project's."""
    servers = read_servers(below or {}, content)
    yield from _problems(servers.skipped)
    yield from (("note", ignored) for ignored in servers.ignored)
    for name, config in servers.enabled.items():
        try:
            for value in (config.url or "", *config.args, *config.env.values(), *config.headers.values()):
                if not config.is_command(value):
                    config.text(value)
            if config.command and not config.cwd and not shutil.which(config.path(config.command)):
                raise InspanError(f"there is no program {config.command}")
        except InspanError as error:
            yield "note", f"The MCP server {name} cannot start from this shell: {error}."


def _keybindings(content: JsonObject) -> Iterator[_Finding]:
    keymap = Keymap(content)
    yield from _problems(keymap.mistakes)
    if keymap.unknown:
        yield "note", f"There are no such actions (see /hotkeys): {', '.join(keymap.unknown)}."


def _project(agent_dir: AgentDir, catalog: SessionCatalog) -> Iterator[_Finding]:
    own = Path(current_folder(), ".inspan")
    if catalog.undecided:
        yield "note", "It is not trusted, so its own files were not checked; see `inspan trust`."
    if os.path.isdir(".pi") and not os.path.lexists(".pi/agent") and not os.path.lexists(own):
        yield "note", "Its .pi is not read; `inspan import --from-pi .pi` makes .inspan from it."
    yield from _problems(preference_mistakes(agent_dir, catalog.project_settings))
    yield from _unused_settings(catalog.project_settings)
    if own != agent_dir.path and os.path.isfile(own / "mcp.json") and is_trusted(agent_dir, current_folder()):
        yield from _servers(*(read_config(folder / "mcp.json", JsonObject) for folder in (own, agent_dir.path)))


def _themes(agent_dir: AgentDir, catalog: SessionCatalog) -> Iterator[_Finding]:
    from inspan.frontends.tui.render.theme import find_theme
    from inspan.frontends.tui.render.theme_files import styles_of

    for theme in catalog.themes:
        try:
            styles_of(theme)
        except InspanError as error:
            yield "problem", str(error)
    for name in filter(None, read_preferences(agent_dir, catalog.project_settings).theme.split("/", 1)):
        try:
            find_theme(name, catalog.themes, None, tints=False)
        except InspanError as error:
            yield "note", f"{error} The terminal's colours are used."
