"""A user's `!` command. Its output is cleaned of terminal codes and streamed as it comes."""

import codecs

from msgspec.structs import replace

from inspan.actors.executor.call import CallContext
from inspan.actors.executor.shell.capture import OutputCapture, split_unfinished
from inspan.actors.executor.shell.command import ProgressThrottle, shell_command
from inspan.actors.executor.shell.processes import Pause
from inspan.actors.executor.workspace import explain, model_environment, user_environment
from inspan.actors.threads import in_thread
from inspan.bus.messages.executor import RunShell, ShellResult
from inspan.bus.messages.workers import SKIPPED_OUTPUT, Delta, Progress
from inspan.common.errors import InspanError
from inspan.common.text import printable

UNSTARTED = ShellResult("", cancelled=True, truncated=False)
_MAX_DELTA_CHARACTERS = 256 << 10
# Bytes that are no part of a control character, unless they follow 0xC2. Looking for others is quicker than cleaning.
_HARMLESS = bytes({*b"\t\n", *range(0x20, 0x100)} - {0x7F, 0xC2})


class OutputCleaner:
    """Turns chunks into printable text, holding back a character or a code that a read has split."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, chunk: bytes, *, last: bool = False) -> str:
        text = self._decoder.decode(chunk, last)
        if not self._held and not chunk.translate(None, _HARMLESS) and chunk[:1].isascii():
            return text
        text, self._held = split_unfinished(self._held + text)
        # A carriage return stays, so that a progress bar can be cut to its last state.
        return "\r".join(map(printable, text.split("\r"))).replace("\r\n", "\n")


async def run_user_command(request: RunShell, call: CallContext, stdio: int | None = None) -> ShellResult:
    """Runs a `!` command, a check or an extension's command. The last gets the same variables as the model's."""
    unsent = ""

    def take(text: str) -> Pause | None:
        nonlocal unsent
        if not text:
            return None
        unsent += text.replace("\r", "")
        if len(unsent) > _MAX_DELTA_CHARACTERS:  # no screen could keep up, and the spill file has it
            unsent = SKIPPED_OUTPUT + unsent[-_MAX_DELTA_CHARACTERS // 2 :]
        throttle.schedule()
        return capture.add(text.encode())

    def report(part: int) -> None:
        nonlocal unsent
        if stdio is None:
            call.shared.report(Progress(call.work, part, (Delta(0, "text", unsent),)))
        unsent = ""

    capture = OutputCapture(call.workspace, call.shared.agent_dir)
    cleaner = OutputCleaner()
    throttle = ProgressThrottle(report)
    environment = (
        model_environment(call.workspace) if request.ends_with_connection else user_environment(call.workspace)
    )
    command = await in_thread(shell_command, request.command, call.workspace, environment)
    command = replace(command, stdio=stdio)
    try:
        ended = await call.shared.processes.run(command, lambda chunk: take(cleaner.feed(chunk)), call.cancelled)
    except OSError as error:
        raise InspanError(f"The command could not be started: {explain(error)}") from error
    take(cleaner.feed(b"", last=True))
    throttle.flush()
    kept = (await capture.finish()).kept
    cancelled = ended.killed_for == "cancelled"
    exit_code = None if cancelled else ended.code
    return ShellResult(
        kept.content,
        cancelled=cancelled,
        truncated=kept.truncated,
        exit_code=exit_code,
        full_output_path=capture.spill_path,
        full_output_error=capture.spill_error,
    )
