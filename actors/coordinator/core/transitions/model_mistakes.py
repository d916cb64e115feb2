"""Recovery from a model's own mistakes: an empty reply, a call written as text, a failing call that it repeats.

Each is worked out from the conversation, so there is no state to lose in a restart. The model is told first. If that
does not help, the run fails or pauses with a message, so that it never ends in silence with nothing done.
"""

import re
from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from inspan.actors.coordinator.core.text_calls import Certainty, call_in_text, mentions_examples, tool_called_in
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.model.conversation import (
    AssistantMessage,
    Content,
    CustomMessage,
    Message,
    Text,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    text_of,
)

REMINDER = "inspan.reminder"
FAILURES_TO_WARN = 3
FAILURES_TO_PAUSE = 6
TEXT_CALLS_TO_PAUSE = 3
_TURNS_SEARCHED = 4 * FAILURES_TO_PAUSE

_WAS_EMPTY = "Your last reply was empty. Go on with the task. If it is done, say what you did."
# Neither speaks of the dropped reply: the model cannot see it, and would only apologise for it.
_CALL_NOW = "Call the {tool} tool now."
_CALL_IF_MEANT = "If you need the {tool} tool, call it now, as a real tool call and not as text."
_WAS_PARTLY_TEXT = (
    "Your last reply also held a call to {tool} written as text, which did not run. "
    "If you still need it, make it a real tool call."
)
# The details of the reminders that follow a dropped reply, by which they are counted.
_WAS_CALL = {"textCall": "certain"}
_WAS_CALL_OR_QUOTE = {"textCall": "likely"}


def failed_if_empty(reply: AssistantMessage) -> AssistantMessage:
    """Turn a reply with neither text nor calls into an error that is retried."""
    if reply.stop_reason not in ("stop", "toolUse") or reply.tool_calls or text_of(reply.content).strip():
        return reply
    message = f"{reply.provider}: The model's reply was empty. Try again, or choose another model."
    return replace(reply, stop_reason="error", error_kind="empty", error_message=message)


def remind_after_empty(machine: SessionMachine, reply: AssistantMessage) -> None:
    """Change the request before its retry, as the same one tends to get the same reply."""
    last = machine.branch.last_message
    if reply.error_kind == "empty" and not (isinstance(last, CustomMessage) and last.content == _WAS_EMPTY):
        machine.append_message(CustomMessage(REMINDER, _WAS_EMPTY, False, timestamp=machine.world.now))


def ask_for_real_call(machine: SessionMachine, reply: AssistantMessage) -> bool:
    """Drop a reply that holds a call as text, and tell the model. Returns whether another request is due."""
    if reply.tool_calls or reply.failed or machine.run.aborted_at:
        return False
    found = call_in_text(text_of(reply.content), machine.active_tools.active)
    if not found or _may_be_quoting(machine, found.certainty):
        return False
    machine.drop_last_reply()  # a model imitates what it sees that it wrote
    is_certain = found.certainty == "certain" and not mentions_examples(_last_prompt(machine))
    reminder = (_CALL_NOW if is_certain else _CALL_IF_MEANT).format(tool=found.tool)
    details = _WAS_CALL if is_certain else _WAS_CALL_OR_QUOTE
    machine.append_message(CustomMessage(REMINDER, reminder, True, details, timestamp=machine.world.now))
    return True


def remind_of_unrun_call(machine: SessionMachine, reply: AssistantMessage) -> None:
    """Tell the model of a call that it wrote as text beside real calls to other tools, or it takes that as done."""
    if machine.run.aborted_at:
        return
    uncalled = machine.active_tools.active.keys() - {call.name for call in reply.tool_calls}
    found = call_in_text(text_of(reply.content), sorted(uncalled))
    if found and found.certainty == "certain" and not _may_be_quoting(machine, found.certainty):
        reminder = _WAS_PARTLY_TEXT.format(tool=found.tool)
        machine.append_message(CustomMessage(REMINDER, reminder, True, timestamp=machine.world.now))


def must_call(machine: SessionMachine) -> bool:
    """Whether the server should be told to allow only a call: the model was asked, and wrote it as text again."""
    last = machine.branch.last_message
    return _is_reminder(last, _WAS_CALL) and _text_calls_in_a_row(_recent(machine)) > 1


