"""Writes the database anew without some sessions, while the old file stays in use.

Deleting rows is not enough to erase them: SQLite leaves stray copies behind when it moves rows between pages, and
`secure_delete` misses those. `VACUUM` has none, but blocks every write for as long as it takes. So the rows that stay
are copied to a new file a few megabytes at a time, and only the last few are copied with the writer standing still.
A crash at any moment leaves one whole database, the old or the new.
"""

import os
import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from inspan.common.atomic_write import sync_folder

_STEP_BYTES = 4 << 20  # each step is synced, so that an append's own sync never has much to wait for
_STEP_ROWS = 20_000


class Rewrite:
    """A copy of the database in the making, with the old file attached read-only. One thread at a time uses it."""

    def __init__(self, database: Path, without: Collection[int]) -> None:
        """`without` has the keys of the sessions to leave out."""
        self._database = database.resolve()
        self._path = unfinished_path(database)
        self._without = ", ".join(f"{key:d}" for key in without)
        self._position = 0
        self._copied_keys: set[int] = set()  # of the sessions that have records in the new file
        self._path.unlink(missing_ok=True)
        self._path.touch(0o600)
        self._sql = sqlite3.connect(self._path.as_uri(), uri=True, isolation_level=None, check_same_thread=False)
        try:
            self._sql.executescript("PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY")
            self._sql.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")  # whatever the build's default
            self._sql.execute("ATTACH ? AS old", (f"{self._database.as_uri()}?mode=ro",))
            self._copy_schema()
        except BaseException:
            self.discard()
            raise

    def catch_up(self) -> None:
        """Copies until it has reached the end of the log, which may have moved on by the time this returns."""
        more = True
        while more:
            with self._sql:
                self._sql.execute("BEGIN")
                more = self._copy_records()
                if not more:
                    self._copy_sessions()

    def finish(self) -> None:
        """Copies the rest and lets go of the old file, which nothing may write to from here on."""
        with self._sql:
            self._sql.execute("BEGIN")
            while self._copy_records():
                pass
            self._copy_sessions()
            self._copy_other_tables()
        self._sql.execute("DETACH old")

    def resume(self) -> None:
        """Takes `finish` back, if the old file could not be replaced after all."""
        self._sql.execute("ATTACH ? AS old", (f"{self._database.as_uri()}?mode=ro",))

    def install(self) -> int:
        """Puts the new file in place of the old, which SQLite must have closed. Returns a descriptor of the old one."""
        self._sql.close()
        self._path.chmod(self._database.stat().st_mode & 0o777)
        with open(self._database, "rb") as old:
            # The old write-ahead log must be gone for good first: applied to the new file, it would corrupt it.
            sync_folder(self._database.parent)
            os.replace(self._path, self._database)
            sync_folder(self._database.parent)
            return os.dup(old.fileno())

    def discard(self) -> None:
        """Removes the new file, unless it has been installed."""
        self._sql.close()
        self._path.unlink(missing_ok=True)

    def _copy_schema(self) -> None:
        query = "SELECT sql FROM old.sqlite_master WHERE name NOT GLOB 'sqlite_*' ORDER BY rowid"
        (version,) = self._sql.execute("PRAGMA old.user_version").fetchone()
        with self._sql:
            self._sql.execute("BEGIN")
            for (statement,) in self._sql.execute(query).fetchall():
                self._sql.execute(statement)
            self._sql.execute(f"PRAGMA main.user_version = {version:d}")

    def _copy_records(self) -> bool:
        """Copies one step. Says whether there is more."""
        staying = f"FROM old.records WHERE position > ? AND +session NOT IN ({self._without})"
        end = self._position
        size = 0
        more = False
        query = f"SELECT position, session, length(CAST(fact AS BLOB)) {staying} ORDER BY position"
        with closing(self._sql.execute(query, (self._position,))) as rows:
            for count, (position, key, length) in enumerate(rows, 1):
                self._copied_keys.add(key)
                end = position
                size += length
                more = size > _STEP_BYTES or count == _STEP_ROWS
                if more:
                    break
        self._sql.execute(f"INSERT INTO main.records SELECT * {staying} AND position <= ?", (self._position, end))
        if not more:  # or the next step would look at the same left-out rows again
            (last,) = self._sql.execute("SELECT coalesce(max(position), 0) FROM old.records").fetchone()
            end = max(end, last)
        self._position = end
        return more

    def _copy_sessions(self) -> None:
        """Brings the rows up to date, and drops the records of any session that has gone since they were copied."""
        gone = self._copied_keys - {key for (key,) in self._sql.execute("SELECT key FROM old.sessions")}
        self._sql.executemany("DELETE FROM main.records WHERE session = ?", zip(gone))
        self._copied_keys -= gone
        self._sql.execute(
            """DELETE FROM main.sessions AS new WHERE NOT EXISTS (
                SELECT 1 FROM old.sessions s
                WHERE s.key = new.key AND s.id IS new.id AND s.status IS new.status
                    AND s.last_append IS new.last_append AND s.state IS new.state
            )"""
        )
        self._sql.execute(
            f"""INSERT INTO main.sessions SELECT * FROM old.sessions
                WHERE key NOT IN (SELECT key FROM main.sessions) AND key NOT IN ({self._without})"""
        )

    def _copy_other_tables(self) -> None:
        """Copies the small tables whole. With `sqlite_sequence`, no key or position is used again."""
        query = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name NOT IN ('records', 'sessions')"
        for (name,) in self._sql.execute(query).fetchall():
            table = '"' + name.replace('"', '""') + '"'
            self._sql.execute(f"DELETE FROM main.{table}")
            self._sql.execute(f"INSERT INTO main.{table} SELECT * FROM old.{table}")


def unfinished_path(database: Path) -> Path:
    """Where the new file is written: beside the real one, if that is a link."""
    return Path(f"{database.resolve()}-new")
