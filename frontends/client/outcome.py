"""Picks out of a session's log what came of one input."""

from msgspec import Struct

from inspan.bus.codec import encode
from inspan.bus.messages.store import ReadPage
from inspan.bus.model.checks import CheckResult
from inspan.bus.model.conversation import AssistantMessage, text_of
from inspan.bus.model.entries import read_entry, reply_in
from inspan.bus.model.output_schema import Output
from inspan.bus.model.placement import is_move_note
from inspan.bus.model.records import (
    Accepted,
    Added,
    AnswerRejected,
    Dequeued,
    Fact,
    InvocationEnded,
    Invoked,
    Queued,
    Settled,
)
from inspan.bus.model.state import SessionState
from inspan.frontends.client.connection import Connection

_LAST_ENTRIES = 8  # a run's last reply is among them


class Outcome(Struct, frozen=True):
    """The result of one input: the model's last reply, and how the run ended."""

    reply: AssistantMessage | None
    settled: Settled
    undelivered: str | None = None  # why the model never saw the input
    check: CheckResult | None = None  # its last attempt
    output: Output | None = None  # what the reply holds, if there is an output schema

    @classmethod
    def of(
        cls, state: SessionState, reply: AssistantMessage | None, settled: Settled, undelivered: str | None = None
    ) -> "Outcome":
        """The outcome of a run that has left the session in this state."""
        schema = state.config.output_schema
        output = schema.read(text_of(reply.content) if reply else "") if schema else None
        return cls(reply, settled, undelivered, state.check, output)

    @property
    def text(self) -> str:
        """The answer. With an output schema it is the JSON on one line, and is empty if anything went wrong."""
        if self.output:
            return "" if self.problem else encode(self.output.value).decode()
        return text_of(self.reply.content) if self.reply and not self.reply.failed else ""

    @property
    def problem(self) -> str | None:
        """Why `text` is not a finished answer."""
        if self.undelivered:
            return self.undelivered
        if self.settled.paused:
            return f"The run is paused. {self.settled.paused}"
        if self.settled.aborted:
            return "The run was aborted."
        if self.reply and self.reply.problem:
            return self.reply.problem
        if self.output and self.output.problem:
            return self.output.problem
        return self.check.problem if self.check else None


async def read_outcome(connection: Connection, state: SessionState) -> Outcome:
    """The outcome of an idle session's last run."""
    page = await connection.store.ask(ReadPage(state.id, state.leaf, _LAST_ENTRIES))
    reply = next(filter(None, (reply_in(read_entry(raw)) for raw in reversed(page.entries))), None)
    return Outcome.of(
        state, reply, state.settled, None if reply or state.settled != Settled() else "The model was not asked."
    )


class OutcomeWatch:
    """Finds a command's outcome. Call it with each fact, and the state after it, until it returns one."""

    def __init__(self, command: str, *, resumes: bool = False) -> None:
        """With `resumes`, earlier replies count: opening a session resumes its run, which may answer first."""
        self._command = command
        self._resumes = resumes
        self._reply: AssistantMessage | None = None
        self._accepted = self._answered = self._invoked = False
        self._will_answer_again = False
        self._news: set[str] = set()  # the ids of inputs from the background
        self._error: str | None = None

    def __call__(self, fact: Fact, state: SessionState) -> Outcome | None:
        self._invoked |= isinstance(fact, Invoked) and fact.work == self._command
        if self._invoked:
            return self._after_invocation(fact, state)
        if not self._accepted:
            return self._before_acceptance(fact, state)
        queued = next((waiting for waiting in state.queue if waiting.id == self._command), None)
        match fact:
            case Dequeued() if self._command in fact.inputs and not fact.delivered:
                return Outcome(None, Settled(), "The message was taken out of the queue before the model saw it.")
            case Queued() if fact.input.is_news:
                self._news.add(fact.input.id)
            case AnswerRejected() if schema := state.config.output_schema:
                self._will_answer_again = fact.attempt <= schema.rounds
            case Dequeued() if self._will_answer_again:
                pass
            case Dequeued() if is_move_note(fact.inputs[0]) or self._news.issuperset(fact.inputs):
                pass  # the model answers again, knowing better
            case Dequeued() if reply := self._reply:  # what follows a final answer belongs to the next input
                self._answered |= not (reply.failed or reply.tool_calls)
            case Added() if not (queued or self._answered) and (reply := reply_in(fact.entry)):
                self._reply = reply
                self._will_answer_again = False
            case Settled() if not queued:
                is_checked = state.config.check is not None  # then no answer counts until the run's work has passed
                return Outcome.of(state, self._reply, Settled() if self._answered and not is_checked else fact)
            case Settled() if queued and queued.lane != "prompt":
                return Outcome(None, fact, f"{fact.paused or 'The run was aborted.'} The message is still queued.")
        return None

    def _before_acceptance(self, fact: Fact, state: SessionState) -> Outcome | None:
        if self._resumes and isinstance(fact, Added):
            self._reply = reply_in(fact.entry) or self._reply
        self._accepted = fact == Accepted(self._command)
        if self._accepted and not (state.run or state.queue):
            return Outcome.of(state, self._reply, state.settled) if self._reply else Outcome(None, Settled())
        if self._accepted and not state.run and any(queued.id == self._command for queued in state.queue):
            return Outcome(None, Settled(aborted=True), "The run was aborted. The message is still queued.")
        return None

    def _after_invocation(self, fact: Fact, state: SessionState) -> Outcome | None:
        """An extension's command is over when it has returned, and any run that it started has settled."""
        if isinstance(fact, Added):
            self._reply = reply_in(fact.entry) or self._reply
        elif isinstance(fact, InvocationEnded) and fact.work == self._command:
            self._error = fact.error
        if state.run or any(invoked.work == self._command for invoked in state.invocations):
            return None
        if not self._reply:
            return Outcome(None, Settled(), self._error)
        return Outcome.of(state, self._reply, state.settled, self._error)
