"""The only code that speaks HTTP.

It uses httpx's transports without its client, so there are no cookies, no redirects and nothing
from the gateway's own environment. Each transport holds one connection and idle ones wait on a
stack, because the bookkeeping of a shared pool grows with the square of its size.
"""

import ssl
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache

from inspan.actors.gateway.failures import Failure
from inspan.actors.gateway.network import Route
from inspan.bus import VERSION

# httpx imports its own command line, and so rich and pygments, unless told that it is missing.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

_LIMITS = httpx.Limits(max_connections=1, keepalive_expiry=90)
_TIMEOUTS = {"timeout": {"connect": 20.0}}  # once connected, the caller's deadline applies
_MAX_IDLE = 64
_JOIN_BELOW = 256 << 10  # each piece is a write, which costs about as much as copying this
_url = lru_cache(maxsize=256)(httpx.URL)


class _Body(httpx.AsyncByteStream):
    def __init__(self, pieces: Sequence[bytes]) -> None:
        self._pieces = [b"".join(pieces)] if sum(map(len, pieces)) < _JOIN_BELOW else pieces

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._pieces:
            yield piece


class Response:
    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        self.headers: Mapping[str, str] = response.headers
        self.chunks = response.aiter_bytes()

    async def read(self, limit: int) -> bytes:
        body = bytearray()
        async for chunk in self.chunks:
            body += chunk
            if len(body) >= limit:
                break
        return bytes(body[:limit])


class Connections:
    def __init__(self) -> None:
        self._idle: list[tuple[Route, httpx.AsyncHTTPTransport]] = []

    @asynccontextmanager
    async def request(
        self, route: Route, url: str, headers: Mapping[str, str], body: Sequence[bytes] = ()
    ) -> AsyncIterator[Response]:
        """A POST if there is a body. Trouble on the way, also while the response is read, is a `Failure`."""
        sent = {"host": route.host, "user-agent": f"inspan/{VERSION}", "accept-encoding": "identity"}
        if body:
            sent |= {"content-type": "application/json", "content-length": str(sum(map(len, body)))}
        transport = self._take(route)
        try:
            request = httpx.Request(
                "POST" if body else "GET",
                _url(url),
                headers=sent | dict(headers),
                stream=_Body(body),
                extensions=_TIMEOUTS,
            )
            response = await transport.handle_async_request(request)
            try:
                yield Response(response)
            finally:
                await response.aclose()
        except (httpx.RequestError, httpx.InvalidURL, UnicodeError, OSError) as error:
            raise _failure(error, route) from None
        finally:
            self._idle.append((route, transport))
            if len(self._idle) > _MAX_IDLE:
                await self._idle.pop(0)[1].aclose()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop()[1].aclose()

    def _take(self, route: Route) -> httpx.AsyncHTTPTransport:
        for at in reversed(range(len(self._idle))):
            if self._idle[at][0] == route:
                return self._idle.pop(at)[1]
        secure_proxy = (route.proxy or "").startswith("https:")
        try:
            needed = route.scheme == "https" or secure_proxy
            trust = _trust(route.ca_file, route.ca_folder, route.extra_ca_file) if needed else _trust_nobody()
        except OSError as error:
            named = ", ".join(filter(None, (route.ca_file, route.ca_folder, route.extra_ca_file)))
            raise Failure("other", f"Cannot load certificates from {named} ({error}); correct the path.") from None
        try:
            proxy = httpx.Proxy(route.proxy, ssl_context=trust if secure_proxy else None) if route.proxy else None
            return httpx.AsyncHTTPTransport(trust, limits=_LIMITS, proxy=proxy)
        except (ValueError, ImportError, httpx.InvalidURL):  # their text would show the proxy's password
            raise Failure("other", "The proxy cannot be used; set HTTPS_PROXY to an http(s):// address.") from None


@lru_cache(maxsize=16)
def _trust(file: str | None, folder: str | None, extra: str | None) -> ssl.SSLContext:
    import certifi  # slow to import, and a server on this machine needs none

    context = ssl.create_default_context(cafile=file or (None if folder else certifi.where()), capath=folder)
    if extra:
        context.load_verify_locations(extra)
    return context


@lru_cache(maxsize=1)
def _trust_nobody() -> ssl.SSLContext:
    """For plain HTTP, where loading the usual certificates would waste 30 ms."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _failure(error: Exception, route: Route) -> Failure:
    place = route.host + (" through the proxy" if route.proxy else "")
    cause = str(error).rstrip(".") or type(error).__name__
    if isinstance(error, httpx.LocalProtocolError | httpx.InvalidURL | UnicodeError):  # their text quotes the value
        return Failure("other", "The key, a header or the base URL holds a character that HTTP forbids; correct it.")
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return Failure("other", f"Cannot trust {place} ({cause}); set SSL_CERT_FILE to its CA bundle.")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        cure = "check the network, that the server is running, and the provider's baseUrl"
        return Failure("transient", f"Cannot connect to {place} ({cause}); {cure}.")
    return Failure("transient", f"The connection to {place} broke ({cause}).")
