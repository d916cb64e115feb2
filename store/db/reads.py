"""Reads the log, on the writer's connection or on a read-only one. Nothing here decodes more than it must."""

from collections.abc import Iterator
from contextlib import closing
from itertools import takewhile
from sqlite3 import Connection

from msgspec import Raw

from inspan.bus.codec import decoder
from inspan.bus.messages.store import Activity, BranchPage, EntryPage, ListSessions, ReadBranch
from inspan.bus.model.entries import CompactionEntry, LabelEntry, read_entry
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.store.files.importer import ENTRY_OPENING
from inspan.store.projections.size_limits import bounded, within_bounds

PAGE_BYTES = 2 << 20
_FACT = "CAST(fact AS BLOB)"


def _climb(value: str) -> str:
    """The query for the path from a leaf to its root. SQLite yields its rows lazily, so a reader may stop early."""
    return f"""
        WITH RECURSIVE path (id, parent, value) AS (
            SELECT entry_id, parent_id, {value} FROM records WHERE session = :key AND entry_id = :leaf
            UNION ALL
            SELECT entry_id, parent_id, {value} FROM path JOIN records ON session = :key AND entry_id = parent
        )
        SELECT id, value FROM path
    """


def missing(session: str) -> InspanError:
    return InspanError(f"There is no session {session!r}; `inspan sessions list --all` shows them.", "missing")


def entry_in(fact: bytes) -> bytes:
    return fact[len(ENTRY_OPENING) : -1]


def ancestors(sql: Connection, key: int, leaf: str | None) -> Iterator[tuple[str, bytes]]:
    """The id and JSON of `leaf`, then of its parent, up to the root."""
    with closing(sql.execute(_climb(_FACT), {"key": key, "leaf": leaf})) as rows:
        for entry_id, fact in rows:
            yield entry_id, entry_in(fact)


def branch_page(sql: Connection, key: int, wanted: ReadBranch) -> BranchPage:
    """A page of the path, which ends at the first entry that its latest compaction keeps."""
    page: list[Raw] = []
    size = wanted.size
    first_kept = wanted.first_kept
    bytes_read = 0
    for entry_id, raw in ancestors(sql, key, wanted.leaf):
        if bytes_read > PAGE_BYTES:
            return BranchPage(page, ReadBranch(wanted.session, entry_id, size, first_kept))
        if (kept := bounded(raw, size)) is None:
            break
        page.append(Raw(kept))
        size += len(kept)
        bytes_read += len(raw)
        if first_kept is None and b'"compaction"' in raw:
            found = read_entry(raw)
            if isinstance(found, CompactionEntry):
                first_kept = found.first_kept_entry_id
        if entry_id == first_kept:
            break
    return BranchPage(page)


def branch(sql: Connection, key: int, wanted: ReadBranch) -> BranchPage:
    """Like `branch_page`, but a leaf that does not exist is refused."""
    if wanted.leaf is not None:
        entry(sql, key, wanted.leaf)
    return branch_page(sql, key, wanted)


def page_ending_at(sql: Connection, key: int, leaf: str | None, limit: int) -> EntryPage:
    """The last entries on the path to `leaf`, oldest first, for someone who scrolls up through it."""
    page: list[Raw] = []
    size = 0
    for _, raw in ancestors(sql, key, leaf):
        if page and (len(page) >= limit or size > PAGE_BYTES):
            return EntryPage(page[::-1], more=True)
        page.append(Raw(raw))
        size += len(raw)
    return EntryPage(page[::-1], more=False)


def abandoned(sql: Connection, key: int, old: str | None, new: str | None) -> list[Raw]:
    shared = {entry_id for entry_id, _ in ancestors(sql, key, new)}
    left = takewhile(lambda found: found[0] not in shared, ancestors(sql, key, old))
    return list(map(Raw, within_bounds(raw for _, raw in left)))[::-1]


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


def parents(sql: Connection, key: int) -> dict[str, str | None]:
    return dict(
        sql.execute("SELECT entry_id, parent_id FROM records WHERE session = ? AND entry_id IS NOT NULL", (key,))
    )


def seqs(sql: Connection, key: int) -> list[int]:
    """The seq of every entry."""
    query = "SELECT seq FROM records WHERE session = ? AND +entry_id IS NOT NULL ORDER BY seq"
    return [seq for (seq,) in sql.execute(query, (key,))]


