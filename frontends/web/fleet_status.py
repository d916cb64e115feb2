"""Whether the server can reach the fleet. Every tab says so while it cannot."""

import asyncio
from collections.abc import Callable

from inspan.frontends.client.connection import Connection
from inspan.frontends.shared.blocking import warn

_CHECK_SECONDS = 1


class FleetStatus:
    """Watches a connection. One that is back by the next check, as after an actor's restart, was never offline."""

    def __init__(self, connection: Connection) -> None:
        self.watchers: set[Callable[[bool], object]] = set()  # each is told whether the fleet is offline now
        self._connection = connection
        self._was_offline = False

    @property
    def is_offline(self) -> bool:
        return self._was_offline and not self._connection.is_up

    async def watch(self) -> None:
        while True:
            was_up = self._connection.is_up
            await asyncio.sleep(_CHECK_SECONDS)
            is_offline = not (was_up or self._connection.is_up)
            if is_offline != self._was_offline:
                self._was_offline = is_offline
                self._announce(is_offline)

    def _announce(self, is_offline: bool) -> None:
        for watcher in self.watchers:
            watcher(is_offline)
        if self._connection.is_remote:
            warn("The fleet is offline or out of reach; reconnecting." if is_offline else "Connected to the fleet.")
