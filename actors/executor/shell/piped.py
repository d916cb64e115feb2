"""A command that an extension talks to, such as a language server.

Its stdin and stdout are one socket. Bytes pass unchanged, each as the Latin-1 character of that number. The first
`Progress` is empty, and says that input is now taken. The result's output is what it printed on stderr.
"""

import asyncio
import socket
from contextlib import suppress
from itertools import count

from inspan.actors.executor.call import CallContext
from inspan.actors.executor.shell.user_shell import run_user_command
from inspan.bus.messages.executor import RunShell, ShellResult
from inspan.bus.messages.workers import Delta, Progress

_READ_BYTES = 256 << 10
_PAUSE_SECONDS = 0.005  # between reads, so that a flood cannot fill the queue of the connection that carries it
_LINGER_SECONDS = 0.5  # for the last output, if a child that it left behind holds the socket


async def run_shell(request: RunShell, call: CallContext) -> ShellResult:
    """Runs a user's or an extension's command, piped or not."""
    return await (_run_piped if request.is_piped else run_user_command)(request, call)


async def _run_piped(request: RunShell, call: CallContext) -> ShellResult:
    async def relay_output() -> None:
        with suppress(ConnectionError):
            while chunk := await reader.read(_READ_BYTES):
                call.shared.report(Progress(call.work, next(parts), (Delta(0, "text", chunk.decode("latin-1")),)))
                await asyncio.sleep(_PAUSE_SECONDS)

    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_unix_connection(sock=ours)
    parts = count()
    call.shared.inputs[call.work] = writer
    call.shared.report(Progress(call.work, next(parts)))
    relaying = asyncio.create_task(relay_output())
    try:
        with theirs:
            result = await run_user_command(request, call, theirs.fileno())
        await asyncio.wait([relaying], timeout=_LINGER_SECONDS)
        return result
    finally:
        del call.shared.inputs[call.work]
        relaying.cancel()
        writer.transport.abort()
