"""A run, from its first input until it settles. There is one function for each `Stage`."""

from collections.abc import Callable, Sequence

from inspan.actors.coordinator.core.deferred_tools import with_loaded_tools
from inspan.actors.coordinator.core.effects import AskModel, Failed
from inspan.actors.coordinator.core.transitions import (
    cache_warming,
    checks,
    compaction,
    cost_limit,
    environment,
    hooks,
    model_mistakes,
    placement,
    pruning,
    setup,
    tool_calls,
)
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.model.conversation import AssistantMessage, Usage
from inspan.bus.model.inputs import Input, Lane
from inspan.bus.model.records import (
    AgentEnded,
    AgentStarted,
    AttendanceChanged,
    Dequeued,
    ModelAsked,
    RetryEnded,
    RetryScheduled,
    RunStarted,
    Settled,
    TurnEnded,
    TurnStarted,
)
from inspan.bus.model.state import Stage
from inspan.common.text import pluralise

_MAX_INTERRUPTED_REQUESTS = 5  # a request that keeps killing the gateway must not be made for ever


def advance(machine: SessionMachine) -> None:
    run = machine.state.run
    if run and machine.world.attended != (run.unattended_since is None):
        machine.log(AttendanceChanged(machine.world.attended))
    if not machine.state.job:
        _STAGES[run.stage if run else None](machine)


def _idle(machine: SessionMachine) -> None:
    if prompts := waiting(machine, "prompt"):
        machine.log(RunStarted(any(prompt.detach for prompt in prompts)))
    else:
        deliver(machine, waiting(machine, "aside"))


def _start(machine: SessionMachine) -> None:
    if machine.run.aborted_at:
        machine.log(Settled(aborted=True))
    elif not compaction.start_if_full(machine, _due(machine)):
        machine.log(AgentStarted())


def _turn(machine: SessionMachine) -> None:
    run = machine.run
    inputs = _due(machine)
    if run.aborted_at and run.needs_reply:  # the aborted reply tells the model, and the reader, where the run stopped
        machine.log(TurnStarted())
        machine.append_message(_unanswered(machine, "The run was aborted."))
    elif run.aborted_at or not (inputs or run.needs_reply):
        _end_agent(machine)
    elif reason := _reason_to_pause(machine):
        if placement.await_workspace_saved(machine):
            deliver(machine, waiting(machine, "prompt"))
            machine.log(AgentEnded())
            machine.log(Settled(paused=reason))
    elif not placement.await_workspace(machine) or (inputs and not placement.await_snapshots(machine)):
        return
    elif not compaction.start_if_full(machine, inputs) and (injected := hooks.before_run(machine, inputs)):
        machine.log(TurnStarted())
        setup.log_model_choice(machine)
        cost_limit.warn_if_free(machine)
        pruning.prune_if_due(machine, is_nearly_full=compaction.is_near(machine))
        prompt = environment.with_environment(machine, with_loaded_tools(machine.active_tools, machine.branch))
        if patch := machine.branch.prompt.patch_to(prompt, machine.world.now):
            machine.append_message(patch)
        if inputs:
            environment.tell_new_date(machine)
        deliver(machine, [*inputs, *waiting(machine, "aside")])
        hooks.append_injected(machine, injected)
        _ask(machine)
        compaction.start_background_summary_if_near(machine)


def _asking(machine: SessionMachine) -> None:
    run = machine.run
    if machine.began_since_load(run.request):
        if (messages := hooks.transform_context(machine)) is None:
            return
        request = AskModel(run.request, messages, model_mistakes.must_call(machine))
        cache_warming.note_request(machine, request)
        reply = machine.request_stoppable(request, run.aborted_at)
    else:
        reply = Failed("The fleet restarted during the request.", lost=True)
    if isinstance(reply, Failed):
        if (
            reply.lost
            and not (run.aborted_at or machine.run_context.problem)
            and run.interrupted_requests < _MAX_INTERRUPTED_REQUESTS
        ):
            _ask(machine)
            return
        reply = _unanswered(
            machine, machine.run_context.problem.message if machine.run_context.problem else reply.message
        )
    if reply:
        cache_warming.note_reply(machine, reply)
        reply = model_mistakes.failed_if_empty(reply)
        machine.append_message(reply)
        if run.retries and not reply.failed:
            machine.log(RetryEnded(True, run.retries))


def _tools(machine: SessionMachine) -> None:
    reply = machine.branch.last_reply
    assert reply
    tool_calls.advance(machine, cut_short=reply.stop_reason == "length")
    calls = machine.run.calls
    if machine.run.written == len(calls) and (injected := hooks.after_turn(machine, reply)):
        needs_reply = any(call.finished and not call.finished.terminate for call in calls)
        if needs_reply:
            model_mistakes.remind_of_unrun_call(machine, reply)
        needs_reply |= model_mistakes.ask_for_real_call(machine, reply)
        needs_reply = needs_reply or checks.reject_unfit_answer(machine)
        machine.log(TurnEnded(hooks.append_injected(machine, injected) or needs_reply))
        if reply.failed:
            _end_agent(machine)


