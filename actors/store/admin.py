"""What the store answers about sessions as a whole, and the cleanup that follows when one is closed or deleted."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from inspan.actors.store import structured_results
from inspan.actors.store.databases import Databases
from inspan.actors.store.eraser import Eraser
from inspan.actors.store.feeds import Feeds
from inspan.actors.store.file_cleanup import FileCleanup
from inspan.actors.store.imports import Imports
from inspan.actors.store.indexer import Indexer
from inspan.actors.store.structured_results import StructuredResults
from inspan.actors.store.task_list import TaskList
from inspan.bus.messages import store_admin
from inspan.bus.messages.deletion import Leftovers
from inspan.bus.messages.store import Recall, SessionClosed
from inspan.bus.model.state import SessionState
from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.sockets import Peer, Routes
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError
from inspan.store.db import maintenance, reads, search
from inspan.store.projections.tasks import NOT_OPEN
from inspan.store.search.recall import recall

T = TypeVar("T")

_TIDY_SECONDS = 60


class StoreAdmin:
    """Handles the requests of `bus.messages.store_admin`, and cleans up after closed and deleted sessions."""

    def __init__(
        self, databases: Databases, feeds: Feeds, task_list: TaskList, indexer: Indexer, results: StructuredResults
    ) -> None:
        self._databases = databases
        self._feeds = feeds
        self._task_list = task_list
        self._indexer = indexer
        self._results = results
        self.cleanup = FileCleanup(databases)
        self.eraser = Eraser(databases, indexer, self.cleanup)
        self._imports = Imports(databases, self.written, self.eraser.wake)
        self._noted: set[tuple[str, str | None]] = set()  # sessions in memory, and their machines, known to the cleanup

    def listen(self, routes: Routes) -> None:
        self._imports.listen(routes)
        routes.on(Recall, self._recall)
        routes.on(store_admin.Search, lambda _, q: self._ask_index(lambda sql: search.search(sql, q)))
        routes.on(store_admin.ReadSpending, lambda _, q: self._ask_index(lambda sql: search.spending(sql, q)))
        routes.on(store_admin.Delete, self._delete)
        routes.on(SessionClosed, self._session_closed)
        routes.on(store_admin.Backup, self._back_up)
        routes.on(store_admin.CheckDatabase, lambda *_: self._databases.read(self._databases.disk, maintenance.check))
        routes.on(store_admin.Rebuild, self._rebuild)

    async def keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            self._databases.tidy()
            self._imports.cancel_orphans()
            self.cleanup.wake()
            await self._drop_results_of_closed_sessions()

    def written(self, state: SessionState) -> None:
        """Tells the followers, the checkpointer and the indexer of a write to a session."""
        self._feeds.appended(state)
        self._databases.wrote()
        if not state.header.ephemeral:
            self._indexer.written()
            self._task_list.changed(state.id)
        elif (state.id, state.machine) not in self._noted:
            self._noted.add((state.id, state.machine))
            with suppress(InspanError):  # such a session needs no database that works
                self.cleanup.add(*(Leftovers(state.id, machine, ephemeral=True) for machine in {None, state.machine}))

    def _session_closed(self, _: Peer, notification: SessionClosed) -> object:
        log = self._databases.log_of(notification.session)
        head = log.head(notification.session)
        self._databases.session_closed(notification.session)
        self._task_list.set_presence(notification.session, NOT_OPEN)
        if not log.path:
            self._noted = {noted for noted in self._noted if noted[0] != notification.session}
            self.cleanup.wake()
        return self._drop_results([head.key] if head and log.path else [])

    async def _drop_results_of_closed_sessions(self) -> None:
        databases = self._databases
        with suppress(InspanError, sqlite3.Error):
            if databases.coordinator and self._results.keys:
                in_use = {head.key for session in databases.open_sessions if (head := databases.disk.head(session))}
                await self._drop_results(list(self._results.keys - in_use))

    async def _drop_results(self, keys: list[int]) -> None:
        if folders := self._results.forget(keys):
            await asyncio.to_thread(structured_results.remove, folders)

    async def _ask_index(self, query: Callable[[sqlite3.Connection], T]) -> T:
        _ = self._databases.disk  # if the log cannot be used, that is the answer
        return await self._indexer.ask(query)

    async def _recall(self, _: Peer, call: Recall) -> ToolResult:
        log, head = self._databases.find(call.session)
        return await self._databases.read(
            log, lambda sql: recall((raw for _, raw in reads.ancestors(sql, head.key, call.leaf)), call.arguments)
        )

    async def _delete(self, _: Peer, request: store_admin.Delete) -> tuple[str, ...]:
        databases = self._databases
        sessions = list(dict.fromkeys(request.sessions))
        for session in sessions:  # the list grows meanwhile, so children's children are found too
            for log in databases.logs:
                children = await databases.read(log, partial(reads.children, parent=session))
                sessions += (child for child in children if child not in sessions)
        logs = {session: databases.log_of(session) for session in sessions}
        heads = [head for session, log in logs.items() if (head := log.head(session))]
        if busy := next((head.state.id for head in heads if head.state.has_work), None):
            raise InspanError(f"Session {busy} is at work; stop it or let it finish, then delete it.")
        for head in reversed(heads):  # children first: a crash must not orphan one
            session = head.state.id
            logs[session].mark_deleted(head.key, "deleted")
            databases.changed(session)
            databases.session_closed(session)
            self._feeds.wake(session)
            self._task_list.changed(session)
        await self._drop_results([head.key for head in heads if logs[head.state.id].path])
        try:
            await self.eraser.erased()
        finally:
            await self._remove_files()
        return tuple(head.state.id for head in heads)

    async def _remove_files(self) -> None:
        try:
            await self.cleanup.run()
        except InspanError as error:
            raise InspanError(f"Deleted, but some files are left, and will be tried again: {error}") from error

    async def _back_up(self, _: Peer, request: store_admin.Backup) -> None:
        await self._databases.read(self._databases.disk, lambda sql: maintenance.back_up(sql, request.path))

    async def _rebuild(self, _: Peer, __: store_admin.Rebuild) -> int:
        databases = self._databases
        log = databases.disk
        keys = reads.keys(log.sql)
        for key in keys:
            state = await databases.read(log, partial(maintenance.refold, key=key))
            if state := maintenance.refold(log.sql, key, state):
                log.replace_state(key, state)
            databases.wrote()
        await self._indexer.discard()
        await self._indexer.ask(do_nothing)  # which makes the index again
        return len(keys)
