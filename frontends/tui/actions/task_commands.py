"""What the user does to a task without attaching to it: from starting it to applying it."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from inspan.bus.model.changes import Applied, MergeConflict
from inspan.bus.model.conversation import Image
from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.common.text import one_line, pluralise
from inspan.frontends.client import changes
from inspan.frontends.client.session import user_message
from inspan.frontends.client.tasks import best_of, control
from inspan.frontends.shared.board.monitor import TaskMonitor
from inspan.frontends.shared.board.new_task import OPTIONS_HINT, parse_new_task, start_new_task
from inspan.frontends.shared.formatting import short_path
from inspan.frontends.shared.question_message import choice_labels
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.base import CONFIRM, Dialog, Option, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.dialogs.preview_picker import PreviewPicker
from inspan.frontends.tui.dialogs.question_text import draw_message
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings

_TITLE_WIDTH = 50


@dataclass(kw_only=True)
class TaskCommands:
    """The actions on a task. Each says how it went, and returns whether the user is done with the task for now."""

    view: SessionView
    settings: UiSettings
    notices: Notices
    dialogs: DialogManager
    editor: Editor
    monitor: TaskMonitor

    def __post_init__(self) -> None:
        self.pending: dict[str, str] = {}  # what is being done to a task, by id
        self._checkout = asyncio.Lock()  # keys come faster than the checkout can take their changes
        self._drafts: dict[str, str] = {}  # what was typed but not sent, by what it was for

    def alternatives(self, task: Task) -> list[Task]:
        """The other open tasks of its best-of."""
        group = best_of.candidates(self.monitor.tasks.values(), task.group) if task.group and task.is_open else []
        return [each for each in group if each.id != task.id]

    async def start_from_editor(self, text: str) -> None:
        """`/task`. If it is refused, the draft comes back."""
        typed = self.editor.last_taken
        try:
            await self._start(text, self.editor.attachments.opened(typed)[1])
        except InspanError:
            self.editor.give_back(typed)
            raise

    async def ask_and_start(self) -> list[str]:
        """Asks for a prompt, and returns the ids of the tasks that it started."""
        started: list[str] = []

        async def start(text: str, images: tuple[Image, ...]) -> None:
            started.extend(await self._start(text, images))

        title = f"New task in {short_path(self.view.session.state.config.cwd)}"
        await self.write(
            "new", Dialog(title, about=f"Options go first: {OPTIONS_HINT}", keys={CONFIRM: "start"}), start
        )
        return started

    async def write(
        self, purpose: str, dialog: Dialog, send: Callable[[str, tuple[Image, ...]], Awaitable[object]]
    ) -> bool:
        """Asks for a text of any length, and has it sent. One that is cancelled or refused is there the next time."""
        dialog.attachments = self.editor.attachments
        dialog.text = self._drafts.pop(purpose, dialog.text)
        action = await self.dialogs.ask(dialog)
        if not action:
            self._drafts[purpose] = dialog.text
            return False
        try:
            await send(*self.editor.attachments.opened(dialog.text))
        except InspanError:
            self._drafts[purpose] = dialog.text
            raise
        return True

    async def answer(self, task: Task) -> bool:
        question = task.question
        assert question

        async def send(value: str, _: object = None) -> None:
            await control.answer(self.view.connection, task.id, question, value)

        if question.method in ("input", "editor"):
            dialog = Dialog(question.title)
            if question.method == "editor":
                dialog.text = question.text
            else:
                dialog.placeholder = question.text
            return await self.write(question.id, dialog, send)
        options = [Option(label) for label in choice_labels(question)]
        picker = PreviewPicker(question.title, lambda width: draw_message(question, task.folder, width), options)
        if chosen := await self.dialogs.pick(picker):
            await send(chosen.label)
        return bool(chosen)

    async def message(self, task: Task) -> bool:
        async def send(text: str, images: tuple[Image, ...]) -> None:
            receipt = await control.send(self.view.connection, task.id, user_message(text, images))
            self.notices.flash("It goes in before the next turn" if receipt.disposition == "queued" else "Sent")

        title = f"{'Steer' if task.is_active else 'Message to'} {_quoted(task)}"
        return await self.write(task.id, Dialog(title, keys={CONFIRM: "send"}), send)

    async def stop(self, task: Task) -> bool:
        await control.stop(self.view.connection, task.id)
        return False

    async def resume(self, task: Task) -> bool:
        await control.resume(self.view.connection, task.id)
        return True

    async def apply(self, task: Task, *, commit: bool) -> bool:
        """Applies a task. Of a best-of, that also discards the others.

        It always asks, as its keys are letters, which someone may have meant as part of a comment or a prompt.
        """
        alternatives = self.alternatives(task)
        doubts = [f"{task.state.capitalize()}: {task.reason}"] if task.state in ("failed", "paused") else []
        doubts += (
            [f"That discards the {pluralise(len(alternatives), 'other task')} of its best-of."] if alternatives else []
        )
        verb = "Commit" if commit else "Apply"
        question = f"{verb} {_quoted(task)}?"
        if not await self.confirm(question, "\n".join(doubts), f"{verb} it", yes_first=not doubts):
            return False
        async with self._changing_files(task, "committing" if commit else "applying"):
            land = best_of.pick if alternatives else changes.apply
            outcome = await land(self.view.connection, task.id, commit=commit)
        if isinstance(outcome, MergeConflict):
            key = self.settings.keymap.name("app.task.resolve")
            problem = changes.describe_conflict(outcome)
            raise InspanError(f"Nothing was applied: {problem}. Press {key} to have the agent resolve it.")
        self.notices.say("\n".join((_describe_applied(task, outcome), *outcome.notes)), "success", "✓")
        return True

    async def resolve(self, task: Task) -> bool:
        async with self._changing_files(task, "updating its workspace"):
            conflicts = await changes.resolve(self.view.connection, task.id)
        if conflicts:
            self.notices.say(f"The agent is resolving {pluralise(len(conflicts), 'file')} in its own workspace.")
        else:
            self.notices.say(f"{_quoted(task)} has no conflict any more, and can be applied.")
        return bool(conflicts)

    async def discard(self, task: Task) -> bool:
        lost = "Its workspace and its changes are deleted." if task.own_workspace else "It leaves the board."
        if not await self.confirm(f"Discard {_quoted(task)}?", f"{lost} The conversation is kept.", "Discard it"):
            return False
        async with self._changing_files(task, "discarding"):
            notes = await changes.discard(self.view.connection, task.id)
        self.notices.say("\n".join((f"Discarded {_quoted(task)}.", *notes)))
        return True

    async def _start(self, text: str, images: tuple[Image, ...]) -> list[str]:
        wanted = parse_new_task(text)
        self.notices.flash("Starting…")
        try:
            started = await start_new_task(self.view.connection, self.view.session.state, wanted, images)
        finally:
            self.notices.flash("")
        if wanted.check:  # the next task most likely wants it too
            self._drafts.setdefault("new", f"--check {shlex.quote(wanted.check)} ")
        what = "a task" if len(started) == 1 else f"{len(started)} tasks"
        self.notices.say(f"Started {what}: {one_line(wanted.name or wanted.prompt, _TITLE_WIDTH)}")
        return started

    async def confirm(self, title: str, about: str, yes: str, *, yes_first: bool = False) -> bool:
        """Asks before what cannot be undone. The cursor starts on the first answer, which by default cancels."""
        options = [Option("Cancel"), Option(yes, value="yes")]
        # As a search, stray words match no answer, so the Enter after them confirms nothing.
        picker = option_picker(title, options[::-1] if yes_first else options, about=about, searchable=yes_first)
        chosen = await self.dialogs.pick(picker)
        return bool(chosen and chosen.value)

    @asynccontextmanager
    async def _changing_files(self, task: Task, what: str) -> AsyncIterator[None]:
        self.pending[task.id] = what
        self.notices.flash(f"{what.capitalize()}…")
        try:
            async with self._checkout:
                yield
        finally:
            self.pending.pop(task.id, None)
            self.notices.flash("")


def _quoted(task: Task) -> str:
    return f"“{one_line(task.title, _TITLE_WIDTH)}”"


def _describe_applied(task: Task, applied: Applied) -> str:
    if applied.commit:
        return changes.describe_commit(applied.commit)
    if not applied.files:
        return f"Your files already had all of {_quoted(task)}."
    return f"Applied {_quoted(task)} to {pluralise(len(applied.files), 'file')}, uncommitted."
