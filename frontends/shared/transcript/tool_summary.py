"""What the heading of a tool call or a `!` command says: how it stands, what it is about, and what came of it."""

from typing import Literal

from inspan.bus.codec import encode
from inspan.bus.model.conversation import CallFailure, Image
from inspan.common.text import count_lines, pluralise
from inspan.frontends.shared.formatting import count, duration, lines_read, precise_duration
from inspan.frontends.shared.spans import Span, joined
from inspan.frontends.shared.transcript.blocks import ShellBlock, ToolCallBlock

CallStatus = Literal["pending", "running", "done", "failed", "interrupted"]
_MAX_COLUMNS = 2000
_SUBJECTS = {"pattern": "string", "query": "string", "path": "code", "glob": "muted", "question": ""}


def call_status(call: ToolCallBlock) -> CallStatus:
    if not call.result:
        return "running" if call.started else "pending"
    if call.result.failure and call.result.failure.kind != "exit":
        return "interrupted"
    return "failed" if call.result.is_error else "done"


def call_subject(call: ToolCallBlock) -> list[Span]:
    """What a call is about: its command, pattern or path, or else the start of each argument."""
    given = call.arguments
    if isinstance(command := given.get("command"), str):
        return [(command.strip()[: _MAX_COLUMNS * 10], "")]
    if call.result and call.result.view:  # its tool's drawing stands for what would be shown as JSON
        given = {name: value for name, value in given.items() if not isinstance(value, list | dict)}
    named = [[(str(given[name])[:_MAX_COLUMNS], role)] for name, role in _SUBJECTS.items() if given.get(name)]
    others = ([(f"{name}: ", "muted"), (_first_line(value), "")] for name, value in given.items())
    return joined(named, (" ", "")) or joined(others)


def call_details(call: ToolCallBlock, elapsed_ms: int | None) -> list[list[Span]]:
    """The size of a call's result, how long it took or has been running, and how it failed."""
    details = [*_size(call), *_timer(elapsed_ms, call.result.duration_ms if call.result else None)]
    if call.result and call.result.failure:
        details.append([_describe_failure(call.result.failure)])
    return details


def call_output(call: ToolCallBlock) -> str:
    """A call's output, without the sentence on how it failed that `call_details` stands in for."""
    return call.output.rpartition("\n")[0] if call.result and call.result.failure else call.output


def long_arguments(call: ToolCallBlock) -> list[str]:
    """A call's arguments of several lines, such as a plan."""
    return [value for value in call.arguments.values() if _is_multiline(value)]


def shell_details(shell: ShellBlock, elapsed_ms: int | None) -> list[list[Span]]:
    details = _timer(elapsed_ms, None) + ([[("not sent to the model", "muted")]] if shell.excluded else [])
    if ran := shell.ran:
        details += [[("interrupted", "warning")]] if ran.cancelled else []
        details += [[(f"exit {ran.exit_code}", "error")]] if ran.exit_code else []
        details += [[(f"all output in {ran.full_output_path}", "muted")]] if ran.full_output_path else []
    return details


def _describe_failure(failure: CallFailure) -> Span:
    if failure.kind == "exit":
        return f"exit {failure.exit_code}", "error"
    return "interrupted" if failure.kind == "aborted" else "outcome unknown", "warning"


def _first_line(value: object) -> str:
    text = value.strip() if isinstance(value, str) else encode(value).decode()
    return text.partition("\n")[0][:_MAX_COLUMNS] + " …" * _is_multiline(text)


def _size(call: ToolCallBlock) -> list[list[Span]]:
    result = call.result
    if call.received > 500:
        return [[(f"{count(call.received)} characters…", "muted")]]
    if not result or result.is_error:
        return []
    if images := sum(isinstance(block, Image) for block in result.content):
        return [[(pluralise(images, "image"), "muted")]]
    if call.diff:
        signs = [line[:1] for line in call.diff.split("\n")]
        return [[(f"+{signs.count('+')}", "success"), (f" −{signs.count('-')}", "error")]]
    if call.name == "read":
        start = f" from {call.arguments['offset']}" if call.arguments.get("offset") else ""
        return [[(lines_read(call.output, result.details) + start, "muted")]]
    if call.name == "write":
        return [[(pluralise(count_lines(str(call.arguments.get("content", ""))), "line"), "muted")]]
    return []


def _timer(elapsed_ms: int | None, took_ms: int | None) -> list[list[Span]]:
    if elapsed_ms is not None:
        return [[(duration(elapsed_ms), "accent")]]
    if not took_ms or took_ms < 100:
        return []
    return [[(precise_duration(took_ms), "muted")]]


def _is_multiline(value: object) -> bool:
    return isinstance(value, str) and "\n" in value.strip()
