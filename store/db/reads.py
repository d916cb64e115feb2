"""Reads the log, on the writer's connection or on a read-only one. Nothing here decodes more than it must."""

from collections.abc import Iterator
from contextlib import closing
from sqlite3 import Connection

from msgspec import Raw

from inspan.bus.entries import CompactionEntry, ModelChangeEntry, ThinkingLevelEntry, read_entry, reply_in
from inspan.bus.errors import InspanError
from inspan.bus.models import ModelRef
from inspan.bus.queries import Activity, EntryPage, ListSessions
from inspan.bus.records import Added
from inspan.bus.state import SessionState
from inspan.bus.wire import decoder, encode
from inspan.store.db.log import missing

PAGE_BYTES = 2 << 20
ENTRY_OPENING = encode(Added(Raw(b"0"))).removesuffix(b"0}")  # an entry's fact is this, the entry, and `}`
_FACT = "CAST(fact AS BLOB)"

# SQLite yields the rows of a recursive query as it finds them, so a reader that stops early pays for no more.
_ANCESTORS = f"""
    WITH RECURSIVE path (entry_id, parent_id, fact) AS (
        SELECT entry_id, parent_id, fact FROM records WHERE session = :key AND entry_id = :leaf
        UNION ALL
        SELECT r.entry_id, r.parent_id, r.fact FROM path JOIN records r
            ON r.session = :key AND r.entry_id = path.parent_id
    )
    SELECT entry_id, {_FACT} FROM path
"""


def entry_in(fact: bytes) -> bytes:
    return fact[len(ENTRY_OPENING) : -1]


def ancestors(sql: Connection, key: int, leaf: str | None) -> Iterator[tuple[str, bytes]]:
    """The id and JSON of `leaf`, then of its parent, up to the root."""
    with closing(sql.execute(_ANCESTORS, {"key": key, "leaf": leaf})) as rows:
        for entry_id, fact in rows:
            yield entry_id, entry_in(fact)


def kept_path(sql: Connection, key: int, leaf: str | None) -> list[Raw]:
    """The path to `leaf` from the first entry that its latest compaction keeps."""
    path: list[Raw] = []
    first_kept = None
    for entry_id, raw in ancestors(sql, key, leaf):
        path.append(Raw(raw))
        if first_kept is None and b'"compaction"' in raw and isinstance(entry := read_entry(raw), CompactionEntry):
            first_kept = entry.first_kept_entry_id
        if entry_id == first_kept:
            break
    return path[::-1]


def branch(sql: Connection, key: int, leaf: str | None) -> list[Raw]:
    if leaf is not None:
        entry(sql, key, leaf)
    return kept_path(sql, key, leaf)


def choices_at(sql: Connection, key: int, leaf: str | None) -> tuple[ModelRef | None, str | None]:
    """The model and the thinking level that hold at `leaf`."""
    model = thinking = None
    for _, raw in ancestors(sql, key, leaf):
        if model and b'"thinking_level_change"' not in raw:
            continue
        found = read_entry(raw)
        if isinstance(found, ThinkingLevelEntry):
            thinking = thinking or found.thinking_level
        elif isinstance(found, ModelChangeEntry):
            model = model or ModelRef(found.provider, found.model_id)
        elif (reply := reply_in(found)) and reply.model:
            model = model or ModelRef(reply.provider, reply.model)
        if model and thinking:
            break
    return model, thinking


def abandoned(sql: Connection, key: int, old: str | None, new: str | None) -> list[Raw]:
    shared = {entry_id for entry_id, _ in ancestors(sql, key, new)}
    left = []
    for entry_id, raw in ancestors(sql, key, old):
        if entry_id in shared:
            break
        left.append(Raw(raw))
    return left[::-1]


def entry(sql: Connection, key: int, entry_id: str) -> Raw:
    return Raw(entry_in(_entry_row(sql, key, entry_id)[1]))


def entries(sql: Connection, key: int, since: str | None) -> EntryPage:
    after = 0 if since is None else _entry_row(sql, key, since)[0]
    query = f"SELECT {_FACT} FROM records WHERE session = ? AND seq > ? AND +entry_id IS NOT NULL ORDER BY seq"
    page: list[Raw] = []
    size = 0
    with closing(sql.execute(query, (key, after))) as rows:
        for (fact,) in rows:
            if size > PAGE_BYTES:
                return EntryPage(page, more=True)
            page.append(Raw(entry_in(fact)))
            size += len(fact)
    return EntryPage(page, more=False)


def _entry_row(sql: Connection, key: int, entry_id: str) -> tuple[int, bytes]:
    query = f"SELECT seq, {_FACT} FROM records WHERE session = ? AND entry_id = ?"
    if row := sql.execute(query, (key, entry_id)).fetchone():
        return row[0], row[1]
    raise InspanError(f"The session has no entry {entry_id!r}.")


def records(sql: Connection, key: int, after: int) -> list[Raw]:
    """A page of records, each as the JSON of a `Record`."""
    query = f"SELECT seq, at, {_FACT} FROM records WHERE session = ? AND seq > ? ORDER BY seq"
    page, size = [], 0
    with closing(sql.execute(query, (key, after))) as rows:
        for row in rows:
            page.append(Raw(b"[%d,%d,%b]" % row))
            if (size := size + len(row[2])) > PAGE_BYTES:
                break
    return page


def sessions(sql: Connection, wanted: ListSessions) -> list[SessionState]:
    statuses = "'working', 'paused'" + ("" if wanted.active else ", 'idle'")
    here = "AND cwd = :cwd" if wanted.cwd else ""
    rows = sql.execute(
        f"SELECT state FROM sessions WHERE status IN ({statuses}) {here} ORDER BY updated DESC, key DESC LIMIT :limit",
        {"cwd": wanted.cwd, "limit": wanted.limit or -1},
    )
    return [decoder(SessionState).decode(state) for (state,) in rows]


def find(sql: Connection, handle: str) -> str:
    for match in (
        "id = :handle",
        "lower(:handle) IN (lower(substr(id, 1, length(:handle))), lower(substr(id, -length(:handle))))",
        "json_extract(state, '$.name') = :handle",
    ):
        rows = sql.execute(f"SELECT id FROM sessions WHERE {match} ORDER BY updated DESC LIMIT 4", {"handle": handle})
        found: list[str] = [session for (session,) in rows]
        if handle and len(found) > 1:
            raise InspanError(f"{handle!r} matches several sessions ({', '.join(found)}); give one of these.")
        if handle and found:
            return found[0]
    raise missing(handle)


def activity(sql: Connection, cursor: int | None) -> Activity:
    latest: int = sql.execute("SELECT coalesce(max(position), 0) FROM records").fetchone()[0]
    rows = sql.execute(
        """SELECT id, first - 1 FROM sessions JOIN (
            SELECT +session AS session, min(seq) AS first FROM records WHERE position > ? GROUP BY 1
        ) ON session = key WHERE id IS NOT NULL""",
        (latest if cursor is None else cursor,),
    )
    return Activity(dict(rows), max(latest, cursor or 0))


def blank_before(sql: Connection, time_ms: int) -> list[str]:
    return [row[0] for row in sql.execute("SELECT id FROM sessions WHERE status = 'blank' AND updated < ?", (time_ms,))]
