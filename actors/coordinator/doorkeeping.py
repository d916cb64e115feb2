"""Opens the entrance for other machines once there is an `access.json`. Until then none of that is loaded."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from inspan.actors.coordinator.workers import Workers
from inspan.bus.errors import InspanError
from inspan.bus.home import Home
from inspan.bus.settings import Settings, read_settings

if TYPE_CHECKING:
    from inspan.actors.coordinator.entrance import Entrance


class Doorkeeping:
    def __init__(self, home: Home, workers: Workers) -> None:
        self._home, self._workers = home, workers
        self._entrance: Entrance | None = None
        self._problem = ""
        workers.lost_after = Settings().executor_lost_seconds

    @property
    def expects_guests(self) -> bool:
        """Then the fleet stays up, however idle it is."""
        return bool(self._entrance and self._entrance.expects_guests)

    async def reload(self) -> None:
        from inspan.actors.coordinator.entrance import Entrance

        self._entrance = self._entrance or Entrance(self._home)
        await self._entrance.reload()

    async def tick(self) -> None:
        """Keys expire, the file may be edited by hand, and a port that was taken may come free."""
        with suppress(InspanError):
            if self._workers.misses_anyone:
                self._workers.lost_after = read_settings(self._home).executor_lost_seconds
        if self._entrance or self._home.access.exists():
            try:
                await self.reload()
                self._problem = ""
            except InspanError as error:
                if self._problem != str(error):
                    logging.getLogger(__name__).error("%s", error)
                self._problem = str(error)

    def close(self) -> None:
        if self._entrance:
            self._entrance.close()
