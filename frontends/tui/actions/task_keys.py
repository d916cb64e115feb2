"""The keys that act on a task, which are the same on the board, in a review and in a comparison."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import get_args

from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.frontends.shared.board.actions import TaskAction, allowed_actions, why_not
from inspan.frontends.tui.actions.task_commands import TaskCommands
from inspan.frontends.tui.dialogs.base import CONFIRM
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.screens.base import Commands, FullScreen, ScreenCommand
from inspan.frontends.tui.screens.review import ReviewScreen

_HINTS: dict[TaskAction, str] = {"resume": "go on", "attach": "open"}  # where that is not the action's name

_Handler = Callable[[Task], Awaitable[bool | None]]  # true once the user is done with the task


@dataclass(kw_only=True)
class TaskKeys:
    """Binds each action that a task allows to its key. The last three handlers change the screen."""

    settings: UiSettings
    notices: Notices
    commands: TaskCommands
    review: _Handler
    compare: _Handler
    attach: _Handler

    def of(
        self,
        task: Task,
        *,
        main: TaskAction | None = None,
        leaving: FullScreen | None = None,
        without: tuple[TaskAction, ...] = (),
    ) -> Commands:
        """Enter does `main`. The screen `leaving` is closed once the user is done with the task."""
        allowed = allowed_actions(task, has_alternatives=bool(self.commands.alternatives(task)))
        commands: Commands = {}
        if main:
            commands[CONFIRM] = ScreenCommand(partial(self._act, task, main, leaving), _HINTS.get(main, main))
        for action in get_args(TaskAction):
            if action in allowed and action not in without:
                hint = "steer" if action == "message" and task.is_active else _HINTS.get(action, action)
                run = partial(self._act, task, action, leaving)
                commands[f"app.task.{action}"] = ScreenCommand(run, "" if action == main else hint)
            elif action not in without:
                commands[f"app.task.{action}"] = ScreenCommand(partial(self.notices.warn, why_not(task, action)))
        return commands

    async def _act(self, task: Task, action: TaskAction, leaving: FullScreen | None) -> None:
        commands = self.commands
        handlers: dict[TaskAction, _Handler] = {
            "answer": commands.answer,
            "compare": self.compare,
            "review": self.review,
            "resolve": commands.resolve,
            "apply": partial(commands.apply, commit=False),
            "commit": partial(commands.apply, commit=True),
            "resume": commands.resume,
            "message": commands.message,
            "stop": commands.stop,
            "attach": self.attach,
            "discard": commands.discard,
        }
        if task.id in commands.pending:
            return
        if isinstance(leaving, ReviewScreen) and leaving.comments and action not in ("answer", "stop"):
            key = self.settings.keymap.name("app.review.send")
            raise InspanError(f"Your comments have not been sent. Press {key} to send them, or leave the review.")
        if await handlers[action](task) and leaving:
            leaving.close()
