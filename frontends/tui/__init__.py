"""The terminal UI: a projection of a session's log, and a sender of commands.

Nothing here imports Textual, so that the first prompt is on its way while that loads.

app          connects the parts below, and draws each frame from `shared.view.session_view`
key_router   where a key goes
actions      what each slash command and key does
input        the editor, completion and the keymap
dialogs      lists and questions
screens      the board, a review and a comparison
transcript   the conversation on the screen
layout       the status line, the footer and the rest around the editor
render       lines of text, and themes
terminal     the driver, the bell, the clipboard and other programs
"""

import gc
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Protocol

from inspan.bus.model.conversation import UserMessage
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.gc_tuning import collect_seldom
from inspan.common.ids import short_id
from inspan.frontends.client.connect import open_connection
from inspan.frontends.client.connection import Connection, own_caller
from inspan.frontends.client.session import Session, prompt_action
from inspan.frontends.shared.blocking import show, write
from inspan.frontends.shared.prompt_input import save_unsent_on_error
from inspan.frontends.tui.input.keymap import Keymap
from inspan.frontends.tui.preferences import read_preferences
from inspan.runtime import fleet_control


class StartupUi(Protocol):
    """What the command that launches the app can do in it, before the first message is sent."""

    @property
    def session(self) -> Session: ...
    def say(self, text: str, role: str = "muted", mark: str = "·") -> None: ...
    def spawn(self, work: Awaitable[object]) -> object: ...
    def show_board(self) -> None: ...
    async def choose_session(self) -> str | None: ...
    async def show_session(self, session: Session) -> None: ...
    def exit(self) -> None: ...


Opener = Callable[[Connection], Awaitable[Session]]
StartupStep = Callable[[StartupUi], Awaitable[object]]
_KEPT = "Your draft is kept, and will be in the editor next time."


def run(
    agent_dir: AgentDir,
    opener: Opener,
    messages: Sequence[UserMessage] = (),
    *,
    first: StartupStep | None = None,
    last: Callable[[Session], Awaitable[None]] | None = None,
    api_key: str | None = None,
    theme: str | None = None,
    scratch: bool = False,
) -> int:
    """Runs the app on the session that `opener` opens, and returns the exit status.

    `first` runs in the app before any message is sent, and `last` after it has ended. A `scratch` fleet will be
    gone afterwards, so the user is not told how to come back.
    """

    async def main() -> int:
        if cold:
            import inspan.frontends.tui.app  # noqa: F401  (while the fleet starts)
        connection = await open_connection(loop, agent_dir, own_caller(api_key))
        try:
            session = await opener(connection)
            while unsent and not (first or session.opened.problem or session.catalog.undecided):
                await session.send(prompt_action(unsent[0], detach=not session.state.header.ephemeral))
                del unsent[0]
            from inspan.frontends.tui.app import Inspan

            app = Inspan(session, keymap, preferences, unsent, first, theme)
            collect_seldom()
            try:
                await app.run_async()
            finally:
                kept = app.actions.lifecycle.save_draft()
            if last:
                await last(app.session_view.session)
        finally:
            await connection.leave()
        if isinstance(app.return_value, InspanError):
            raise InspanError(f"{app.return_value} {_KEPT}" if kept else str(app.return_value), app.return_value.code)
        if not app.return_code and app.session_view.session.state.totals.messages:
            with suppress(OSError):  # the window may be gone
                write(f"{app.scrollback()}\n".encode(errors="replace"))
        if not scratch:
            _say_goodbye(app.session_view.session, "".join(text for text, _ in app.notices.task_counts))
        return app.return_code or 0

    unsent = list(messages)
    keymap = Keymap.read(agent_dir)
    preferences = read_preferences(agent_dir)
    cold = not fleet_control.is_running(agent_dir)
    fleet_control.start_if_absent(agent_dir, by_fork=not scratch)
    gc.disable()  # imports make no garbage
    import asyncio

    loop = asyncio.new_event_loop()
    with save_unsent_on_error(agent_dir, unsent):
        return loop.run_until_complete(main())


def _say_goodbye(session: Session, task_counts: str) -> None:
    state = session.state
    with suppress(OSError):  # the window may be gone
        if not (state.blank or state.header.ephemeral):
            opening = "The session is still at work" if state.has_work else "The session is saved"
            show(f"{opening}; `inspan attach {short_id(state.id)}` returns to it.")
        if task_counts:
            show(f"Tasks: {task_counts}; `inspan board` shows them.")
