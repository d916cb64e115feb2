"""Finds a session's log, on the disk or in memory, and knows which sessions the coordinator has open."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Coroutine
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError

from inspan.bus.caller import Caller
from inspan.bus.errors import InspanError
from inspan.bus.queries import Changed, ListSessions
from inspan.bus.sockets import Peer
from inspan.store.db import reads
from inspan.store.db.log import Head, Log
from inspan.store.ids import now_ms

T = TypeVar("T")

_BLANK_LIFE_MS = 24 * 3600 * 1000


class Shelf:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._disk: Log | None = None
        self._memory: Log | None = None
        self.coordinator: Peer | None = None
        self.held: set[str] = set()
        self.callers: dict[str, Caller] = {}  # they outlive a coordinator, for its successor
        self._deferred: list[Callable[[], None]] | None = None  # the writes that wait for `alone`
        try:
            _ = self.disk
        except InspanError as error:
            logging.getLogger(__name__).error("%s", error)

    @property
    def disk(self) -> Log:
        """Opened again on each use until that works, so a bad file is an answer and not a crash loop."""
        self._disk = self._disk or Log(self.path)
        return self._disk

    @property
    def memory(self) -> Log:
        self._memory = self._memory or Log(None)
        return self._memory

    def log_of(self, session: str) -> Log:
        return self._memory if self._memory and self._memory.head(session) else self.disk

    def find(self, session: str) -> tuple[Log, Head]:
        log = self.log_of(session)
        if head := log.head(session):
            return log, head
        raise reads.missing(session)

    async def read(self, log: Log, query: Callable[[sqlite3.Connection], T]) -> T:
        """For a query that may take long: it runs on a thread, in one snapshot, and holds up no append."""
        if log.path is None:
            return query(log.sql)
        return await asyncio.to_thread(self._read_only, query)

    def _read_only(self, query: Callable[[sqlite3.Connection], T]) -> T:
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as sql:
            sql.execute("BEGIN")
            return query(sql)

    def write(self, change: Callable[[], T]) -> T | Coroutine[None, None, T]:
        """Makes the change at once, or if the file is being rewritten, after that and in the order asked."""
        if self._deferred is None:
            return change()
        done: asyncio.Future[T] = asyncio.Future()

        def attempt() -> None:
            try:
                done.set_result(change())
            except Exception as error:
                done.set_exception(error)

        self._deferred.append(attempt)
        return asyncio.wait_for(done, None)

    async def writable(self) -> None:
        """For a coroutine, which may then write until it next waits."""
        while self._deferred is not None:
            turn = asyncio.Event()
            self._deferred.append(turn.set)
            await turn.wait()

    async def alone(self, rewrite: Callable[[], None]) -> None:
        """Runs it on a thread. Writes wait for it, while reads and heartbeats go on."""
        await self.writable()
        self._deferred = []
        try:
            await asyncio.to_thread(rewrite)
        finally:
            deferred, self._deferred = self._deferred, None
            for attempt in deferred:
                attempt()

    def hold(self, session: str, caller: Caller | None) -> None:
        self.held.add(session)
        if caller:
            self.callers[session] = caller

    def let_go(self, session: str) -> None:
        self.held.discard(session)
        self.callers.pop(session, None)
        if self._disk:
            self._disk.let_go(session)
        if self._memory:
            self._memory.discard(session)

    def changed(self, session: str) -> None:
        """Call this after writing to a session other than by the coordinator's append."""
        if self.coordinator and session in self.held:
            self.coordinator.send(Changed(session))

    def lose(self, peer: Peer) -> None:
        if peer is self.coordinator:
            self.coordinator = None
            self.held.clear()

    def has_work(self) -> bool:
        """Every greeting says this, so it must not fail: nobody could connect to be told what is wrong."""
        heads = (self.log_of(session).head(session) for session in self.callers)
        try:
            return any(head and head.state.busy for head in heads)
        except (InspanError, sqlite3.Error, DecodeError):
            return True

    def tidy(self) -> None:
        if not (self.coordinator and self._disk) or self._deferred is not None:
            return
        in_memory = [state.id for state in reads.sessions(self._memory.sql, ListSessions())] if self._memory else []
        for session in {*self.callers, *in_memory} - self.held:
            self.let_go(session)
        try:
            for session in set(reads.blank_before(self._disk.sql, now_ms() - _BLANK_LIFE_MS)) - self.held:
                self._disk.discard(session)
        except (InspanError, sqlite3.Error) as error:
            logging.getLogger(__name__).error("%s", error)

    def close(self) -> None:
        if self._disk:
            self._disk.sql.close()
