"""The certificates that a route trusts. Loading them takes 20 ms, so that is done once, on a thread."""

import asyncio
import ssl
import threading
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.common.file_cache import FileCache
from inspan.common.http_route import HttpRoute

_loading = threading.Lock()


async def ssl_context_for(route: HttpRoute) -> ssl.SSLContext:
    if not route.is_encrypted:
        return empty_ssl_context()
    try:
        return await asyncio.to_thread(_current, route)
    except OSError as error:
        named = ", ".join(filter(None, (route.ca_file, route.ca_folder, route.extra_ca_file)))
        raise ProviderFailure("other", f"Cannot load certificates from {named} ({error}); correct the path.") from None


@cache
def empty_ssl_context() -> ssl.SSLContext:
    """A context with no certificates, for plain HTTP. Given none, httpx would load the usual ones."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def preload_certificates(route: HttpRoute) -> None:
    """Loads a route's certificates in the background, for a session's first request. That one reports any error."""

    def load() -> None:
        with suppress(OSError):
            _current(route)

    if route.is_encrypted:
        asyncio.get_running_loop().run_in_executor(None, load)


def _current(route: HttpRoute) -> ssl.SSLContext:
    with _loading:
        return _bundle(route.ca_file, route.ca_folder, route.extra_ca_file)()


@lru_cache(maxsize=16)
def _bundle(file: str | None, folder: str | None, extra: str | None) -> FileCache[ssl.SSLContext]:
    load = HttpRoute("https", "", None, file, folder, extra).certificates
    return FileCache(load, *(Path(path) for path in (file, extra) if path))
