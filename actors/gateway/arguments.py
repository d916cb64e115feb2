"""A tool call's arguments, from the text that the model wrote."""

import re

import msgspec

from inspan.bus.conversation import JsonObject
from inspan.bus.limits import MAX_NESTING, is_too_deep
from inspan.bus.text import loads_lenient, one_line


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
        elif is_too_deep(value):
            problem = f"are nested over {MAX_NESTING} deep"
        else:
            return value, None
    return {}, f"The arguments {problem}: {one_line(text, 2000)}"
