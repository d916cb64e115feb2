"""What a tool is, and what it is given to work with."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from inspan.actors.executor.fs.write_locks import WriteLocks
from inspan.actors.executor.session_queues import SessionQueues
from inspan.actors.executor.shell.processes import Processes
from inspan.bus.messages.executor import ProcessInput, Workspace
from inspan.bus.messages.workers import Progress
from inspan.bus.model.conversation import ToolDeclaration
from inspan.bus.model.tools import Tool, ToolResult
from inspan.bus.transport.loop import Future
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject

# A tool is called on a thread, and may block. An awaitable that it returns runs on the event loop, and must not.
# To refuse, a tool raises InspanError.
ToolOutcome = ToolResult | Awaitable[ToolResult]
FileWrite = Callable[[], ToolResult]


class ExecutorResources(Struct, frozen=True):
    """What all calls on one executor share."""

    processes: Processes
    write_locks: WriteLocks
    report: Callable[[Progress], None]
    agent_dir: Path | None = None  # None in a sandbox
    queues: SessionQueues = field(default_factory=SessionQueues)
    inputs: dict[str, asyncio.StreamWriter] = field(default_factory=dict)  # of the piped commands, by work id

    def write_input(self, sent: ProcessInput) -> None:
        if (writer := self.inputs.get(sent.work)) and not writer.is_closing():
            writer.write(sent.data)


class CallContext(Struct, frozen=True):
    """One call of a tool or a `!` command: its workspace, its cancellation, and what it shares with other calls."""

    shared: ExecutorResources
    work: str
    workspace: Workspace
    cancelled: Future[None]
    seen: dict[str, str] = {}
    being_read: tuple[str, ...] = ()
    record_write: Callable[[Workspace, str, FileWrite], FileWrite] | None = None  # keeps a file's versions for rewind
    in_worktree: Callable[[str], str | None] | None = None  # a worktree's own path for one in the main checkout

    def change_file(self, path: str, change: FileWrite) -> ToolResult:
        """Runs `change`, which writes that file alone."""
        if self.in_worktree and (own := self.in_worktree(path)):
            raise InspanError(f"{path} is in the user's own checkout, and you work in a copy of it. Use {own}.")
        noted = self.record_write(self.workspace, path, change) if self.record_write else change
        return self.shared.write_locks.exclusively(path, noted)

    def stop_if_cancelled(self) -> None:
        """Raises if the call was cancelled. Work on a thread cannot be interrupted, so it checks between steps."""
        if self.cancelled.done():
            raise InspanError("The call was cancelled.")


class Builtin(Struct, frozen=True):
    """A built-in tool: its declaration, the struct of its arguments, and the function that runs it."""

    tool: Tool
    arguments: type[Struct]
    run: Callable[[Any, CallContext], ToolOutcome]


def declare(name: str, description: str, required: JsonObject, optional: JsonObject | None = None) -> ToolDeclaration:
    return ToolDeclaration(name, description, object_of(required, optional))


def object_of(required: JsonObject, optional: JsonObject | None = None) -> JsonObject:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def parameter(kind: str, description: str) -> JsonObject:
    return {"type": kind, "description": description}


def clamp_count(number: float | None, default: int, minimum: int = 1) -> int:
    """A whole number of at least `minimum`, from a model's argument, which may be any number."""
    return default if number is None else max(minimum, math.floor(min(number, 2**53)))


PATH = parameter("string", "Relative to the working directory, or absolute")
