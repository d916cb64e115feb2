"""The feeds of sessions' records and progress.

A follower asks for what is past its cursor, and is answered when there is some. So the store keeps no queue for it,
and one that stalls costs nothing. Progress is kept only while its work is under way; whoever missed some finds
the whole of it in the record that ends the work.
"""

import asyncio
from itertools import count

from msgspec import Raw

from inspan.actors.store.databases import Databases
from inspan.actors.store.long_poll import POLL_SECONDS, wait_at_most
from inspan.actors.store.structured_results import StructuredResults
from inspan.bus.codec import JsonStruct
from inspan.bus.messages.store import Activity, AwaitActivity, Cursor, Follow, PublishProgress
from inspan.bus.model.state import SessionState
from inspan.store.db import reads

_ANY_SESSION = ""


class RawFeed(JsonStruct, frozen=True):
    """A `Feed` whose records are passed on as they are stored."""

    records: list[Raw]
    live: list[PublishProgress]
    cursor: Cursor


class Feeds:
    """Answers the followers of each session, and buffers the progress of its unfinished work."""

    def __init__(self, databases: Databases, results: StructuredResults, epoch: int) -> None:
        self._databases = databases
        self._results = results
        self._numbers = count(epoch << 32)  # above those of any earlier store, so old cursors miss nothing
        # By session, then by work id and part: the progress, and its number for cursors
        self._progress: dict[str, dict[tuple[str, int], tuple[int, PublishProgress]]] = {}
        self._wakeups: dict[str, asyncio.Event] = {}
        self.followers = 0

    def publish(self, live: PublishProgress) -> None:
        progress = live.progress
        buffered = self._progress.setdefault(live.session, {})
        key = (progress.work, progress.part if progress.tail is None else -1)  # each tail replaces the one before
        for part in (key[1], *live.dropped):
            buffered.pop((progress.work, part), None)
        buffered[key] = next(self._numbers), live
        self.wake(live.session)

    def appended(self, state: SessionState) -> None:
        """Drops the progress of the work that has now ended, and wakes the followers."""
        if buffered := self._progress.pop(state.id, None):
            under_way = state.works_under_way
            kept = {key: item for key, item in buffered.items() if key[0] in under_way or item[1].after > state.seq}
            if kept:
                self._progress[state.id] = kept
        self.wake(state.id)
        self.wake(_ANY_SESSION)

    def wake(self, session: str) -> None:
        if wakeup := self._wakeups.pop(session, None):
            wakeup.set()

    async def follow(self, request: Follow) -> RawFeed:
        feed = self._feed(request)
        while feed.cursor == request.cursor and await self._wait(request.session):
            feed = self._feed(request)
        return feed

    async def await_activity(self, request: AwaitActivity) -> Activity:
        if reads.activity(self._databases.disk.sql, request.cursor).cursor == request.cursor:
            await self._wait(_ANY_SESSION)
        return reads.activity(self._databases.disk.sql, request.cursor)

    def _feed(self, request: Follow) -> RawFeed:
        log, head = self._databases.find(request.session)
        cursor = request.cursor
        records = reads.records(log.sql, head.key, cursor.seq) if head.state.seq > cursor.seq else []
        if log.path:
            records = self._results.restored(head.key, cursor.seq, records)
        seq = cursor.seq + len(records)
        fresh = []
        for number, live in reversed(self._progress.get(request.session, {}).values()) if request.live else ():
            if number <= cursor.live:
                break
            if live.after <= seq:
                fresh.append((number, live))
        latest = fresh[0][0] if fresh else cursor.live
        return RawFeed(records, [live for _, live in reversed(fresh)], Cursor(seq, latest))

    async def _wait(self, session: str) -> bool:
        """Waits for the session to be woken. False if the poll timed out."""
        wakeup = self._wakeups.setdefault(session, asyncio.Event())
        self.followers += 1
        try:
            await wait_at_most(wakeup, POLL_SECONDS)
        finally:
            self.followers -= 1
        if wakeup.is_set():
            return True
        self.wake(session)  # or the event of a session that nobody follows any more would stay
        return False
