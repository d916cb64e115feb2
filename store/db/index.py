"""What is derived from the log for search and usage. It has a file of its own, so writing it holds up no append.

The text is not stored again, only its words. To take an entry out, FTS5 must be given the same text, so
`_VERSION` has to rise whenever `entry_text` or `search.query` would give another. An index of another version, or of
another log, is thrown away and made again.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import astuple

from inspan.bus.codec import decoder, encode
from inspan.bus.messages.store_admin import Spending
from inspan.bus.model.entries import Entry, read_entry
from inspan.store.db.reads import entry_in
from inspan.store.projections.spending import SpendingTracker
from inspan.store.search.entry_text import entry_text
from inspan.store.search.query import plain_form, symbols_in, words_in

_VERSION = 2
_STEP_BYTES = 1 << 20
_HOUR_MS = 3600 * 1000
_SPENDING_COLUMNS = 17
POSITION_BITS = 40
EVERYTHING = "all"

# `tags` names an entry's session, project and symbols, so that FTS5 can skip to them.
_SCHEMA = f"""
    BEGIN;
    CREATE VIRTUAL TABLE words USING fts5 (text, tags, content = '', columnsize = 0);
    CREATE TABLE sources (  -- for each session, how far it has been read
        session INTEGER PRIMARY KEY, project TEXT, tracker BLOB, position INTEGER, checksum INTEGER
    );
    CREATE INDEX sources_in_order ON sources (position);
    CREATE TABLE spending (
        position INTEGER PRIMARY KEY, session INTEGER, entry_id TEXT, at INTEGER, model TEXT, purpose TEXT,
        input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER,
        input_cost REAL, output_cost REAL, cache_read_cost REAL, cache_write_cost REAL, cost REAL, saved REAL, miss BLOB
    );
    PRAGMA user_version = {_VERSION};
    COMMIT;
