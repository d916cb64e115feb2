"""One reply's tool calls: check each, run those that pass, and write the results in the order asked.

A dispatch names its worker and is logged before the call is sent. From then on the call is only ever
sent to that worker, which runs it at most once. If the worker is gone, the model is told that the
outcome is unknown.

A gate may judge a call by the files as they are. Where one says so, a call that can change something runs alone, and
no call is checked before the earlier ones have ended.
"""

from itertools import takewhile

from msgspec.structs import replace

from inspan.actors.coordinator.core.arguments import validated
from inspan.actors.coordinator.core.deferred_tools import with_loaded_tools
from inspan.actors.coordinator.core.effects import TIMER, CallHook, Failed, RunCall
from inspan.actors.coordinator.core.redaction import holds_mask, masked
from inspan.actors.coordinator.core.transitions import model_mistakes, placement, timers
from inspan.actors.coordinator.core.transitions.hooks import registrants_of
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.codec import encode
from inspan.bus.messages.hooks import AfterTool, BeforeTool
from inspan.bus.model.conversation import CallFailure, Text, ToolResultMessage
from inspan.bus.model.limits import MAX_CALLS, MAX_LOGGED_BYTES
from inspan.bus.model.records import CallDispatched, CallFinished, CallOpened
from inspan.bus.model.registrants import EXTENSION_HOST
from inspan.bus.model.state import Call
from inspan.bus.model.tools import Tool, ToolResult
from inspan.common.json_values import JsonObject

_CUT_SHORT = (
    "Not run: your reply hit the output limit, so this call may be incomplete. Send it again, in smaller pieces."
)
_ABORTED = "Not run: the user aborted the run."
_INTERRUPTED = "Not run: the check on this call was interrupted."
_UNKNOWN = (
    "Outcome unknown: the process running this call was lost. It may have run in part, in full or not at all. "
    "Check its effects before you repeat it."
)
_TOO_MUCH = (
    f"The call ran, but its result was dropped: those of one reply are limited to {MAX_LOGGED_BYTES >> 20} MiB in all. "
    "Ask for less at a time."
)
_MASKED = (
    "Not run: the arguments hold the placeholder of a hidden key, and writing that would destroy the real key. "
    "Leave that part as it is."
)


def advance(machine: SessionMachine, *, cut_short: bool) -> None:
    calls = machine.run.calls
    if not calls:
        return
    active = machine.active_tools.active
    tools = [active[call.asked.name].tool for call in calls if call.asked.name in active]
    one_by_one = machine.run_context.settings.tool_execution == "sequential" or any(tool.sequential for tool in tools)
    _start(machine, one_by_one, cut_short)
    # A read that ran ahead of a write in the same batch would see the file as it was. This is part of each call's
    # effect, so it comes from the log: the active tools may change while a call runs.
    durable = any(call.dispatched and call.dispatched.changes for call in machine.run.calls)
    for index, call in enumerate(machine.run.calls):
        if call.dispatched and not call.finished and (result := _result(machine, call.dispatched, durable)):
            _finish(machine, index, result, one_by_one)
    _write(machine, one_by_one)


def _start(machine: SessionMachine, one_by_one: bool, cut_short: bool) -> None:
    """Dispatch the calls that may start now, once every one of them has been through the hooks."""
    run = machine.run
    passed = []
    for index in _due(machine, one_by_one):
        call = run.calls[index]
        if not call.opened:
            machine.log(CallOpened(index))
        checked = ToolResult.error(_CUT_SHORT) if cut_short else _check(machine, index, call)
        if checked is None:
            return
        if isinstance(checked, ToolResult):
            _finish(machine, index, checked, one_by_one)
        else:
            passed.append((index, checked))
    workers = [_worker_of(machine, run.calls[index].asked.name) for index, _ in passed]
    changes = {
        index: not machine.active_tools.active[run.calls[index].asked.name].tool.read_only for index, _ in passed
    }
    if passed and all(workers) and placement.await_dispatch(machine, changes=any(changes.values())):
        for (index, arguments), worker in zip(passed, filter(None, workers), strict=True):
            # `validated` gives back the call's own object if it needed no mending. Equality would take 1 for True.
            changed = None if arguments is run.calls[index].asked.arguments else arguments
            machine.log(CallDispatched(index, f"{run.request}/{index}", worker, changed, changes[index]))


def _due(machine: SessionMachine, one_by_one: bool) -> list[int]:
    """The calls whose turn has come, which are checked and started together."""

    def may_overlap(index: int) -> bool:
        tool = tools[index]
        return _only_reads(tool) if _only_reads(first) else bool(tool and tool.parallel and tool == first)

    calls = machine.run.calls
    waiting = [index for index, call in enumerate(calls) if not call.finished]
    if not waiting or any(calls[index].dispatched for index in waiting):
        return []
    if one_by_one:
        return waiting[:1] if waiting[0] == machine.run.written else []
    if not any(registered.changes_run_alone for registered in machine.state.registrations):
        return waiting
    active = machine.active_tools.active
    tools = [active[call.asked.name].tool if call.asked.name in active else None for call in calls]
    first = tools[waiting[0]]
    return [waiting[0], *takewhile(may_overlap, waiting[1:])]


def _only_reads(tool: Tool | None) -> bool:
    """None stands for a tool that does not exist, whose call is refused."""
    return tool is None or tool.read_only


def _worker_of(machine: SessionMachine, tool: str) -> str | None:
    registrant = machine.active_tools.active[tool].worker
    return machine.world.extension_host if registrant == EXTENSION_HOST else registrant or machine.executor


