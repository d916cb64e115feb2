"""`/diff`, and reviews from the board: one session's changes with comments, or best-of outcomes side by side."""

from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial

from inspan.bus.messages.commands import Submit
from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.common.text import pluralise
from inspan.frontends.client.session import user_message
from inspan.frontends.client.tasks import best_of
from inspan.frontends.client.tasks.review import review_prompt, send_comments
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.board.actions import main_action
from inspan.frontends.shared.board.monitor import TaskMonitor
from inspan.frontends.shared.board.review import line_comments, read_review
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.actions.task_commands import TaskCommands
from inspan.frontends.tui.actions.task_keys import TaskKeys
from inspan.frontends.tui.dialogs.base import CANCEL, CONFIRM, Dialog, Option, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.screens.base import Commands, FullScreen, ScreenCommand, ScreenStack
from inspan.frontends.tui.screens.compare import CompareScreen
from inspan.frontends.tui.screens.review import ReviewScreen
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler


@dataclass(kw_only=True)
class ReviewActions:
    """Opens a review or a comparison, and keeps it current while it is open."""

    view: SessionView
    settings: UiSettings
    notices: Notices
    dialogs: DialogManager
    screens: ScreenStack
    frames: FrameScheduler
    background: BackgroundWork
    monitor: TaskMonitor
    commands: TaskCommands
    task_keys: TaskKeys

    # Review

    async def show_diff(self) -> None:
        await self.show_review(self.view.session.id, self.view.session.state.title or "this session")

    async def show_review(self, session_id: str, title: str) -> None:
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
        return [self.task_keys.of(task, leaving=review, without=("review", "compare", "stop")), general]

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

    async def show_comparison(self, first: Task) -> None:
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
            return [self.task_keys.of(task, main=main_action(task), without=("compare",)) if task else {}, general]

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
