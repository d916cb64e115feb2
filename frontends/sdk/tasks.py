"""Tasks for a Python program: starting them, following them, and taking their work. It attaches to none."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Self, Unpack

from msgspec.structs import replace

from inspan.bus.messages.store import FindSession, ReadState
from inspan.bus.model.changes import Applied, Diff, MergeConflict
from inspan.bus.model.config import Config
from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.frontends.client import changes
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.outcome import read_outcome
from inspan.frontends.client.session import user_message
from inspan.frontends.client.tasks import best_of, control, listing, review, starting
from inspan.frontends.sdk.agent import RunError
from inspan.frontends.sdk.options import SessionOptions, connect, read_options


class Tasks:
    """The fleet's tasks, with asyncio. Use it with `async with`; the tasks go on after that ends.

    The options are for the tasks that it starts. A method's `task` is an id, the start or end of one, or a name.
    """

    _connection: Connection

    def __init__(self, **options: Unpack[SessionOptions]) -> None:
        self._setup = read_options(options)
        self._options = starting.TaskOptions(Config(self._setup.cwd), self._setup.change, self._setup.selector)

    async def __aenter__(self) -> Self:
        self._connection = await connect(self._setup.agent_dir, self._setup.api_key)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.leave()

    async def start(self, prompt: str, *, name: str | None = None) -> str:
        """Starts a task in a copy of the checkout, and returns its id."""
        return await starting.start_task(self._connection, user_message(prompt), replace(self._options, name=name))

    async def best_of(self, count: int, prompt: str, *, models: Sequence[str] = ()) -> list[str]:
        """Starts `count` tasks on one prompt, taking the `models` in turn, and returns their ids."""
        return await starting.start_best_of(self._connection, user_message(prompt), self._options, count, models)

    async def list_tasks(self, *, all: bool = False) -> list[Task]:
        """What `inspan ps` lists, for all projects."""
        return await listing.list_tasks(self._connection, everything=all)

    async def get(self, task: str) -> Task:
        return await listing.read_task(self._connection, task)

    async def follow(self) -> AsyncIterator[listing.TaskChange]:
        """Each open task as it is, with no `before`, and from then on every change to the list."""
        follower = listing.TaskFollower(self._connection)
        await follower.load()
        found = [listing.TaskChange(None, task) for task in listing.by_urgency(follower.tasks.values())]
        while True:
            for change in found:
                yield change
            found = await follower.next()

    async def wait(self, task: str) -> Task:
        """Returns the task once it is neither queued nor working, so also when it needs you."""
        follower = listing.TaskFollower(self._connection)
        await follower.load()
        found = await self.get(task)
        while found.state in ("queued", "working"):
            if any(change.id == found.id for change in await follower.next()):
                found = await self.get(found.id)
        return found

    async def steer(self, task: str, text: str) -> None:
        """Sends a message for the model's next turn. An idle task starts to work on it."""
        await control.send(self._connection, await self._id(task), user_message(text))

    async def follow_up(self, task: str, text: str) -> None:
        await control.send(self._connection, await self._id(task), user_message(text), "followUp")

    async def answer(self, task: Task, value: str | bool | None) -> None:
        """Answers the question that this `Task` shows, and never one that has replaced it. None dismisses it."""
        question = await control.open_question(self._connection, task.id, task.question.id if task.question else "")
        await control.answer(self._connection, task.id, question, value)

    async def stop(self, task: str) -> None:
        await control.stop(self._connection, await self._id(task))

    async def resume(self, task: str) -> None:
        await control.resume(self._connection, await self._id(task))

    async def last_answer(self, task: str) -> str:
        return await review.last_answer(self._connection, await self._id(task))

    async def output(self, task: str) -> Any:
        """Waits for a task, and returns its answer's value, which fits the output schema. Or raises `RunError`."""
        waited = await self.wait(task)
        state = await self._connection.store.ask(ReadState(waited.id))
        if state.has_work:
            raise InspanError(f"The task has no output yet, as it needs you. {waited.reason}")
        outcome = await read_outcome(self._connection, state)
        if outcome.problem:
            raise RunError(outcome)
        if not outcome.output:
            raise InspanError("The task has no output schema; use last_answer.")
        return outcome.output.value

    async def comment(self, task: str, comments: Sequence[review.LineComment], note: str = "") -> None:
        """Sends comments on lines of its diff back to the agent, each with its code."""
        await review.send_comments(self._connection, await self._id(task), comments, note)

    async def diff(self, task: str, *, unapplied: bool = False) -> Diff:
        return await changes.diff(self._connection, await self._id(task), unapplied=unapplied)

    async def apply(self, task: str, *, commit: bool = False) -> Applied | MergeConflict:
        return await changes.apply(self._connection, await self._id(task), commit=commit)

    async def resolve(self, task: str) -> tuple[str, ...]:
        """Brings it up to date with the checkout. Returns the paths that conflict, which its agent then resolves."""
        return await changes.resolve(self._connection, await self._id(task))

    async def discard(self, task: str) -> None:
        await changes.discard(self._connection, await self._id(task))

    async def compare(self, task: str) -> list[Task]:
        """The open tasks of its `best_of`, best first."""
        return await best_of.read_candidates(self._connection, await self._id(task))

    async def pick(self, task: str, *, commit: bool = False) -> Applied | MergeConflict:
        """Applies it, and discards the others of its `best_of`."""
        return await best_of.pick(self._connection, await self._id(task), commit=commit)

    async def _id(self, task: str) -> str:
        return await self._connection.store.ask(FindSession(task))
