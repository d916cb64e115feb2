"""The table of what sessions that have gone may have left outside the database: snapshots, spill files, copies, refs.

A row is written while the session can still be read, and is dropped once an executor has removed the files. So a crash
in between only delays that.
"""

from collections.abc import Container, Iterable
from sqlite3 import Connection

import msgspec

from inspan.bus.codec import decoder, encode
from inspan.bus.messages.deletion import Leftovers, TaskRefs
from inspan.bus.model.entries import read_entry
from inspan.bus.model.placement import PinnedFolder, SyncedCopy, is_remote
from inspan.bus.model.records import Added, Configured, Created, Fact, FilesRestored, WorkspaceLeased
from inspan.bus.model.snapshots import TurnId
from inspan.bus.model.state import SessionState, branch_name_of
from inspan.store.db.reads import entry_in
from inspan.store.projections.file_references import spill_files_of, turn_of


def add(sql: Connection, leftovers: Leftovers) -> None:
    sql.execute("INSERT OR IGNORE INTO leftovers (files) VALUES (?)", (encode(leftovers).decode(),))


def pending(sql: Connection) -> dict[int, Leftovers]:
    """All that has yet to be removed, by row."""
    return {row: decoder(Leftovers).decode(files) for row, files in sql.execute("SELECT key, files FROM leftovers")}


def drop(sql: Connection, rows: Iterable[int]) -> None:
    sql.executemany("DELETE FROM leftovers WHERE key = ?", zip(rows))


def of_session(sql: Connection, key: int) -> list[Leftovers]:
    """What a session's records refer to: once for the fleet's machine, and once for each other that it worked on."""
    header = None
    machines: dict[str | None, None] = {None: None}
    origins: dict[str, None] = {}
    turns: list[TurnId] = []
    spill_files: dict[str, tuple[str, ...]] = {}
    for (raw,) in sql.execute("SELECT CAST(fact AS BLOB) FROM records WHERE session = ? ORDER BY seq", (key,)):
        try:
            fact = decoder(Fact).decode(raw)
        except msgspec.DecodeError:  # a damaged row must not keep its session from being deleted
            continue
        match fact:
            case Added():
                if turn := turn_of(fact.entry):
                    turns.append(turn)
                if paths := spill_files_of(fact.entry):
                    spill_files[fact.entry.id] = paths
            case FilesRestored():
                turns.append(fact.turn)
            case WorkspaceLeased() if is_remote(fact.worker):
                machines[fact.machine] = None
            case Created() | Configured() if isinstance(fact.config.placement, PinnedFolder):
                machines[fact.config.placement.machine] = None
            case Created() | Configured() if isinstance(fact.config.placement, SyncedCopy):
                origins[fact.config.placement.origin] = None
        if isinstance(fact, Created):
            header = fact
    if not header:
        return []
    refs = () if header.child else tuple(TaskRefs(origin, branch_name_of(header.id)) for origin in origins)
    return [
        Leftovers(header.id, machine, tuple(turns), spill_files, child=header.child, task_refs=() if machine else refs)
        for machine in machines
    ]


def forked_checkpoints(sql: Connection, origins: Container[str]) -> tuple[tuple[TaskRefs, str], ...]:
    """The latest commit of each living fork that has open work for one of these checkouts."""
    query = """SELECT state FROM sessions WHERE is_open AND id IS NOT NULL AND CASE WHEN json_valid(state) THEN
        json_extract(state, '$.header.parentSession') IS NOT NULL END"""
    states = (decoder(SessionState).decode(state) for (state,) in sql.execute(query))
    return tuple(
        (TaskRefs(place.origin, state.branch_name), place.latest.commit)
        for state in states
        if isinstance(place := state.config.placement, SyncedCopy) and place.origin in origins and not place.closed
    )


def still_needed(sql: Connection, entry_ids: Iterable[str]) -> tuple[set[TurnId], set[str]]:
    """The turns and spill files of those entries that a living session has too, as a fork does."""
    turns: set[TurnId] = set()
    spill_files: set[str] = set()
    query = """SELECT CAST(fact AS BLOB) FROM records INDEXED BY entries
        WHERE entry_id IS NOT NULL AND +entry_id IN (SELECT value FROM json_each(?))
            AND +session IN (SELECT key FROM sessions WHERE id IS NOT NULL OR status IS NULL)"""
    wanted = list(entry_ids)
    for (fact,) in sql.execute(query, (encode(wanted).decode(),)) if wanted else ():
        entry = read_entry(entry_in(fact))
        turns.update(filter(None, [turn_of(entry)]))
        spill_files.update(spill_files_of(entry))
    return turns, spill_files
