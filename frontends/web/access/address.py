"""Where the server listens, and the origins by which browsers may reach it. Beyond loopback, all are HTTPS."""

import ipaddress
import os
import re
from typing import NamedTuple

from inspan.common.errors import InspanError

_URL = r"(https?)://([a-z0-9][a-z0-9._-]*|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?/?"
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    """The listening options of `inspan web`."""

    host: str = "127.0.0.1"
    port: int = 0
    url: str | None = None  # of a proxy or a tunnel, or the name in the certificate
    certificate: str | None = None
    private_key: str | None = None  # unless it is in the certificate's file

    def check(self) -> None:
        """Raises InspanError unless the options are well formed, and nothing would leave the machine in the clear."""
        try:
            is_loopback = ipaddress.ip_address(self.host).is_loopback
        except ValueError as error:
            raise InspanError(f"--host takes an IP address of this machine, or 0.0.0.0, not {self.host}.") from error
        if self.private_key and not self.certificate:
            raise InspanError("--key needs --cert, the certificate that it belongs to.")
        if not (is_loopback or self.certificate):
            raise InspanError(
                f"{self.host} is beyond loopback, so it needs TLS: give --cert and --key, "
                "or leave out --host and name your proxy with --url."
            )
        if not is_safe(self.origin):
            raise InspanError(f"--url must start with https://, unless it is a tunnel on localhost; {self.url} is not.")

    @property
    def origin(self) -> str:
        """The origin of the links that are printed."""
        return _parse_origin(self.url) if self.url else self._own_origin

    @property
    def local_origin(self) -> str:
        """The origin for this machine's browser. A certificate is valid only under its name."""
        return self.origin if self.certificate else self._own_origin

    @property
    def origins(self) -> frozenset[str]:
        """Every origin that the server answers to."""
        found = {self.origin, self._own_origin}
        if self.host in ("127.0.0.1", "::1"):
            found.add(_origin(self._scheme, "localhost", self.port))
        return frozenset(found)

    @property
    def _scheme(self) -> str:
        return "https" if self.certificate else "http"

    @property
    def _own_origin(self) -> str:
        address = ipaddress.ip_address(self.host)
        if address.is_unspecified:
            return _origin(self._scheme, os.uname().nodename.lower(), self.port)
        return _origin(self._scheme, f"[{address}]" if address.version == 6 else str(address), self.port)


def is_local(origin: str) -> bool:
    """Whether an origin means the machine that the browser itself is on."""
    return bool(re.fullmatch(r"https?://(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?", origin))


def is_safe(origin: str) -> bool:
    return origin.startswith("https://") or is_local(origin)


def _parse_origin(url: str) -> str:
    found = re.fullmatch(_URL, url.lower())
    if not found or int(found[3] or 1) not in range(1, 65536):
        raise InspanError(f"--url takes an address with no path, such as https://laptop.example.ts.net, not {url}.")
    scheme, host, port = found.groups()
    return _origin(scheme, host, int(port or _DEFAULT_PORTS[scheme]))


def _origin(scheme: str, host: str, port: int) -> str:
    """An origin as a browser writes it."""
    return f"{scheme}://{host}" if port == _DEFAULT_PORTS[scheme] else f"{scheme}://{host}:{port}"
