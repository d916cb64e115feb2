"""Which addresses `web_fetch` may connect to. Nothing here does I/O."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")
_IPV6_UNICAST = ip_network("2000::/3")
# `is_global` differs on the first two between versions of Python. The last is Azure's service for its own machines.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "2001::/23", "168.63.129.16/32")))


def is_public(address: Address) -> bool:
    """Whether an address is on the internet: not loopback, private, link-local, shared, multicast or reserved."""
    address = _unwrapped(address)
    if address.version == 6 and address not in _IPV6_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _SPECIAL)


def is_allowed(host: str, port: int, address: Address, allowed: Sequence[str]) -> bool:
    """Whether a host may be reached at this address. `allowed` has names, addresses and networks."""
    if is_public(address) or is_named(host, port, allowed):
        return True
    for entry in allowed:
        with suppress(ValueError):
            if _unwrapped(address) in ip_network(entry, strict=False):
                return True
    return False


def is_named(host: str, port: int, allowed: Sequence[str]) -> bool:
    """Whether an entry such as `localhost:3000` or `*.corp.example` allows this host, wherever it is."""
    host = host.lower().rstrip(".")
    with_port = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return any(
        entry == with_port or (_is_name_pattern(entry) and (fnmatchcase(host, entry) or fnmatchcase(with_port, entry)))
        for entry in map(str.lower, allowed)
    )


def literal_address(host: str) -> Address | None:
    """The address that a host stands for with no lookup, as do `127.1`, `0x7f000001` and `app.localhost`."""
    host = host.lower().rstrip(".")
    if host.endswith(".localhost"):
        return IPv4Address("127.0.0.1")
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))
    return None


def _is_name_pattern(entry: str) -> bool:
    """A star may only stand for subdomains or everything. `10.*` would also match a stranger's `10.example.com`."""
    return entry == "*" or not any(mark in entry.removeprefix("*.") for mark in "*?[")


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one leads to, if it is a mapped, NAT64 or 6to4 one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
