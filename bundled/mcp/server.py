"""One MCP server as a session knows it. What it offers outlasts a connection, and the next request makes another."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from inspan.extension import Context, ToolError
from inspan.mcp_config import ServerConfig, oauth_for

if TYPE_CHECKING:
    import mcp_types as types

    from inspan.bundled.mcp.connection import Connection

T = TypeVar("T")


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
        self.tools: list[types.Tool] = []  # without the hidden ones
        self.prompts: list[types.Prompt] = []
        self.prompts_listed = asyncio.Event()
        self.instructions = ""
        self.has_resources = False
        self.failure: str | None = None  # why the latest attempt to connect failed
        self._needs_login = False
        self._connection: Connection | None = None
        self._settled = asyncio.Event()  # the latest attempt is over
        self._settled.set()
        self._warnings: set[str] = set()

    @property
    def is_connecting(self) -> bool:
        return not self._settled.is_set()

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
        status = await oauth_for(self.name, self.config, self.ctx.agent_dir, self.ctx.secret).status()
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
        try:
            await connection.run(on_open=lambda: self._settle(connection))
        except ConnectionFailed as error:
            self.warn(f"The MCP server {self.name} was skipped. It failed: {error}")
            self.prompts_listed.set()
            self._settle(None, str(error), needs_login=error.needs_login)

    def _settle(self, connection: "Connection | None", failure: str | None = None, needs_login: bool = False) -> None:
        self._connection = connection
        self.failure = failure
        self._needs_login = needs_login
        self._settled.set()
        self.on_change()


async def import_sdk() -> None:
    await asyncio.to_thread(import_module, "inspan.bundled.mcp.connection")
