"""The keys of `settings.json` that only the terminal UI reads."""

from collections.abc import Callable
from typing import Literal

from msgspec import convert

from inspan.bus.codec import JsonStruct
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config
from inspan.common.json_values import JsonObject
from inspan.frontends.tui.input.keymap import Keymap
from inspan.runtime.settings_files import merged_settings, repaired_settings

TreeFilter = Literal["default", "no-tools", "user-only", "labeled-only", "all"]


class Preferences(JsonStruct, frozen=True):
    """The terminal UI's settings."""

    theme: str = "system"
    hide_thinking_block: bool = False
    quiet_startup: bool | Literal["header"] = False
    double_escape_action: Literal["tree", "fork", "none"] = "tree"
    tree_filter_mode: TreeFilter = "default"
    external_editor: str | None = None
    notify: Literal["bell", "desktop", "off"] = "bell"


def read_preferences(agent_dir: AgentDir, project: JsonObject | None = None) -> Preferences:
    """Reads the user's preferences, overlaid with `project`: a trusted project's own settings."""
    return convert(merged_settings(agent_dir, project or {}, Preferences), Preferences)


def preference_mistakes(agent_dir: AgentDir, project: JsonObject) -> list[str]:
    """A sentence for each value that `read_preferences` has skipped or corrected."""
    files = {
        str(agent_dir.settings): read_config(agent_dir.settings, JsonObject),
        "The project's settings.json": project,
    }
    return [
        f"{name}: {each}" for name, given in files.items() for each in repaired_settings(given, Preferences).mistakes
    ]


class UiSettings:
    """The keymap and the preferences that are in force."""

    def __init__(self, keymap: Keymap, preferences: Preferences, on_change: Callable[[], None]) -> None:
        self.keymap = keymap
        self.preferences = preferences
        self._on_change = on_change
        self._reported: list[str] = []

    def new_mistakes(self, agent_dir: AgentDir, project: JsonObject) -> list[str]:
        """The mistakes in the keymap and the preferences that were not there at the last call."""
        before = self._reported
        self._reported = [*self.keymap.mistakes, *preference_mistakes(agent_dir, project)]
        return [mistake for mistake in self._reported if mistake not in before]

    def apply(self, preferences: Preferences) -> None:
        self.preferences = preferences
        self._on_change()