def _backoff(machine: SessionMachine) -> None:
    if machine.run.aborted_at:
        cancel_retry(machine)
    elif machine.wait_until(machine.run.retry_at):
        machine.log(AgentStarted())


def _closing(machine: SessionMachine) -> None:
    if started := machine.run.checking:
        checks.await_result(machine, started)
        return
    if not placement.await_workspace_saved(machine):
        return
    if machine.run.aborted_at:
        machine.log(Settled(aborted=True))
    elif reason := placement.sync_failure(machine):
        machine.log(Settled(paused=reason))
    elif _due(machine):
        machine.log(AgentStarted())
    elif checks.is_due(machine):
        checks.start(machine)
    elif injected := hooks.before_settling(machine):
        machine.log(AgentStarted(needs_reply=True) if hooks.append_injected(machine, injected) else Settled())


_STAGES: dict[Stage | None, Callable[[SessionMachine], None]] = {
    None: _idle,
    "start": _start,
    "turn": _turn,
    "asking": _asking,
    "tools": _tools,
    "backoff": _backoff,
    "closing": _closing,
}


def _ask(machine: SessionMachine) -> None:
    machine.log(ModelAsked(machine.new_work_id(), machine.run_context.model.ref, machine.run_context.model.api))


def _end_agent(machine: SessionMachine) -> None:
    """Log the end of the agent's turns, and then schedule a retry or start a compaction if one is due."""
    run = machine.run
    retry = machine.run_context.settings.retry
    reply = machine.branch.last_reply if run.replied else None
    delay = retry.delay_ms(reply, run.retries + 1) if reply and not run.aborted_at else None
    machine.log(AgentEnded(will_retry=delay is not None))
    if reply and delay is not None:
        machine.log(RetryScheduled(run.retries + 1, retry.max_retries, delay, reply.error_message or ""))
        machine.drop_last_reply()
        model_mistakes.remind_after_empty(machine, reply)
        return
    if run.retries:
        machine.log(RetryEnded(False, run.retries, reply.error_message if reply else None))
    if reply and not run.aborted_at:
        compaction.after_agent(machine, reply)


def cancel_retry(machine: SessionMachine) -> None:
    machine.log(RetryEnded(False, machine.run.retries, "The retry was cancelled."))


def _unanswered(machine: SessionMachine, reason: str) -> AssistantMessage:
    """A reply that stands in for one that the model never gave."""
    model = machine.run_context.model
    aborted = machine.run.aborted_at
    return AssistantMessage(
        content=(),
        api=model.api,
        provider=model.provider,
        model=model.id,
        usage=Usage(),
        stop_reason="aborted" if aborted else "error",
        error_message="The run was aborted." if aborted else reason,
        timestamp=machine.world.now,
    )


def _reason_to_pause(machine: SessionMachine) -> str | None:
    run = machine.run
    config = machine.state.config
    run_context = machine.run_context
    if run_context.problem:
        return run_context.problem.message
    if reason := placement.sync_failure(machine):
        return reason
    if not _due(machine) and (reason := model_mistakes.reason_to_pause(machine)):
        return reason
    if config.max_turns and run.turns >= config.max_turns:
        return f"It reached the limit of {pluralise(config.max_turns, 'turn')} (--max-turns)."
    if reason := cost_limit.reason_to_pause(machine):
        return reason
    if unattended := cost_limit.unattended(machine):
        turns, cost = unattended
        limits = run_context.settings.unattended
        if 0 < limits.max_turns <= turns or 0 < limits.max_cost <= cost:
            return f"It took {pluralise(turns, 'turn')} and spent ${cost:.2f} with nobody attached."
    return None


def waiting(machine: SessionMachine, lane: Lane) -> list[Input]:
    return [queued for queued in machine.state.queue if queued.lane == lane]


def _due(machine: SessionMachine) -> list[Input]:
    """The input that the next turn would take. Follow-ups wait until there is nothing else to answer."""
    if not machine.state.queue:
        return []
    settings = machine.run_context.settings
    due = waiting(machine, "prompt") + waiting(machine, "steer")[: None if settings.steering_mode == "all" else 1]
    if due or machine.run.needs_reply:
        return due
    return waiting(machine, "followUp")[: None if settings.follow_up_mode == "all" else 1]


def deliver(machine: SessionMachine, inputs: Sequence[Input]) -> None:
    if inputs:
        machine.log(Dequeued(tuple(taken.id for taken in inputs), delivered=True))
    for taken in inputs:
        machine.append_message(taken.message)
