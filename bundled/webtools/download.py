"""HTTP requests whose size is limited, and which go only to an address that has been checked.

A name is looked up once, and the connection is made to that address, by a proxy too. So an answer from DNS that
changes after the check changes nothing. The name is still what the server and its certificate are asked for.
"""

import asyncio
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any

import httpx
from msgspec import Struct

from inspan.bundled.webtools.addresses import Address, is_allowed, is_named, literal_address
from inspan.bundled.webtools.settings import WebSettings
from inspan.extension import Context, HttpRoute, ToolError

MAX_BYTES = 10 << 20
_TOO_LARGE = f"The response is over the limit of {MAX_BYTES >> 20} MiB."
_CONNECT_SECONDS = 10
_HEADERS = {"user-agent": "inspan", "accept-encoding": "gzip"}
_ACCEPT = "text/markdown, text/html;q=0.9, */*;q=0.8"
_TRUST_PROXY = (
    'If the proxy itself refuses private addresses, the user can set "trustProxy" under "webtools" in settings.json.'
)


class Download(Struct, frozen=True):
    """A whole response."""

    status: int
    reason: str
    location: str | None  # of a redirect
    media_type: str
    charset: str | None
    body: bytes


def parse_url(text: str, base: httpx.URL | None = None) -> httpx.URL:
    try:
        url = base.join(text) if base else httpx.URL(text)
        is_valid = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) <= 65535
    except (httpx.InvalidURL, ValueError):
        is_valid = False
    if not is_valid:
        raise ToolError(f"{text[:200]!r} is not a valid http:// or https:// URL.")
    if url.userinfo:
        raise ToolError("A URL with a user name or password in it is not fetched.")
    return url


async def get_checked(url: httpx.URL, settings: WebSettings, ctx: Context) -> Download:
    """One GET, with no redirect followed. It is refused if any address of the host is private and not allowed."""
    route = ctx.http_route(str(url))
    *others, last = await _targets(url, route, settings)
    with explained(url, _TRUST_PROXY if route.proxy and not settings.trust_proxy else ""):
        for target in others:
            try:
                return await send(_request_to(target, url, route), route)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError):
                continue
        return await send(_request_to(last, url, route), route)


async def send(request: httpx.Request, route: HttpRoute) -> Download:
    request.headers.update(_HEADERS)
    request.extensions["timeout"] = {"connect": _CONNECT_SECONDS}
    certificates = await asyncio.to_thread(route.certificates)
    proxy = route.proxy and httpx.Proxy(route.proxy, ssl_context=certificates if route.has_secure_proxy else None)
    async with httpx.AsyncHTTPTransport(verify=certificates, proxy=proxy or None) as transport:
        response = await transport.handle_async_request(request)
        location = response.headers["location"] if response.has_redirect_location else None
        body = b"" if location else await _read_body(response)
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Download(response.status_code, response.reason_phrase, location, media_type, response.charset_encoding, body)


@contextmanager
def explained(url: httpx.URL, proxy_advice: str = "") -> Iterator[None]:
    """Turns a failure of the network into a refusal that names the host."""
    try:
        yield
    except (httpx.HTTPError, OSError, zlib.error) as error:
        advice = proxy_advice if isinstance(error, httpx.ProxyError) else ""
        cause = str(error).rstrip(".") or type(error).__name__
        raise ToolError(f"The request to {url.host} failed: {cause}. {advice}".strip()) from error


async def _targets(url: httpx.URL, route: HttpRoute, settings: WebSettings) -> list[str]:
    """What to connect to, in order: checked addresses, or the name where the user has vouched for it or the proxy."""
    host = url.raw_host.decode()
    port = url.port or (443 if url.scheme == "https" else 80)
    is_proxy_given_name = bool(route.proxy) and (settings.trust_proxy or is_named(host, port, settings.allow_private))
    literal = literal_address(host)
    try:
        addresses = [literal] if literal else await _look_up(host, port)
    except (OSError, UnicodeError) as error:
        if is_proxy_given_name:
            return [host]
        raise ToolError(f"{url.host} was not found in DNS. {_TRUST_PROXY if route.proxy else ''}".strip()) from error
    for address in addresses:
        if not is_allowed(host, port, address, settings.allow_private):
            raise ToolError(
                f"Refused: {url.host} is at a private address ({address}). Do not work around that. "
                'The user can list it in "allowPrivate" under "webtools" in settings.json.'
            )
    if is_proxy_given_name:
        return [host]
    if route.proxy and url.scheme == "http" and not literal:  # a proxy replaces `Host` with the address in the URL
        raise ToolError(f"Through a proxy, only an https:// URL can be held to a checked address. {_TRUST_PROXY}")
    return list(map(str, addresses))


async def _look_up(host: str, port: int) -> list[Address]:
    found = await asyncio.to_thread(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(address[0]) for *_, address in found))


def _request_to(target: str, url: httpx.URL, route: HttpRoute) -> httpx.Request:
    async def name_the_server(event: str, arguments: dict[str, Any]) -> None:
        """httpcore ignores `sni_hostname` in a tunnel, and would use it for the proxy's own TLS."""
        if event == "proxy.start_tls.started":
            arguments["server_hostname"] = name

    name = url.raw_host.decode().rstrip(".")
    is_tunnel = (route.proxy or "").startswith("http")
    extensions: dict[str, object] = {"trace": name_the_server} if is_tunnel else {"sni_hostname": name}
    headers = {"host": url.netloc.decode(), "accept": _ACCEPT}
    return httpx.Request("GET", url.copy_with(host=target), headers=headers, extensions=extensions)


async def _read_body(response: httpx.Response) -> bytes:
    """Reads and decompresses a body. httpx would decompress it with no limit."""
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_BYTES:
            raise ToolError(_TOO_LARGE)
    encoding = response.headers.get("content-encoding", "").lower()
    if encoding in ("", "identity"):
        return bytes(body)
    if encoding != "gzip":
        raise ToolError(f"The response is compressed as {encoding[:40]!r}, which was not asked for.")
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)
    plain = decompressor.decompress(body, MAX_BYTES + 1)
    if len(plain) > MAX_BYTES:
        raise ToolError(_TOO_LARGE)
    if body and not decompressor.eof:
        raise ToolError("The response was cut short.")
    return plain
