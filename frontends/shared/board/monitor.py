"""The live list of tasks for an interactive frontend."""

import asyncio
from collections.abc import Callable

from inspan.bus.model.tasks import Task
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.tasks.listing import TaskChange, TaskFollower

_DONE_KEPT = 20


class TaskMonitor:
    """Has the open tasks, without subagents, and the last few that were finished while it ran."""

    def __init__(self, connection: Connection) -> None:
        self.tasks: dict[str, Task] = {}
        self.is_loaded = False
        self.revision = 0  # counts the changes
        self._follower = TaskFollower(connection)
        self._done: dict[str, Task] = {}
        self._changed = asyncio.Event()

    async def follow(self, on_change: Callable[[list[Task]], object]) -> None:
        """Keeps the list current. `on_change` is given the tasks that have just come to want the user's attention."""
        await self._follower.load()
        self.is_loaded = True
        changes: list[TaskChange] = []
        while True:
            self._update(changes)
            on_change([change.after for change in changes if change.after and _is_news(change)])
            changes = await self._follower.next()

    async def changed(self) -> None:
        """Waits for the next change."""
        await self._changed.wait()

    def _update(self, changes: list[TaskChange]) -> None:
        for _, task in changes:
            if task:
                self._done.pop(task.id, None)
                if task.own_workspace and not task.is_open:
                    self._done[task.id] = task
        self._done = dict(list(self._done.items())[-_DONE_KEPT:])
        self.tasks = {task.id: task for task in self._follower.tasks.values() if not task.parent} | self._done
        self.revision += 1
        self._changed.set()
        self._changed.clear()


def _is_news(change: TaskChange) -> bool:
    """Whether to ring. An ordinary session that is open in some frontend is left to that one."""
    return change.alerts and change.after is not None and (change.after.own_workspace or not change.after.frontends)
