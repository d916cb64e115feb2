"""Forks and imports. A new session is written a piece at a time, between appends, and is unseen until it is whole."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

from msgspec.structs import replace

from inspan.actors.store.databases import Databases
from inspan.bus.messages.store_admin import CancelUpload, Fork, Import, Outline, ReadOutline, RecordRow, Upload
from inspan.bus.model.entries import read_entry
from inspan.bus.model.records import Created
from inspan.bus.model.state import SessionState
from inspan.bus.transport.sockets import Peer, Routes
from inspan.common.errors import InspanError
from inspan.common.ids import iso_time, now_ms
from inspan.store.db import reads
from inspan.store.db.log import Log
from inspan.store.files.importer import Importer

_PAGE = 1000  # entries


class _Upload(NamedTuple):
    """The records of a fork or an import that have been written so far."""

    log: Log
    key: int
    seq: int
    peer: Peer | None  # None for a fork, which goes on without its asker


class Imports:
    """Handles forks, and the uploads of imported sessions."""

    def __init__(
        self, databases: Databases, written: Callable[[SessionState], object], dropped: Callable[[], object]
    ) -> None:
        self._databases = databases
        self._written = written
        self._dropped = dropped
        self._uploads: dict[str, _Upload] = {}
        self._forking: dict[str, asyncio.Task[None]] = {}

    def listen(self, routes: Routes) -> None:
        routes.on(Fork, lambda _, fork: self._fork_once(fork))
        routes.on(ReadOutline, self._outline)
        routes.on(Upload, self._paced_upload)
        routes.on(Import, lambda _, request: self._import(request))
        routes.on(CancelUpload, lambda _, request: self._cancel(request.upload))

    def cancel_orphans(self) -> None:
        """Cancels the uploads whose sender has gone."""
        for upload, uploaded in list(self._uploads.items()):
            if uploaded.peer and not uploaded.peer.connected:
                with suppress(InspanError):  # the next store finds it unfinished
                    self._cancel(upload)

    async def _outline(self, _: Peer, request: ReadOutline) -> Outline | None:
        log = self._databases.log_of(request.session)
        if head := log.head(request.session):
            return Outline(head.state, await self._databases.read(log, lambda sql: reads.parents(sql, head.key)))
        return None

    def _paced_upload(self, peer: Peer | None, piece: Upload) -> Coroutine[None, None, None]:
        """Writes the piece at once, so that pieces keep their order, and answers when there is room for more."""
        self._upload(peer, piece)
        return self._databases.pace()

    def _upload(self, peer: Peer | None, piece: Upload) -> None:
        uploaded = self._uploads.get(piece.upload)
        seq = uploaded.seq if uploaded else 0
        if not piece.rows or piece.rows[-1][0] <= seq:
            return
        _expect_after(seq, piece.rows)
        log = self._databases.memory if piece.ephemeral else self._databases.disk
        with log.transaction():
            key = uploaded.key if uploaded else log.reserve_key()
            log.insert(key, piece.rows)
        self._uploads[piece.upload] = _Upload(log, key, seq + len(piece.rows), peer)

    def _import(self, request: Import) -> None:
        state = request.state
        uploaded = self._uploads.get(request.upload)
        log = self._databases.memory if state.header.ephemeral else self._databases.disk
        if head := log.head(state.id):
            if head.last_append == request.upload:
                return
            if head.state.busy:
                raise InspanError(f"Session {state.id} is at work, so its file's new entries cannot be added yet.")
        existing = head or uploaded
        _expect_after(head.state.seq if head else uploaded.seq if uploaded else 0, request.rows)
        if (head and uploaded) or not request.rows or request.rows[-1][0] != state.seq:
            raise _stale_import()
        with log.transaction(sync=True):
            key = existing.key if existing else log.reserve_key()
            log.insert(key, request.rows)
            log.save_state(key, state, request.upload)
        self._uploads.pop(request.upload, None)
        self._databases.changed(state.id)
        self._written(state)

    def _cancel(self, upload: str) -> None:
        if uploaded := self._uploads.pop(upload, None):
            uploaded.log.mark_deleted(uploaded.key, "abandoned")
            self._dropped()

    async def _fork_once(self, fork: Fork) -> None:
        if fork.new not in self._forking:
            self._forking[fork.new] = asyncio.create_task(self._fork(fork))
            self._forking[fork.new].add_done_callback(lambda _: self._forking.pop(fork.new))
        await self._forking[fork.new]

    async def _fork(self, fork: Fork) -> None:
        databases = self._databases
        now = now_ms()
        if made := databases.log_of(fork.new).head(fork.new):
            if made.state.header.parent_session == fork.session:
                return
            raise InspanError(f"There is a session {fork.new!r} already; choose another id.")
        log, head = databases.find(fork.session)
        key = head.key
        source = head.state
        ephemeral = fork.ephemeral or source.header.ephemeral
        config = replace(source.config, cwd=fork.cwd or source.config.cwd)
        header = Created(
            fork.new, iso_time(now), config, parent_session=source.id, forked_from=source.cache_key, ephemeral=ephemeral
        )
        importer = Importer.into_new(header, now, now)
        leaf = source.leaf if fork.whole else fork.leaf
        seqs = await databases.read(
            log, lambda sql: reads.seqs(sql, key) if fork.whole else reads.seqs_to(sql, key, leaf)
        )
        upload = f"fork {fork.new}"
        try:
            done = 0
            while done < len(seqs):
                if done:
                    await self._paced_upload(None, Upload(upload, importer.take(), ephemeral))
                done += await databases.read(
                    log, partial(_copy_page, key=key, seqs=seqs[done : done + _PAGE], importer=importer)
                )
            if not fork.whole:
                importer.relabel(await databases.read(log, lambda sql: reads.labels(sql, key)))
            await asyncio.to_thread(importer.end_at, leaf, now, source)
            self._import(Import(upload, importer.take(), importer.state))
        except Exception:
            self._cancel(upload)
            raise


def _copy_page(sql: Connection, key: int, seqs: list[int], importer: Importer) -> int:
    page = reads.entries_at(sql, key, seqs)
    importer.add((read_entry(raw), raw, at) for raw, at in page)
    return len(page)


def _expect_after(seq: int, rows: list[RecordRow]) -> None:
    if [row[0] for row in rows] != list(range(seq + 1, seq + 1 + len(rows))):
        raise _stale_import()


def _stale_import() -> InspanError:
    return InspanError("The session changed, or the store restarted, during the import; try again.", "stale")
