"""A tool call's arguments, from the text that the model wrote."""

import re

import msgspec

from inspan.bus.conversation import JsonObject
from inspan.bus.text import loads_lenient, one_line

_MAX_NESTING = 100  # deeper arguments could not be encoded again further on


def parse_arguments(text: str) -> tuple[JsonObject, str | None]:
    """Mends raw control characters and stray backslashes. Never guesses at what was cut off."""
    try:
        try:
            value = msgspec.json.decode(text.strip() or "{}")
        except msgspec.DecodeError:
            value = loads_lenient(re.sub(r'\\(["\\/bfnrt]|u[0-9a-fA-F]{4})?', lambda m: m[0] if m[1] else r"\\", text))
    except (ValueError, RecursionError) as error:
        problem = f"are not valid JSON ({error})"
    else:
        if not isinstance(value, dict):
            problem = "are not a JSON object"
        elif _is_too_deep(value):
            problem = f"are nested over {_MAX_NESTING} deep"
        else:
            return value, None
    return {}, f"The arguments {problem}: {one_line(text, 2000)}"


def _is_too_deep(value: JsonObject) -> bool:
    level: list[object] = [value]
    for _ in range(_MAX_NESTING):
        groups = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := [child for group in groups for child in group]):
            return False
    return True