def seqs_to(sql: Connection, key: int, leaf: str | None) -> list[int]:
    """The seqs of the entries on the path to `leaf`, from its root."""
    if leaf is not None:
        entry(sql, key, leaf)
    return [seq for _, seq in sql.execute(_climb("seq"), {"key": key, "leaf": leaf})][::-1]


def entries_at(sql: Connection, key: int, wanted: list[int]) -> list[tuple[bytes, int]]:
    """The JSON and time of the entries at the `wanted` seqs, as many as make a page."""
    query = f"SELECT {_FACT}, at FROM json_each(?) CROSS JOIN records ON session = ? AND seq = value"
    page = []
    size = 0
    with closing(sql.execute(query, (str(wanted), key))) as rows:
        for fact, at in rows:
            page.append((entry_in(fact), at))
            size += len(fact)
            if size > PAGE_BYTES:
                break
    if not page:
        raise InspanError("The session was deleted while it was being copied.", "missing")
    return page


def labels(sql: Connection, key: int) -> list[LabelEntry]:
    query = f"SELECT {_FACT} FROM records WHERE session = ? AND +entry_id IS NOT NULL AND instr(fact, ?) ORDER BY seq"
    found = (read_entry(entry_in(fact)) for (fact,) in sql.execute(query, (key, '"targetId"')))
    return [entry for entry in found if isinstance(entry, LabelEntry)]


def keys(sql: Connection) -> list[int]:
    return [key for (key,) in sql.execute("SELECT key FROM sessions WHERE id IS NOT NULL")]


def _entry_row(sql: Connection, key: int, entry_id: str) -> tuple[int, bytes]:
    query = f"SELECT seq, {_FACT} FROM records WHERE session = ? AND entry_id = ?"
    if row := sql.execute(query, (key, entry_id)).fetchone():
        return row[0], row[1]
    raise InspanError(f"The session has no entry {entry_id!r}.")


def records(sql: Connection, key: int, after: int) -> list[Raw]:
    """A page of records, each as the JSON of a `Record`."""
    query = f"SELECT seq, at, {_FACT} FROM records WHERE session = ? AND seq > ? ORDER BY seq"
    page = []
    size = 0
    with closing(sql.execute(query, (key, after))) as rows:
        for row in rows:
            page.append(Raw(b"[%d,%d,%b]" % row))
            size += len(row[2])
            if size > PAGE_BYTES:
                break
    return page


def sessions(sql: Connection, wanted: ListSessions) -> list[SessionState]:
    statuses = "'working', 'paused'" + ("" if wanted.active else ", 'idle'")
    only = "AND cwd = :cwd" if wanted.cwd else ""
    only += "" if wanted.children else " AND json_extract(state, '$.header.child') IS NULL"
    is_background = "json_extract(state, '$.background') IS 1"
    groups = (f"AND NOT {is_background}", f"AND {is_background}") if wanted.background_last else ("",)
    found: list[SessionState] = []
    for group in groups:  # one ORDER BY over both would read every row, even for a limit of one
        rows = sql.execute(
            f"""SELECT state FROM sessions WHERE status IN ({statuses}) {only} {group}
                ORDER BY updated DESC, key DESC LIMIT :limit""",
            {"cwd": wanted.cwd, "limit": wanted.limit - len(found) if wanted.limit else -1},
        )
        found += (decoder(SessionState).decode(state) for (state,) in rows)
    return found


def tasks(sql: Connection, *, everything: bool) -> list[SessionState]:
    """The states of the open tasks, or of all sessions that were ever used, latest first."""
    if everything:
        return sessions(sql, ListSessions())
    rows = sql.execute("SELECT state FROM sessions WHERE is_open ORDER BY updated DESC, key DESC")
    return [decoder(SessionState).decode(state) for (state,) in rows]


def children(sql: Connection, parent: str) -> list[str]:
    """The ids of the sessions that a session's extensions started. Forks are not among them."""
    query = """SELECT id FROM sessions WHERE CASE WHEN json_valid(state) THEN
        json_extract(state, '$.header.child') AND json_extract(state, '$.header.parentSession') = ? END"""
    return [session for (session,) in sql.execute(query, (parent,))]


def find(sql: Connection, handle: str) -> str:
    """The id of the one session that a handle names: by id, by the start or end of an id, or by name."""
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
