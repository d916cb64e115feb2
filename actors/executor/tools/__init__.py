"""The built-in tools. Whatever goes wrong in one, the model gets a result that it can read."""

import logging
import time
from collections.abc import Awaitable
from typing import Any

import msgspec
from msgspec.structs import replace

from inspan.actors.executor.call import CallContext, ToolOutcome
from inspan.actors.executor.session_queues import abandon_if_stuck
from inspan.actors.executor.tools import bash, edit, find, grep, ls, read, write
from inspan.actors.executor.workspace import explain
from inspan.bus.call_ledger import Eventually
from inspan.bus.model.tools import ToolResult
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.common.text import well_formed

_BUILTINS = {
    builtin.tool.name: builtin
    for builtin in (read.READ, bash.BASH, edit.EDIT, write.WRITE, grep.GREP, find.FIND, ls.LS)
}
TOOLS = tuple(builtin.tool for builtin in _BUILTINS.values())
CANCELLED = replace(ToolResult.aborted("The call was cancelled before it started."), duration_ms=0)


def is_read_only(name: str) -> bool:
    return name in _BUILTINS and _BUILTINS[name].tool.read_only


def changes_one_file(name: str) -> bool:
    return name in (edit.EDIT.tool.name, write.WRITE.tool.name)


def run_tool(name: str, arguments: JsonObject, call: CallContext) -> Eventually[ToolResult]:
    started = time.monotonic()
    try:
        if not (builtin := _BUILTINS.get(name)):
            raise InspanError(f"This executor has no tool called {name}.")
        converted = msgspec.convert(arguments, builtin.arguments)
        outcome: Any = call.shared.queues.run(call.workspace.session, lambda: builtin.run(converted, call))
    except Exception as error:
        outcome = _failure(error)
    return _timed(outcome, started) if isinstance(outcome, ToolResult) else _finish(outcome, call, started)


async def _finish(outcome: Awaitable[ToolOutcome], call: CallContext, started: float) -> ToolResult:
    async def result() -> ToolResult:
        first = await outcome
        return first if isinstance(first, ToolResult) else await first

    try:
        return _timed(await abandon_if_stuck(result(), call.cancelled), started)
    except Exception as error:
        was_stopped = call.cancelled.done() and isinstance(error, InspanError)
        return _timed(ToolResult.aborted(well_formed(str(error))) if was_stopped else _failure(error), started)


def _timed(result: ToolResult, started: float) -> ToolResult:
    return replace(result, duration_ms=round((time.monotonic() - started) * 1000))


def _failure(error: Exception) -> ToolResult:
    match error:
        case InspanError():
            return ToolResult.error(well_formed(str(error)))
        case OSError():
            return ToolResult.error(explain(error))
        case msgspec.ValidationError():  # a hook may replace arguments after they were validated
            return ToolResult.error(f"Invalid arguments: {error}")
    logging.getLogger("inspan.executor").error("a tool failed", exc_info=error)
    return ToolResult.error(f"The tool failed with {type(error).__name__}; `inspan logs` has the details.")
