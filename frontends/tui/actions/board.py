"""`/board` and `/diff`: opening the board, a review or a comparison, and what each key does there."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import get_args

from inspan.bus.messages.commands import Submit
from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.common.text import pluralise
from inspan.frontends.client.session import user_message
from inspan.frontends.client.tasks import best_of
from inspan.frontends.client.tasks.review import review_prompt, send_comments
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.board.actions import TaskAction, allowed_actions, main_action, why_not
from inspan.frontends.shared.board.monitor import TaskMonitor
from inspan.frontends.shared.board.preview import follow_preview
from inspan.frontends.shared.board.review import line_comments, read_review
from inspan.frontends.shared.transcript.timeline import Timeline
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.actions import ActionRunner
from inspan.frontends.tui.actions.sessions import SessionActions
from inspan.frontends.tui.actions.task_commands import TaskCommands
from inspan.frontends.tui.dialogs.base import CANCEL, CONFIRM, Dialog, Option, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.screens.base import Commands, FullScreen, ScreenCommand, ScreenStack
from inspan.frontends.tui.screens.board import BoardScreen
from inspan.frontends.tui.screens.compare import CompareScreen
from inspan.frontends.tui.screens.review import ReviewScreen
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler

_PREVIEW_AFTER_SECONDS = 0.04  # a cursor that only passes over a task reads nothing
_HINTS: dict[TaskAction, str] = {"resume": "go on", "attach": "open"}  # where that is not the action's name


@dataclass(kw_only=True)
class BoardActions:
    """Opens the full screens, and keeps each supplied while it is open."""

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

    # The board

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
        return [self._task_commands(task, main=main), general]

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

    # A task's keys, which are the same on every screen

    def _task_commands(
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
        handlers: dict[TaskAction, Callable[[Task], Awaitable[bool | None]]] = {
            "answer": commands.answer,
            "compare": self._compare,
            "review": lambda task: self._review(task.id, task.title),
            "resolve": commands.resolve,
            "apply": partial(commands.apply, commit=False),
            "commit": partial(commands.apply, commit=True),
            "resume": commands.resume,
            "message": commands.message,
            "stop": commands.stop,
            "attach": self._attach,
            "discard": commands.discard,
        }
        if task.id in commands.pending:
            return
        if isinstance(leaving, ReviewScreen) and leaving.comments and action not in ("answer", "stop"):
            key = self.settings.keymap.name("app.review.send")
            raise InspanError(f"Your comments have not been sent. Press {key} to send them, or leave the review.")
        if await handlers[action](task) and leaving:
            leaving.close()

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

    # Review

    async def show_diff(self) -> None:
        await self._review(self.view.session.id, self.view.session.state.title or "this session")

    async def _review(self, session_id: str, title: str) -> None:
        def task() -> Task | None:
            found = self.monitor.tasks.get(session_id)
            return found if found and found.own_workspace and found.is_open else None

        async def keep_current() -> None:
            """Reads the outcome, and again after each run, so that what is applied is what was shown."""
            try:
                while True:
                    version = _version(task())
                    review.load(await read_review(self.view.connection, session_id, unapplied=bool(task())))
                    self.frames.now()
                    while not task() or _version(task()) == version:
                        await self.monitor.changed()
                    self.notices.flash("The task has gone on; this is its new diff")
            except InspanError:
                review.close()
                raise

        review = ReviewScreen(title, task)
        review.commands = lambda: self._review_commands(review, session_id, task())
        await self._show_while(review, keep_current())

    def _review_commands(self, review: ReviewScreen, session_id: str, task: Task | None) -> list[Commands]:
        send = partial(self._send_comments, review, session_id)
        leave = partial(self._leave_review, review, session_id)
        general = {
            CONFIRM: ScreenCommand(partial(self._comment, review), "comment on a line"),
            **({"app.review.send": ScreenCommand(send, "send comments")} if review.comments else {}),
            "app.review.nextFile": ScreenCommand(partial(review.step_file, 1), "next file"),
            "app.review.previousFile": ScreenCommand(partial(review.step_file, -1)),
            CANCEL: ScreenCommand(leave, "back"),
        }
        if not task:
            return [general]
        return [self._task_commands(task, leaving=review, without=("review", "compare", "stop")), general]

    async def _comment(self, review: ReviewScreen) -> None:
        place = review.place
        if not place:
            self.notices.flash("Move to a line of code to comment on it")
            return
        old = review.comments.get(place, "")
        dialog = Dialog(f"Comment on {place.path}:{place.row.number}", text=old, keys={CONFIRM: "save"})
        dialog.placeholder = "An empty comment is removed" if old else "What should change here?"
        attachments = self.commands.editor.attachments
        dialog.attachments = attachments
        if await self.dialogs.ask(dialog):
            review.comments.pop(place, None)
            if text := attachments.with_pastes(dialog.text).strip():
                review.comments[place] = text

    async def _send_comments(self, review: ReviewScreen, session_id: str) -> None:
        comments = line_comments(review.comments)
        unsent = review.comments
        review.comments = {}  # so that a second press does not send them again
        try:
            if session_id == self.view.session.id:
                message = user_message(review_prompt(comments, ""))
                await self.view.session.send(Submit(message, "followUp", detach=self.view.detach))
            else:
                await send_comments(self.view.connection, session_id, comments)
        except InspanError:
            review.comments = unsent | review.comments
            raise
        review.close()
        self.notices.flash(f"Sent {pluralise(len(comments), 'comment')}")

    async def _leave_review(self, review: ReviewScreen, session_id: str) -> None:
        if not review.comments:
            review.close()
            return
        options = [Option("Send them", value="send"), Option("Drop them")]
        chosen = await self.dialogs.pick(option_picker(pluralise(len(review.comments), "unsent comment"), options))
        if chosen and chosen.value:
            await self._send_comments(review, session_id)
        elif chosen:
            review.close()

    # Best-of

    async def _compare(self, first: Task) -> None:
        def candidates() -> list[Task]:
            return best_of.candidates(self.monitor.tasks.values(), group)

        async def keep_current() -> None:
            versions: dict[str, object] = {}
            while tasks := candidates():
                stale = [task for task in tasks if not task.is_active and versions.get(task.id) != _version(task)]
                for task in stale:
                    versions[task.id] = _version(task)
                    with self.notices.reporting():
                        compare.outcomes[task.id] = await read_review(self.view.connection, task.id, unapplied=True)
                    self.frames.now()
                if not stale:
                    await self.monitor.changed()
            compare.close()

        def commands() -> list[Commands]:
            general = {
                "app.screen.left": ScreenCommand(partial(compare.step_column, -1), "previous"),
                "app.screen.right": ScreenCommand(partial(compare.step_column, 1), "next"),
                CANCEL: ScreenCommand(compare.close, "back"),
            }
            task = compare.selected
            return [self._task_commands(task, main=main_action(task), without=("compare",)) if task else {}, general]

        group = first.group or ""
        compare = CompareScreen(candidates)
        compare.commands = commands
        await self._show_while(compare, keep_current())

    async def _show_while(self, screen: FullScreen, work: Awaitable[None]) -> None:
        """Shows a screen, and does `work` for it until it is closed."""
        working = self.background.spawn(work)
        try:
            await self.screens.show(screen)
        finally:
            working.cancel()


def _version(task: Task | None) -> object:
    """A value that changes whenever a task's diff or answer may have."""
    return task and (task.alert, task.changes)
