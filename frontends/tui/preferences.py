"""The keys of `settings.json` that only the terminal UI reads."""

from typing import Literal

from inspan.bus.configfile import read_config
from inspan.bus.conversation import Shape
from inspan.bus.home import Home

TreeFilter = Literal["default", "no-tools", "user-only", "labeled-only", "all"]


class Preferences(Shape, frozen=True):
    theme: str = "system"
    hide_thinking_block: bool = False
    quiet_startup: bool = False
    double_escape_action: Literal["tree", "fork", "none"] = "tree"
    tree_filter_mode: TreeFilter = "default"
    external_editor: str | None = None
    notify: Literal["bell", "desktop", "off"] = "bell"


def read_preferences(home: Home) -> Preferences:
    return read_config(home.settings, Preferences)
