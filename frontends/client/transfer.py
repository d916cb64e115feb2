"""Imports a session file into the store, and reads a whole session from it."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

from msgspec import Raw

from inspan.bus.messages.store import ReadEntries, ReadState
from inspan.bus.messages.store_admin import CancelUpload, Import, ReadOutline, Upload
from inspan.bus.model.config import Config
from inspan.bus.model.entries import Entry, OpaqueEntry, read_entry
from inspan.bus.model.records import Created
from inspan.bus.model.state import SessionState
from inspan.bus.transport.loop import Future
from inspan.bus.transport.sockets import Link
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError
from inspan.common.ids import iso_time, new_session_id, now_ms
from inspan.common.text import printable, well_formed
from inspan.store.files.importer import Importer
from inspan.store.files.session_file import MAX_LINE_BYTES, SessionFile, is_leaf_mark
from inspan.store.projections.messages import entry_time
from inspan.store.projections.tree import find_cycle

_PIECE_BYTES = 1 << 19
_PIECES_IN_FLIGHT = 16  # the store writes some, and waits for its disk, while the next are read here


def _to_stderr(warning: str) -> None:
    print(printable(warning), file=sys.stderr)


async def import_file(
    store: Link,
    path: str,
    *,
    fork_as: str | None = None,
    cwd: str | None = None,
    ephemeral: bool = False,
    warn: Callable[[str], object] = _to_stderr,
    advance: Callable[[int], object] = do_nothing,
) -> str:
    """Imports a session file, and returns the session's id. An existing one gets only the entries that it lacks.

    The store changes only if the whole file is sound. `advance` is told of the bytes read since its last call.
    """
    if ephemeral:
        fork_as = fork_as or new_session_id()  # under its own id, it would hide the session on the disk
    try:
        with open(path, "rb", buffering=1 << 20) as stream:
            file = SessionFile(well_formed(path), _lines(stream), warn)
            upload = os.urandom(8).hex()
            try:
                return await _import(store, upload, file, _header(file, fork_as, cwd, ephemeral), advance)
            except Exception:
                await store.ask(CancelUpload(upload))
                raise
    except OSError as error:
        raise InspanError(f"Cannot read {well_formed(path)} ({error.strerror}).") from error


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(stream.readline, MAX_LINE_BYTES + 1), b"")


def _header(file: SessionFile, fork_as: str | None, cwd: str | None, ephemeral: bool) -> Created:
    found = file.header
    now = now_ms()
    config = Config(os.path.abspath(cwd or found.cwd))
    if fork_as:
        return Created(fork_as, iso_time(now), config, os.path.abspath(file.name), ephemeral)
    began = _time_of(found.timestamp)
    return Created(
        found.id, iso_time(began if 0 < began < now else now), config, found.parent_session or found.branched_from
    )


def _time_of(timestamp: str) -> int:
    return entry_time(OpaqueEntry(timestamp=timestamp))


async def _import(
    store: Link, upload: str, file: SessionFile, header: Created, advance: Callable[[int], object]
) -> str:
    now = now_ms()
    known = await store.ask(ReadOutline(header.id))
    copy = (
        Importer(known.state, now, known.parents)
        if known
        else Importer.into_new(header, _time_of(header.timestamp), now)
    )
    piece: list[tuple[Entry, bytes, int]] = []
    sent: list[Future[None]] = []
    lines: dict[str, int] = {}
    size = 0
    last = None
    for line, entry, raw in file.entries():
        if (first := lines.setdefault(entry.id, line)) != line:
            raise file.fault(f"the id {entry.id!r} is also on line {first}; remove one of the two", line)
        if size > _PIECE_BYTES:
            copy.add(piece)
            advance(size)
            piece = []
            size = 0
            if not known:
                sent.append(store.ask(Upload(upload, copy.take(), header.ephemeral)))
                if len(sent) > _PIECES_IN_FLIGHT:
                    await sent.pop(0)
        if entry.id in copy.parents:
            copy.note(entry)
        else:
            piece.append((entry, raw, entry_time(entry)))
        size = size + len(raw)
        last = entry
    leaf = last.id if last else None
    if piece and is_leaf_mark(mark := piece[-1][0]) and mark is last:
        leaf = piece.pop()[0].parent_id
    copy.add(piece)
    if looped := find_cycle(copy.parents):
        raise file.fault(f"the entry {looped!r} is its own ancestor; correct its `parentId`", lines.get(looped))
    if not (known and known.state.seq == copy.state.seq):
        forked = header.id != file.header.id
        copy.end_at(leaf if leaf in copy.parents else None, now if forked else copy.state.updated)
        for answer in sent:
            await answer
        await store.ask(Import(upload, copy.take(), copy.state))
    advance(size)
    return header.id


async def read_entries(store: Link, session: str, since: str | None = None) -> list[Raw]:
    """The entries of every branch, in the order they were added."""
    entries: list[Raw] = []
    while True:
        page = await store.ask(ReadEntries(session, since))
        entries += page.entries
        if not page.more:
            return entries
        since = read_entry(entries[-1]).id


async def read_session(store: Link, session: str) -> tuple[SessionState, list[Raw]]:
    """A session's state and entries. The state is read first, so its leaf is among them even as the session grows."""
    return await store.ask(ReadState(session)), await read_entries(store, session)
