"""Runs the `!command` that a config file gives in place of a key."""

import asyncio
import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from subprocess import DEVNULL

from inspan.bus.errors import InspanError

_SECONDS = 10


async def printed_by(command: str, variables: Mapping[str, str], purpose: str) -> str:
    """Errors leave out the command and what it printed: either may hold the key.

    The pipe is read once the command has ended. So an agent that it leaves running, as password managers do, is not
    waited for, and a command that prints without end fills the pipe and not the memory.
    """
    ours, theirs = os.pipe()
    os.set_blocking(ours, False)
    with open(ours, "rb", buffering=0) as pipe, open(theirs, "wb"):
        process = await asyncio.create_subprocess_shell(
            command, stdin=DEVNULL, stdout=theirs, stderr=DEVNULL, env=dict(variables), start_new_session=True
        )
        try:
            async with asyncio.timeout(_SECONDS):
                status = await process.wait()
        except BaseException as error:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if not isinstance(error, TimeoutError):
                raise
            problem = f"took over {_SECONDS} s"
        else:
            if not status and (output := (pipe.read(1 << 20) or b"").strip()):
                return output.decode(errors="replace")
            problem = f"exited with status {status}" if status else "printed nothing"
    raise InspanError(f"The command for {purpose} {problem}. Run it in a shell to see why.")
