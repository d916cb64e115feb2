"""Reads the user's `settings.json`, and lays a project's over it. A wrong value costs only itself."""

from pathlib import Path

from msgspec import Struct, convert

from inspan.bus.model.settings import Settings
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config
from inspan.common.config_repair import Repaired, repaired
from inspan.common.json_values import JsonObject
from inspan.runtime.pi_settings import from_pi_spelling

_USER_ONLY = ("httpProxy", "defaultProjectTrust", "fleetIdleSeconds", "executorLostSeconds", "sandbox")
# To leave out one of these for being wrong would lift a restriction.
_STRICTEST: JsonObject = {"approvals": {}, "defaultTools": [], "images.blockImages": True}


def read_settings(agent_dir: AgentDir, project: JsonObject | None = None) -> Settings:
    """The user's settings, overridden by `project`, which is the content of a trusted project's own file."""
    return convert(merged_settings(agent_dir, project or {}), Settings)


def read_settings_file(path: Path) -> tuple[Settings, list[str]]:
    """The settings in one file, and a sentence for each mistake in it."""
    content, mistakes = repaired_settings(read_config(path, JsonObject))
    return convert(content, Settings), [f"{path}: {mistake}" for mistake in mistakes]


def repaired_settings(given: JsonObject, shape: type[Struct] = Settings) -> Repaired:
    return repaired(from_pi_spelling(given), shape, _STRICTEST)


def merged_settings(agent_dir: AgentDir, project: JsonObject, shape: type[Struct] = Settings) -> JsonObject:
    """The content of both files. The keys that `shape` has are sure to fit it; the others are as they were written."""
    own = repaired_settings(read_config(agent_dir.settings, JsonObject), shape).content
    if not project:
        return own
    project = repaired_settings(project, shape).content
    allowed = {name: value for name, value in project.items() if name not in _USER_ONLY}
    if isinstance(worktree := allowed.get("worktree"), dict):
        allowed["worktree"] = {name: value for name, value in worktree.items() if name != "copyToMachines"}
    if shape is Settings and own.get("defaultTools") is not None and _only_adjusts(allowed.get("defaultTools")):
        allowed["defaultTools"] = [*(own["defaultTools"] or ["-*"]), *allowed["defaultTools"]]
    return overlay(own, allowed)


def _only_adjusts(tools: list[str] | None) -> bool:
    """Whether a list of tools changes the user's choice, with `+name` and `-name`, and does not replace it."""
    return bool(tools) and all(name.startswith(("+", "-")) for name in tools or ())


def overlay(*layers: JsonObject) -> JsonObject:
    """Merges JSON objects. Later layers win, field by field at every depth."""
    merged: JsonObject = {}
    for layer in layers:
        for name, value in layer.items():
            below = merged.get(name)
            merged[name] = overlay(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return merged
