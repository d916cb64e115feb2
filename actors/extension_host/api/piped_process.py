"""A program that an extension talks to, running where the session's tools run."""

import asyncio

from inspan.actors.extension_host.host import ExtensionHost
from inspan.bus.messages.executor import ProcessInput, ShellResult
from inspan.bus.messages.extensions import Exec
from inspan.bus.messages.workers import Cancel
from inspan.bus.transport.loop import ignore_result, resolve
from inspan.frontends.client.session import new_id


class PipedProcess:
    """A running command with its stdin and stdout. It is killed at the latest when the extensions are unloaded."""

    def __init__(self, host: ExtensionHost, command: str) -> None:
        self.stdout = asyncio.StreamReader()
        self._host = host
        self._work = new_id()
        self._started: asyncio.Future[None] = host.loop.create_future()
        host.listeners[self._work] = self._on_output
        self._ended = host.coordinator.ask(Exec(host.session, host.incarnation, self._work, command, is_piped=True))
        self._ended.add_done_callback(self._on_end)
        ignore_result(self._ended)

    async def started(self) -> None:
        """Returns once it takes input. Raises InspanError if it could not be started."""
        try:
            await self._started
        except asyncio.CancelledError:
            self.kill()
            raise
        if self._ended.done():
            self._ended.result()

    def write(self, data: bytes) -> None:
        """Sends bytes to its stdin. They are dropped if it has ended."""
        self._host.coordinator.send(ProcessInput(self._host.session, self._work, data))

    def kill(self) -> None:
        """Kills it, and everything that it started."""
        self._host.coordinator.send(Cancel(self._work))

    async def wait(self) -> ShellResult:
        """How it ended. The result's `output` is its stderr."""
        return await asyncio.shield(self._ended)

    def _on_output(self, text: str) -> None:
        resolve(self._started, None)
        self.stdout.feed_data(text.encode("latin-1"))

    def _on_end(self, _: object) -> None:
        del self._host.listeners[self._work]
        resolve(self._started, None)
        self.stdout.feed_eof()
