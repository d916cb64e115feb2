"""Sending, steering and stopping. What could not be sent goes back to the editor."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from inspan.bus.messages import commands
from inspan.bus.model.conversation import UserMessage
from inspan.bus.model.inputs import Lane
from inspan.common.errors import InspanError
from inspan.frontends.client import actions, extensions
from inspan.frontends.client.session import prompt_action, user_message
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.slash_commands import init_prompt
from inspan.frontends.shared.view.draft_meaning import BuiltInCommand, read_draft
from inspan.frontends.shared.view.prompt_history import earlier_prompts
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.actions import ActionRunner
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.input.keymap import KeyHistory
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.terminal.control import Terminal
from inspan.frontends.tui.transcript.viewport import Viewport


@dataclass(kw_only=True)
class PromptActions:
    """What is done with the draft, and with the run that it starts."""

    view: SessionView
    settings: UiSettings
    terminal: Terminal
    key_history: KeyHistory
    notices: Notices
    editor: Editor
    viewport: Viewport
    background: BackgroundWork
    runner: ActionRunner

    def __post_init__(self) -> None:
        self._history = earlier_prompts(self.view.connection, self.view.session.state.config.cwd)
        self._reading_history = asyncio.Lock()

    async def recall_earlier(self) -> None:
        """Reads earlier sessions until one has a prompt that the editor's history lacks."""
        async with self._reading_history:
            async for prompts in self._history:
                if self.editor.extend_history(prompts):
                    return

    def write_instructions(self, instructions: str) -> None:
        """`/init`."""
        message = user_message(init_prompt(instructions))
        self.background.spawn(self.view.session.send(prompt_action(message, detach=self.view.detach)))

    def steer(self) -> None:
        if self.editor.continues:
            self.editor.put("\n", 1)
        else:
            self._submit("steer")

    def follow_up(self) -> None:
        self._submit("followUp")

    async def dequeue(self) -> None:
        """Empties the queue into the editor. It may look empty here while a message is still on its way to it."""
        taken = await actions.clear_queue(self.view.session)
        messages = (each.message for each in taken if isinstance(each.message, UserMessage))
        self.editor.give_back(*map(self.editor.attachments.of_message, messages))

    async def interrupt(self) -> None:
        """Stops a `!` command, or else the run. With nothing to stop, scrolls to the end or opens the tree."""
        session = self.view.session
        on_double_escape = self.settings.preferences.double_escape_action
        if session.state.busy:
            if await actions.interrupt(session):
                await self.dequeue()
        elif self.key_history.repeated and not self.editor.text and on_double_escape != "none":
            self.runner.run_command(on_double_escape)
        else:
            self.viewport.top = None

    def clear(self) -> None:
        """Clears the editor, or quits if the key was pressed twice."""
        if self.key_history.repeated:
            self.runner.run_command("quit")
        elif not self.editor.take():
            self.notices.flash(f"{self.settings.keymap.name('app.clear')} again quits")

    async def edit_externally(self) -> None:
        import tempfile

        preferred = self.settings.preferences.external_editor
        program = preferred or os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        with tempfile.TemporaryDirectory(prefix="inspan-") as folder:
            path = Path(folder, "prompt.md")
            path.write_text(self.editor.attachments.with_pastes(self.editor.text), "utf-8")
            if status := await self.terminal.run_program("/bin/sh", "-c", f'{program} "$1"', "sh", str(path)):
                raise InspanError(f"`{program}` ended with status {status}, so the draft is as it was; see $EDITOR.")
            with suppress(FileNotFoundError):
                edited = path.read_text("utf-8-sig", "replace").removesuffix("\n")
                self.editor.set(self.editor.attachments.held(edited))

    async def compact(self, instructions: str) -> None:
        outcome = await actions.compact(self.view.session, instructions or None)
        with suppress(InspanError):  # the transcript shows it, as it does to every frontend
            await outcome

    async def continue_run(self) -> None:
        receipt = await self.view.session.send(commands.Resume(self.view.detach))
        if receipt.disposition == "handled":
            self.notices.flash("There is nothing to go on with")

    async def invoke_shortcut(self, key: str) -> None:
        await extensions.invoke(self.view.session, key, detach=self.view.detach)

    def _submit(self, lane: Lane) -> None:
        """Runs the draft as a slash command or a `!` command, or sends it as a message."""
        typed = self.editor.text
        text, images = self.editor.attachments.opened(typed)
        catalog = self.view.session.catalog
        meaning = read_draft(text, images, catalog, lane, first_typed=typed[:1], detach=self.view.detach)
        if isinstance(meaning, BuiltInCommand):
            self.editor.take()
            self.runner.run_command(*meaning)
        elif meaning:
            self._send(meaning)

    def _send(self, action: commands.Action) -> None:
        """Empties the editor and sends what was made of the draft. If that is refused, the draft comes back."""
        session = self.view.session
        typed = self.editor.take()

        async def send() -> None:
            try:
                await session.send(action)
            except InspanError:
                self.editor.give_back(typed)
                raise

        self.background.spawn(send())
        self.viewport.top = None
