"""How one caller reaches one URL: directly or by proxy, and trusting whom. Read from its environment."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import Struct

from inspan.common.errors import InspanError

if TYPE_CHECKING:
    import ssl

_CA_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class HttpRoute(Struct, frozen=True):
    """A server, and the proxy and certificates for it. Requests with equal routes can share a connection."""

    scheme: str
    host: str  # with its port, if any
    proxy: str | None = None
    ca_file: str | None = None
    ca_folder: str | None = None
    extra_ca_file: str | None = None

    @property
    def has_secure_proxy(self) -> bool:
        return (self.proxy or "").startswith("https:")

    @property
    def is_encrypted(self) -> bool:
        return self.scheme == "https" or self.has_secure_proxy

    def certificates(self) -> "ssl.SSLContext":
        """Loads the certificates that the route trusts, which takes 20 ms."""
        import ssl

        import certifi  # slow to import, and a server on this machine needs none

        file = self.ca_file or (None if self.ca_folder else certifi.where())
        context = ssl.create_default_context(cafile=file, capath=self.ca_folder)
        if self.extra_ca_file:
            context.load_verify_locations(self.extra_ca_file)
        return context


def route_to(url: str, variables: Mapping[str, str], default_proxy: str | None = None) -> HttpRoute:
    try:
        parts = urlsplit(url)
        name = parts.hostname
        port = parts.port
    except ValueError:
        name = None
    if not name or parts.scheme not in ("http", "https"):
        raise InspanError("The provider's base URL is not a valid http:// or https:// address; correct it.")
    proxy = _either_case(f"{parts.scheme}_proxy", variables) or _either_case("all_proxy", variables) or default_proxy
    if not proxy or is_loopback(url) or _is_exempt(name, port, _either_case("no_proxy", variables) or ""):
        proxy = None
    elif "://" not in proxy:
        proxy = f"http://{proxy}"
    return HttpRoute(
        parts.scheme,
        parts.netloc.rpartition("@")[2],
        proxy=proxy,
        ca_file=next(filter(None, map(variables.get, _CA_FILES)), None),
        ca_folder=variables.get("SSL_CERT_DIR") or None,
        extra_ca_file=variables.get("NODE_EXTRA_CA_CERTS") or None,
    )


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        return False
    return host in ("localhost", "::1", "0.0.0.0") or (host.startswith("127.") and host.replace(".", "").isdigit())


def is_offline(variables: Mapping[str, str]) -> bool:
    return variables.get("INSPAN_OFFLINE", "").lower() not in ("", "0", "false", "no")


def _either_case(name: str, variables: Mapping[str, str]) -> str | None:
    return variables.get(name) or variables.get(name.upper())


def _is_exempt(host: str, port: int | None, no_proxy: str) -> bool:
    for entry in no_proxy.lower().replace(",", " ").split():
        domain = entry.removesuffix(f":{port}").lstrip("*.")
        if entry == "*" or host == domain or host.endswith(f".{domain}"):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
    return False
