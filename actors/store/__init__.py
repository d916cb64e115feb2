"""The store: the only writer of the database. It orders each session's records and feeds them to followers.

After a restart, the coordinator repeats its last append, which lands once, and followers go on from
their cursors.

    shelf     the two logs, on disk and in memory, and who holds which session
    feeds     followers, and the progress that is shown live but never logged
    service   the requests
"""

import asyncio

from inspan.actors.runtime import Actor
from inspan.actors.store.feeds import Feeds
from inspan.actors.store.service import Service
from inspan.actors.store.shelf import Shelf
from inspan.bus.sockets import Hub, Routes

_TIDY_SECONDS = 60


async def serve(actor: Actor) -> None:
    shelf = Shelf(actor.home.database)
    feeds = Feeds(shelf, actor.epoch)
    routes = Routes()
    Service(shelf, feeds).listen(routes)
    # Whoever else is connected is a frontend.
    actor.busy = lambda: any(peer is not shelf.coordinator for peer in hub.peers.values())
    hub = Hub(
        asyncio.get_running_loop(),
        actor.home.endpoint("store"),
        routes,
        epoch=actor.epoch,
        busy=shelf.has_work,
        on_gone=shelf.lose,
    )
    try:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            shelf.tidy()
    finally:
        hub.close()
        shelf.close()
