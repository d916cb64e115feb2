"""Finds the keys of a `settings.json` that have no effect in inspan."""

from inspan.bus.model.settings import Settings
from inspan.common.config_repair import unknown_keys
from inspan.common.json_values import JsonObject
from inspan.frontends.tui.preferences import Preferences
from inspan.runtime.pi_settings import ALTERNATIVES, BOOKKEEPING

_OF_BUNDLED_EXTENSIONS = ("startInPlanMode",)
_PI_TOOLS = ("codemode", "powershell")


def unused_keys(content: JsonObject) -> list[tuple[str, ...]]:
    """The paths of the keys that nothing in inspan reads. `content` has been repaired."""
    known = {*Preferences.__struct_encode_fields__, *_OF_BUNDLED_EXTENSIONS}
    return list(dict.fromkeys(path for path in unknown_keys(content, Settings) if path[0] not in known))


def describe_unused(content: JsonObject) -> str:
    """What has no effect, on one line, with what to use instead. It is empty if there is nothing to name."""
    keys = [".".join(path) for path in unused_keys(content) if path[0] not in BOOKKEEPING]
    named = [f"{key} ({ALTERNATIVES[key]})" if key in ALTERNATIVES else key for key in keys]
    tools = [name for name in content.get("defaultTools") or () if name.removeprefix("+") in _PI_TOOLS]
    return ", ".join([*named, *(f"{name} in defaultTools" for name in tools)])
