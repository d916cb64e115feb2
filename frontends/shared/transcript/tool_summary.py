"""What the heading of a tool call or a `!` command says: how it stands, what it is about, and what came of it."""

import re
from typing import Literal

from inspan.bus.codec import encode
from inspan.bus.model.conversation import Image
from inspan.common.text import count_lines
from inspan.frontends.shared.formatting import count, duration, pluralise
from inspan.frontends.shared.spans import Span, joined
from inspan.frontends.shared.transcript.blocks import ShellBlock, ToolCallBlock

CallStatus = Literal["pending", "running", "done", "failed", "interrupted"]
_MAX_COLUMNS = 2000
_SUBJECTS = {"pattern": "string", "query": "string", "path": "code", "glob": "muted"}
_ENDINGS = {
    r"\[The command failed with exit code (\d+)\.\]\Z": r"exit \1",
    r"\[The command was aborted\.\]\Z|\A(Not run: the user aborted|The call was cancelled)": "interrupted",
    r"\AOutcome unknown:": "outcome unknown",
}


def call_status(call: ToolCallBlock) -> CallStatus:
    if not call.result:
        return "running" if call.started else "pending"
    if _ending(call)[1] in ("interrupted", "outcome unknown"):
        return "interrupted"
    return "failed" if call.result.is_error else "done"


def call_subject(call: ToolCallBlock) -> list[Span]:
    """What a call is about: its command, pattern or path, or else the start of each argument."""
    given = call.arguments
    if isinstance(command := given.get("command"), str):
        return [(command.strip()[: _MAX_COLUMNS * 10], "")]
    named = [[(str(given[name])[:_MAX_COLUMNS], role)] for name, role in _SUBJECTS.items() if given.get(name)]
    others = ([(f"{name}: ", "muted"), (_first_line(value), "")] for name, value in given.items())
    return joined(named, (" ", "")) or joined(others)


def call_details(call: ToolCallBlock, elapsed_ms: int | None) -> list[list[Span]]:
    """The size of a call's result, how long it took or has been running, and how it failed."""
    details = [*_size(call), *_timer(elapsed_ms, call.result.duration_ms if call.result else None)]
    if ending := _ending(call)[1]:
        details.append([(ending, "warning" if call_status(call) == "interrupted" else "error")])
    return details


def call_output(call: ToolCallBlock) -> str:
    """A call's output, without the sentence on how it failed that `call_details` stands in for."""
    return _ending(call)[0]


def long_arguments(call: ToolCallBlock) -> list[str]:
    """A finished call's arguments of several lines, such as a plan."""
    return [value for value in call.arguments.values() if _is_multiline(value) and call.result]


def shell_details(shell: ShellBlock, elapsed_ms: int | None) -> list[list[Span]]:
    details = _timer(elapsed_ms, None) + ([[("not sent to the model", "muted")]] if shell.excluded else [])
    if ran := shell.ran:
        details += [[("interrupted", "warning")]] if ran.cancelled else []
        details += [[(f"exit {ran.exit_code}", "error")]] if ran.exit_code else []
        details += [[(f"all output in {ran.full_output_path}", "muted")]] if ran.full_output_path else []
    return details


def _ending(call: ToolCallBlock) -> tuple[str, str]:
    """The output, and a word on how the call failed, which stands in for the sentence that the model is told."""
    output = call.output
    for pattern, word in _ENDINGS.items() if call.result and call.result.is_error else ():
        if found := re.search(pattern, output):
            return output[: found.start()], found.expand(word)
    return output, ""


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
    if call.name in ("read", "write"):
        text = call.output if call.name == "read" else str(call.arguments.get("content", ""))
        start = f" from {call.arguments['offset']}" if call.arguments.get("offset") else ""
        return [[(pluralise(count_lines(text), "line") + start, "muted")]]
    return []


def _timer(elapsed_ms: int | None, took_ms: int | None) -> list[list[Span]]:
    if elapsed_ms is not None:
        return [[(duration(elapsed_ms), "accent")]]
    if not took_ms or took_ms < 100:
        return []
    return [[(f"{took_ms / 1000:.1f}s" if took_ms < 10_000 else duration(took_ms), "muted")]]


def _is_multiline(value: object) -> bool:
    return isinstance(value, str) and "\n" in value.strip()
