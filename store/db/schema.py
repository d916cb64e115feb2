"""The tables, as a list of migrations. A released one is never changed; add another after it."""

import sqlite3
from typing import TYPE_CHECKING

from inspan.common.errors import InspanError

if TYPE_CHECKING:
    from sqlite_utils import Database

    _Sql = Database | sqlite3.Connection


def m001_log(db: "_Sql") -> None:
    # Everything after `id` can be rebuilt from the records. `key` is never reused, as other tables refer to it.
    db.execute(
        """CREATE TABLE sessions (
            key INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT UNIQUE,
            cwd TEXT,
            updated INTEGER,
            status TEXT,
            last_append TEXT,
            state TEXT
        )"""
    )
    db.execute(
        """CREATE TABLE records (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            session INTEGER NOT NULL,
            seq INTEGER NOT NULL,
            at INTEGER NOT NULL,
            entry_id TEXT,
            parent_id TEXT,
            fact TEXT NOT NULL
        )"""
    )
    db.execute("CREATE UNIQUE INDEX records_in_order ON records (session, seq)")
    db.execute("CREATE UNIQUE INDEX entries ON records (session, entry_id) WHERE entry_id IS NOT NULL")
    db.execute("CREATE INDEX sessions_by_folder ON sessions (cwd, updated)")


def m002_leftovers(db: "_Sql") -> None:
    db.execute("CREATE TABLE leftovers (key INTEGER PRIMARY KEY AUTOINCREMENT, files TEXT NOT NULL UNIQUE)")


def m003_open_tasks(db: "_Sql") -> None:
    """Adds `is_open`, for the task list, and gives each state row the problem of its last reply.

    Only the end of each log is read, as folding them all again would hold up the start.
    """
    db.execute("ALTER TABLE sessions ADD COLUMN is_open INTEGER")
    db.execute("CREATE INDEX open_tasks ON sessions (updated) WHERE is_open")
    problem = """(
        SELECT CASE
            WHEN json_extract(fact, '$.raw.message.stopReason') IN ('error', 'aborted')
                THEN coalesce(json_extract(fact, '$.raw.message.errorMessage'), 'The request failed.')
            WHEN json_extract(fact, '$.raw.message.stopReason') = 'length'
                THEN 'The answer was cut off by the model''s output limit.'
        END
        FROM records WHERE session = sessions.key AND CASE WHEN json_valid(fact) THEN
            json_extract(fact, '$.type') IN ('woke', 'leaf_moved')
            OR json_extract(fact, '$.raw.message.role') = 'assistant' END
        ORDER BY seq DESC LIMIT 1
    )"""
    db.execute(
        f"""UPDATE sessions SET state = json_set(state, '$.replyProblem', substr({problem}, 1, 1000))
            WHERE json_valid(state) AND {problem} IS NOT NULL"""
    )
    db.execute(
        """UPDATE sessions SET is_open = 1 WHERE json_valid(state) AND (status IN ('working', 'paused') OR (
            json_extract(state, '$.config.place.type') = 'travelling' AND json_extract(state, '$.totals.messages')
            AND json_extract(state, '$.header.child') IS NULL
        ))"""
    )


MIGRATIONS = (m001_log, m002_leftovers, m003_open_tasks)
_MARK_UP_TO_DATE = f"PRAGMA user_version = {len(MIGRATIONS)}"


def migrate(sql: sqlite3.Connection) -> None:
    """Brings a database up to date. `user_version` counts the migrations that it has had."""
    (version,) = sql.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise InspanError("The database was written by a newer inspan and is left as it is; upgrade inspan.")
    if version == len(MIGRATIONS):
        return
    if sql.execute("SELECT 1 FROM sqlite_master").fetchone():
        _upgrade(sql, version)
    else:
        _create(sql)


def _create(sql: sqlite3.Connection) -> None:
    """Fills an empty database in one transaction. That needs no sqlite-utils, which takes 60 ms and 6 MB to load."""
    with sql:
        sql.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS:
            migration(sql)
        sql.execute(_MARK_UP_TO_DATE)


def _upgrade(sql: sqlite3.Connection, version: int) -> None:
    from sqlite_utils import Database, Migrations

    migrations = Migrations("inspan")
    for migration in MIGRATIONS[version:]:
        migrations()(migration)
    migrations.apply(Database(sql, execute_plugins=False))
    sql.execute(_MARK_UP_TO_DATE)
