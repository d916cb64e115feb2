"""RPC's commands for tasks. None of them changes which session the client is attached to."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Literal

from msgspec import UNSET
from msgspec.structs import replace

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.commands import ModelSelector
from inspan.bus.messages.store import FindSession
from inspan.bus.model.conversation import Image
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.frontends.client import changes, events
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import user_message
from inspan.frontends.client.tasks import best_of, control, listing, review, starting


class ListTasks(JsonStruct, frozen=True):
    """The fields of `list_tasks`."""

    all: bool = False


class FollowTasks(JsonStruct, frozen=True):
    """The fields of `follow_tasks`."""

    enabled: bool = True


class StartTask(JsonStruct, frozen=True):
    """The fields of `start_task`."""

    message: str
    images: tuple[Image, ...] = ()
    name: str | None = None
    model: str | None = None
    check: str | None = None
    check_rounds: int | None = None
    best_of: int | None = None
    models: tuple[str, ...] = ()


class OnTask(JsonStruct, frozen=True):
    """The fields of a command that only names a task: by its id, a part of that, or its name."""

    task_id: str


class SendTask(OnTask, frozen=True):
    """The fields of `send_task`."""

    message: str
    images: tuple[Image, ...] = ()
    streaming_behavior: Literal["steer", "followUp"] = "steer"


class AnswerTask(OnTask, frozen=True):
    """The fields of `answer_task`."""

    question_id: str
    value: str | bool | None = None


class CommentTask(OnTask, frozen=True):
    """The fields of `comment_task`."""

    comments: tuple[review.LineComment, ...] = ()
    note: str = ""


class DiffTask(OnTask, frozen=True):
    """The fields of `diff_task`."""

    unapplied: bool = False


class ApplyTask(OnTask, frozen=True):
    """The fields of `apply_task` and `pick_task`."""

    commit: bool = False


TASK_COMMANDS: dict[str, type[JsonStruct]] = {
    **dict.fromkeys(("get_task", "stop_task", "resume_task", "resolve_task", "discard_task"), OnTask),
    **dict.fromkeys(("apply_task", "pick_task"), ApplyTask),
    "list_tasks": ListTasks,
    "follow_tasks": FollowTasks,
    "start_task": StartTask,
    "send_task": SendTask,
    "answer_task": AnswerTask,
    "comment_task": CommentTask,
    "diff_task": DiffTask,
}


class TaskHandlers:
    """Each of `TASK_COMMANDS` as the method of its name, which returns the response's `data`."""

    commands = TASK_COMMANDS

    def __init__(
        self,
        connection: Connection,
        current_state: Callable[[], SessionState],
        emit: Callable[[Iterable[events.Event]], None],
        run: Callable[[Awaitable[None]], None],
    ) -> None:
        self._connection = connection
        self._current_state = current_state
        self._emit = emit
        self._run = run
        self._follower: listing.TaskFollower | None = None

    async def handle(self, kind: str, request: Any) -> object:
        if isinstance(request, OnTask):
            request = replace(request, task_id=await self._connection.store.ask(FindSession(request.task_id)))
        return await getattr(self, kind)(request)

    async def list_tasks(self, request: ListTasks) -> object:
        return {"tasks": await listing.list_tasks(self._connection, everything=request.all)}

    async def follow_tasks(self, request: FollowTasks) -> object:
        self._follower = None
        if not request.enabled:
            return UNSET
        follower = listing.TaskFollower(self._connection)
        await follower.load()
        self._follower = follower
        self._run(self._emit_changes(follower))
        return {"tasks": listing.by_urgency(follower.tasks.values())}

    async def get_task(self, request: OnTask) -> object:
        task = await listing.read_task(self._connection, request.task_id)
        return {"task": task, "lastAnswer": await review.last_answer(self._connection, task.id)}

    async def start_task(self, request: StartTask) -> object:
        prompt = user_message(request.message, request.images)
        options = starting.TaskOptions.like(self._current_state(), check=request.check, name=request.name)
        options = replace(options, change=replace(options.change, check_rounds=request.check_rounds))
        if request.model:
            options = replace(options, selector=ModelSelector(request.model))
        if request.best_of is not None:
            return {
                "taskIds": await starting.start_best_of(
                    self._connection, prompt, options, request.best_of, request.models
                )
            }
        if request.models:
            raise InspanError("`models` needs `bestOf`; give one task its model with `model`.")
        return {"taskIds": [await starting.start_task(self._connection, prompt, options)]}

    async def send_task(self, request: SendTask) -> object:
        message = user_message(request.message, request.images)
        receipt = await control.send(self._connection, request.task_id, message, request.streaming_behavior)
        return {"disposition": receipt.disposition}

    async def answer_task(self, request: AnswerTask) -> object:
        question = await control.open_question(self._connection, request.task_id, request.question_id)
        await control.answer(self._connection, request.task_id, question, request.value)
        return UNSET

    async def stop_task(self, request: OnTask) -> object:
        return {"stopped": await control.stop(self._connection, request.task_id)}

    async def resume_task(self, request: OnTask) -> object:
        await control.resume(self._connection, request.task_id)
        return UNSET

    async def comment_task(self, request: CommentTask) -> object:
        receipt = await review.send_comments(self._connection, request.task_id, request.comments, request.note)
        return {"disposition": receipt.disposition}

    async def diff_task(self, request: DiffTask) -> object:
        return await changes.diff(self._connection, request.task_id, unapplied=request.unapplied)

    async def apply_task(self, request: ApplyTask) -> object:
        return await changes.apply(self._connection, request.task_id, commit=request.commit)

    async def pick_task(self, request: ApplyTask) -> object:
        return await best_of.pick(self._connection, request.task_id, commit=request.commit)

    async def resolve_task(self, request: OnTask) -> object:
        return {"conflicts": await changes.resolve(self._connection, request.task_id)}

    async def discard_task(self, request: OnTask) -> object:
        return {"notes": await changes.discard(self._connection, request.task_id)}

    async def _emit_changes(self, follower: listing.TaskFollower) -> None:
        while (found := await follower.next()) and follower is self._follower:
            self._emit(map(_event, found))


def _event(change: listing.TaskChange) -> events.Event:
    return events.TaskUpdate(change.after, change.alerts) if change.after else events.TaskRemoved(change.id)
