"""Writes the log. Each append is one transaction: its records, and the state row that they fold to.

A state that holds much, such as a long queued message, would be written again with every append. Its row is abridged
instead, which is enough for a list of sessions, and the whole is folded from the records if it is needed again.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Raw, to_builtins

from inspan.bus.codec import decoder, encode
from inspan.bus.messages.store_admin import RecordRow
from inspan.bus.model.records import Added, Record
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.store.db.maintenance import refold
from inspan.store.db.reads import missing
from inspan.store.db.rewrite import Rewrite
from inspan.store.db.schema import migrate
from inspan.store.projections.fold import fold
from inspan.store.projections.size_limits import characters, shortened
from inspan.store.projections.tasks import is_open

DeleteReason = Literal["deleted", "abandoned"]  # by its owner; by an import or a fork that failed
_UNFINISHED = "id IS NULL AND status IS NULL"  # an import or a fork that a crash cut short
_COMMIT_BYTES = 24 << 10  # roughly what the smallest transaction adds to the write-ahead log
_MAX_ROW_BYTES = 1 << 20
_ABRIDGED = '{"abridged":true,'


class Head(NamedTuple):
    """The end of a session's log: its key in the database, its state, and the id of its last append."""

    key: int
    state: SessionState
    last_append: str
    abridged: bool = False


