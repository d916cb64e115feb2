"""`inspan doctor`. It sends no prompt, so it costs nothing."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from inspan.bus.messages.gateway import ListModels, ListProviders, ProviderStatus, ResolveModel
from inspan.bus.messages.store_admin import CheckDatabase
from inspan.bus.model.settings import Settings
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.common.text import pluralise
from inspan.frontends.cli.config_checks import Check, Status, check_files, check_loading
from inspan.frontends.cli.tables import json_flag, show_json
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.fleet import list_processes
from inspan.frontends.shared.blocking import connected, show
from inspan.frontends.shared.formatting import short_path
from inspan.runtime import fleet_control
from inspan.runtime.logins import saved_providers
from inspan.runtime.provider_help import UNSUPPORTED_PROVIDERS
from inspan.runtime.settings_files import read_settings

_LOW_SPACE = 100 << 20
_OPTIONAL_TOOLS = {"rg": "grep is slower on large projects without ripgrep", "git": "the model cannot use it"}


@click.command()
@json_flag
def doctor(as_json: bool) -> int:
    """Check the configuration, keys, fleet, database and tools. The status is 1 if there is a problem.

    It loads what a session in this folder would, but for MCP servers.
    No key is sent to a hosted provider, so one that was revoked shows only at the first prompt.

    \b
      inspan doctor
      inspan doctor --json | jq '.[] | select(.status != "ok")'
    """
    agent_dir = AgentDir()
    checks = list(check_files(agent_dir))
    readable = _are_readable(agent_dir.settings, agent_dir.models, agent_dir.auth)
    try:
        checks += connected(lambda connection: _check_fleet(connection, checks, about_models=readable), agent_dir)
    except InspanError as error:
        checks.append(Check("fleet", "problem", str(error)))
    checks += _check_tools(read_settings(agent_dir) if readable else Settings())
    if as_json:
        show_json(checks)
    else:
        width = max(len(check.name) for check in checks)
        for check in checks:  # not a table, which would cut the advice off
            label = f"{check.status:7}  {check.name:{width}}  "
            show(label + check.detail.replace("\n", "\n" + " " * len(label)))
    return int(_has_problem(checks))


def _has_problem(checks: list[Check]) -> bool:
    return any(check.status == "problem" for check in checks)


def _are_readable(*paths: Path) -> bool:
    try:
        for path in paths:
            read_config(path, JsonObject)
    except InspanError:
        return False
    return True


async def _check_fleet(connection: Connection, earlier: list[Check], *, about_models: bool) -> list[Check]:
    found = await list_processes(connection)
    if absent := sorted(set(fleet_control.ROLES) - {process.role for process in found}):
        return [Check("fleet", "problem", f"No {' or '.join(absent)} is running; see `inspan logs`.")]
    checks = [Check("fleet", "ok", f"{len(found)} processes"), await _check_database(connection)]
    if about_models:
        try:
            checks += await _check_providers(connection)
            said = {check.detail for check in checks}
            checks += [check for check in await _check_model(connection) if check.detail not in said]
        except InspanError as error:
            checks.append(Check("model", "problem", str(error)))
    if about_models and not connection.is_remote:  # a fleet elsewhere cannot see this folder
        try:
            checks += await check_loading(connection, {check.detail for check in (*earlier, *checks)})
        except InspanError as error:
            checks.append(Check("loading", "problem", str(error)))
    return checks


async def _check_database(connection: Connection) -> Check:
    path = connection.agent_dir.database
    try:
        await connection.store.ask(CheckDatabase())
    except InspanError as error:
        return Check("database", "problem", str(error))
    if (free := shutil.disk_usage(path.parent).free) < _LOW_SPACE:
        return Check("database", "problem", f"Its disk has only {free >> 20} MB free; free some space.")
    return Check("database", "ok", f"{short_path(str(path))}, {path.stat().st_size / 1e6:.1f} MB")


async def _check_providers(connection: Connection) -> list[Check]:
    """Each provider that the user has set up, and each local server that answers."""
    ask = connection.coordinator.ask
    caller = connection.caller
    checks = []
    offered = Counter(model.provider for model in await ask(ListModels(caller)))
    providers = await ask(ListProviders(caller))
    for provider in providers:
        if provider.configured or provider.key_source or (offered[provider.id] and not provider.incidental):
            checks.append(Check(provider.id, *await _check_provider(connection, provider, offered[provider.id])))
        said = {check.detail for check in checks}
        checks += [Check("skipped", "note", problem) for problem in provider.skipped if problem not in said]
        if provider.ignored_keys:
            keys = ", ".join(provider.ignored_keys)
            checks.append(Check("models.json", "note", f"These keys of {provider.id} have no effect: {keys}."))
    for name in sorted(set(saved_providers(connection.agent_dir)) - {provider.id for provider in providers}):
        why = UNSUPPORTED_PROVIDERS.get(name, "There is no such provider.")
        checks.append(Check(name, "note", f"Its entry in auth.json is not used. {why}"))
    return checks


async def _check_provider(connection: Connection, provider: ProviderStatus, models: int) -> tuple[Status, str]:
    if provider.unusable:
        return "note", provider.unusable
    if not models:
        return "note", "It offers no model; " + ("start its server." if provider.local else "list one in models.json.")
    if not provider.local:  # this runs a key's command; on a local server it would load a model
        resolved = await connection.coordinator.ask(ResolveModel(connection.caller, provider=provider.id))
        if resolved.unusable:
            return "problem", resolved.unusable
    key = f"key from {provider.key_source}" if provider.key_source else "no key needed"
    return "ok", f"{key}, {pluralise(models, 'model')}"


async def _check_model(connection: Connection) -> list[Check]:
    resolved = await connection.coordinator.ask(ResolveModel(connection.caller))
    skipped = [Check("skipped", "note", warning) for warning in resolved.warnings]
    if resolved.unusable:
        return [*skipped, Check("model", "problem", f"New sessions use {resolved.model.ref}. {resolved.unusable}")]
    window = f"{resolved.model.context_window:,} tokens"
    return [*skipped, Check("model", "ok", f"{resolved.model.ref}, with a window of {window}")]


def _check_tools(settings: Settings) -> Iterator[Check]:
    shells = [os.path.expanduser(settings.shell_path)] if settings.shell_path else ["/bin/bash", "bash", "/bin/sh"]
    if shell := next(filter(None, map(shutil.which, shells)), None):
        yield Check("shell", "ok", shell)
    else:
        yield Check("shell", "problem", f"{shells[0]} cannot be run; set shellPath in settings.json to one that can.")
    for name, loss in _OPTIONAL_TOOLS.items():
        path = shutil.which(name)
        yield Check(name, "ok", path) if path else Check(name, "note", f"Not on PATH: {loss}.")
