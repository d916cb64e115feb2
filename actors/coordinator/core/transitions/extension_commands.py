"""What extensions have going on beside the run: their commands, and their questions to the user."""

from inspan.actors.coordinator.core.effects import Failed, RunInvocation
from inspan.actors.coordinator.core.events import ExtensionHostCrashed
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.messages.commands import AnswerQuestion, Invoke, Submit
from inspan.bus.model.conversation import UserMessage, text_of
from inspan.bus.model.questions import Question
from inspan.bus.model.records import Answered, Asked, InvocationEnded, Invoked, Notified
from inspan.bus.model.registrants import EXTENSION_HOST
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError

_LOST = "The extension host ended while the command ran, so its outcome is unknown."


def advance(machine: SessionMachine) -> None:
    for invoked in machine.state.invocations:
        effect = RunInvocation(invoked.work, invoked.worker, invoked.name, invoked.arguments)
        failure = machine.request_effect(effect)
        if effect in machine.answers:
            error = (_LOST if failure.lost else failure.message) if isinstance(failure, Failed) else None
            machine.log(InvocationEnded(invoked.work, error))
    for asked in machine.state.questions:
        question = asked.question
        if asked.asker != machine.world.extension_host or (question.expires and machine.wait_until(question.expires)):
            machine.log(Answered(question.id))
        elif machine.world.scripted and not is_detached(machine):
            machine.log(Answered(question.id, unheard=True))


def is_detached(machine: SessionMachine) -> bool:
    """Whether the work under way goes on, and its questions wait, while nobody is there."""
    run = machine.state.run
    return run.detached if run else any(invoked.detached for invoked in machine.state.invocations)


def invoke(machine: SessionMachine, work: str, action: Invoke) -> None:
    machine.log(Invoked(work, action.name, action.arguments, machine.world.extension_host, action.detach))


def ask(machine: SessionMachine, question: Question) -> None:
    machine.log(Asked(question, machine.world.extension_host))


def log_crash(machine: SessionMachine, crash: ExtensionHostCrashed) -> None:
    machine.log(Notified(crash.message, level="error", extension=crash.extension or EXTENSION_HOST, event="crash"))


def answer(machine: SessionMachine, action: AnswerQuestion) -> None:
    question = next((asked.question for asked in machine.state.questions if asked.question.id == action.question), None)
    if not question:
        raise InspanError("That question has already been answered or withdrawn.")
    value = action.value
    if isinstance(value, bool):
        value = (question.yes if value else question.no) or value
    if value is not None:
        if isinstance(value, bool) != (question.method == "confirm"):
            raise InspanError("The answer must be " + ("yes or no." if question.method == "confirm" else "text."))
        if question.method == "select" and value not in question.options and not question.free_text:
            raise InspanError(f"The answer must be one of: {', '.join(question.options)}.")
    machine.log(Answered(question.id, value))


def answer_in(state: SessionState, submit: Submit) -> Answered | None:
    """The answer that a message is, if it was typed to steer while the first open question takes free text."""
    is_steering = submit.when_busy == "steer" and isinstance(submit.message, UserMessage) and not submit.verbatim
    if not (is_steering and state.questions and state.questions[0].question.free_text):
        return None
    return Answered(state.questions[0].question.id, text_of(submit.message.content))


def withdraw_questions_of_gates(machine: SessionMachine) -> None:
    """Close the questions about calls that are to be checked again, so that no answer goes to the earlier check."""
    run = machine.state.run
    unstarted = {call.asked.id for call in run.calls if not call.dispatched} if run else set()
    for asked in machine.state.questions:
        if asked.question.call_id in unstarted:
            machine.log(Answered(asked.question.id))


def abort(machine: SessionMachine) -> None:
    for asked in machine.state.questions:
        machine.log(Answered(asked.question.id))
    for invoked in machine.state.invocations:
        machine.log(InvocationEnded(invoked.work, "The command was aborted."))