def _check(machine: SessionMachine, index: int, call: Call) -> JsonObject | ToolResult | None:
    """The arguments to run the call with, or its refusal, or None while a hook is deciding."""
    asked = call.asked
    mode = machine.state.config.mode
    if machine.run.aborted_at:
        return _with_answer(ToolResult.aborted(_ABORTED), call)
    if call.answer and (call.answer.asker, call.answer.mode) != (machine.world.extension_host, mode):
        # The check that was given this answer is gone, and a new one might let the call through.
        return _with_answer(ToolResult.error(_INTERRUPTED), call)
    if refusal := placement.refusal(machine):
        return ToolResult.error(refusal)
    active = machine.active_tools.active
    if asked.name not in active:
        declared = with_loaded_tools(machine.active_tools, machine.branch).tools
        return ToolResult.error(f"There is no tool {asked.name!r}. The tools are: {', '.join(declared) or 'none'}.")
    tool = active[asked.name].tool
    arguments = validated(asked, tool.declaration)
    if isinstance(arguments, str):
        return ToolResult.error(arguments)
    if not tool.read_only and holds_mask(arguments, machine.run_context.secrets):
        return ToolResult.error(_MASKED)
    work = f"{machine.run.request}/{index}/before/{mode}"  # a change of mode withdraws the check, and makes another
    for registrant in registrants_of(machine, "tool_call"):
        question = BeforeTool(machine.state.id, asked.id, asked.name, arguments, tool.read_only, mode)
        decision = machine.request_effect(CallHook(work, registrant, question))
        if decision is None:
            return None
        if isinstance(decision, Failed):
            blocked = ToolResult.error(f"Blocked, because a check on tool calls failed: {decision.message}")
            return _with_answer(blocked, call)
        if decision.block is not None:
            refused = ToolResult.error(decision.block or "The call was blocked.")
            return replace(refused, terminate=decision.terminate, quotes_user=True)  # a gate speaks for the user
        arguments = arguments if decision.arguments is None else decision.arguments
    return arguments


def _result(machine: SessionMachine, sent: CallDispatched, durable: bool) -> ToolResult | None:
    run = machine.run
    call = run.calls[sent.index]
    result: ToolResult | Failed | None
    if sent.worker == TIMER:
        result = timers.await_wake(machine, sent.index)
    else:
        result = machine.request_stoppable(RunCall(sent.work, sent.worker, sent.index, durable), run.aborted_at)
    if result is None:
        return None
    if isinstance(result, Failed):
        result = _with_answer(_result_of_failure(result, aborted=bool(run.aborted_at)), call)
    for registrant in registrants_of(machine, "tool_result"):
        question = AfterTool(machine.state.id, call.asked.id, call.asked.name, call.arguments, result)
        reviewed: ToolResult | Failed | None
        reviewed = machine.request_stoppable(CallHook(f"{sent.work}/after", registrant, question), run.aborted_at)
        if reviewed is None:
            return None
        if isinstance(reviewed, Failed):  # the hook may be there to redact, so its input must not get past it
            withheld = ToolResult.error(f"The call ran, but a hook on its result failed: {reviewed.message}")
            return _with_answer(withheld, call)
        result = reviewed
    return result


def _result_of_failure(failed: Failed, *, aborted: bool) -> ToolResult:
    if failed.lost:
        return ToolResult.error(_UNKNOWN, CallFailure("lost"))
    return ToolResult.aborted(failed.message) if aborted else ToolResult.error(failed.message)


def _with_answer(failure: ToolResult, call: Call) -> ToolResult:
    """The failure with the user's answer, which the extension that asked for it can no longer pass on."""
    if not call.answer:
        return failure
    said = Text(f'Asked "{call.answer.title}", the user answered: {call.answer.text}')
    return replace(failure, content=(*failure.content, said), quotes_user=True)


def _finish(machine: SessionMachine, index: int, result: ToolResult, one_by_one: bool) -> None:
    run = machine.run
    result = masked(result, machine.run_context.secrets)
    size = len(encode(result))
    if size > MAX_LOGGED_BYTES // MAX_CALLS and size + len(encode(run.calls)) > MAX_LOGGED_BYTES:
        result = ToolResult.error(_TOO_MUCH)
    asked = run.calls[index].asked
    if result.is_error and not run.aborted_at:
        result = replace(result, content=model_mistakes.with_repeat_warning(machine, asked, result.content))
    message = ToolResultMessage(
        tool_call_id=asked.id,
        tool_name=asked.name,
        content=result.content,
        is_error=result.is_error,
        details=result.details,
        usage=result.usage,
        duration_ms=result.duration_ms,
        file_stamp=result.file_stamp,
        view=result.view,
        loaded_tools=result.loaded_tools,
        failure=result.failure,
        quotes_user=result.quotes_user or run.calls[index].asked_user,
        pinned=result.pinned,
        timestamp=machine.world.now,
    )
    is_next = index == run.written and (one_by_one or all(call.finished for call in run.calls[index + 1 :]))
    machine.log(CallFinished(index, None if is_next else message, result.structured_content, result.terminate))
    if is_next:
        machine.append_message(message)


def _write(machine: SessionMachine, one_by_one: bool) -> None:
    run = machine.run
    if one_by_one or all(call.finished for call in run.calls):
        for call in run.calls[run.written :]:
            if not (call.finished and call.finished.message):
                return
            machine.append_message(call.finished.message)
