"""The store's handlers for appends, and for reads of one session."""

import os
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from inspect import iscoroutine
from pathlib import Path
from typing import TypeVar

import msgspec

from inspan.actors.store.admin import StoreAdmin
from inspan.actors.store.databases import Databases
from inspan.actors.store.feeds import Feeds
from inspan.actors.store.structured_results import StructuredResults
from inspan.actors.store.task_list import TaskList
from inspan.bus.messages import store
from inspan.bus.messages.workers import Process
from inspan.bus.model.records import Created
from inspan.bus.transport.sockets import M, Peer, Routes
from inspan.common.errors import InspanError
from inspan.store.db import reads
from inspan.store.db.log import explain

T = TypeVar("T")


class ExplainingRoutes(Routes):
    """Routes that turn any failure of SQLite into an error with its cause and cure."""

    def __init__(self, database: Path) -> None:
        super().__init__()
        self._database = database

    def on(self, kind: type[M], handler: Callable[[Peer, M], object]) -> None:
        def guarded(peer: Peer, message: M) -> object:
            with self._explained():
                answer = handler(peer, message)
            return self._guarded_later(answer) if iscoroutine(answer) else answer

        super().on(kind, guarded)

    async def _guarded_later(self, answer: Awaitable[object]) -> object:
        with self._explained():
            return await answer

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise explain(self._database, error) from error
        except msgspec.DecodeError as error:
            cure = "run `inspan sessions rebuild`, or restore a backup"
            raise InspanError(f"A row of {self._database} cannot be read ({error}); {cure}.") from error


class LogRoutes:
    """Handles the requests of `bus.messages.store`."""

    def __init__(
        self, databases: Databases, feeds: Feeds, task_list: TaskList, admin: StoreAdmin, results: StructuredResults
    ) -> None:
        self._databases = databases
        self._feeds = feeds
        self._task_list = task_list
        self._admin = admin
        self._results = results
        self._epoch = 0  # of the latest coordinator

    def listen(self, routes: Routes) -> None:
        databases = self._databases
        feeds = self._feeds
        read = self._read
        routes.on(store.ClaimEpoch, self._claim)
        routes.on(store.Append, lambda _, append: self._append(append))
        routes.on(store.PublishProgress, lambda _, live: feeds.publish(live))
        routes.on(store.SessionOpened, lambda _, opened: databases.session_opened(opened.session, opened.caller))
        routes.on(store.AlertPending, lambda _, pending: databases.set_pending_alert(pending.session, pending.alert))
        routes.on(store.ListPendingAlerts, lambda *_: list(databases.pending_alerts))
        routes.on(store.Load, self._load)
        routes.on(store.Follow, lambda _, q: feeds.follow(q))
        routes.on(store.AwaitActivity, lambda _, q: feeds.await_activity(q))
        routes.on(store.ReadState, lambda _, q: databases.find(q.session)[1].state)
        routes.on(store.ReadBranch, lambda _, q: read(q.session, reads.branch, q))
        routes.on(store.ReadAbandoned, lambda _, q: read(q.session, reads.abandoned, q.old, q.new))
        routes.on(store.ReadPage, lambda _, q: read(q.session, reads.page_ending_at, q.leaf, q.limit))
        routes.on(store.ReadEntry, lambda _, q: read(q.session, reads.entry, q.id))
        routes.on(store.ReadEntries, lambda _, q: read(q.session, reads.entries, q.since))
        routes.on(store.FindSession, lambda _, q: reads.find(databases.log_of(q.handle).sql, q.handle))
        routes.on(store.ListSessions, self._list)
        routes.on(store.DescribeStore, self._describe)

    def _claim(self, peer: Peer, claim: store.ClaimEpoch) -> None:
        if claim.epoch >= self._epoch:
            self._epoch = claim.epoch
            self._databases.coordinator = peer
            self._admin.cleanup.wake()
            self._task_list.coordinator_connected()

    def _append(self, append: store.Append) -> None:
        if append.epoch < self._epoch:
            raise InspanError("The append came from a coordinator that has been replaced.", "stale")
        opening = append.records[0].fact if append.records else None
        ephemeral = isinstance(opening, Created) and opening.ephemeral
        log = self._databases.memory if ephemeral else self._databases.log_of(append.session)
        records = append.records
        if log.path and (head := log.head(append.session)):
            records = [self._results.set_aside(head.key, record) for record in records]
        self._admin.written(log.append(append.session, append.id, records, sync=append.sync))

    def _load(self, _: Peer, load: store.Load) -> store.Loaded:
        log, head = self._databases.find(load.session)
        path = reads.branch_page(log.sql, head.key, store.ReadBranch(load.session, head.state.leaf))
        caller = self._databases.callers.get(load.session)
        return store.Loaded(head.state, path, caller, self._databases.pending_alerts.get(load.session))

    def _list(self, _: Peer, wanted: store.ListSessions) -> object:
        disk = self._databases.disk
        if wanted.limit == 1 or wanted.active:
            return reads.sessions(disk.sql, wanted)
        return self._databases.read(disk, lambda sql: reads.sessions(sql, wanted))

    async def _read(self, session: str, query: Callable[..., T], *arguments: object) -> T:
        log, head = self._databases.find(session)

        def run(sql: sqlite3.Connection) -> T:
            return query(sql, head.key, *arguments)

        return await self._databases.read(log, run)

    def _describe(self, _: Peer, __: store.DescribeStore) -> Process:
        sql = self._databases.disk.sql
        (count,) = sql.execute("PRAGMA page_count").fetchone()
        (size,) = sql.execute("PRAGMA page_size").fetchone()
        return Process("store", os.getpid(), f"{count * size / 1e6:.1f} MB, {self._feeds.followers} following")
