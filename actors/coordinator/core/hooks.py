"""Where a run stops to ask its extensions. Each function gives None while the answer is awaited.

A hook that fails changes nothing; its host has reported why. The hooks on tool calls, which must fail
closed, are in `batch`. After a restart a hook is simply asked again.
"""

from collections.abc import Callable, Sequence

from inspan.actors.coordinator.core.effects import Answer, Consult, Failed
from inspan.actors.coordinator.core.machine import Machine
from inspan.bus import hooks
from inspan.bus.conversation import AssistantMessage, ModelMessage, text_of
from inspan.bus.hooks import Addition, Ruling
from inspan.bus.records import HOST, Hook, Input, Job
from inspan.bus.wire import Request
from inspan.store.cuts import material_before

_NOTHING, _GO_ON = Addition(), Ruling()


def lenders_of(machine: Machine, hook: Hook) -> list[str]:
    return [lent.lender for lent in machine.state.lenders if hook in lent.hooks]


def before_run(machine: Machine, inputs: Sequence[Input]) -> Addition | None:
    if not (prompts := [queued for queued in inputs if queued.lane in ("prompt", "followUp")]):
        return _NOTHING
    first = prompts[0]
    return _ask(
        machine, "before_agent_start", first.id, lambda: hooks.BeforeRun(text_of(first.message.content)), _NOTHING
    )


def context(machine: Machine) -> tuple[ModelMessage, ...] | None:
    """The messages to send in place of the branch's, or none at all to send those."""
    if not lenders_of(machine, "context") or machine.run.aborted_at:
        return ()
    work = f"{machine.run.request}/context"
    effect = Consult(work, HOST, hooks.ShapeContext(tuple(machine.branch.model_messages)))
    shaped = machine.outcome(effect)
    if effect not in machine.answers:
        return None
    return shaped if isinstance(shaped, tuple) else ()


def after_turn(machine: Machine, reply: AssistantMessage) -> Addition | None:
    def question() -> hooks.AfterTurn:
        results = machine.branch.model_messages[-len(machine.run.calls) :] if machine.run.calls else []
        return hooks.AfterTurn((reply, *results))

    return _NOTHING if reply.failed else _ask(machine, "turn_end", machine.run.request, question, _NOTHING)


def before_settling(machine: Machine) -> Addition | None:
    """Not after a failure: a hook that always goes on would repeat it for ever."""
    if not (machine.run.replied and lenders_of(machine, "agent_before_settle")):
        return _NOTHING
    _, reply = machine.branch.last_reply or ("", None)
    if not reply or reply.failed:
        return _NOTHING
    question = hooks.BeforeSettling(text_of(reply.content))
    return _ask(machine, "agent_before_settle", machine.run.request, lambda: question, _NOTHING)


def before_compaction(machine: Machine, job: Job) -> Ruling | None:
    def question() -> hooks.BeforeCompaction:
        return hooks.BeforeCompaction(job, material_before(machine.branch, job.first_kept), machine.branch.tokens)

    return _ask(machine, "session_before_compact", job.work, question, _GO_ON)


def before_move(machine: Machine, job: Job) -> Ruling | None:
    return _ask(machine, "session_before_tree", job.work, lambda: hooks.BeforeMove(job, machine.state.leaf), _GO_ON)


def add(machine: Machine, addition: Addition) -> bool:
    """Says whether another request is due."""
    for message in addition.messages:
        machine.say(message)
    return addition.resume and machine.branch.awaits_reply


def _ask(
    machine: Machine, hook: Hook, about: str, question: Callable[[], Request[Answer]], otherwise: Answer
) -> Answer | None:
    if not lenders_of(machine, hook) or ((run := machine.state.run) and run.aborted_at):
        return otherwise
    answer = machine.outcome(Consult(f"{about}/{hook}", HOST, question()))
    return otherwise if isinstance(answer, Failed) else answer
