"""Runs one of the model's commands and reports its output."""

import signal
import time

from inspan.actors.executor.call import Builtin, CallContext, ToolOutcome, declare, parameter
from inspan.actors.executor.shell.capture import OutputCapture
from inspan.actors.executor.shell.command import ProgressThrottle, shell_command
from inspan.actors.executor.shell.processes import Pause, ProcessExit, ProcessSpec
from inspan.actors.executor.truncation import MAX_LINES, MAX_SIZE, Truncation, with_notices
from inspan.actors.executor.workspace import model_environment
from inspan.bus.codec import JsonStruct
from inspan.bus.messages.workers import Progress
from inspan.bus.model.conversation import CallFailure, Text
from inspan.bus.model.tools import Tool, ToolResult
from inspan.common.errors import InspanError

_MAX_TIMEOUT_SECONDS = 2_147_483.647


class Arguments(JsonStruct, frozen=True):
    """The arguments of `bash`."""

    command: str
    timeout: float | None = None


class Details(JsonStruct, frozen=True):
    """What frontends are told of output that was cut."""

    truncation: Truncation
    full_output_path: str | None = None
    full_output_error: str | None = None


class Structured(JsonStruct, frozen=True, rename=None):
    """The result as scripts get it, in `structuredContent`."""

    output: str
    truncated: bool
    exit_code: int
    wall_time_seconds: float
    full_output_path: str | None = None
    full_output_error: str | None = None


def _run(arguments: Arguments, call: CallContext) -> ToolOutcome:
    if arguments.timeout is not None and not 0 <= arguments.timeout <= _MAX_TIMEOUT_SECONDS:
        raise InspanError(f"timeout must be at most {_MAX_TIMEOUT_SECONDS} seconds, and not negative.")
    command = shell_command(
        arguments.command, call.workspace, model_environment(call.workspace), arguments.timeout or None
    )
    return _execute(command, call)


async def _execute(command: ProcessSpec, call: CallContext) -> ToolResult:
    def take(chunk: bytes) -> Pause | None:
        throttle.schedule()
        return capture.add(chunk)

    capture = OutputCapture(call.workspace, call.shared.agent_dir)
    started = time.monotonic()
    throttle = ProgressThrottle(lambda part: call.shared.report(Progress(call.work, part, tail=capture.so_far())))
    try:
        ended = await call.shared.processes.run(command, take, call.cancelled)
    finally:
        throttle.stop()
    seconds = round(time.monotonic() - started, 3)
    excerpt = await capture.finish()
    kept = excerpt.kept
    problem, failure = _failure(ended, command.timeout)
    notices = [_cut_notice(excerpt.extent, capture)] if kept.truncated else []
    text = with_notices(kept.content if kept.content.strip() else "(no output)", *notices, *filter(None, [problem]))
    spill = capture.spill_path, capture.spill_error
    return ToolResult(
        (Text(text),),
        is_error=problem is not None,
        failure=failure,
        details=Details(kept, *spill) if kept.truncated else None,
        structured_content=Structured(capture.both_ends(), capture.overflowed, ended.code, seconds, *spill),
    )


def _failure(ended: ProcessExit, timeout: float | None) -> tuple[str | None, CallFailure | None]:
    """What the model is told of a failure, and what frontends are."""
    if ended.killed_for == "timeout":
        return f"The command timed out after {timeout:g} seconds and was killed.", None
    if ended.killed_for == "cancelled":
        return "The command was aborted.", CallFailure("aborted")
    if ended.status < 0:
        name = next((known.name for known in signal.Signals if known == -ended.status), f"signal {-ended.status}")
        return f"The command was killed by {name} (exit code {ended.code}).", None
    if ended.code:
        return f"The command failed with exit code {ended.code}.", CallFailure("exit", ended.code)
    return None, None


def _cut_notice(extent: str, capture: OutputCapture) -> str:
    saved = f"All of it is in {capture.spill_path}"
    if capture.spill_error:
        saved = f"The rest could not be saved: {capture.spill_error}"
    return f"Output cut to {extent}. {saved}"


BASH = Builtin(
    Tool(
        declare(
            "bash",
            "Run a command in a fresh shell in the working directory, with no input. Returns stdout and stderr. "
            f"Beyond {MAX_LINES} lines or {MAX_SIZE} you get both ends, and the path of a file with all of it.",
            {"command": {"type": "string"}},
            {"timeout": parameter("number", "Seconds until it is killed; none by default")},
        ),
    ),
    Arguments,
    _run,
)
