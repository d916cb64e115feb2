"""Holds a follower's request until there is something to answer it with."""

import asyncio
from contextlib import suppress

POLL_SECONDS = 20  # then an empty answer, which frees the request of a follower that has gone


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
