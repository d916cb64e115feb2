"""Reads a session's records and live progress in the order they happened, at the reader's own pace."""

from inspan.bus.messages.store import Cursor, Feed, Follow
from inspan.bus.messages.workers import SKIPPED_OUTPUT, Delta, Progress
from inspan.bus.model.records import Record
from inspan.bus.model.state import SessionState
from inspan.bus.transport.loop import sleep
from inspan.common.errors import InspanError
from inspan.common.lru import LruCache
from inspan.frontends.client.connection import Connection

FeedItem = Record | Progress
_RESTORE_TRIES = 100  # a session in memory is missing from a new store until the coordinator restores it
_REMEMBERED_WORKS = 256


class Follower:
    """A cursor into one session's feed, starting after the record `after`."""

    def __init__(self, connection: Connection, state: SessionState, after: int, *, live: bool = True) -> None:
        self._connection = connection
        self._header = state.header
        self._live = live
        self._cursor = Cursor(after)
        self._next_parts: LruCache[str, int] = LruCache(_REMEMBERED_WORKS)

    async def next(self) -> list[FeedItem]:
        """Waits for the next records and progress. The list is empty now and then."""
        feed = await self._fetch()
        self._cursor = feed.cursor
        placed: list[tuple[float, FeedItem]] = [(record.seq, record) for record in feed.records]
        for live in feed.live:
            progress = live.progress
            expected = self._next_parts.get(progress.work, 0)
            if progress.part >= expected:  # a new store is sent all of it again
                self._next_parts[progress.work] = progress.part + 1
                has_gap = live.abridged and progress.part > expected
                placed.append((live.after + 0.5, _after_a_gap(progress) if has_gap else progress))
        return [item for _, item in sorted(placed, key=lambda pair: pair[0])]

    async def _fetch(self) -> Feed:
        tries = _RESTORE_TRIES if self._header.ephemeral else 0
        while True:
            try:
                return await self._connection.store.ask(Follow(self._header.id, self._cursor, self._live))
            except InspanError as error:
                if error.code != "missing" or (tries := tries - 1) < 0:
                    raise
            await sleep(self._connection.loop, 0.05)


async def read_records(connection: Connection, state: SessionState, after: int = 0) -> list[Record]:
    """A session's log from the record that follows `after`, as far as `state` at least."""
    follower = Follower(connection, state, after, live=False)
    records: list[Record] = []
    while after + len(records) < state.seq:
        records += [item for item in await follower.next() if isinstance(item, Record)]
    return records


def _after_a_gap(progress: Progress) -> Progress:
    return Progress(progress.work, progress.part, (Delta(0, "text", SKIPPED_OUTPUT), *progress.deltas))


def start_of_run(state: SessionState) -> int:
    """Where to follow from, to see all of the run that is under way."""
    return state.run.since - 1 if state.run else state.seq
