"""Where Pi keeps its files, and how to tell that a folder has some."""

import os
from pathlib import Path

_SIGNS_OF_PI = ("settings.json", "auth.json", "models.json", "mcp.json", "keybindings.json", "sessions")
_SIGNS_OF_RESOURCES = ("skills", "prompts", "themes", "extensions", "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md")


def usual_pi_folder() -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")))


def is_pi_folder(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (*_SIGNS_OF_PI, *_SIGNS_OF_RESOURCES))
