"""The permission modes. A session's is part of its configuration, and bundled extensions enforce it."""

from typing import Literal, NamedTuple

from inspan.common.errors import InspanError

Mode = Literal["plan", "ask", "accept-edits", "allow-all"]


class ModeInfo(NamedTuple):
    """How a mode is shown, and which bundled extension it needs."""

    label: str
    description: str
    extension: str | None = None


# From the strictest to the most lenient
MODES: dict[Mode, ModeInfo] = {
    "plan": ModeInfo("plan", "Only read, until you accept a plan", "plan"),
    "ask": ModeInfo("ask", "Ask before each call that changes something", "approvals"),
    "accept-edits": ModeInfo("accept edits", "Edit the project's files, and ask before other changes", "approvals"),
    "allow-all": ModeInfo("allow all", "Ask nothing, unless one of your rules says so"),
}


def parse_mode(text: str) -> Mode:
    """The mode with this name or label."""
    name = "-".join(text.lower().split())
    for mode in MODES:
        if mode == name:
            return mode
    raise InspanError(f"There is no mode {text!r}; the modes are {', '.join(MODES)}.")


def next_mode(mode: Mode) -> Mode:
    modes = list(MODES)
    return modes[(modes.index(mode) + 1) % len(modes)]


def is_stricter(mode: Mode, other: Mode) -> bool:
    return list(MODES).index(mode) < list(MODES).index(other)
