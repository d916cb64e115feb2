"""Following the tasks in the background: the bell, and their count in the footer."""

import asyncio
from dataclasses import dataclass

from inspan.bus.model.tasks import Task
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.board.labels import announcement, count_label
from inspan.frontends.shared.board.monitor import TaskMonitor
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.screens.base import ScreenStack
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler
from inspan.frontends.tui.terminal.notifier import Notifier


@dataclass(kw_only=True)
class TaskAlerts:
    """Rings for this folder's tasks, and while a full screen is open, for those of every folder."""

    view: SessionView
    notifier: Notifier
    notices: Notices
    screens: ScreenStack
    frames: FrameScheduler
    background: BackgroundWork

    def __post_init__(self) -> None:
        self._monitor = TaskMonitor(self.view.connection)
        self._following: asyncio.Future[object] | None = None

    def follow(self) -> TaskMonitor:
        """Starts to follow the list, unless that is under way."""
        if not self._following or self._following.done():
            self._following = self.background.spawn(self._monitor.follow(self._on_change))
        return self._monitor

    def _on_change(self, alerting: list[Task]) -> None:
        counts = count_label(filter(self._is_nearby, self._monitor.tasks.values()))
        if counts != self.notices.task_counts or self.screens.current:
            self.notices.task_counts = counts
            self.frames.soon()
        others = (task for task in alerting if task.id != self.view.session.id)  # the attached one rings by itself
        if news := [task for task in others if self.screens.current or self._is_nearby(task)]:
            text = "; ".join(map(announcement, news))
            self.notifier.ring(text)
            self.notices.flash(text)

    def _is_nearby(self, task: Task) -> bool:
        session = self.view.session
        is_unattended = task.own_workspace or not task.frontends
        return is_unattended and task.cwd == session.state.config.cwd and task.id != session.id
