"""Every session of the fleet as a task, kept up to date once for all tabs."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from inspan.bus.model.tasks import Task
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.tasks.listing import TaskFollower
from inspan.frontends.shared.board.sections import Section, sections_of
from inspan.frontends.web.frames import Part

_REFRESH_SECONDS = 15
_RECENT = 12


class TaskWatcher(Protocol):
    """A tab."""

    def tasks_changed(self) -> None: ...
    def alert(self, task: Task) -> None: ...


class TaskFeed:
    """The list of tasks, and what is rendered of it."""

    def __init__(self, connection: Connection) -> None:
        self.watchers: set[TaskWatcher] = set()
        self.latest: list[Task] = []  # every session but the subagents, the latest first
        self.sections: list[Section] = []  # the open ones, and then a few others
        self.needing_user = 0
        self.loaded = asyncio.Event()
        self._follower = TaskFollower(connection, everything=True)
        self._rendered: dict[tuple[object, ...], list[Part]] = {}

    async def follow(self) -> None:
        """Runs until the fleet is stopped or refuses this server, and then raises InspanError."""
        await self._follower.load()
        self._update()
        self.loaded.set()
        while True:
            changes = await self._follower.next()
            self._update()
            for change in changes:
                if change.after and change.alerts:
                    for watcher in self.watchers:
                        watcher.alert(change.after)

    async def keep_times_current(self) -> None:
        """Has the list rendered again now and then, as it says how long ago each task changed."""
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            self._update()

    def rendered(self, name: tuple[object, ...], render: Callable[[], list[Part]]) -> list[Part]:
        """Parts that are the same in every tab. They are kept until the list changes."""
        if name not in self._rendered:
            self._rendered[name] = render()
        return self._rendered[name]

    def _update(self) -> None:
        own = (task for task in self._follower.tasks.values() if not task.parent)
        self.latest = sorted(own, key=lambda task: -task.updated)
        self.sections = sections_of((task for task in self.latest if task.is_open), here="")
        if recent := [task for task in self.latest if not task.is_open][:_RECENT]:
            self.sections.append(Section("Recent", recent))
        self.needing_user = sum(task.is_open and task.alert is not None for task in self.latest)
        self._rendered.clear()
        for watcher in self.watchers:
            watcher.tasks_changed()
