"""`/board`: opening the board of tasks, and going from it to a task and back."""

import asyncio
from dataclasses import dataclass
from functools import partial

from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.board.actions import main_action
from inspan.frontends.shared.board.monitor import TaskMonitor
from inspan.frontends.shared.board.preview import follow_preview
from inspan.frontends.shared.transcript.timeline import Timeline
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.actions import ActionRunner
from inspan.frontends.tui.actions.review import ReviewActions
from inspan.frontends.tui.actions.sessions import SessionActions
from inspan.frontends.tui.actions.task_commands import TaskCommands
from inspan.frontends.tui.actions.task_keys import TaskKeys
from inspan.frontends.tui.dialogs.base import CANCEL, Dialog
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.screens.base import Commands, ScreenCommand, ScreenStack
from inspan.frontends.tui.screens.board import BoardScreen
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler

_PREVIEW_AFTER_SECONDS = 0.04  # a cursor that only passes over a task reads nothing


@dataclass(kw_only=True)
class BoardActions:
    """Opens the board, and keeps its preview current while it is open."""

    view: SessionView
    settings: UiSettings
    notices: Notices
    dialogs: DialogManager
    screens: ScreenStack
    frames: FrameScheduler
    background: BackgroundWork
    runner: ActionRunner
    monitor: TaskMonitor
    commands: TaskCommands
    session_actions: SessionActions

    def __post_init__(self) -> None:
        self._home = ""  # the session that the user left for a task's
        self._task_keys = TaskKeys(
            settings=self.settings,
            notices=self.notices,
            commands=self.commands,
            review=self._review,
            compare=self._compare,
            attach=self._attach,
        )
        self.reviews = ReviewActions(
            view=self.view,
            settings=self.settings,
            notices=self.notices,
            dialogs=self.dialogs,
            screens=self.screens,
            frames=self.frames,
            background=self.background,
            monitor=self.monitor,
            commands=self.commands,
            task_keys=self._task_keys,
        )

    async def show_board(self) -> None:
        if self.screens.current:
            return
        previewing: asyncio.Future[object] = asyncio.Future()

        def preview(task_id: str) -> None:
            nonlocal previewing
            previewing.cancel()
            if task_id:
                previewing = self.background.spawn(self._preview(board, task_id))

        board = BoardScreen(self.monitor, self.view, self.commands.pending, preview)
        board.empty_hint = f"Press {self.settings.keymap.name('app.board.new')} to start one."
        board.commands = lambda: self._board_commands(board)
        try:
            await self.screens.show(board)
        finally:
            previewing.cancel()

    def _board_commands(self, board: BoardScreen) -> list[Commands]:
        def clear_filter() -> None:
            board.filter = ""

        async def start() -> None:
            board.wanted = next(iter(await self.commands.ask_and_start()), None)

        general = {
            "app.board.new": ScreenCommand(start, "new task"),
            "app.board.filter": ScreenCommand(partial(self._filter, board), "filter"),
            CANCEL: ScreenCommand(clear_filter, "show all") if board.filter else ScreenCommand(board.close, "back"),
            "app.exit": ScreenCommand(partial(self.runner.run_command, "quit")),
        }
        if self._home == self.view.session.id:
            self._home = ""
        if self._home:
            general["app.board.home"] = ScreenCommand(self._go_home, "your own session")
        task = board.selected
        if not task:
            return [{}, general]
        main = main_action(task, has_alternatives=bool(self.commands.alternatives(task)))
        return [self._task_keys.of(task, main=main), general]

    async def _filter(self, board: BoardScreen) -> None:
        def narrow(text: str) -> None:
            board.filter = text

        dialog = Dialog("Filter", text=board.filter, placeholder="Title, state, folder or model")
        dialog.on_typed = narrow
        if not await self.dialogs.ask(dialog):
            board.filter = ""

    async def _preview(self, board: BoardScreen, task_id: str) -> None:
        def show(timeline: Timeline) -> None:
            board.show_preview(timeline)
            self.frames.paced()

        await asyncio.sleep(_PREVIEW_AFTER_SECONDS)
        try:
            await follow_preview(self.view.connection, task_id, show)
        except InspanError as error:
            if error.code != "missing":  # a deleted session leaves the board in a moment
                raise

    async def _review(self, task: Task) -> None:
        await self.reviews.show_review(task.id, task.title)

    async def _compare(self, task: Task) -> None:
        await self.reviews.show_comparison(task)

    async def _attach(self, task: Task) -> None:
        state = self.view.session.state
        if state.header.ephemeral and not state.blank and task.id != state.id:
            about = "This session is not saved, so it ends when you leave it."
            if not await self.commands.confirm("Leave this session?", about, "Leave it"):
                return
        self.screens.close_all()
        await self.session_actions.switch(task.id)
        if not (self._home or state.header.ephemeral or task.id == state.id):
            self._home = state.id
            keys = map(self.settings.keymap.name, ("app.board", "app.board.home"))
            self.notices.say(f"{' and then '.join(keys)} returns to your own session.")

    async def _go_home(self) -> None:
        home = self._home
        self._home = ""
        self.screens.close_all()
        await self.session_actions.switch(home)
