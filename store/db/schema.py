"""The tables, as a list of migrations. A released one is never changed; add another after it."""

from sqlite_utils import Database, Migrations

from inspan.bus.errors import InspanError

migrations = Migrations("inspan")


@migrations()
def m001_log(db: Database) -> None:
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


def migrate(db: Database) -> None:
    applied = {migration.name for migration in migrations.applied(db)}
    if applied - {migration.name for migration in migrations._migrations}:
        raise InspanError("The database was written by a newer inspan and is left as it is; upgrade inspan.")
    migrations.apply(db)
