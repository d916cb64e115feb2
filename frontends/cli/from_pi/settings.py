"""Brings the settings that inspan has, with their paths leading where they did."""

import os
from pathlib import Path
from typing import Any

from msgspec import convert

from inspan.bus.model.settings import Settings
from inspan.common.json_values import JsonObject
from inspan.frontends.cli.from_pi.config_files import leave_provider, merge_into
from inspan.frontends.cli.from_pi.migration import Migration
from inspan.frontends.cli.from_pi.packages import bring_packages, listed_path, name_code
from inspan.frontends.cli.from_pi.resources import NOUNS, bring_folder
from inspan.frontends.cli.unused_settings import describe_unused, unused_keys
from inspan.frontends.tui.preferences import Preferences
from inspan.runtime.packages import BUILT_IN, ResourceRoot, children
from inspan.runtime.provider_help import CHATGPT_NAMES, UNSUPPORTED_PROVIDERS
from inspan.runtime.resource_filter import SIGNS, is_pattern
from inspan.runtime.settings_files import repaired_settings

_DEFAULT_MODEL = ("defaultProvider", "defaultModel")  # one is no use with another's partner
_LISTS = ("packages", "extensions", *NOUNS)  # these gain Pi's entries


def bring_settings(migration: Migration, given: JsonObject) -> None:
    content = given
    for shape in (Settings, Preferences):
        content, mistakes = repaired_settings(content, shape)
        migration.report.left += [f"settings.json: {mistake}" for mistake in mistakes]
    if unused := describe_unused(content):
        migration.report.left.append(f"Settings that inspan does not have: {unused}.")
    for *sections, key in unused_keys(content):
        _remove(content, sections, key)
    provider = content.get("defaultProvider")
    if provider in UNSUPPORTED_PROVIDERS and provider not in CHATGPT_NAMES:  # those lead to the ChatGPT sign-in
        leave_provider(migration, provider, UNSUPPORTED_PROVIDERS[provider])
        migration.report.left.append(f"The default model, which is {provider}'s: choose another with /model.")
        content = {key: value for key, value in content.items() if key not in _DEFAULT_MODEL}
    root = ResourceRoot(migration.source, convert(content, Settings), "user", migration.source, str(Path.home()))
    lists = _bring_lists(migration, root)
    content = {key: value for key, value in content.items() if key not in _LISTS}
    content |= {key: entries for key, entries in lists.items() if entries}
    added = merge_into(migration, "settings.json", lambda ours, differing: _add_settings(ours, content, differing))
    migration.report.count("setting", added)


def _remove(content: JsonObject, sections: list[str], key: str) -> None:
    section: Any = content
    for name in sections:
        section = section[name] if isinstance(section, dict) else None
    if isinstance(section, dict):
        del section[key]


def _bring_lists(migration: Migration, root: ResourceRoot) -> dict[str, list[Any]]:
    """Our lists of resources. What they name in Pi's folder is copied."""
    packages, code = bring_packages(migration, root)
    listed = root.settings.extensions
    code += [entry for entry in listed if not (is_pattern(entry) or entry.startswith(BUILT_IN))]
    migration.handled.add("extensions")
    found = [
        path for path in children(migration.source / "extensions") if path.is_dir() or path.suffix in (".ts", ".js")
    ]
    name_code(migration, [*(path.name for path in found if path.name != "node_modules"), *code])
    lists: dict[str, list[Any]] = {"packages": packages}
    lists["extensions"] = [entry for entry in listed if entry.endswith(f"{BUILT_IN}mcp")]
    for kind in NOUNS:
        entries = (_bring_entry(migration, root, kind, entry) for entry in getattr(root.settings, kind))
        lists[kind] = list(filter(None, entries))
    return lists


def _bring_entry(migration: Migration, root: ResourceRoot, kind: str, entry: str) -> str | None:
    """An entry of a list of resources, as it must read in our settings."""
    sign = entry[0] if entry.startswith(SIGNS) else ""
    written = entry.removeprefix(sign)
    path = root.absolute(written)
    if not is_pattern(entry) and (not os.path.exists(path) or path == migration.source):
        why = "is all of Pi's folder" if os.path.exists(path) else "does not exist"
        migration.report.left.append(f'{entry} in "{kind}" of settings.json: it {why}.')
        return None
    if not path.is_relative_to(migration.source):
        return entry if written.startswith(("/", "~")) else sign + listed_path(migration, path)
    inside = str(path.relative_to(migration.source))
    if not is_pattern(entry):
        bring_folder(migration, inside, kind)
    return sign + inside


def _add_settings(ours: JsonObject, theirs: JsonObject, differing: list[str]) -> int:
    if any(key in ours and ours[key] != theirs.get(key) for key in _DEFAULT_MODEL):
        differing += ["the default model"] if theirs.keys() & _DEFAULT_MODEL else []
        theirs = {key: value for key, value in theirs.items() if key not in _DEFAULT_MODEL}
    return _add_missing(ours, theirs, differing, "")


def _add_missing(ours: JsonObject, theirs: JsonObject, differing: list[str], prefix: str) -> int:
    added = 0
    for key, value in theirs.items():
        if key not in ours:
            ours[key] = value
            added += 1
        elif isinstance(value, dict) and isinstance(ours[key], dict):
            added += _add_missing(ours[key], value, differing, f"{prefix}{key}.")
        elif prefix + key in _LISTS and isinstance(ours[key], list):
            present = list(map(_identity, ours[key]))
            new = [entry for entry in value if _identity(entry) not in present]
            ours[key] += new
            added += bool(new)
        elif ours[key] != value:
            differing.append(prefix + key)
    return added


def _identity(entry: object) -> object:
    """What makes an entry of a list the same as another, even if the user has changed its sign or filters since."""
    if isinstance(entry, dict):
        return entry.get("source")
    return f"-{entry[1:]}" if isinstance(entry, str) and entry.startswith("+") else entry
