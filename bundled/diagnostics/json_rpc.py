"""JSON-RPC with a process, framed as the Language Server Protocol frames it."""

import asyncio
import re
from collections.abc import Callable
from itertools import count
from typing import Any

import msgspec

from inspan.extension import InspanError, PipedProcess

_MAX_MESSAGE_BYTES = 64 << 20


class RpcError(InspanError):
    """The server's refusal of a request."""

    def __init__(self, error: "_Error") -> None:
        super().__init__(error.message)
        self.number = error.code


class _Error(msgspec.Struct):
    code: int
    message: str


class _Message(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: _Error | None = None


class JsonRpc:
    """A client's end of the connection. `on_call` gets the server's notifications, and answers its requests."""

    def __init__(self, process: PipedProcess, on_call: Callable[[str, Any], object]) -> None:
        self._process = process
        self._on_call = on_call
        self._ids = count(1)
        self._answers: dict[int | str | None, asyncio.Future[_Message]] = {}

    def notify(self, method: str, params: object) -> None:
        self._send({"method": method, "params": params})

    async def request(self, method: str, params: object) -> Any:
        """The result. It never comes if the connection ends, so wait for `serve` beside this."""
        request_id = next(self._ids)
        self._answers[request_id] = asyncio.get_running_loop().create_future()
        self._send({"id": request_id, "method": method, "params": params})
        try:
            answer = await self._answers[request_id]
        finally:
            del self._answers[request_id]
        if answer.error:
            raise RpcError(answer.error)
        return answer.result

    async def serve(self) -> None:
        """Handles what the server sends, until its output ends."""
        while message := await self._read():
            if message.method:
                result = self._on_call(message.method, message.params)
                if message.id is not None:
                    self._send({"id": message.id, "result": result})
            elif (answer := self._answers.get(message.id)) and not answer.done():
                answer.set_result(message)

    async def _read(self) -> _Message | None:
        try:
            header = await self._process.stdout.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: *(\d+)", header)
            if not length or int(length[1]) > _MAX_MESSAGE_BYTES:
                raise ValueError("a message has no usable Content-Length")
            return msgspec.json.decode(await self._process.stdout.readexactly(int(length[1])), type=_Message)
        except asyncio.IncompleteReadError:
            return None
        except (ValueError, asyncio.LimitOverrunError) as error:
            raise InspanError(f"it does not speak the Language Server Protocol ({error})") from error

    def _send(self, message: dict[str, object]) -> None:
        body = msgspec.json.encode({"jsonrpc": "2.0", **message})
        self._process.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
