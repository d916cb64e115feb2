"""The open questions: the session's, which every frontend shows, and the app's own. One stands above the editor.

A question can come at any time, so no key that was meant for something else may answer it. It has the keys only while
the editor is empty and the user has paused since it appeared, or once they turn to it on purpose. No letter
answers a choice: typing goes on in the editor.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from inspan.bus.model.questions import Question
from inspan.bus.model.records import Answered
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms
from inspan.frontends.client import extensions
from inspan.frontends.client.session import Session
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.formatting import time_left
from inspan.frontends.shared.question_message import NO, YES, choice_labels, chosen_value
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.base import CANCEL, CONFIRM, Option
from inspan.frontends.tui.dialogs.preview_picker import PreviewPicker
from inspan.frontends.tui.dialogs.question_text import draw_message
from inspan.frontends.tui.input.completion import Completion
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.layout import status
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.render.lines import MARGIN, Line, Span, indent, joined, wrap
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler
from inspan.frontends.tui.terminal.notifier import Notifier

PAUSE_SECONDS = 0.5
_FOCUS = "app.question.focus"


@dataclass(kw_only=True)
class Questions:
    """Shows the first open question, decides when it has the keys, and sends its answer."""

    view: SessionView
    settings: UiSettings
    editor: Editor
    completion: Completion
    frames: FrameScheduler
    notices: Notices
    notifier: Notifier
    background: BackgroundWork
    is_covered: Callable[[], bool]  # by a dialog or another program

    def __post_init__(self) -> None:
        self.current: Question | None = None
        self.picker: PreviewPicker | None = None
        self.has_keys = False
        self._session = self.view.session
        self._own: dict[Question, asyncio.Future[str | bool | None]] = {}
        self._answered: set[str] = set()  # here, though the log may not say so yet
        self._takes_keys_at = 0.0  # 0 while no pause is being timed
        self._draft = ""  # when it took the keys

    async def ask(self, question: Question) -> str | bool | None:
        """Asks a question that only this app shows. It ends unanswered if the app goes to another session."""
        self.follow()
        answer = asyncio.Future[str | bool | None]()
        self._own[question] = answer
        self.frames.now()
        return await answer

    def follow(self) -> None:
        """Catches up with the session's questions and the editor, before each frame."""
        session = self.view.session
        if session is not self._session:
            self._session = session
            for question in list(self._own):
                self._own.pop(question).set_result(None)
        first = next(iter(self._open()), None)
        if first != self.current:
            self._show(first)
        self._release_keys()
        if not first or self.has_keys:
            return
        if self.is_covered() or self.editor.text:
            self._takes_keys_at = 0
        elif not self._takes_keys_at:
            self._start_pause()
        elif time.monotonic() >= self._takes_keys_at:
            self._take_keys()
        else:
            self.frames.at(self._takes_keys_at)

    def press(self, actions: list[str]) -> bool:
        """Handles a key, given as its actions, and says whether it is used up."""
        question = self.current
        if not question or not self.picker:
            return False
        self._release_keys()
        if not self.has_keys:
            if _FOCUS in actions:
                self._take_keys()
            else:
                self._start_pause()
            return _FOCUS in actions
        editor = self.editor
        wants_text = not self.picker.items
        if wants_text and (self.completion.suggestions or ("tui.input.submit" in actions and editor.continues)):
            return False
        if _FOCUS in actions and not wants_text and editor.text:
            self.has_keys = False
        elif "app.clear" in actions and wants_text and editor.text:
            editor.take()
        elif CANCEL in actions:
            self._answer(question, None)
        elif wants_text and not {"tui.input.submit", "app.message.followUp"}.isdisjoint(actions):
            self._answer(question, editor.attachments.with_pastes(editor.text))
        elif CONFIRM in actions and (chosen := self.picker.item):
            self._answer(question, chosen_value(question, chosen.label))
        else:
            return any(self.picker.act(each) for each in actions if "page" in each or not wants_text)
        return True

    def note_answer(self, answered: Answered) -> None:
        """Says why a question has gone, unless it was answered here."""
        if self.current and self.current.id == answered.question and answered.question not in self._answered:
            value = {True: YES, False: NO}[answered.value] if isinstance(answered.value, bool) else answered.value
            may_be_message = self.current.free_text and value not in self.current.options  # and so from this editor
            said = "Answered" if may_be_message else "Answered elsewhere"
            self.notices.flash("The question was closed" if value is None else f"{said}: {value}")

    @property
    def placeholder(self) -> str:
        question = self.current
        if not (question and self.has_keys):
            return ""
        if not self.editor.is_answering:
            return question.text if question.free_text and question.text else "Or write a message"
        return question.text if question.method == "input" and question.text else "Your answer"

    def lines(self, width: int, height: int) -> list[Line]:
        if not (self.current and self.picker):
            return []
        title = self.current.title
        expires = self.current.expires
        waiting = len(self._open())
        facts: list[list[Span]] = [[(f"1 of {waiting}", "muted")]] if waiting > 1 else []
        if expires:
            facts.append([(f"{time_left(expires, now_ms())} left", "warning")])
        fits = len(title) < width - 30 and "\n" not in title
        heading = [status.rule(width, "warning", [(f"◆ {title if fits else 'Question'}", "bold")], joined(facts))]
        heading += [] if fits else indent(wrap([(title, "bold")], width - 3), MARGIN)[: height // 2]
        self.picker.active = self.has_keys
        return [*heading, *self.picker.lines(width, height - len(heading))]

    def hints(self) -> list[Span]:
        keymap = self.settings.keymap
        if not self.has_keys:
            return [(f"{keymap.name(_FOCUS)} turns to the question", "warning")] if self.editor.text else []
        for_text = {"tui.input.submit": "answers", "tui.input.newLine": "new line"}
        keys = (for_text if self.editor.is_answering else {CONFIRM: "chooses"}) | {CANCEL: "dismisses"}
        return joined(status.hint(keymap, action, what) for action, what in keys.items())

    def _open(self) -> list[Question]:
        asked = (each.question for each in self._session.state.questions)
        return [*self._own, *(question for question in asked if question.id not in self._answered)]

    def _show(self, question: Question | None) -> None:
        self.current = question
        self.has_keys = False
        self._takes_keys_at = 0
        self.editor.end_answer()
        self.picker = None
        if question:
            folder = self._session.state.folder
            self.picker = PreviewPicker(
                question.title,
                lambda width: draw_message(question, folder, width),
                [Option(label) for label in choice_labels(question)],
            )
            if question not in self._own:
                self.notifier.alert(question.title)

    def _start_pause(self) -> None:
        self._takes_keys_at = time.monotonic() + PAUSE_SECONDS
        self.frames.at(self._takes_keys_at)

    def _release_keys(self) -> None:
        """Gives the keys back to the editor if the draft has changed in any way, as the next Enter is meant for it."""
        if self.has_keys and not self.editor.is_answering and (self.is_covered() or self.editor.text != self._draft):
            self.has_keys = False
            self._takes_keys_at = 0

    def _take_keys(self) -> None:
        self.has_keys = True
        self._draft = self.editor.text
        self.completion.close()
        if self.current and self.current.method in ("input", "editor"):
            self.editor.begin_answer(self.current.text if self.current.method == "editor" else "")

    def _answer(self, question: Question, value: str | bool | None) -> None:
        async def send(session: Session) -> None:
            try:
                await extensions.answer(session, question.id, value)
            except InspanError:
                self._answered.discard(question.id)
                raise

        if question in self._own:
            self._own.pop(question).set_result(value)
        else:
            self._answered.add(question.id)
            self.background.spawn(send(self._session))
        self.follow()
