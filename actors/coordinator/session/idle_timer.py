"""Counts for how long a session has been without its frontends, or without anything to do. A tick is a second."""

from collections.abc import Container, Iterable

from inspan.bus.model.records import Registered
from inspan.bus.model.registrants import EXTENSION_HOST

_RECONNECT_TICKS = 3
_UNLOAD_TICKS = 30


class IdleTimer:
    """The counters behind a session's timeouts. Each `count_*` method is called once a tick."""

    def __init__(self) -> None:
        self._alone_ticks = 0
        self._unused_ticks = 0
        self._absent_ticks: dict[str, int] = {}  # by registrant

    def reset(self) -> None:
        self._alone_ticks = 0
        self._unused_ticks = 0

    def count_absent(self, registrations: Iterable[Registered], attached: Container[str]) -> list[str]:
        """Returns the frontends that registered tools or hooks, and have been away for too long to come back."""
        self._absent_ticks = {
            each.registrant: self._absent_ticks.get(each.registrant, 0) + 1
            for each in registrations
            if each.registrant != EXTENSION_HOST and each.registrant not in attached
        }
        return [registrant for registrant, ticks in self._absent_ticks.items() if ticks > _RECONNECT_TICKS]

    def count_alone(self, *, alone: bool) -> bool:
        """Returns whether the frontends have had time enough to connect again."""
        self._alone_ticks = self._alone_ticks + 1 if alone else 0
        return self._alone_ticks > _RECONNECT_TICKS

    def count_unused(self, *, in_use: bool, ephemeral: bool) -> bool:
        """Returns whether it is time to unload the session."""
        self._unused_ticks = 0 if in_use else self._unused_ticks + 1
        return self._unused_ticks > (_RECONNECT_TICKS if ephemeral else _UNLOAD_TICKS)