class Log:
    """The connection that writes one database."""

    def __init__(self, path: Path | None) -> None:
        """With no path, the log is kept in memory."""
        self.path = path
        self._heads: dict[str, Head] = {}  # of the sessions being written
        self._must_reopen = False
        self.written = 0  # an estimate of the bytes written, by which the owner times its checkpoints
        self._connect()
        with self._explained():
            if self.sql.execute(f"SELECT 1 FROM sessions WHERE {_UNFINISHED}").fetchone():
                self.sql.execute(f"UPDATE sessions SET status = 'abandoned' WHERE {_UNFINISHED}")

    def _connect(self) -> None:
        self._syncing: bool | None = None
        with self._explained():
            if self.path and not self.path.exists():
                self.path.touch(0o600)
            self.sql = sqlite3.connect(self.path or ":memory:", isolation_level=None)
            self.sql.execute("PRAGMA journal_mode = WAL")
            self.sql.executescript("PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 16777216")
            self.sql.execute("PRAGMA temp_store = MEMORY")  # nothing of a session is written outside this file
            self.sql.executescript("PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON")  # macOS needs these
            self.sql.execute("PRAGMA wal_autocheckpoint = 0")  # one inside a commit would hold up every session
            migrate(self.sql)

    def replace_file(self, rewrite: Rewrite) -> int | None:
        """Goes on in the rewritten file, and returns the last descriptor of the old one, for the caller to close.

        None, with nothing changed, if another connection has the old file open.
        """
        rewrite.finish()
        try:
            # Only the sole connection can leave WAL mode, and that leaves no write-ahead log for the new file to meet.
            self.sql.execute("PRAGMA busy_timeout = 0")
            self.sql.execute("PRAGMA journal_mode = MEMORY")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            rewrite.resume()
            return None
        finally:
            self.sql.execute("PRAGMA busy_timeout = 5000")
        self.sql.close()
        try:
            return rewrite.install()
        finally:
            self._must_reopen = True  # in case this fails
            self._connect()
            self._must_reopen = False

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise explain(self.path, error) from error

    def head(self, session: str) -> Head | None:
        if head := self._heads.get(session):
            return head
        row = self.sql.execute("SELECT key, state, last_append FROM sessions WHERE id = ?", (session,)).fetchone()
        if row and row[1].startswith(_ABRIDGED) and (state := refold(self.sql, row[0])):
            return self._heads.setdefault(session, Head(row[0], state, row[2], abridged=True))
        return Head(row[0], decoder(SessionState).decode(row[1]), row[2]) if row else None

    def append(self, session: str, append_id: str, records: list[Record], *, sync: bool) -> SessionState:
        """Adds records in one transaction, and returns the new state. A repeat of the last append changes nothing."""
        head = self.head(session)
        if head and head.last_append == append_id:
            return head.state
        state = head.state if head else None
        for record in records:
            if record.seq != (state.seq if state else 0) + 1:
                raise InspanError(f"Session {session} has changed since record {record.seq - 1}.", "stale")
            state = fold(state, record)
        if state is None:
            raise missing(session)
        with self.transaction(sync=sync):
            key = head.key if head else self.reserve_key()
            self.insert(key, [_row(record) for record in records])
            abridged = self.save_state(key, state, append_id)
        self._heads[session] = Head(key, state, append_id, abridged)
        return state

    @contextmanager
    def transaction(self, *, sync: bool = False) -> Iterator[None]:
        """A write transaction. With `sync`, this commit and all before it are on the disk when it ends."""
        if self._must_reopen:  # SQLite looks at a file's permissions only when it opens it
            self.sql.close()
            self._connect()
            self._must_reopen = False
        try:
            if sync != self._syncing:
                self.sql.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncing = sync
            self.sql.execute("BEGIN IMMEDIATE")
            yield
            self.sql.execute("COMMIT")
            self.written += _COMMIT_BYTES
        except sqlite3.Error as error:
            self._must_reopen = getattr(error, "sqlite_errorname", "").startswith("SQLITE_READONLY")
            raise explain(self.path, error) from error
        finally:
            if self.sql.in_transaction:
                with suppress(sqlite3.Error):
                    self.sql.execute("ROLLBACK")

    def reserve_key(self) -> int:
        """A new key to insert records under. It is no session, and nobody sees it, until `save_state`."""
        key: int = self.sql.execute("INSERT INTO sessions DEFAULT VALUES").lastrowid or 0
        return key

    def insert(self, key: int, rows: list[RecordRow]) -> None:
        self.written += sum(len(row[-1]) for row in rows)
        self.sql.executemany(
            "INSERT INTO records (session, seq, at, entry_id, parent_id, fact)"
            f" VALUES ({key:d}, ?, ?, ?, ?, CAST(? AS TEXT))",
            rows,
        )

    def save_state(self, key: int, state: SessionState, append_id: str = "") -> bool:
        """Writes a session's state row. Returns whether the row was abridged."""
        before = self._heads.pop(state.id, None)
        still_large = before and before.abridged and characters(to_builtins(state)) > _MAX_ROW_BYTES
        row = b"" if still_large else encode(state)
        abridged = bool(still_large) or len(row) > _MAX_ROW_BYTES
        if abridged:
            row = _ABRIDGED.encode() + encode(shortened(to_builtins(state), 1024))[1:]
        self.written += len(row)
        status = "blank" if state.blank and not state.busy else state.status
        self.sql.execute(
            "UPDATE sessions SET id = ?, cwd = ?, updated = ?, status = ?, is_open = ?, last_append = ?,"
            " state = CAST(? AS TEXT) WHERE key = ?",
            (state.id, state.config.cwd, state.updated, status, is_open(state), append_id, row, key),
        )
        return abridged

    def replace_state(self, key: int, state: SessionState) -> None:
        """Replaces a state row, which may be unreadable, unless the session has been deleted."""
        row = self.sql.execute("SELECT last_append FROM sessions WHERE key = ? AND id IS NOT NULL", (key,)).fetchone()
        if row:
            with self.transaction():
                self.save_state(key, state, row[0])

    def mark_deleted(self, key: int, reason: DeleteReason) -> None:
        """Hides a session for good. Its records stay until they are out of the index; in memory, they go at once."""
        self._heads = {session: head for session, head in self._heads.items() if head.key != key}
        with self.transaction(sync=True):
            self.sql.execute(
                "UPDATE sessions SET id = NULL, cwd = NULL, state = NULL, is_open = NULL, status = ? WHERE key = ?",
                (reason, key),
            )
            if self.path is None:
                self._remove(key)

    def marked_deleted(self, reason: DeleteReason) -> list[int]:
        """The keys of the sessions that were marked as deleted for this reason."""
        return [
            key for (key,) in self.sql.execute("SELECT key FROM sessions WHERE id IS NULL AND status = ?", (reason,))
        ]

    def purge_step(self, key: int, *, keep_mark: bool = False) -> bool:
        """Removes a few records of a session that is marked as deleted, and at last its row. True if there are more."""
        some = "SELECT position FROM records WHERE session = ? ORDER BY seq DESC LIMIT 20"
        with self.transaction():
            more = self.sql.execute(f"DELETE FROM records WHERE position IN ({some})", (key,)).rowcount > 0
            if not (more or keep_mark):
                self._remove(key)
        return more

    def forget_head(self, session: str) -> None:
        """Drops the cached head of a session that is no longer being written."""
        self._heads.pop(session, None)

    def discard(self, session: str) -> None:
        """Removes a session at once, without erasing it: one that is blank, or that was never on the disk."""
        if head := self.head(session):
            self.forget_head(session)
            with self.transaction():
                self._remove(head.key)

    def _remove(self, key: int) -> None:
        self.sql.execute("DELETE FROM records WHERE session = ?", (key,))
        self.sql.execute("DELETE FROM sessions WHERE key = ?", (key,))


def _row(record: Record) -> RecordRow:
    fact = record.fact
    if isinstance(fact, Added):
        return record.seq, record.at, fact.entry.id, fact.entry.parent_id, Raw(encode(fact))
    return record.seq, record.at, None, None, Raw(encode(fact))


def explain(path: Path | None, error: sqlite3.Error | OSError) -> InspanError:
    """The error to show for a failure of the database, with its cure."""
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        cure = "it is left as it is; restore a backup, or move it aside to start afresh"
    elif name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        cure = "free some space on its disk"
    elif name.startswith("SQLITE_BUSY"):
        cure = "close the other program that is writing to it"
    else:
        cure = "check that it and its folder can be written"
    return InspanError(f"Cannot use the database {path} ({error}); {cure}.", "unsaved")
