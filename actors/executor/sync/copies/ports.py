"""Gives each synced copy ports of its own, so that the servers of two tasks do not collide.

A range is reserved by binding the port after it, without listening. So every fleet and executor on the machine sees the
reservation, and it ends with the process.
"""

import socket
import zlib
from contextlib import suppress

_FIRST = 20_000
_END = 32_000  # Linux gives outgoing connections the ports from 32,768
_STRIDE = 20
_SIZE = 10


class PortRange:
    """Ten consecutive ports that were free when they were reserved."""

    def __init__(self, first: int, guard: socket.socket) -> None:
        self.variables = {"INSPAN_PORT": str(first), "INSPAN_PORTS": f"{first}-{first + _SIZE - 1}"}
        self._guard = guard

    def release(self) -> None:
        self._guard.close()


def reserve_ports(session: str) -> PortRange | None:
    """A range for a session, and the same one as before if that is free. None if no port can be had."""
    starts = range(_FIRST, _END, _STRIDE)
    preferred = zlib.crc32(session.encode()) % len(starts)
    for first in (*starts[preferred:], *starts[:preferred]):
        with suppress(OSError):
            for port in range(first, first + _SIZE):
                _bound(port).close()
            return PortRange(first, _bound(first + _SIZE))
    return None


def _bound(port: int) -> socket.socket:
    probe = socket.socket()
    try:
        probe.bind(("127.0.0.1", port))
    except OSError:
        probe.close()
        raise
    return probe
