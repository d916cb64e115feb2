"""Answers the coordinator's hooks by asking each handler in turn. A change goes on to the next handler.

One that fails is reported and skipped, except where that would let something past a check: there it blocks.
"""
# ruff: noqa: B023 (each handler is to see the event as the one before left it)

from collections.abc import AsyncIterator, Callable, Sequence
from types import UnionType
from typing import Any

import msgspec
from msgspec.structs import replace

from inspan.actors.extension_host.api import events
from inspan.actors.extension_host.api.events import Block, Continue, Handled
from inspan.actors.extension_host.api.extension import Extension
from inspan.actors.extension_host.calls import call
from inspan.actors.extension_host.guarded_call import ExtensionFailure, source_location
from inspan.actors.extension_host.host import ExtensionHost
from inspan.bus.codec import encode
from inspan.bus.messages import hooks
from inspan.bus.messages.gateway import AfterResponse, BeforeRequest, OutgoingRequest
from inspan.bus.messages.hooks import AfterTool, BeforeTool, ToolCallDecision
from inspan.bus.messages.store import ReadAbandoned
from inspan.bus.model.conversation import (
    AssistantMessage,
    CustomMessage,
    Image,
    ModelMessage,
    SystemMessage,
    Text,
    ToolResultMessage,
    as_blocks,
    text_of,
)
from inspan.bus.model.entries import read_entry
from inspan.bus.model.tools import ToolResult
from inspan.bus.model.tree_jobs import Summary
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms
from inspan.store.projections.branch import abandoned_messages
from inspan.store.projections.system_prompt_patches import SystemPrompt

_FAIL_CLOSED = ("tool_call", "tool_result", "user_bash")


