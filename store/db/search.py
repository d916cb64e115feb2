"""Questions that the index answers, on its connection. Only sessions that the log still has are seen."""

from contextlib import closing
from sqlite3 import Connection

from inspan.bus.codec import decoder
from inspan.bus.messages.store_admin import CacheMiss, Hit, ReadSpending, Search, Spending
from inspan.bus.model.conversation import Cost, Usage
from inspan.bus.model.entries import read_entry
from inspan.store.db.index import EVERYTHING, POSITION_BITS, row_id, session_tag
from inspan.store.db.reads import entry_in
from inspan.store.search.entry_text import entry_text
from inspan.store.search.query import Query

_LAST_MS = 1 << 50
_QUARTER_MS = 15 * 60 * 1000
_POSITION = (1 << POSITION_BITS) - 1
_WANTED = "at >= :since AND at < :until AND s.id IS NOT NULL AND (:cwd IS NULL OR cwd = :cwd)"


def search(sql: Connection, wanted: Search) -> list[Hit]:
    """The latest entries that match a search."""
    query = Query(wanted.words)
    tags = _tags(sql, wanted)
    limits = _limits(wanted)
    if not query.terms or tags == [] or wanted.limit < 1:
        return []
    conditions = [f"text : {phrase}" for phrase in query.phrases] + [f"tags : {name}" for name in query.symbols]
    if tags or not conditions:
        conditions.append(f"tags : ({' OR '.join(tags or [EVERYTHING])})")
    rows = sql.execute(
        f"""SELECT s.id, cwd, at, CAST(fact AS BLOB) FROM words
            CROSS JOIN log.records ON position = words.rowid & {_POSITION}
            CROSS JOIN log.sessions s ON key = session
            WHERE words MATCH :match AND words.rowid BETWEEN :first AND :last AND {_WANTED}
            ORDER BY words.rowid DESC""",
        limits
        | {"match": " AND ".join(conditions)}
        | {
            "first": row_id(wanted.since or 0, 0),
            "last": row_id(_LAST_MS if wanted.until is None else wanted.until, _POSITION),
        },
    )
    hits: list[Hit] = []
    with closing(rows):
        for session, cwd, at, fact in rows:
            entry = read_entry(entry_in(fact))
            if (found_text := entry_text(entry)) and query.has_symbols_in(found_text.text):
                snippet, marks = query.snippet(found_text.text)
                title = _title(sql, session)
                hits.append(Hit(session, title, cwd, entry.id, at, found_text.kind, snippet=snippet, marks=marks))
                if len(hits) == wanted.limit:
                    break
    return sorted(hits, key=lambda hit: -hit.at)


def _tags(sql: Connection, wanted: Search) -> list[str] | None:
    """The tags of which an entry must have one. None if any entry will do."""
    if wanted.session:
        return [
            session_tag(key) for (key,) in sql.execute("SELECT key FROM log.sessions WHERE id = ?", (wanted.session,))
        ]
    if wanted.cwd:
        query = "SELECT DISTINCT project FROM log.sessions JOIN sources ON session = key WHERE cwd = ?"
        return [project for (project,) in sql.execute(query, (wanted.cwd,))]
    return None


def _title(sql: Connection, session: str) -> str:
    query = """SELECT coalesce(json_extract(state, '$.name'), json_extract(state, '$.firstLine'), '')
        FROM log.sessions WHERE id = ?"""
    title: str = sql.execute(query, (session,)).fetchone()[0]
    return title


def _limits(wanted: Search | ReadSpending) -> dict[str, object]:
    return {"cwd": wanted.cwd, "since": wanted.since or 0, "until": _LAST_MS if wanted.until is None else wanted.until}


def spending(sql: Connection, wanted: ReadSpending) -> list[Spending]:
    """Adds up usage. Copies of an entry count once, and the first copy that is left decides the project."""
    rows = sql.execute(
        f"""WITH originals AS (
                SELECT min(position), spending.* FROM spending JOIN log.sessions s ON key = session
                WHERE s.id IS NOT NULL AND at >= :since AND at < :until GROUP BY at, entry_id, input, output
            )
            SELECT at / {_QUARTER_MS} * {_QUARTER_MS}, model, cwd, purpose, miss, count(*), total(saved),
                total(input), total(output), total(cache_read), total(cache_write),
                total(input_cost), total(output_cost), total(cache_read_cost), total(cache_write_cost), total(cost)
            FROM originals JOIN log.sessions s ON key = session WHERE {_WANTED}
            GROUP BY 1, 2, 3, 4, CASE WHEN miss IS NOT NULL THEN position END""",
        _limits(wanted),
    )
    sums = []
    for at, model, cwd, purpose, miss, requests, saved, new, out, read, written, *costs in rows:
        usage = Usage(int(new), int(out), int(read), int(written), cost=Cost(*costs))
        sums.append(Spending(at, model, usage, purpose, miss and decoder(CacheMiss).decode(miss), saved, requests, cwd))
    return sums
