"""The protocol's messages on stdin and stdout. The library's own reader would gather a line of any length."""

import asyncio
import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from acp import RequestError

from inspan.common.json_values import JsonObject
from inspan.frontends.shared.json_lines import READ_BYTES, JsonLine, LineSplitter, parse_object

_FLUSH_SECONDS = 2


class StdioTransport:
    """Sends and receives JSON-RPC messages, one on each line."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, on_sent: Callable[[JsonObject], None]
    ) -> None:
        self._on_sent = on_sent
        self._reader = reader
        self._writer = writer
        self._splitter = LineSplitter()
        self._lines: deque[JsonLine] = deque()

    async def send(self, message: JsonObject) -> None:
        self._writer.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")
        self._on_sent(message)
        await self._writer.drain()

    async def receive(self) -> JsonObject | None:
        """The next message, or None at the end. A line that cannot be read gets an error, and the next is read."""
        while (line := await self._next_line()) is not None:
            try:
                return parse_object(line)
            except ValueError as error:
                refusal = RequestError(RequestError.parse_error().code, f"The line could not be read: {error}")
                with suppress(ConnectionError):
                    await self.send({"jsonrpc": "2.0", "id": None, "error": refusal.to_error_obj()})
        return None

    async def close(self) -> None:
        self._writer.close()
        with suppress(TimeoutError, ConnectionError):
            await asyncio.wait_for(asyncio.shield(self._writer.wait_closed()), _FLUSH_SECONDS)

    async def _next_line(self) -> JsonLine | None:
        while not self._lines:
            data = await self._reader.read(READ_BYTES)
            self._lines.extend(self._splitter.feed(data))
            if not data:
                break
        return self._lines.popleft() if self._lines else None
