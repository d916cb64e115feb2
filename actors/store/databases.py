"""Finds a session's log, on the disk or in memory, and knows which sessions the coordinator has open."""

import asyncio
import logging
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError

from inspan.bus.messages.store import Changed, ListSessions
from inspan.bus.model.caller import Caller
from inspan.bus.model.state import SessionState
from inspan.bus.transport.sockets import Peer
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms
from inspan.store.db import maintenance, reads
from inspan.store.db.log import Head, Log
from inspan.store.db.rewrite import Rewrite

T = TypeVar("T")

_BLANK_LIFE_MS = 24 * 3600 * 1000
_CHECKPOINT_BYTES = 3 << 20
_RESTART_BYTES = 32 << 20  # of write-ahead log


class Databases:
    """The log on disk and the log in memory, with the threads that read and checkpoint the first."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._disk: Log | None = None
        self._memory: Log | None = None
        self.coordinator: Peer | None = None
        self.open_sessions: set[str] = set()
        self.callers: dict[str, Caller] = {}  # they outlive a coordinator, for its successor
        self.pending_alerts: dict[str, str] = {}  # likewise, by session
        self._readers = 0  # connections to the file that threads have open
        self._readers_done = asyncio.Event()
        self._checkpointed = 0  # what the log had written when the last checkpoint began
        self._checkpointing: asyncio.Task[None] | None = None
        try:
            _ = self.disk
        except InspanError as error:
            logging.getLogger(__name__).error("%s", error)

    @property
    def disk(self) -> Log:
        """The log on disk. It is opened again on each use until that works, so a bad file is no crash loop."""
        self._disk = self._disk or Log(self.path)
        return self._disk

    @property
    def memory(self) -> Log:
        self._memory = self._memory or Log(None)
        return self._memory

    @property
    def logs(self) -> list[Log]:
        return [self.disk, self._memory] if self._memory else [self.disk]

    def in_memory(self) -> list[SessionState]:
        return reads.sessions(self._memory.sql, ListSessions()) if self._memory else []

    def log_of(self, session: str) -> Log:
        return self._memory if self._memory and self._memory.head(session) else self.disk

    def find(self, session: str) -> tuple[Log, Head]:
        log = self.log_of(session)
        if head := log.head(session):
            return log, head
        raise reads.missing(session)

    async def read(self, log: Log, query: Callable[[sqlite3.Connection], T]) -> T:
        """Runs a query that may take long: on a thread and in one snapshot, so that it holds up no append."""
        if log.path is None:
            return query(log.sql)
        return await self._on_thread(partial(self._read_only, query))

    async def _on_thread(self, work: Callable[[], T]) -> T:
        """Runs work that opens the file, and counts it until its thread has ended, even if the asker is cancelled."""

        def ended(_: object) -> None:
            self._readers -= 1
            if not self._readers:
                self._readers_done.set()

        self._readers += 1
        self._readers_done.clear()
        running = asyncio.get_running_loop().run_in_executor(None, work)
        running.add_done_callback(ended)
        return await asyncio.shield(running)

    def _read_only(self, query: Callable[[sqlite3.Connection], T]) -> T:
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as sql:
            sql.execute("BEGIN")
            return query(sql)

    @property
    def has_readers(self) -> bool:
        return self._readers > 0

    async def readers_done(self) -> None:
        await self._readers_done.wait()

    async def replace_disk(self, rewrite: Rewrite) -> bool:
        """Swaps the files before any other write. False if another program has the old one open."""
        old = self.disk.replace_file(rewrite)
        if old is not None:
            await asyncio.to_thread(os.close, old)  # this frees its blocks, which is slow for a large file
        return old is not None

    def wrote(self) -> None:
        """Starts a checkpoint if one is due. Call it after each write."""
        if self._disk and self._disk.written - self._checkpointed > _CHECKPOINT_BYTES:
            self._start_checkpoint()

    async def pace(self) -> None:
        """Lets appends in, and waits for any checkpoint that is due. Bulk writers call it between two pieces."""
        self.wrote()
        await (asyncio.shield(self._checkpointing) if self._checkpointing else asyncio.sleep(0))

    async def checkpoint(self) -> None:
        await asyncio.shield(self._start_checkpoint())

    def _start_checkpoint(self) -> asyncio.Task[None]:
        self._checkpointing = self._checkpointing or asyncio.create_task(self._checkpoint())
        return self._checkpointing

    async def _checkpoint(self) -> None:
        """Moves the write-ahead log into the database. A failure is left for the next write to report."""
        try:
            with suppress(sqlite3.Error, OSError):
                self._checkpointed = self.disk.written
                whole = await self._on_thread(partial(maintenance.checkpoint, self.path))
                # The write-ahead log starts over only when nothing is left in it, which a busy fleet never allows.
                if whole and os.path.getsize(f"{self.path.resolve()}-wal") > _RESTART_BYTES:
                    self.disk.sql.execute("PRAGMA wal_checkpoint(PASSIVE)")
        finally:
            self._checkpointing = None

    def session_opened(self, session: str, caller: Caller | None) -> None:
        self.open_sessions.add(session)
        if caller:
            self.callers[session] = caller

    def set_pending_alert(self, session: str, alert: str | None) -> None:
        if alert:
            self.pending_alerts[session] = alert
        else:
            self.pending_alerts.pop(session, None)

    def session_closed(self, session: str) -> None:
        self.open_sessions.discard(session)
        self.callers.pop(session, None)
        self.pending_alerts.pop(session, None)
        if self._disk:
            self._disk.forget_head(session)
        if self._memory:
            self._memory.discard(session)

    def changed(self, session: str) -> None:
        """Tells the coordinator that a session which it has open was written to other than by its append."""
        if self.coordinator and session in self.open_sessions:
            self.coordinator.send(Changed(session))

    def peer_gone(self, peer: Peer) -> None:
        if peer is self.coordinator:
            self.coordinator = None
            self.open_sessions.clear()

    def has_work(self) -> bool:
        """Whether an open session is busy. Every greeting says this, so it must not fail, or none could connect."""
        heads = (self.log_of(session).head(session) for session in self.callers)
        try:
            return any(head and head.state.has_work for head in heads)
        except (InspanError, sqlite3.Error, DecodeError):
            return True

    def tidy(self) -> None:
        """Forgets the sessions that the coordinator no longer has open, and discards old blank ones."""
        if not (self.coordinator and self._disk):
            return
        for session in {*self.callers, *(state.id for state in self.in_memory())} - self.open_sessions:
            self.session_closed(session)
        try:
            for session in set(reads.blank_before(self._disk.sql, now_ms() - _BLANK_LIFE_MS)) - self.open_sessions:
                self._disk.discard(session)
        except (InspanError, sqlite3.Error) as error:
            logging.getLogger(__name__).error("%s", error)

    def close(self) -> None:
        if self._disk:
            self._disk.sql.close()
