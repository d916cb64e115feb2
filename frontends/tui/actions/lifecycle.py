"""The app's first and last steps: the prompts of the command line, quitting, and the draft that is left."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from inspan.bus.messages.commands import Abort
from inspan.bus.model.conversation import UserMessage
from inspan.common.errors import InspanError
from inspan.frontends.client.session import Session, prompt_action, user_message
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.view import saved_drafts
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui import StartupStep
from inspan.frontends.tui.actions import ActionRunner
from inspan.frontends.tui.actions.trust import TrustActions
from inspan.frontends.tui.dialogs.base import Option, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.terminal.control import Terminal

if TYPE_CHECKING:
    from inspan.frontends.tui.actions.login import LoginActions
    from inspan.frontends.tui.actions.sessions import SessionActions


@dataclass(kw_only=True)
class LifecycleActions:
    """Starts and ends the app's work. It is also the `StartupUi` that the launching command is given."""

    view: SessionView
    terminal: Terminal
    notices: Notices
    dialogs: DialogManager
    editor: Editor
    background: BackgroundWork
    runner: ActionRunner
    trust: TrustActions
    load_login: Callable[[], "LoginActions"]  # few launches need these two
    load_sessions: Callable[[], "SessionActions"]

    async def start(self, first: StartupStep | None, unsent: list[UserMessage]) -> None:
        """Runs `first`, then sends the messages. Those that cannot be sent go to the editor."""
        try:
            if first:
                await first(self)
            await self._send_first_messages(unsent)
        finally:
            self.editor.give_back(*map(self.editor.attachments.of_message, unsent))
            unsent.clear()
        self._restore_draft()

    async def quit(self) -> None:
        """Exits. During a run, first asks whether to detach or stop."""
        session = self.view.session
        if session.state.busy and session.connection.is_up:
            detach = Option("Detach", "It goes on without this window")
            stop = Option("Stop", "Abort the run, then quit")
            options = [detach, stop] if self.view.detach else [stop]
            chosen = await self.dialogs.pick(option_picker("The agent is still working", options))
            if not chosen:
                return
            if chosen == stop:
                await session.send(Abort("shell"))
                settled = await session.abort()
                await settled
        self.terminal.exit()

    def save_draft(self) -> bool:
        """Saves the draft for the next app, and says whether it did. A session that is only in memory saves none."""
        if self.view.detach:
            with suppress(InspanError, OSError):  # there is none, or no room for it
                draft = user_message(*self.editor.attachments.opened(self.editor.draft))
                saved_drafts.save(self.view.connection.agent_dir, self.session.state, draft)
                return True
        return False

    async def _send_first_messages(self, unsent: list[UserMessage]) -> None:
        if unsent:
            await self.trust.decided()
        if problem := self.session.opened.problem:
            if problem.code != "no_model":
                raise InspanError(problem.message)
            self.background.spawn(self.load_login().welcome())
            return
        while unsent and not self.terminal.is_exiting:
            await self.session.send(prompt_action(unsent[0], detach=self.view.detach))
            del unsent[0]

    def _restore_draft(self) -> None:
        if not self.view.detach:
            return
        if draft := saved_drafts.claim(self.view.connection.agent_dir, self.session.state):
            self.editor.give_back(self.editor.attachments.of_message(draft))
            self.notices.flash("This draft was left unsent")

    # `StartupUi`

    @property
    def session(self) -> Session:
        return self.view.session

    def say(self, text: str, role: str = "muted", mark: str = "·") -> None:
        self.notices.say(text, role, mark)

    def spawn(self, work: Awaitable[object]) -> object:
        return self.background.spawn(work)

    def show_board(self) -> None:
        async def show() -> None:
            await self.trust.decided()  # the board would hide the question, whose answer its tasks go by
            self.runner.run_command("board")

        self.background.spawn(show())

    async def choose_session(self) -> str | None:
        return await self.load_sessions().choose_session()

    async def show_session(self, session: Session) -> None:
        await self.view.show(session)

    def exit(self) -> None:
        self.terminal.exit()
