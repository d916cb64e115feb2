"""Reads the user's `settings.json`, and lays a project's over it."""

from msgspec import ValidationError, convert

from inspan.bus.model.settings import Settings
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject

_USER_ONLY = ("httpProxy", "defaultProjectTrust", "fleetIdleSeconds", "executorLostSeconds", "sandbox")


def read_settings(agent_dir: AgentDir, project: JsonObject | None = None) -> Settings:
    """The user's settings, overridden by `project`, which is the content of a trusted project's own file."""
    if not project:
        return read_config(agent_dir.settings, Settings)
    try:
        return convert(merged_settings(agent_dir, project), Settings)
    except ValidationError as error:
        raise InspanError(f"{agent_dir.settings} has a wrong value: {error}. Correct it and try again.") from error


def merged_settings(agent_dir: AgentDir, project: JsonObject) -> JsonObject:
    allowed = {name: value for name, value in project.items() if name not in _USER_ONLY}
    if isinstance(worktree := allowed.get("worktree"), dict):
        allowed["worktree"] = {name: value for name, value in worktree.items() if name != "copyToMachines"}
    return overlay(read_config(agent_dir.settings, JsonObject), allowed)


def overlay(*layers: JsonObject) -> JsonObject:
    """Merges JSON objects. Later layers win, field by field at every depth."""
    merged: JsonObject = {}
    for layer in layers:
        for name, value in layer.items():
            below = merged.get(name)
            merged[name] = overlay(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return merged