class HookRunner:
    """Runs the handlers of each hook, and combines their answers into one for the coordinator."""

    def __init__(self, host: ExtensionHost) -> None:
        self._host = host

    async def answers(
        self,
        name: str,
        event: Callable[[], object],
        takes: type | UnionType = object,
        shape: Any = None,
        call_id: str | None = None,
        among: Sequence[Extension] | None = None,
    ) -> AsyncIterator[Any]:
        """What the handlers return, other than None. It must be one of `takes`, and is converted to `shape`."""
        for extension, handler in self._host.handlers(name, among):
            try:
                value = await call(self._host, extension, handler, (event(),), call_id=call_id)
                if value is None or takes is object:
                    continue
                value = _checked(value, takes, shape, f"{source_location(handler)}: a handler of {name} cannot return")
            except ExtensionFailure as failure:
                self._host.report(extension.path, name, str(failure))
                if name in _FAIL_CLOSED:
                    raise
            else:
                yield value

    async def announce(self, name: str, event: object, among: Sequence[Extension] | None = None) -> None:
        async for _ in self.answers(name, lambda: event, among=among):
            pass

    async def tool_call(self, request: BeforeTool) -> ToolCallDecision:
        if problem := self._host.tool_block_reason:
            raise InspanError(problem)
        arguments = msgspec.to_builtins(request.arguments)
        use = events.ToolUse(request.call_id, request.name, arguments, request.read_only, request.mode)
        async for answer in self.answers("tool_call", lambda: use, Block | dict, call_id=request.call_id):
            if isinstance(answer, Block):
                return ToolCallDecision(answer.reason, terminate=answer.terminate)
            use = replace(use, arguments=answer)
        return ToolCallDecision(arguments=None if use.arguments == request.arguments else use.arguments)

    async def tool_result(self, request: AfterTool) -> ToolResult:
        def event() -> events.ToolOutcome:
            return events.ToolOutcome(request.call_id, request.name, request.arguments, result)

        result = request.result
        async for answer in self.answers("tool_result", event, str | ToolResult, call_id=request.call_id):
            if isinstance(answer, str):
                result = _with_text(result, answer)
            elif isinstance(answer, ToolResult):
                result = replace(answer, file_stamp=result.file_stamp, duration_ms=result.duration_ms)
        return result

    async def input(self, request: hooks.OnInput) -> hooks.InputResult:
        def event() -> events.Input:
            return events.Input(text_of(message.content), images, request.busy)

        message = request.message
        images = tuple(block for block in as_blocks(message.content) if isinstance(block, Image))
        async for answer in self.answers("input", event, str | Handled | Block):
            if isinstance(answer, Block):
                raise InspanError(answer.reason or "An extension refused the prompt.")
            if isinstance(answer, Handled) or not (answer.strip() or images):
                return hooks.InputResult(None)
            message = replace(message, content=(Text(answer), *images))
        return hooks.InputResult(message)

    async def user_bash(self, request: hooks.OnUserCommand) -> str:
        event = events.UserBash(request.command)
        async for answer in self.answers("user_bash", lambda: event, str | Block):
            if isinstance(answer, Block):
                raise InspanError(answer.reason or "An extension refused the command.")
            event = events.UserBash(answer)
        return event.command

    async def project_trust(self, request: hooks.DecideTrust) -> bool | None:
        event = events.ProjectTrust(self._host.cwd, request.needs_trust)
        self._host.can_ask = False
        try:
            decision: bool | None = await anext(self.answers("project_trust", lambda: event, bool), None)
            return decision
        finally:
            self._host.can_ask = True

    async def context(self, request: hooks.TransformContext) -> tuple[ModelMessage, ...] | None:
        before = [message for message in request.messages if not isinstance(message, SystemMessage)]
        event = events.ModelContext(list(before))
        async for answer in self.answers("context", lambda: event, list | tuple, list[ModelMessage]):
            event = events.ModelContext(answer)
        if event.messages == before or not event.messages:
            return None
        return SystemPrompt.of(request.messages).checkpoint(0), *event.messages

    async def before_run(self, request: hooks.BeforeRun) -> hooks.InjectedMessages:
        return await self._injected_messages("before_agent_start", events.BeforeAgentStart(request.prompt))

    async def after_turn(self, request: hooks.AfterTurn) -> hooks.InjectedMessages:
        reply, *rest = request.messages
        assert isinstance(reply, AssistantMessage)
        results = tuple(message for message in rest if isinstance(message, ToolResultMessage))
        return await self._injected_messages("turn_end", events.TurnEnd(reply, results))

    async def before_settling(self, request: hooks.BeforeSettling) -> hooks.InjectedMessages:
        return await self._injected_messages("agent_before_settle", events.BeforeSettle(request.answer))

    async def before_compaction(self, request: hooks.BeforeCompaction) -> hooks.SummaryDecision:
        job = request.job
        summary_input = request.summary_input
        messages = (*summary_input.history, *summary_input.prefix)
        previous = summary_input.previous_summary
        event = events.BeforeCompact(job.reason, job.instructions, messages, previous, request.tokens)
        return await self._summary_decision("session_before_compact", event)

    async def before_navigation(self, request: hooks.BeforeNavigation) -> hooks.SummaryDecision:
        host = self._host
        job = request.job
        await host.snapshot()  # the store has the branch by then
        left = await host.connection.store.ask(ReadAbandoned(host.session, request.old_leaf, job.leaf))
        messages = abandoned_messages(list(map(read_entry, left)))
        event = events.BeforeTree(request.old_leaf, job.leaf, job.summarise, job.instructions, messages)
        return await self._summary_decision("session_before_tree", event)

    async def before_request(self, request: BeforeRequest) -> OutgoingRequest:
        event = events.ProviderRequest(request.model, request.outgoing.headers, request.outgoing.payload)
        async for payload in self.answers("before_provider_request", lambda: event, dict):
            event = replace(event, payload=payload)
        headers = {name: str(value) for name, value in event.headers.items() if value is not None}
        return OutgoingRequest(headers, event.payload)

    async def after_response(self, request: AfterResponse) -> None:
        event = events.ProviderResponse(request.model, request.status, request.headers)
        await self.announce("after_provider_response", event)

    async def _injected_messages(self, name: str, event: object) -> hooks.InjectedMessages:
        messages = []
        continues = False
        for extension in list(self._host.extensions):
            kind = extension.path if extension.scope == "bundled" else name  # users know those by name, not by event
            async for answer in self.answers(name, lambda: event, str | Continue, among=[extension]):
                text = answer.text if isinstance(answer, Continue) else answer
                messages += [CustomMessage(kind, text, True, timestamp=now_ms())] if text.strip() else []
                continues |= isinstance(answer, Continue)
        return hooks.InjectedMessages(tuple(messages), continues)

    async def _summary_decision(self, name: str, event: object) -> hooks.SummaryDecision:
        async for answer in self.answers(name, lambda: event, str | Block):
            if isinstance(answer, Block):
                return hooks.SummaryDecision(cancel=True)
            if answer.strip():
                return hooks.SummaryDecision(summary=Summary(answer, from_hook=True))
        return hooks.SummaryDecision()


def _checked(value: object, takes: type | UnionType, shape: Any, refusal: str) -> Any:
    """A handler's answer, through JSON and back. So what could not be sent fails here, where its handler is known."""
    if not isinstance(value, takes):
        raise ExtensionFailure(f"{refusal} a {type(value).__name__}")
    try:
        return msgspec.json.decode(encode(value), type=shape or type(value))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise ExtensionFailure(f"{refusal} that: {error}") from None


def _with_text(result: ToolResult, text: str) -> ToolResult:
    """The result with a hook's text. Lines that it only added become a block of their own, for frontends."""
    old = text_of(result.content)
    if text == old:
        return result
    added = text.removeprefix(old)
    if old and added != text and "\n" in (old[-1], added[0]):
        return replace(result, content=(*result.content, Text(added.removeprefix("\n"))))
    # New text may be a redaction, so no other copy of the old goes on.
    return replace(result, content=(Text(text),), details=None, structured_content=None, view=None, failure=None)
