"""Keys and headers as config files give them: with `$VARIABLE` in the text, or as a `!command`."""

import asyncio
import os
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from inspan.bus.errors import InspanError

_COMMAND_SECONDS = 10
_REFERENCE = re.compile(r"\$(?:([$!])|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")


def unset_variables(template: str, variables: Mapping[str, str]) -> list[str]:
    names = (plain or braced for _, plain, braced in _REFERENCE.findall(template))
    return [name for name in names if name and not variables.get(name)]


async def evaluate(template: str, variables: Mapping[str, str], purpose: str) -> str:
    """A literal, a text with `$VAR` in it, or the output of a `!command`."""
    if template.startswith("!"):
        return await _run(template[1:], variables, purpose)
    if unset := unset_variables(template, variables):
        raise InspanError(f"${unset[0]} is not set, and {purpose} needs it. Set it and try again.")
    return interpolate(template, variables).strip()


def interpolate(template: str, variables: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda match: match[1] or variables[match[2] or match[3]], template)


async def _run(command: str, variables: Mapping[str, str], purpose: str) -> str:
    """Errors leave out the command and what it printed: either may hold the key."""
    process = await asyncio.create_subprocess_shell(
        command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, env=dict(variables), start_new_session=True
    )
    try:
        async with asyncio.timeout(_COMMAND_SECONDS):
            output, _ = await process.communicate()
    except BaseException as error:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        if not isinstance(error, TimeoutError):
            raise
        problem = f"took over {_COMMAND_SECONDS} s"
    else:
        if process.returncode == 0 and output.strip():
            return output.decode(errors="replace").strip()
        problem = f"exited with status {process.returncode}" if process.returncode else "printed nothing"
    raise InspanError(f"The command for {purpose} {problem}. Run it in a shell to see why.")
