"""`trust.json`: which folders may have their own settings, skills and extensions loaded."""

from pathlib import PurePath

from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config, update_config
from inspan.common.config_repair import Repaired, repaired
from inspan.common.json_values import JsonObject
from inspan.runtime.settings_files import read_settings


def read_trust(agent_dir: AgentDir) -> Repaired:
    """The decisions, by folder. One that is neither true, false nor null counts as false."""
    given = read_config(agent_dir.path / "trust.json", JsonObject)
    return repaired(given, dict[str, bool | None], dict.fromkeys(given, False))


def remembered_trust(agent_dir: AgentDir, folder: str) -> bool | None:
    """The decision on the folder, or on the nearest one above it."""
    decisions = read_trust(agent_dir).content
    nearest = (decisions.get(str(each)) for each in (PurePath(folder), *PurePath(folder).parents))
    return next((decision for decision in nearest if decision is not None), None)


def is_trusted(agent_dir: AgentDir, folder: str) -> bool:
    """Whether a folder's own settings and extensions may load, by what is remembered or else by the setting."""
    remembered = remembered_trust(agent_dir, folder)
    return read_settings(agent_dir).default_project_trust == "always" if remembered is None else remembered


def remember_trust(agent_dir: AgentDir, folder: str, trusted: bool | None) -> None:
    """Saves the decision on a folder. None forgets it."""
    update_config(
        agent_dir.path / "trust.json",
        lambda decisions: decisions.pop(folder, None) if trusted is None else decisions.update({folder: trusted}),
    )
