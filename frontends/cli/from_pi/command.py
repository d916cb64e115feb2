"""Runs the steps of an import in order, and prints its report."""

import os
from pathlib import Path

from inspan.bus.messages.gateway import ListProviders
from inspan.common.agent_dir import AgentDir
from inspan.common.json_values import JsonObject
from inspan.common.text import pluralise, well_formed
from inspan.frontends.cli.from_pi.config_files import bring_config_files
from inspan.frontends.cli.from_pi.migration import Migration, plan_migration
from inspan.frontends.cli.from_pi.resources import bring_resources, name_the_rest
from inspan.frontends.cli.from_pi.settings import bring_settings
from inspan.frontends.cli.session_import import import_sessions, session_files_under
from inspan.frontends.cli.tables import show_json
from inspan.frontends.client.connection import Connection
from inspan.frontends.shared.blocking import connected, show
from inspan.frontends.shared.formatting import short_path

_SESSION_PROBLEMS_SHOWN = 3


def import_from_pi(folder: Path | None, *, as_json: bool) -> int:
    """Returns the exit status, which is 1 if a file could not be read or written."""
    agent_dir = AgentDir()
    migration = plan_migration(folder, agent_dir)
    agent_dir.prepare()
    bring_resources(migration)
    bring_config_files(migration)
    settings: JsonObject = {}
    with migration.step("settings.json"):
        settings = migration.read("settings.json")
        bring_settings(migration, settings)
    if not migration.project:
        with migration.step("sessions"):
            connected(
                lambda connection: _with_fleet(connection, migration, _session_folders(migration, settings)), agent_dir
            )
    name_the_rest(migration)
    migration.report.left = list(dict.fromkeys(map(well_formed, migration.report.left)))
    migration.report.kept = list(dict.fromkeys(map(well_formed, migration.report.kept)))
    if as_json:
        show_json(migration.report)
    else:
        _show(migration)
    return int(migration.report.failed)


def _session_folders(migration: Migration, settings: JsonObject) -> list[Path]:
    """Where Pi keeps sessions. A relative `sessionDir` is another folder in each project, so it is only named."""
    folders = [migration.source / "sessions"]
    for named in (os.environ.get("PI_CODING_AGENT_SESSION_DIR"), settings.get("sessionDir")):
        if isinstance(named, str) and named.startswith(("/", "~")):
            folders.append(Path(os.path.expanduser(named)))
        elif isinstance(named, str) and named:
            migration.report.left.append(
                f"The sessions in each project's {named}: run `inspan import` with that folder."
            )
    return folders


async def _with_fleet(connection: Connection, migration: Migration, folders: list[Path]) -> None:
    """The steps that need the store and the gateway."""
    problems: list[str] = []
    results = await import_sessions(connection, session_files_under(*folders), problems)
    migration.report.count("session", sum(result["outcome"] in ("new", "grown") for result in results))
    migration.report.left += problems[:_SESSION_PROBLEMS_SHOWN]
    if more := problems[_SESSION_PROBLEMS_SHOWN:]:
        command = f"inspan import {short_path(str(folders[-1]))}"
        migration.report.left.append(
            f"{pluralise(len(more), 'more problem')} in session files, which `{command}` lists."
        )
    with migration.step("models.json"):
        for provider in await connection.coordinator.ask(ListProviders(connection.caller)):
            migration.report.left += provider.skipped
            if provider.id in migration.subscriptions and provider.key_source:
                cost = f"it will use the key from {provider.key_source}, which is not billed to your plan"
                migration.report.left.append(f"{provider.id}: without the subscription, {cost}.")
            if provider.ignored_keys:
                keys = ", ".join(provider.ignored_keys)
                migration.report.left.append(f"Keys of {provider.id} in models.json that have no effect: {keys}.")


def _show(migration: Migration) -> None:
    report = migration.report
    brought = ", ".join(pluralise(number, kind) for kind, number in report.brought.items()) or "nothing new"
    show(f"Imported from {short_path(str(migration.source))} into {short_path(str(migration.target))}: {brought}.")
    if report.kept:
        show(f"\nYou have your own, so these were kept: {', '.join(report.kept)}.")
    if report.left:
        show("\nNot imported:")
        for line in report.left:
            show(f"  - {line}")
    step = "`inspan trust` lets the project's files load, and " if migration.project else ""
    show(f"\n{step}`inspan doctor` checks the result.")
