"""The store: the only writer of the database. It orders each session's records and feeds them to followers.

After a restart, the coordinator repeats its last append, which lands once, and followers go on from their cursors.

databases           the two logs, on disk and in memory, and which sessions are open
routes              appends, and reads of one session
feeds               followers, and the progress that is shown live but never logged
task_list           the list of tasks, and its followers
long_poll           how both of those wait
structured_results  the large results that followers get but the log does not
admin               search, usage, recall, deleting, backup and rebuilding
imports             forks and imports
eraser              takes deleted sessions out of the database's files
file_cleanup        has their snapshots, spill files and workspace copies removed
indexer             the thread that keeps the search index
"""

import asyncio

from inspan.actors.actor import Actor
from inspan.actors.store import structured_results
from inspan.actors.store.admin import StoreAdmin
from inspan.actors.store.databases import Databases
from inspan.actors.store.feeds import Feeds
from inspan.actors.store.indexer import Indexer
from inspan.actors.store.routes import ExplainingRoutes, LogRoutes
from inspan.actors.store.task_list import TaskList
from inspan.actors.threads import favour_event_loop
from inspan.bus.transport.sockets import Hub


async def serve(actor: Actor) -> None:
    databases = Databases(actor.agent_dir.database)
    results = structured_results.StructuredResults(actor.agent_dir.path / "results")
    feeds = Feeds(databases, results, actor.epoch)
    routes = ExplainingRoutes(databases.path)
    indexer = Indexer(databases.path)
    task_list = TaskList(databases, actor.epoch)
    admin = StoreAdmin(databases, feeds, task_list, indexer, results)
    LogRoutes(databases, feeds, task_list, admin, results).listen(routes)
    task_list.listen(routes)
    admin.listen(routes)
    favour_event_loop()
    # Whoever else is connected is a frontend.
    actor.busy = lambda: any(peer is not databases.coordinator for peer in hub.peers.values())
    hub = Hub(
        asyncio.get_running_loop(),
        actor.agent_dir.endpoint("store"),
        routes,
        epoch=actor.epoch,
        busy=databases.has_work,
        on_gone=databases.peer_gone,
    )
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(indexer.keep_up())
            tasks.create_task(admin.eraser.run())
            tasks.create_task(admin.cleanup.keep_up())
            tasks.create_task(admin.keep_tidy())
    finally:
        hub.close()
        if not databases.has_work():  # or else the next store goes on with the run, and its followers
            structured_results.remove(results.forget(results.keys))
        databases.close()
