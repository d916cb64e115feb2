"""The way to a server: its process, or an HTTP client."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import IO, Any

import httpx2
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from inspan.bundled.mcp.server import McpServer
from inspan.mcp_config import oauth_for

# The SDK gives a server a session of its own, where the end of a killed host would not reach it.
_EXIT_WITH_PARENT = '(while kill -0 "$PPID"; do sleep 1; done; kill -KILL 0) >/dev/null 2>&1 & exec "$@"'
_MAX_EVENT_BYTES = 64 << 20  # the SDK's 1 MiB is less than a screenshot


class HttpStatus:
    """How the HTTP requests of one MCP request ended, which the SDK's error does not say."""

    refusal = ""  # such as "HTTP 401 Unauthorized"


_status: ContextVar[HttpStatus] = ContextVar("status")


def watch_status() -> HttpStatus:
    """Records the status of the current task's requests. The SDK sends each in its caller's context."""
    status = HttpStatus()
    _status.set(status)
    return status


class Transport:
    """Opens the streams to one server."""

    def __init__(self, server: McpServer) -> None:
        self.last_error_line = ""  # of a process that has ended
        self._server = server
        self._config = server.config

    def open(self) -> Any:
        return self._process() if self._config.url is None else self._http()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        server = self._server
        config = self._config
        async with (
            httpx2.AsyncClient(
                headers={
                    name: await config.secret(name, value, server.secret) for name, value in config.headers.items()
                },
                auth=oauth_for(server.name, config, server.ctx.agent_dir, server.secret) if config.uses_oauth else None,
                timeout=httpx2.Timeout(config.timeout, read=None),
                event_hooks={"response": [_note_refusal]},
            ) as http,
            streamable_http_client(
                config.text(config.url),
                http_client=http,
                max_sse_event_size=_MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _process(self) -> AsyncIterator[Any]:
        config = self._config
        variables = {name: await config.secret(name, value, self._server.secret) for name, value in config.env.items()}
        parameters = StdioServerParameters(
            command="/bin/sh",
            args=["-c", _EXIT_WITH_PARENT, "sh", *map(config.path, (config.command, *config.args))],
            env={**os.environ, **variables},
            cwd=config.path(config.cwd) if config.cwd else None,
        )
        stderr: Any
        with tempfile.TemporaryFile("w+") as stderr:
            trimming = asyncio.create_task(_keep_short(stderr))
            try:
                async with stdio_client(parameters, stderr) as streams:
                    yield streams
            finally:
                trimming.cancel()
                self.last_error_line = _last_line(stderr)


async def _note_refusal(response: httpx2.Response) -> None:
    if response.request.method == "POST" and (status := _status.get(None)):
        status.refusal = f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else ""


async def _keep_short(stderr: IO[str]) -> None:
    """Empties a server's stderr file when it grows. Only its last line is wanted, and a server may log for weeks."""
    while True:
        await asyncio.sleep(5)
        if os.fstat(stderr.fileno()).st_size > 1 << 20:
            os.ftruncate(stderr.fileno(), 0)
            os.lseek(stderr.fileno(), 0, os.SEEK_SET)  # the server shares this position


def _last_line(stderr: IO[str]) -> str:
    end = os.pread(stderr.fileno(), 2000, max(0, os.fstat(stderr.fileno()).st_size - 2000))
    return end.decode(errors="replace").strip().rpartition("\n")[2][:300]
