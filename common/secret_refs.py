"""Keys and headers as config files give them: with `$VARIABLE` in the text, or as a `!command`."""

import re
from collections.abc import Mapping
from pathlib import Path

from inspan.common.errors import InspanError
from inspan.common.secret_commands import run_secret_command

_REFERENCE = re.compile(r"\$(?:([$!])|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")


def unset_variables(template: str, variables: Mapping[str, str]) -> list[str]:
    names = (plain or braced for _, plain, braced in _REFERENCE.findall(template))
    return [name for name in names if name and not variables.get(name)]


async def evaluate(template: str, variables: Mapping[str, str], purpose: str, lock_folder: Path) -> str:
    """The value of a literal, of a text with `$VAR` in it, or of a `!command`."""
    if template.startswith("!"):
        return await run_secret_command(template[1:], variables, purpose, lock_folder)
    if unset := unset_variables(template, variables):
        raise InspanError(f"${unset[0]} is not set, and {purpose} needs it. Set it and try again.")
    return interpolate(template, variables).strip()


def interpolate(template: str, variables: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda match: match[1] or variables[match[2] or match[3]], template)
