"""What the store answers about sessions as a whole.

A deleted session is first marked, which hides it at once, and then erased. What a crash leaves marked, or
half imported, is erased by the next store.
"""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from inspan.actors.store.feeds import Feeds
from inspan.actors.store.indexer import Indexer
from inspan.actors.store.intake import Intake
from inspan.actors.store.shelf import Shelf
from inspan.bus import library
from inspan.bus.errors import InspanError
from inspan.bus.queries import Recall
from inspan.bus.sockets import Peer, Routes
from inspan.bus.state import SessionState
from inspan.bus.tools import ToolResult
from inspan.store.db import reads, search, upkeep
from inspan.store.db.index import Index
from inspan.store.recall import recall

T = TypeVar("T")


class Library:
    def __init__(self, shelf: Shelf, feeds: Feeds, indexer: Indexer) -> None:
        self._shelf, self._feeds, self._indexer = shelf, feeds, indexer
        self._untidy = asyncio.Event()
        self._intake = Intake(shelf, self.written, self._untidy.set)
        self._erasing = asyncio.Lock()

    def listen(self, routes: Routes) -> None:
        self._intake.listen(routes)
        routes.on(Recall, self._recall)
        routes.on(library.Search, lambda _, q: self._ask_index(lambda sql: search.search(sql, q)))
        routes.on(library.ReadSpending, lambda _, q: self._ask_index(lambda sql: search.spending(sql, q)))
        routes.on(library.Delete, self._delete)
        routes.on(library.Backup, self._back_up)
        routes.on(library.CheckDatabase, lambda *_: self._shelf.read(self._shelf.disk, upkeep.check))
        routes.on(library.Rebuild, self._rebuild)

    async def tidy(self) -> None:
        await self._shelf.writable()
        self._intake.cancel_orphans()

    async def keep_tidy(self) -> None:
        while True:
            try:
                await self._erase_marked()
            except (InspanError, sqlite3.Error) as error:
                logging.getLogger(__name__).error("%s", error)
            await self._untidy.wait()
            self._untidy.clear()

    def written(self, state: SessionState) -> None:
        self._feeds.appended(state)
        if not state.header.ephemeral:
            self._indexer.written()

    async def _ask_index(self, query: Callable[[sqlite3.Connection], T]) -> T:
        _ = self._shelf.disk  # if the log cannot be used, that is the answer
        return await self._indexer.ask(query)

    async def _recall(self, _: Peer, call: Recall) -> ToolResult:
        log, head = self._shelf.find(call.session)
        return await self._shelf.read(
            log, lambda sql: recall((raw for _, raw in reads.ancestors(sql, head.key, call.leaf)), call.arguments)
        )

    async def _delete(self, _: Peer, request: library.Delete) -> None:
        shelf = self._shelf
        await shelf.writable()
        logs = {session: shelf.log_of(session) for session in request.sessions}
        heads = [head for session, log in logs.items() if (head := log.head(session))]
        if busy := next((head.state.id for head in heads if head.state.busy), None):
            raise InspanError(f"Session {busy} is at work; stop it or let it finish, then delete it.")
        for key, state, *_rest in heads:
            logs[state.id].condemn(key, "deleted")
            shelf.changed(state.id)
            shelf.let_go(state.id)
            self._feeds.wake(state.id)
        await self._erase_marked()

    async def _erase_marked(self) -> None:
        async with self._erasing:
            shelf = self._shelf
            deleted, abandoned = shelf.disk.condemned("deleted"), shelf.disk.condemned("abandoned")
            if deleted or abandoned:
                await self._indexer.use(lambda index: index.remove(deleted + abandoned))
            for key in abandoned:
                while shelf.disk.whittle(key):
                    await asyncio.sleep(0)
            if deleted:
                await self._indexer.use(Index.scrub)
                await shelf.alone(partial(upkeep.erase, shelf.path, deleted))

    async def _back_up(self, _: Peer, request: library.Backup) -> None:
        await self._shelf.read(self._shelf.disk, lambda sql: upkeep.back_up(sql, request.path))

    async def _rebuild(self, _: Peer, __: library.Rebuild) -> int:
        shelf, log = self._shelf, self._shelf.disk
        async with self._erasing:
            keys = reads.keys(log.sql)
            for key in keys:
                state = await shelf.read(log, partial(upkeep.refold, key=key))
                await shelf.writable()
                if state := upkeep.refold(log.sql, key, state):
                    log.restate(key, state)
        await self._indexer.discard()
        await self._indexer.ask(id)
        return len(keys)
