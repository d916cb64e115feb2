"""Adds the entries of Pi's config files to ours. An entry that we have stays as it is."""

import os
from collections.abc import Callable
from pathlib import Path

from inspan.common.config_file import read_config, update_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.cli.from_pi.copying import bring
from inspan.frontends.cli.from_pi.migration import Migration
from inspan.frontends.tui.input.keymap import Keymap
from inspan.runtime.logins import importable_entry, read_logins, why_unusable
from inspan.runtime.mcp.config import read_servers
from inspan.runtime.provider_help import CHATGPT_PROVIDER, UNSUPPORTED_PROVIDERS


def bring_config_files(migration: Migration) -> None:
    steps = {"mcp.json": _bring_servers}
    if not migration.project:
        steps |= {
            "models.json": _bring_models,
            "auth.json": _bring_keys,
            "keybindings.json": _bring_keybindings,
            "trust.json": _bring_trust,
        }
    for name, step in steps.items():
        with migration.step(name):
            step(migration, migration.read(name))
    with migration.step("mcp-auth.json"):
        if migration.read("mcp-auth.json"):
            migration.report.left.append("MCP logins: run `inspan mcp login NAME` for each server that needs one.")


def merge_into(migration: Migration, name: str, add: Callable[[JsonObject, list[str]], int]) -> int:
    """Has `add` add to our file's content, list what differs, and count what it added. A new file is private."""
    target = migration.target / name
    migration.require_readable(target)
    if target.exists() and (migration.source / name).exists() and target.samefile(migration.source / name):
        return 0
    differing: list[str] = []
    if added := add(read_config(target, JsonObject), differing):
        migration.require_writable(target)
        target.parent.mkdir(exist_ok=True)
        is_auth = name == "auth.json"
        update_config(target.resolve() if is_auth else target, lambda content: add(content, []), private=is_auth)
        if (migration.source / name).is_symlink():
            migration.report.left.append(f"The link {name}: inspan has a copy, so that it never changes Pi's file.")
    migration.report.kept += [f"{key} in {name}" for key in differing]
    return added


def _merge_entries(migration: Migration, name: str, entries: JsonObject, section: str | None = None) -> int:
    def add(content: JsonObject, differing: list[str]) -> int:
        ours = content.setdefault(section, {}) if section else content
        if not isinstance(ours, dict):
            raise InspanError(
                f'"{section}" in {migration.target / name} is not an object; correct it and import again.'
            )
        differing += [key for key in entries if key in ours and ours[key] != entries[key]]
        new = {key: value for key, value in entries.items() if key not in ours}
        ours |= new
        return len(new)

    return merge_into(migration, name, add) if entries else 0


def _copy_or_merge(
    migration: Migration, name: str, entries: JsonObject, given: JsonObject, section: str | None = None
) -> int:
    """For a file that inspan never writes. If all of it is taken it comes as it is, with its comments or as a link."""
    if entries and entries == given and not os.path.lexists(migration.target / name):
        bring(migration, migration.source / name, migration.target / name)
        return len(entries)
    return _merge_entries(migration, name, entries, section)


def _bring_models(migration: Migration, content: JsonObject) -> None:
    given = _section(content, "providers")
    providers = {}
    for name, entry in given.items():
        if name in UNSUPPORTED_PROVIDERS and not (isinstance(entry, dict) and "baseUrl" in entry):
            leave_provider(migration, name, UNSUPPORTED_PROVIDERS[name])
        else:
            providers[name] = entry
    migration.report.count("provider", _copy_or_merge(migration, "models.json", providers, given, "providers"))


def _bring_keys(migration: Migration, content: JsonObject) -> None:
    keys = {}
    for provider, entry in content.items():
        try:
            keys[provider] = importable_entry(provider, entry)
        except InspanError as error:
            leave_provider(migration, provider, str(error))
            if not (isinstance(entry, dict) and entry.get("type") == "oauth"):
                continue
            if provider == CHATGPT_PROVIDER:
                _merge_entries(
                    migration, "auth.json", {provider: {"type": "oauth"}}
                )  # or OPENAI_API_KEY would be billed
            else:
                migration.subscriptions.append(provider)
    migration.report.count("key", _merge_entries(migration, "auth.json", keys))


def leave_provider(migration: Migration, provider: str, why: str) -> None:
    """Names a provider or login that cannot be brought, unless the user has a working one in its place."""
    ours = CHATGPT_PROVIDER if provider == "openai-codex" else provider
    login = read_logins(migration.agent_dir).entries.get(ours)
    is_replaced = login and not why_unusable(ours, login) and (ours != CHATGPT_PROVIDER or login.type == "oauth")
    if not is_replaced:
        migration.report.left.append(f"{provider}: {why}")


def _bring_servers(migration: Migration, content: JsonObject) -> None:
    below = read_config(migration.agent_dir.path / "mcp.json", JsonObject) if migration.project else {}
    before = read_servers(below)
    servers = {}
    for name, entry in _section(content, "mcpServers").items():
        after = read_servers(below, {"mcpServers": {name: entry}})
        skipped = [problem for problem in after.skipped if problem not in before.skipped]
        migration.report.left += skipped + [note for note in after.ignored if note not in before.ignored]
        if not skipped:
            servers[name] = entry
    migration.report.left += read_servers(content | {"mcpServers": {}}).ignored
    migration.report.count("MCP server", _merge_entries(migration, "mcp.json", servers, "mcpServers"))


def _bring_keybindings(migration: Migration, content: JsonObject) -> None:
    keymap = Keymap(content)
    migration.report.left += keymap.mistakes
    if keymap.unknown:
        migration.report.left.append(f"Keys for actions that inspan lacks (see /hotkeys): {', '.join(keymap.unknown)}.")
    sound = {action: keys for action, keys in content.items() if not Keymap({action: keys}).mistakes}
    added = _copy_or_merge(migration, "keybindings.json", sound, content)
    migration.report.count("keybinding", max(0, added - len(keymap.unknown) - ("$schema" in content)))


def _bring_trust(migration: Migration, content: JsonObject) -> None:
    decisions = {folder: trusted is True for folder, trusted in content.items() if trusted is not None}
    migration.report.count("trust decision", _merge_entries(migration, "trust.json", decisions))
    for folder in map(Path, decisions):
        if os.path.isdir(folder / ".pi") and not os.path.lexists(folder / ".inspan") and folder != Path.home():
            migration.report.left.append(
                f"The project's own {folder}/.pi: run `inspan import --from-pi` with that folder."
            )


def _section(content: JsonObject, name: str) -> JsonObject:
    section = content.get(name) or {}
    if not isinstance(section, dict):
        raise InspanError(f'Its "{name}" is not an object; correct it and import again.')
    return section
