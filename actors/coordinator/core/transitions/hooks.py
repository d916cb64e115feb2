"""Where a run stops to ask its extensions. Each function gives None while the answer is awaited.

A hook that fails changes nothing; its host has reported why. The hooks on tool calls, which must fail
closed, are in `tool_calls`. After a restart a hook is simply asked again.
"""

from collections.abc import Callable, Sequence

from inspan.actors.coordinator.core.effects import Answer, CallHook, Failed
from inspan.actors.coordinator.core.redaction import masked
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.messages import hooks
from inspan.bus.messages.hooks import InjectedMessages, SummaryDecision
from inspan.bus.model.conversation import AssistantMessage, ModelMessage, text_of
from inspan.bus.model.inputs import Input
from inspan.bus.model.registrants import EXTENSION_HOST, Hook
from inspan.bus.model.tree_jobs import TreeJob
from inspan.bus.transport.wire import Request
from inspan.store.projections.cut_points import summary_input_before

_NO_MESSAGES = InjectedMessages()
_NO_OBJECTION = SummaryDecision()


def registrants_of(machine: SessionMachine, hook: Hook) -> list[str]:
    return [registered.registrant for registered in machine.state.registrations if hook in registered.hooks]


def before_run(machine: SessionMachine, inputs: Sequence[Input]) -> InjectedMessages | None:
    if not (prompts := [queued for queued in inputs if queued.lane in ("prompt", "followUp")]):
        return _NO_MESSAGES
    first = prompts[0]
    return _ask(
        machine, "before_agent_start", first.id, lambda: hooks.BeforeRun(text_of(first.message.content)), _NO_MESSAGES
    )


def transform_context(machine: SessionMachine) -> tuple[ModelMessage, ...] | None:
    """The messages to send in place of the branch's, or none at all to send those."""
    if not registrants_of(machine, "context") or machine.run.aborted_at:
        return ()
    work = f"{machine.run.request}/context"
    effect = CallHook(work, EXTENSION_HOST, hooks.TransformContext(tuple(machine.branch.model_messages)))
    transformed = machine.request_effect(effect)
    if effect not in machine.answers:
        return None
    return transformed if isinstance(transformed, tuple) else ()


def after_turn(machine: SessionMachine, reply: AssistantMessage) -> InjectedMessages | None:
    def question() -> hooks.AfterTurn:
        results = machine.branch.model_messages[-len(machine.run.calls) :] if machine.run.calls else []
        return hooks.AfterTurn((reply, *results))

    return _NO_MESSAGES if reply.failed else _ask(machine, "turn_end", machine.run.request, question, _NO_MESSAGES)


def before_settling(machine: SessionMachine) -> InjectedMessages | None:
    """Ask whether the run should go on. Not after a failure: a hook that always goes on would repeat it for ever."""
    if not (machine.run.replied and registrants_of(machine, "agent_before_settle")):
        return _NO_MESSAGES
    reply = machine.branch.last_reply
    if not reply or reply.failed:
        return _NO_MESSAGES
    question = hooks.BeforeSettling(text_of(reply.content))
    return _ask(machine, "agent_before_settle", machine.run.request, lambda: question, _NO_MESSAGES)


def before_compaction(machine: SessionMachine, job: TreeJob) -> SummaryDecision | None:
    def question() -> hooks.BeforeCompaction:
        return hooks.BeforeCompaction(job, summary_input_before(machine.branch, job.first_kept), machine.branch.tokens)

    return _ask(machine, "session_before_compact", job.work, question, _NO_OBJECTION)


def before_navigation(machine: SessionMachine, job: TreeJob) -> SummaryDecision | None:
    return _ask(
        machine, "session_before_tree", job.work, lambda: hooks.BeforeNavigation(job, machine.state.leaf), _NO_OBJECTION
    )


def append_injected(machine: SessionMachine, injected: InjectedMessages) -> bool:
    """Append the messages that a hook gave. Returns whether another request is due."""
    for message in injected.messages:
        machine.append_message(masked(message, machine.run_context.secrets))  # it may quote a file, as diagnostics do
    return injected.resume and machine.branch.awaits_reply


def _ask(
    machine: SessionMachine, hook: Hook, about: str, question: Callable[[], Request[Answer]], otherwise: Answer
) -> Answer | None:
    run = machine.state.run
    if not registrants_of(machine, hook) or (run and run.aborted_at):
        return otherwise
    answer = machine.request_effect(CallHook(f"{about}/{hook}", EXTENSION_HOST, question()))
    return otherwise if isinstance(answer, Failed) else answer
