"""Work on the whole file. Each function takes a connection of its own, as it runs on a thread."""

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from inspan.bus.errors import InspanError
from inspan.bus.records import Record
from inspan.bus.state import SessionState
from inspan.bus.wire import decoder
from inspan.store.db import reads
from inspan.store.fold import fold


def erase(path: Path, keys: list[int]) -> None:
    """Removes sessions that were marked as deleted. Nothing else may write meanwhile."""
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as sql:
        sql.execute("PRAGMA secure_delete = ON")
        sql.executemany("DELETE FROM records WHERE session = ?", zip(keys))
        # Moving rows between pages leaves copies that `secure_delete` misses, and the log of pages has old ones.
        try:
            sql.execute("VACUUM")
        finally:
            held_up = sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        if held_up:
            raise InspanError(f"Another program is reading {path}; the deleted text is erased once that is closed.")
        sql.executemany("DELETE FROM sessions WHERE key = ?", zip(keys))


def back_up(sql: sqlite3.Connection, path: str) -> None:
    """The copy has its name only once it is whole and on the disk."""
    draft = None
    try:
        descriptor, draft = tempfile.mkstemp(".part", ".inspan-", os.path.dirname(path))
        os.close(descriptor)
        with closing(sqlite3.connect(draft)) as copy:
            sql.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        os.replace(draft, path)
    except (OSError, sqlite3.OperationalError) as error:
        raise InspanError(f"Cannot write {path} ({getattr(error, 'strerror', error)}); choose another path.") from error
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft or "")


def check(sql: sqlite3.Connection) -> None:
    if (found := sql.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise InspanError(f"The database is damaged ({' '.join(found.split())}); restore a backup.")


def refold(sql: sqlite3.Connection, key: int, state: SessionState | None = None) -> SessionState | None:
    """The fold of a session's records, or of those that `state` has not seen."""
    while page := reads.records(sql, key, state.seq if state else 0):
        for raw in page:
            state = fold(state, decoder(Record).decode(raw))
    return state
