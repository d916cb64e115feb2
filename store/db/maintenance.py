"""Work on the whole file. Each function takes a connection of its own, as it runs on a thread."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from inspan.bus.codec import decoder
from inspan.bus.model.records import Record
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.store.db import reads
from inspan.store.projections.fold import fold


def checkpoint(path: Path) -> bool:
    """Moves the write-ahead log into the database, beside the writer. False if a reader kept some of it back."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as sql:
        sql.execute("PRAGMA checkpoint_fullfsync = ON")
        busy, pages, moved = sql.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
    return bool(not busy and moved == pages)


def back_up(sql: sqlite3.Connection, path: str) -> None:
    """Copies the database to `path`, which appears only once the copy is whole and on the disk."""
    import tempfile  # slow, and seldom needed

    temporary = None
    try:
        descriptor, temporary = tempfile.mkstemp(".part", ".inspan-", os.path.dirname(path))
        os.close(descriptor)
        with closing(sqlite3.connect(temporary)) as copy:
            copy.execute("PRAGMA fullfsync = ON")
            sql.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        os.replace(temporary, path)
    except (OSError, sqlite3.OperationalError) as error:
        raise InspanError(f"Cannot write {path} ({getattr(error, 'strerror', error)}); choose another path.") from error
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary or "")


def check(sql: sqlite3.Connection) -> None:
    """Raises InspanError if a page of the database is damaged."""
    if (found := sql.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise InspanError(f"The database is damaged ({' '.join(found.split())}); restore a backup.")


def refold(sql: sqlite3.Connection, key: int, state: SessionState | None = None) -> SessionState | None:
    """The fold of a session's records, or of those that `state` has not seen."""
    while page := reads.records(sql, key, state.seq if state else 0):
        for raw in page:
            state = fold(state, decoder(Record).decode(raw))
    return state
