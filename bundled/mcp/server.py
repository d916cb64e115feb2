"""One MCP server as a session knows it. What it offers outlasts a connection, and the next request makes another."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from inspan.bundled.mcp.memory import ListedTool, Offering, ServerMemory
from inspan.extension import Context, ToolError
from inspan.mcp_config import ServerConfig, oauth_for

if TYPE_CHECKING:
    import mcp_types as types

    from inspan.bundled.mcp.connection import Connection

T = TypeVar("T")
_QUICK_FAILURE_SECONDS = 1  # the next session waits for such a failure, so that even a short script reports it


class SessionExpired(ToolError):
    """The server has forgotten the connection's session, so it did not act on the request."""


class McpServer:
    """A server's lists and status, which its connection keeps current."""

    def __init__(self, name: str, config: ServerConfig, ctx: Context, on_change: Callable[[], None]) -> None:
        self.name = name
        self.config = config
        self.protocol = config.protocol
        self.ctx = ctx
        self.on_change = on_change
        self._memory = ServerMemory(ctx.agent_dir, name, config, ctx.cwd)
        remembered = self._memory.recall()
        self.offering = remembered or Offering()
        self._is_listed = bool(remembered)  # its offering is known, if only from an earlier session
        self.is_worth_waiting_for = not (remembered or self._memory.was_slow)
        self.prompts: list[types.Prompt] = []
        self.prompts_listed = asyncio.Event()
        self.failure: str | None = None  # why the latest attempt to connect failed
        self._needs_login = False
        self._has_connected = False
        self._connection: Connection | None = None
        self._settled = asyncio.Event()  # the latest attempt is over
        self._settled.set()
        self._warnings: set[str] = set()

    @property
    def is_connecting(self) -> bool:
        return not self._settled.is_set()

    @property
    def is_pending(self) -> bool:
        """Whether nothing is known yet of what it offers."""
        return self.is_connecting and not self._is_listed

    @property
    def tools(self) -> list[ListedTool]:
        return self.offering.tools

    def offer(self, offering: Offering) -> None:
        """Takes what the server has just listed, and keeps that for the next session."""
        self.offering = offering
        self._is_listed = True
        self._memory.remember(offering, is_slow=False)

    def note_slow(self) -> None:
        """Has later sessions not wait for it, until it has answered."""
        self._memory.remember(None, is_slow=True)

    async def secret(self, command: str, purpose: str) -> str:
        """What a `!command` of its entry prints, which is masked from now on."""
        printed = await self.ctx.secret(command, purpose)
        if not printed.startswith("/"):  # a path is no secret
            await self.ctx.mask(printed, printed.removeprefix("Bearer "))
        return printed

    def connect(self) -> None:
        """Starts a connection in place of the present one, unless one is starting."""
        if not self.is_connecting:
            self._settled.clear()
            self.ctx.spawn(self._serve())

    async def wait(self, seconds: float | None) -> None:
        """Waits at most that long for it to connect or fail."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._settled.wait()

    async def use(self, request: Callable[["Connection"], Awaitable[T]]) -> T:
        """Makes a request, or raises ToolError. It is repeated only if the server cannot have acted on it."""
        try:
            return await request(await self._connected())
        except SessionExpired:
            return await request(await self._connected())

    async def has_new_login(self) -> bool:
        """Whether it failed for want of a login, and there is one now."""
        if not self._needs_login:
            return False
        status = await oauth_for(self.name, self.config, self.ctx.agent_dir, self.secret).status()
        return status.state == "authorized"

    def warn(self, message: str) -> None:
        """Tells the user, once."""
        if message not in self._warnings:
            self._warnings.add(message)
            self.ctx.notify(message, "warning")

    async def _connected(self) -> "Connection":
        if not self._connection or self._connection.is_retired:
            self.connect()
        await self._settled.wait()
        if not self._connection:
            raise ToolError(f"The MCP server {self.name} is not connected, so nothing was sent: {self.failure}")
        return self._connection

    async def _serve(self) -> None:
        await import_sdk()
        from inspan.bundled.mcp.connection import Connection, ConnectionFailed

        if self._connection:
            self._connection.retire()
        connection = Connection(self)
        started = time.monotonic()
        try:
            await connection.run(on_open=lambda: self._settle(connection))
        except ConnectionFailed as error:
            self.warn(f"The MCP server {self.name} was skipped. It failed: {error}")
            self._memory.remember(None, is_slow=time.monotonic() - started > _QUICK_FAILURE_SECONDS)
            if not self._has_connected:
                self.offering = Offering()
            self.prompts_listed.set()
            self._settle(None, str(error), needs_login=error.needs_login)

    def _settle(self, connection: "Connection | None", failure: str | None = None, needs_login: bool = False) -> None:
        self._connection = connection
        self._has_connected |= bool(connection)
        self.failure = failure
        self._needs_login = needs_login
        self._settled.set()
        self.on_change()


async def import_sdk() -> None:
    await asyncio.to_thread(import_module, "inspan.bundled.mcp.connection")
