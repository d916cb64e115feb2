"""Serves a program's own tools to a session, on the same at-most-once terms as an executor."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from inspan.bus.call_ledger import Ledger
from inspan.bus.messages.executor import RunTool
from inspan.bus.messages.hooks import BeforeTool, ToolCallDecision
from inspan.bus.model.registrants import Hook
from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.loop import Future
from inspan.bus.transport.sockets import Peer
from inspan.common.json_values import JsonObject
from inspan.frontends.client.connection import Connection
from inspan.runtime.function_tool import FunctionTool, call_either
from inspan.runtime.registered_calls import CANCELLED_RESULT, run_until_cancelled

Gate = Callable[[str, JsonObject], Any]  # a tool's name and arguments, to the reason for refusing the call or None


class ToolServer:
    """Runs a program's functions when the session calls them as tools, and asks its `gate` before any call."""

    def __init__(self, functions: Sequence[Callable[..., Any]], gate: Gate | None) -> None:
        tools = (each if isinstance(each, FunctionTool) else FunctionTool(each) for each in functions)
        self._functions = {each.tool.name: each for each in tools}
        self._gate = gate
        self.tools = tuple(each.tool for each in self._functions.values())
        self.hooks: tuple[Hook, ...] = ("tool_call",) if gate else ()

    def serve(self, connection: Connection, incarnation: str) -> None:
        def on_tool(_: Peer, call: RunTool) -> object:
            return ledger.run(call, lambda cancelled: self._run(call, cancelled), unstarted=CANCELLED_RESULT)

        ledger = Ledger(connection.loop, incarnation)
        ledger.listen(connection.routes)
        connection.on_greeting.append(ledger.greet)
        connection.routes.on(RunTool, on_tool)
        connection.routes.on(BeforeTool, self._check_call)

    async def _run(self, call: RunTool, cancelled: Future[None]) -> ToolResult:
        task = asyncio.create_task(self._functions[call.name](call.arguments))
        return await run_until_cancelled(task, cancelled, CANCELLED_RESULT)

    async def _check_call(self, _: Peer, request: BeforeTool) -> ToolCallDecision:
        assert self._gate
        try:
            reason = await call_either(self._gate, request.name, request.arguments)
        except Exception as error:
            reason = f"Blocked, because the gate failed: {type(error).__name__}: {error}"
        return ToolCallDecision(None if reason is None else str(reason))
