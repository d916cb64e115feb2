"""The browser's part in an OAuth sign-in: opening the page, and receiving the redirect that ends it (RFC 8252).

The redirect reaches a port on loopback. Over ssh the browser is on another machine and cannot connect, so the user
pastes the address that it ended on. The first to arrive counts.
"""

import asyncio
import os
import subprocess
import threading
from contextlib import suppress
from secrets import compare_digest
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from inspan.common.errors import InspanError
from inspan.common.system import python_command

_HOST = "127.0.0.1"
_WAIT_SECONDS = 600


class RedirectListener:
    """Waits for one redirect. Enter it with `async with`, and call `expect` before the browser opens."""

    def __init__(self, port: int = 0) -> None:
        """With port 0, any free one is used."""
        self.port = port
        self._path: str | None = None
        self._state: str | None = None
        self._connections: set[asyncio.StreamWriter] = set()

    async def __aenter__(self) -> Self:
        self._redirected: asyncio.Future[str] = asyncio.Future()
        try:
            self._server = await asyncio.start_server(self._answer, _HOST, self.port)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise InspanError(f"Cannot listen on {_HOST}:{self.port} for the sign-in: {reason}.") from error
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for connection in self._connections:  # browsers keep spare ones, which would swallow a later sign-in's redirect
            connection.close()

    @property
    def origin(self) -> str:
        return f"http://{_HOST}:{self.port}"

    def expect(self, redirect_uri: str, state: str | None) -> None:
        """Says which redirect is this sign-in's. Without a `state`, the path must be one that nobody can guess."""
        self._path = urlsplit(redirect_uri).path or "/"
        self._state = state

    def accept(self, address: str) -> None:
        """Takes the address that the browser ended on. Any other raises InspanError, and the wait goes on."""
        address = "".join(address.split()).strip("\"'")  # a terminal may have wrapped it
        try:
            parts = urlsplit(address if "://" in address else f"http://{address}")
        except ValueError:
            parts = urlsplit("")
        query = query_of(parts.geturl())
        if not query.keys() & {"code", "error"}:
            raise InspanError(f"That is not the final address; it starts with {self.origin} and has a code in it.")
        has_state = self._state is None or compare_digest(ascii(query.get("state")), ascii(self._state))
        if (parts.path or "/") != self._path or not has_state:
            raise InspanError("That address is from another sign-in; open the latest link and try again.")
        if not self._redirected.done():
            self._redirected.set_result(parts.geturl())

    async def wait(self) -> str:
        """The whole address of the redirect. Its query has either `code` or `error`."""
        try:
            return await asyncio.wait_for(asyncio.shield(self._redirected), _WAIT_SECONDS)
        except TimeoutError:
            raise InspanError(f"The sign-in was not finished within {_WAIT_SECONDS // 60} minutes.") from None

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(writer)
        with suppress(OSError, ValueError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            head = await reader.readuntil(b"\r\n\r\n")
            _, target, _ = head.decode(errors="replace").split(" ", 2)
            try:
                self.accept(self.origin + target)
                writer.write(_page("200 OK", "You can close this tab and go back to inspan."))
            except InspanError as error:
                writer.write(_page("400 Bad Request", str(error)))
        writer.close()
        self._connections.discard(writer)


def query_of(address: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(address).query))


def open_browser(url: str) -> None:
    """Opens a page in the desktop's browser or in `BROWSER`, if there is one. It does not wait."""
    variables = {name: value for name, value in os.environ.items() if name != "TERM"}  # rules out lynx and its like
    opener = subprocess.Popen(
        python_command("-m", "webbrowser", "-t", url),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=variables,
        start_new_session=True,
    )
    threading.Thread(target=opener.wait, daemon=True).start()


def _page(status: str, text: str) -> bytes:
    headers = "Content-Type: text/plain; charset=utf-8\r\nCache-Control: no-store\r\nConnection: close"
    return f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}\n".encode()
