"""Reads the list of tasks, and follows it."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, get_args

from inspan.bus.messages.commands import DescribeFleet
from inspan.bus.messages.store import FindSession, ListSessions
from inspan.bus.messages.tasks import FollowTasks, ReadTask
from inspan.bus.model.tasks import Task, TaskState
from inspan.bus.transport.loop import sleep
from inspan.bus.transport.wire import PROTOCOL
from inspan.common.callbacks import do_nothing
from inspan.frontends.client.connection import Connection
from inspan.store.projections.tasks import NOT_OPEN, is_new_alert, task_of

_GATHER_SECONDS = 0.05  # so that a busy fleet costs a follower twenty updates a second at most
_URGENCY = {state: rank for rank, state in enumerate(get_args(TaskState))}


class TaskChange(NamedTuple):
    """One change to the list. `before` is None for a task that was not in it, and `after` for a deleted one."""

    before: Task | None
    after: Task | None

    @property
    def id(self) -> str:
        return next(task.id for task in self if task)

    @property
    def alerts(self) -> bool:
        """Whether this is the moment to tell the user: it has a new question, or has finished, failed or paused."""
        return self.after is not None and is_new_alert(self.before, self.after)


class TaskFollower:
    """Keeps `tasks` up to date, for all projects: the open ones, or with `everything`, all sessions.

    Call `load` once, and then `next` again and again. It outlives a restart of the fleet.
    """

    def __init__(self, connection: Connection, *, everything: bool = False) -> None:
        self.tasks: dict[str, Task] = {}
        self._connection = connection
        self._everything = everything
        self._cursor: int | None = None

    async def load(self) -> None:
        await self._fetch()

    async def next(self) -> list[TaskChange]:
        """Waits until the list changes. A task that leaves it by being applied or discarded says so in `after`."""
        changes: list[TaskChange] = []
        while not changes:
            await sleep(self._connection.loop, _GATHER_SECONDS)
            changes = await self._fetch()
        return changes

    async def until_done(
        self, sessions: Collection[str], on_change: Callable[[TaskChange], object] = do_nothing
    ) -> None:
        """Follows the list until none of these tasks is queued, working or waiting for the user."""
        while any(self.tasks[session].is_active for session in sessions if session in self.tasks):
            for change in await self.next():
                if change.id in sessions:
                    on_change(change)

    async def _fetch(self) -> list[TaskChange]:
        feed = await self._connection.store.ask(FollowTasks(self._cursor, self._everything))
        self._cursor = feed.cursor
        gone = self.tasks.keys() - {task.id for task in feed.tasks} if feed.whole else feed.deleted
        changes = [TaskChange(self.tasks.pop(session), None) for session in gone if session in self.tasks]
        for task in feed.tasks:
            before = self.tasks.pop(task.id, None)
            is_listed = task.is_open or self._everything
            if is_listed:
                self.tasks[task.id] = task
            if task != before and (before or is_listed):
                changes.append(TaskChange(before, task))
        return changes


def by_urgency(tasks: Iterable[Task]) -> list[Task]:
    """The tasks with what needs the user first, and the latest first within each state."""
    return sorted(tasks, key=lambda task: (_URGENCY[task.state], -task.updated))


async def list_tasks(connection: Connection, *, everything: bool = False) -> list[Task]:
    """The open tasks of all projects, or with `everything`, all sessions. The most urgent come first."""
    if connection.first_greeting.result().protocol < PROTOCOL:
        return by_urgency(await _list_on_older_fleet(connection, everything))
    return by_urgency((await connection.store.ask(FollowTasks(everything=everything))).tasks)


async def read_task(connection: Connection, handle: str) -> Task:
    """The task with this id or name, or whose id starts or ends with it."""
    return await connection.store.ask(ReadTask(await connection.store.ask(FindSession(handle))))


async def _list_on_older_fleet(connection: Connection, everything: bool) -> list[Task]:
    """A fleet that an upgrade has left at work keeps no list, but it answers these two requests."""
    presences = (await connection.coordinator.ask(DescribeFleet())).sessions
    states = await connection.store.ask(ListSessions(active=not everything))
    return [task_of(state, presences.get(state.id, NOT_OPEN)) for state in states]
