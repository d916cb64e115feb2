"""What the user can do to any session by its id, without attaching to it."""

from collections.abc import Callable
from typing import Literal

from inspan.bus.messages.commands import Abort, Action, AnswerQuestion, Command, Receipt, Resume, Submit
from inspan.bus.messages.store import ReadState
from inspan.bus.messages.tasks import ReadTask
from inspan.bus.model.conversation import UserMessage
from inspan.bus.model.questions import Question
from inspan.common.errors import InspanError
from inspan.common.ids import short_id
from inspan.frontends.client.actions import rename_action
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import Session, new_id, prompt_action, user_message

_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}
_RESUME_PROMPT = "The run was interrupted. Go on with the task."


async def send(
    connection: Connection,
    session: str,
    message: UserMessage,
    lane: Literal["steer", "followUp"] = "steer",
    *,
    command: str | None = None,
    after: int | None = None,
) -> Receipt:
    """Sends a message. An idle session starts to work on it, and a busy one queues it.

    `command` and `after` are for one that may have been sent before, as in `Session.send`.
    """
    opened = await Session.open(connection, session)
    return await opened.send(Submit(message, lane, detach=True), command, after)


async def answer(
    connection: Connection, session: str, question: Question, value: str | bool | None
) -> str | bool | None:
    """Answers a question, or with None dismisses it. Returns the answer as it was understood.

    Text may also be yes or no, or an option's number.
    """
    typed = _typed_value(question, value) if isinstance(value, str) else value
    await answer_verbatim(connection, session, question.id, typed)
    return typed


async def answer_verbatim(connection: Connection, session: str, question_id: str, value: str | bool | None) -> None:
    """Like `answer`, but no text is taken for an option that it does not spell out."""
    await _command(connection, session, AnswerQuestion(question_id, value))


async def open_question(connection: Connection, session: str, question_id: str | None = None) -> Question:
    """The session's open question with this id, or else its oldest. Raises InspanError if it has none."""
    for asked in (await connection.store.ask(ReadState(session))).questions:
        if question_id in (None, asked.question.id):
            return asked.question
    raise InspanError(f"{short_id(session)} has no open question{f' {question_id!r}' if question_id else ''}.")


async def stop(connection: Connection, session: str) -> bool:
    """Aborts a session's run and its commands. Returns whether it had any."""
    state = await connection.store.ask(ReadState(session))
    if not state.has_work:  # an abort with nothing to stop would wait behind a message that is being prepared
        return False
    await _command(connection, session, Abort())
    if state.shells:
        await _command(connection, session, Abort("shell"))
    return True


async def rename(connection: Connection, session: str, name: str) -> None:
    """Names a session. A blank name removes the one that it has."""
    await _command(connection, session, rename_action(name))


async def resume(connection: Connection, session: str) -> None:
    """Sets a task going again that is paused, has failed, or has lost its keys to a reboot."""
    task = await connection.store.ask(ReadTask(session))
    if task.state not in ("paused", "failed", "needs you"):
        raise InspanError(f"{short_id(session)} is {task.state}, so there is nothing to resume; send it a message.")
    await resume_opened(await Session.open(connection, session))


async def resume_opened(session: Session, is_cancelled: Callable[[], bool] = lambda: False) -> None:
    """Goes on with what was left, or if that is nothing, tells the model to go on."""
    receipt = await session.send(Resume(detach=True))
    if receipt.disposition == "handled" and not (session.opened.state.has_work or is_cancelled()):
        await session.send(prompt_action(user_message(_RESUME_PROMPT), detach=True))


async def _command(connection: Connection, session: str, action: Action) -> None:
    await connection.coordinator.ask(Command(session, new_id(), connection.caller, action))


def _typed_value(question: Question, text: str) -> str | bool:
    agrees = _YES_OR_NO.get(text.lower())
    if question.method == "confirm":
        return text if agrees is None else agrees
    if text in question.options:
        return text
    numbered = {str(number): option for number, option in enumerate(question.options, 1)}
    chosen = (numbered | {option.lower(): option for option in question.options}).get(text.lower())
    if not chosen and agrees is not None:
        chosen = question.yes if agrees else question.no
    if not chosen and question.options and text.isdigit():
        raise InspanError(f"There is no option {text}; they go from 1 to {len(question.options)}.")
    return chosen or text
