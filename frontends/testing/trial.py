"""A throwaway agent directory, project and scripted model, with one session that has the extensions under test."""

import asyncio
import json
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from inspan.bus.messages.commands import AnswerQuestion, ConfigChange
from inspan.bus.messages.session_ui import ExtensionUi
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import ToolResultMessage, text_of
from inspan.bus.model.entries import CustomEntry, MessageEntry
from inspan.bus.model.questions import Question
from inspan.bus.model.records import Added, Asked, Notified, Record
from inspan.bus.model.resources import Resources
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.client.connect import open_connection
from inspan.frontends.client.follower import FeedItem
from inspan.frontends.client.locate import new_header, resource_path
from inspan.frontends.client.session import Session, user_message
from inspan.frontends.testing.scripted_model import Received, Response, ScriptedModel
from inspan.runtime import fleet_control

_TIMEOUT_SECONDS = 60


@dataclass
class Run:
    """What came of one prompt."""

    answer: str = ""
    problem: str | None = None  # why there is no finished answer
    results: list[str] = field(default_factory=list)  # of tool calls, as the model got them
    requests: list[Received] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    entries: list[CustomEntry] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # failures of extensions, with file and line


class Trial:
    """A session with your extensions and a scripted model, in a temporary fleet.

    Use it with `with`. Your own settings, keys and sessions play no part.
    """

    def __init__(
        self,
        *extensions: str | os.PathLike[str],
        flags: dict[str, str | bool] | None = None,
        settings: JsonObject | None = None,
    ) -> None:
        paths = tuple(resource_path(os.fspath(path), bundled=True) for path in extensions)
        self._resources = Resources(paths, flags=flags or {}, trust=True)
        self._settings = settings or {}
        self._runner = asyncio.Runner()
        self._undo = AsyncExitStack()
        self._run = Run()
        self._answers = iter(list[Any]())

    def __enter__(self) -> Self:
        """Starts the fleet and opens the session. Raises InspanError if an extension does not load."""
        try:
            self._runner.run(self._open())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner:
            self._runner.run(self._undo.aclose())

    @property
    def display(self) -> ExtensionUi:
        """The status lines and widgets."""
        return self.session.display

    def prompt(self, text: str, *replies: Response, answers: Sequence[str | bool | None] = ()) -> Run:
        """Runs one prompt.

        The model gives `replies` in order, and the user `answers`. Any further question is dismissed.
        """
        self.model.play(*replies)
        self._run = Run(requests=self.model.requests)
        self._answers = iter(answers)
        self._runner.run(asyncio.wait_for(self._run_prompt(text), _TIMEOUT_SECONDS))
        return self._run

    async def _run_prompt(self, text: str) -> None:
        outcome = await (await self.session.prompt(user_message(text)))
        self._run.answer = outcome.text
        self._run.problem = outcome.problem

    async def _open(self) -> None:
        root = Path(self._undo.enter_context(TemporaryDirectory(prefix="inspan-trial-"))).resolve()
        self.project = root / "project"
        agent_dir = AgentDir(root / "agent")
        self.model = self._undo.enter_context(ScriptedModel())
        self.project.mkdir()
        agent_dir.prepare()
        agent_dir.models.write_text(json.dumps({"providers": {"trial": self.model.provider()}}))
        agent_dir.settings.write_text(
            json.dumps({"defaultProvider": "trial", "defaultModel": "scripted"} | self._settings)
        )
        self._undo.callback(fleet_control.stop, agent_dir)
        caller = Caller.of({**os.environ, "HOME": str(root), "INSPAN_DIR": str(agent_dir.path), "INSPAN_OFFLINE": "1"})
        connection = await open_connection(asyncio.get_running_loop(), agent_dir, caller)
        self._undo.push_async_callback(connection.leave)
        header = new_header(Config(str(self.project)))
        change = ConfigChange(resources=self._resources)
        self.session = await Session.open(connection, header, change)
        if failed := [notification.message for notification in self.session.opened.warnings if notification.event]:
            raise InspanError(" ".join(failed))
        self.session.listeners.append(self._on_item)
        await self.session.attach("trial", live=False, answers=True)

    def _on_item(self, item: FeedItem) -> None:
        match item.fact if isinstance(item, Record) else None:
            case Added(entry=CustomEntry() as entry):
                self._run.entries.append(entry)
            case Added(entry=MessageEntry(ToolResultMessage() as result)):
                self._run.results.append(text_of(result.content))
            case Notified() as notification:
                (self._run.errors if notification.event else self._run.notices).append(notification.message)
            case Asked(question):
                self._run.questions.append(question)
                self._replying = asyncio.create_task(self._reply(question, next(self._answers, None)))

    async def _reply(self, question: Question, value: Any) -> None:
        try:
            await self.session.send(AnswerQuestion(question.id, value))
        except InspanError as error:
            self._run.errors.append(f"{value!r} does not answer {question.title!r}. {error}")
            with suppress(InspanError):
                await self.session.send(AnswerQuestion(question.id))