def _may_be_quoting(machine: SessionMachine, certainty: Certainty) -> bool:
    """Whether the call could be an example that the model stands by or was asked for, or text that it has read."""
    recent = _recent(machine)
    prompt = _last_prompt(machine)
    if certainty == "likely" and (_text_calls_in_a_row(recent) or mentions_examples(prompt)):
        return True
    results = (text_of(message.content) for message in recent if isinstance(message, ToolResultMessage))
    return any(tool_called_in(text, machine.active_tools.active) for text in (prompt, *results))


def _last_prompt(machine: SessionMachine) -> str:
    messages = (item.message for item in reversed(machine.branch.items))
    return next((text_of(message.content) for message in messages if isinstance(message, UserMessage)), "")


def _is_reminder(message: Message | None, *kinds: dict[str, str]) -> bool:
    return isinstance(message, CustomMessage) and message.custom_type == REMINDER and message.details in kinds


def with_repeat_warning(machine: SessionMachine, call: ToolCall, content: Content) -> Content:
    """The content of a failed call's result, with a warning if the model keeps making that call."""
    count = 1 + _failures(_recent(machine))[_failure_key(call, content)]
    if count < FAILURES_TO_WARN:
        return content
    warning = f"[This call has failed {count} times in the same way. Try something else, or say what is in the way.]"
    return (*content, Text(warning))


def reason_to_pause(machine: SessionMachine) -> str | None:
    """Why another request would be wasted, if the model has been told and goes on regardless."""
    last = machine.branch.last_message
    if isinstance(last, CustomMessage) and _text_calls_in_a_row(_recent(machine)) >= TEXT_CALLS_TO_PAUSE:
        return "The model keeps writing tool calls as text, so none ran. Check that its server has tool calling on."
    if any(_last_results(machine)):
        for (name, _, _), count in _failures(_recent(machine)).most_common(1):
            if count >= FAILURES_TO_PAUSE:
                return f"The model made the same {name} call {count} times, and it failed in the same way each time."
    return None


def _last_results(machine: SessionMachine) -> list[bool]:
    """For each result of the last reply, whether it is an error."""
    errors = []
    for item in reversed(machine.branch.items):
        if isinstance(item.message, AssistantMessage | UserMessage):
            break
        if isinstance(item.message, ToolResultMessage):
            errors.append(item.message.is_error)
    return errors


def _recent(machine: SessionMachine) -> list[Message]:
    """The last turns of this run since the user spoke."""
    messages: list[Message] = []
    turns_left = min(machine.run.turns, _TURNS_SEARCHED)
    for item in reversed(machine.branch.items):
        if not turns_left or isinstance(item.message, UserMessage):
            break
        messages.append(item.message)
        turns_left -= isinstance(item.message, AssistantMessage)
    return messages[::-1]


def _text_calls_in_a_row(messages: Sequence[Message]) -> int:
    count = 0
    for message in messages:
        if isinstance(message, ToolResultMessage):
            count = 0
        elif _is_reminder(message, _WAS_CALL, _WAS_CALL_OR_QUOTE):
            count += 1
    return count


def _failures(messages: Sequence[Message]) -> Counter[tuple[str, bytes, str]]:
    """In how many turns each call has failed since the last progress, which is a new call that succeeded."""
    failures: Counter[tuple[str, bytes, str]] = Counter()
    succeeded: set[tuple[str, bytes]] = set()
    calls: dict[str, ToolCall] = {}
    counted: set[tuple[str, bytes, str]] = set()  # in this turn
    for message in messages:
        if isinstance(message, AssistantMessage):
            calls = {call.id: call for call in message.tool_calls}
            counted = set()
        elif isinstance(message, ToolResultMessage) and (call := calls.get(message.tool_call_id)):
            key = _failure_key(call, message.content)
            if message.is_error and key not in counted:
                counted.add(key)
                failures[key] += 1
            elif not message.is_error and key[:2] not in succeeded:
                succeeded.add(key[:2])
                failures.clear()
    return failures


def _failure_key(call: ToolCall, content: Content) -> tuple[str, bytes, str]:
    """The call and the start of its result. Times, process ids and the names of spill files differ each time."""
    result = re.sub(r"\w*\d\w*", "", text_of(content[:1])[:2000])
    return call.name, msgspec.json.encode(call.arguments, order="sorted"), result
