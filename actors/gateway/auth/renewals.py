"""Short-lived tokens. Each is fetched once, however many requests wait for it, and kept until it is due."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable

from inspan.actors.gateway.auth.credential import Grant
from inspan.bus.transport.loop import ignore_result
from inspan.common.lru import LruCache

Fetch = Callable[[], Awaitable[tuple[Grant, float]]]  # a grant, and the time until which it may be used
_MAX_KEPT = 64


class Renewals:
    """The grants that token servers gave, by what they were asked with."""

    def __init__(self, on_secrets: Callable[[Iterable[str]], None]) -> None:
        """`on_secrets` hears of each new grant's secrets before any request gets it."""
        self._on_secrets = on_secrets
        self._kept: LruCache[Hashable, tuple[Grant, float]] = LruCache(_MAX_KEPT)
        self._fetching: dict[Hashable, asyncio.Task[Grant]] = {}
        self._refused: LruCache[str, None] = LruCache(_MAX_KEPT)

    @property
    def secrets(self) -> list[str]:
        return [secret for grant, _ in self._kept.values() for secret in (grant.key, *grant.secrets)]

    async def get(self, source: Hashable, fetch: Fetch) -> Grant:
        """The grant from this source. A request that is aborted does not stop the fetch."""
        if source in self._kept and time.time() < self._kept[source][1]:
            return self._kept[source][0]
        if source not in self._fetching:
            self._fetching[source] = asyncio.create_task(self._fetch(source, fetch))
            ignore_result(self._fetching[source])
        return await asyncio.shield(self._fetching[source])

    def drop(self, refused: Grant) -> None:
        """Forgets a grant that the provider refused. One that has replaced it meanwhile stays."""
        self._refused[refused.key] = None
        for source in [source for source, (grant, _) in self._kept.items() if grant is refused]:
            del self._kept[source]

    def was_refused(self, key: str) -> bool:
        return key in self._refused

    async def _fetch(self, source: Hashable, fetch: Fetch) -> Grant:
        try:
            grant, until = await fetch()
        finally:
            del self._fetching[source]
        self._kept[source] = grant, until
        self._on_secrets((grant.key, *grant.secrets))
        return grant
