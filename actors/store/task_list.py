"""The task list: every frontend follows all tasks with one request, and gets only those that have changed."""

import asyncio
from itertools import takewhile

from inspan.actors.store.databases import Databases
from inspan.actors.store.long_poll import POLL_SECONDS, wait_at_most
from inspan.bus.messages.tasks import FollowTasks, PresenceChanged, ReadTask, Recovered, TaskFeed
from inspan.bus.model.state import SessionState
from inspan.bus.model.tasks import SessionPresence, Task
from inspan.bus.transport.sockets import Routes
from inspan.store.db import reads
from inspan.store.projections.tasks import NOT_OPEN, task_of

_RECOVERY_SECONDS = 2


class TaskList:
    """Answers the requests of `bus.messages.tasks`. A task is worked out when it is asked for, not on each append."""

    def __init__(self, databases: Databases, epoch: int) -> None:
        self._databases = databases
        self._first = epoch << 32  # above the cursors of any earlier store
        self._cursor = self._first
        self._changed_at: dict[str, int] = {}  # the cursor of each session's last change, oldest first
        self._presences: dict[str, SessionPresence] = {}
        self._changed = asyncio.Event()
        self._recovered = asyncio.Event()

    def listen(self, routes: Routes) -> None:
        routes.on(FollowTasks, lambda _, request: self._follow(request))
        routes.on(ReadTask, lambda _, request: self._task(self._databases.find(request.session)[1].state))
        routes.on(PresenceChanged, lambda _, changed: self.set_presence(changed.session, changed.presence))
        routes.on(Recovered, lambda *_: self._recovered.set())

    def changed(self, session: str) -> None:
        """Notes that a session was written to or deleted."""
        self._cursor += 1
        self._changed_at.pop(session, None)
        self._changed_at[session] = self._cursor
        self._changed.set()
        self._changed.clear()

    def set_presence(self, session: str, presence: SessionPresence) -> None:
        if presence != self._presences.pop(session, NOT_OPEN):
            self.changed(session)
        if presence != NOT_OPEN:
            self._presences[session] = presence

    def coordinator_connected(self) -> None:
        """Forgets what an earlier connection said. Followers wait until all of that has been said again."""
        self._recovered.clear()
        for session in list(self._presences):
            self.set_presence(session, NOT_OPEN)

    async def _follow(self, request: FollowTasks) -> TaskFeed:
        if request.cursor == self._cursor:
            await wait_at_most(self._changed, POLL_SECONDS)
        await wait_at_most(self._recovered, _RECOVERY_SECONDS)
        if request.cursor is not None and self._first <= request.cursor <= self._cursor:
            return self._changes_since(request.cursor)
        cursor = self._cursor  # from before the read, so that what changes meanwhile is sent next
        databases = self._databases
        states = await databases.read(databases.disk, lambda sql: reads.tasks(sql, everything=request.everything))
        return TaskFeed([self._task(state) for state in states], cursor, whole=True)

    def _changes_since(self, cursor: int) -> TaskFeed:
        changed = takewhile(lambda session: self._changed_at[session] > cursor, reversed(self._changed_at))
        heads = {session: self._databases.disk.head(session) for session in changed}
        used = [head.state for head in heads.values() if head and (head.state.busy or not head.state.blank)]
        deleted = tuple(heads.keys() - {state.id for state in used})  # or blank again, once a command has ended
        return TaskFeed([self._task(state) for state in used], self._cursor, deleted=deleted)

    def _task(self, state: SessionState) -> Task:
        return task_of(state, self._presences.get(state.id, NOT_OPEN))
