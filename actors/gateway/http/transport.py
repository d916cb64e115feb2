"""The only code that speaks HTTP.

It uses httpx's transports without its client, so there are no cookies, no redirects and nothing
from the gateway's own environment. Each transport holds one connection and idle ones wait on a
stack, because the bookkeeping of a shared pool grows with the square of its size.
"""

import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from itertools import groupby

from inspan.actors.gateway.http.tls import ssl_context_for
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.bus import VERSION
from inspan.common.http_route import HttpRoute

# httpx imports its own command line, and so rich and pygments, unless told that it is missing. That would more than
# double its import time. The name is private, so pyproject.toml bounds the version and a test checks the effect.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

_LIMITS = httpx.Limits(max_connections=1, keepalive_expiry=90)
_TIMEOUTS = {"timeout": {"connect": 20.0}}  # once connected, the caller's deadline applies
_MAX_IDLE = 64
_JOIN_UP_TO = 128 << 10  # a write costs about as much as copying this
_url = lru_cache(maxsize=256)(httpx.URL)


class _Body(httpx.AsyncByteStream):
    def __init__(self, pieces: Sequence[bytes]) -> None:
        self._pieces = pieces

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for large, pieces in groupby(self._pieces, lambda piece: len(piece) > _JOIN_UP_TO):
            for piece in pieces if large else [b"".join(pieces)]:
                yield piece


class HttpResponse:
    """An HTTP response whose body is still to be read."""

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
    """A pool of HTTP connections, which requests with the same route share."""

    def __init__(self) -> None:
        self._idle: list[tuple[HttpRoute, httpx.AsyncHTTPTransport]] = []

    @asynccontextmanager
    async def request(
        self, route: HttpRoute, url: str, headers: Mapping[str, str], body: Sequence[bytes] = ()
    ) -> AsyncIterator[HttpResponse]:
        """Makes a POST if there is a body, or else a GET. Any network error, early or late, is a `ProviderFailure`."""
        sent = {"host": route.host, "user-agent": f"inspan/{VERSION}", "accept-encoding": "identity"}
        if body:
            sent |= {"content-type": "application/json", "content-length": str(sum(map(len, body)))}
        transport = await self._take(route)
        reusable = True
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
                yield HttpResponse(response)
            finally:
                await response.aclose()
        except (httpx.RequestError, httpx.InvalidURL, UnicodeError, OSError) as error:
            reusable = False  # it has no connection left, and its certificates may be what is wrong
            raise _failure(error, route) from None
        finally:
            if reusable:
                self._idle.append((route, transport))
            if len(self._idle) > _MAX_IDLE:
                await self._idle.pop(0)[1].aclose()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop()[1].aclose()

    async def _take(self, route: HttpRoute) -> httpx.AsyncHTTPTransport:
        for at in reversed(range(len(self._idle))):
            if self._idle[at][0] == route:
                return self._idle.pop(at)[1]
        ssl_context = await ssl_context_for(route)
        try:
            proxy_context = ssl_context if route.has_secure_proxy else None
            proxy = httpx.Proxy(route.proxy, ssl_context=proxy_context) if route.proxy else None
            return httpx.AsyncHTTPTransport(ssl_context, limits=_LIMITS, proxy=proxy)
        except (ValueError, ImportError, httpx.InvalidURL):  # their text would show the proxy's password
            raise ProviderFailure(
                "other", "The proxy cannot be used; set HTTPS_PROXY to an http(s):// address."
            ) from None


def _failure(error: Exception, route: HttpRoute) -> ProviderFailure:
    server = route.host + (" through the proxy" if route.proxy else "")
    cause = str(error).rstrip(".") or type(error).__name__
    if isinstance(error, httpx.LocalProtocolError | httpx.InvalidURL | UnicodeError):  # their text quotes the value
        return ProviderFailure(
            "other", "The key, a header or the base URL holds a character that HTTP forbids; correct it."
        )
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return ProviderFailure("other", f"Cannot trust {server} ({cause}); set SSL_CERT_FILE to its CA bundle.")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        cure = "check the network, that the server is running, and the provider's baseUrl"
        return ProviderFailure("transient", f"Cannot connect to {server} ({cause}); {cure}.")
    return ProviderFailure("transient", f"The connection to {server} broke ({cause}).")