"""


class SearchIndex:
    """The index's database, with the log attached read-only as `log`. One thread uses it."""

    def __init__(self, log: Path) -> None:
        path = index_path(log)
        path.touch(0o600)
        self.sql = sqlite3.connect(path.as_uri(), uri=True, isolation_level=None)
        try:
            self.sql.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
                "PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY"
            )
            self.sql.execute("ATTACH ? AS log", (f"{log.as_uri()}?mode=ro",))
            version = self.sql.execute("PRAGMA user_version").fetchone()[0]
            if not version:
                self.sql.executescript(_SCHEMA)
            elif version != _VERSION or not self._is_of_this_log():
                raise Outdated
            self._position: int = self.sql.execute("SELECT coalesce(max(position), 0) FROM sources").fetchone()[0]
        except (sqlite3.Error, Outdated):
            self.sql.close()
            raise

    def _is_of_this_log(self) -> bool:
        """Whether the last record that was indexed is still in the log. Not so after a backup is restored."""
        query = """SELECT checksum, CAST(fact AS BLOB) FROM sources s
            LEFT JOIN log.records r USING (position, session) ORDER BY s.position DESC LIMIT 1"""
        return all(fact and zlib.crc32(fact) == checksum for checksum, fact in self.sql.execute(query))

    def end_of_log(self) -> int:
        end: int = self.sql.execute("SELECT coalesce(max(position), 0) FROM log.records").fetchone()[0]
        return end

    def step(self, end: int) -> bool:
        """Indexes a little more of the log up to the position `end`. Says whether there is more to do."""
        if self._position >= end:
            return False
        with self.sql:
            self.sql.execute("BEGIN")
            position = self._index_records(end)
        self._position = position
        return position < end

    def _index_records(self, end: int) -> int:
        query = """
            SELECT position, session, at, CAST(fact AS BLOB) FROM log.records CROSS JOIN log.sessions ON key = session
            WHERE position > ? AND position <= ? AND entry_id IS NOT NULL
                AND (status IS NULL OR status NOT IN ('deleted', 'abandoned')) ORDER BY position
        """
        sources: dict[int, tuple[str, SpendingTracker, int, int]] = {}
        documents = []
        spending = []
        size = 0
        with closing(self.sql.execute(query, (self._position, end))) as rows:
            for position, key, at, fact in rows:
                entry = read_entry(entry_in(fact))
                project, tracker, *_ = sources.get(key) or self._source(key)
                spent = tracker.add(entry)
                # What a child session costs is counted there, and again in its parent for the budget.
                if spent and spent.purpose != "child":
                    spending.append((position, key, entry.id, at, *_columns(spent)))
                if document := _document(entry, key, project):
                    documents.append((row_id(at, position), *document))
                sources[key] = project, tracker, position, zlib.crc32(fact)
                size += len(fact)
                if size > _STEP_BYTES:
                    end = position
                    break
        self.sql.executemany("INSERT INTO words (rowid, text, tags) VALUES (?, ?, ?)", sorted(documents))
        self.sql.executemany(f"INSERT INTO spending VALUES ({', '.join('?' * _SPENDING_COLUMNS)})", spending)
        progress = ((key, project, encode(tracker), *read) for key, (project, tracker, *read) in sources.items())
        self.sql.executemany("REPLACE INTO sources VALUES (?, ?, ?, ?, ?)", progress)
        return end

    def _source(self, key: int) -> tuple[str, SpendingTracker]:
        """A session's project tag and tracker. The tag is of its first folder, so it outlasts a move."""
        if known := self.sql.execute("SELECT project, tracker FROM sources WHERE session = ?", (key,)).fetchone():
            return known[0], decoder(SpendingTracker).decode(known[1])
        query = "SELECT json_extract(fact, '$.config.cwd') FROM log.records WHERE session = ? AND seq = 1"
        (cwd,) = self.sql.execute(query, (key,)).fetchone()
        return f"p{zlib.crc32(cwd.encode()):x}", SpendingTracker()

    def remove(self, keys: list[int]) -> None:
        """Takes sessions out of the index. Their records must still be in the log. A repeat is harmless."""
        with self.sql:
            self.sql.execute("BEGIN")
            for key in keys:
                erasing = "INSERT INTO words (words, rowid, text, tags) VALUES ('delete', ?, ?, ?)"
                self.sql.executemany(erasing, self._documents(key))
                self.sql.execute("DELETE FROM spending WHERE session = ?", (key,))
                self.sql.execute("DELETE FROM sources WHERE session = ?", (key,))

    def scrub(self) -> None:
        """Erases removed words from the file, by merging its segments and writing its pages anew."""
        self.sql.execute("INSERT INTO words (words) VALUES ('optimize')")
        self.sql.executescript("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")
        self.sql.execute("PRAGMA main.wal_checkpoint(TRUNCATE)")

    def _documents(self, key: int) -> Iterator[tuple[int, str, str]]:
        query = """
            SELECT r.position, r.at, project, CAST(fact AS BLOB) FROM sources s JOIN log.records r USING (session)
            WHERE session = ? AND r.entry_id IS NOT NULL AND r.position <= s.position ORDER BY seq
        """
        for position, at, project, fact in self.sql.execute(query, (key,)):
            if document := _document(read_entry(entry_in(fact)), key, project):
                yield row_id(at, position), *document


class Outdated(Exception):
    """The index is of another version or another log, and has to be made again."""


def index_path(log: Path) -> Path:
    return log.with_name("index.db")


def remove_index(log: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{index_path(log)}{suffix}").unlink(missing_ok=True)


def row_id(at: int, position: int) -> int:
    """An entry's row in the index.

    It begins with the hour, so that FTS5 finds the latest first and can skip to a date.
    """
    return min(max(0, at // _HOUR_MS), (1 << 62 - POSITION_BITS) - 1) << POSITION_BITS | position


def session_tag(key: int) -> str:
    return f"s{key}"


def _document(entry: Entry, key: int, project: str) -> tuple[str, str] | None:
    """An entry's text and tags."""
    found_text = entry_text(entry)
    if not (found_text and found_text.text):
        return None
    plain = plain_form(found_text.text)
    return words_in(plain), " ".join((EVERYTHING, project, session_tag(key), *sorted(symbols_in(plain))))


def _columns(spent: Spending) -> tuple[object, ...]:
    """The columns of the spending table from `model` on."""
    usage = spent.usage
    counts = (max(0, count) for count in (usage.input, usage.output, usage.cache_read, usage.cache_write))
    miss = encode(spent.miss) if spent.miss else None
    return spent.model, spent.purpose, *counts, *astuple(usage.cost), spent.saved, miss
