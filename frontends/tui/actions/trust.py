"""Asking whether a project may have its own settings, skills and extensions loaded."""

import asyncio
from dataclasses import dataclass

from inspan.frontends.client.extensions import decide_trust
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.shared.view.trust import trust_question
from inspan.frontends.tui.dialogs.questions import Questions
from inspan.frontends.tui.notices import Notices


@dataclass(kw_only=True)
class TrustActions:
    """`/trust`, and the same question when a session finds files that need it."""

    view: SessionView
    notices: Notices
    questions: Questions
    background: BackgroundWork

    def __post_init__(self) -> None:
        self._asked_in: set[str] = set()  # sessions
        self._asking: asyncio.Future[object] | None = None

    def ask_if_undecided(self) -> None:
        """Asks once in each session whose project has files that are not yet trusted."""
        session = self.view.session
        if session.catalog.undecided and session.id not in self._asked_in:
            self._asked_in.add(session.id)
            self._asking = self.background.spawn(self.ask())

    async def decided(self) -> None:
        """Waits until the question of `ask_if_undecided`, if there was one, has ended."""
        if self._asking:
            await asyncio.wait([self._asking])

    async def ask(self) -> None:
        session = self.view.session
        guarded = session.catalog.undecided
        question, decisions = trust_question(session)
        answer = await self.questions.ask(question)
        if decision := decisions.get(str(answer)):
            await decide_trust(session, *decision)
            self.notices.flash("The project is trusted" if decision[0] else "The project is not trusted")
        elif guarded and session is self.view.session:
            self.notices.say("The project's own files are not loaded; /trust asks again.")
