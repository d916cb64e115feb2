"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

from inspan.actors.gateway.apis.base import (
    Api,
    Caching,
    Options,
    Reader,
    Wire,
    cache_marker,
    json_text,
    patch_text,
    without_trailing_thinking,
)
from inspan.actors.gateway.apis.schemas import strict
from inspan.actors.gateway.failures import Failure, stream_failure
from inspan.actors.gateway.reply import Block, Reply
from inspan.actors.gateway.specs import ModelSpec
from inspan.bus.conversation import (
    AssistantMessage,
    Image,
    JsonObject,
    ModelMessage,
    ReplyBlock,
    Text,
    Thinking,
    ToolResultMessage,
    UserMessage,
    as_blocks,
)

_MIN_BUDGET = 1024
_MAX_STRICT_TOOLS = 20


class Tokens(Wire):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class Opening(Wire):
    id: str | None = None
    model: str | None = None
    usage: Tokens | None = None


class BlockStart(Wire):
    type: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None


class StopDetails(Wire):
    explanation: str | None = None


class Delta(Wire):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    stop_reason: str | None = None
    stop_details: StopDetails | None = None


class Event(Wire):
    type: str | None = None
    index: int | None = None
    delta: Delta | None = None
    content_block: BlockStart | None = None
    message: Opening | None = None
    usage: Tokens | None = None
    error: Any = None


class MessagesReader(Reader[Event]):
    event_type = Event
    event_names = (
        "message_start",
        "message_delta",
        "message_stop",
        "content_block_start",
        "content_block_delta",
        "error",
    )

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._blocks: dict[int | None, Block] = {}

    def take(self, event: Event) -> None:
        if event.type == "content_block_delta":
            if (delta := event.delta) and (block := self._blocks.get(event.index)):
                if piece := delta.text or delta.partial_json or delta.thinking:
                    block.pieces.append(piece)
                elif delta.signature:
                    block.signature = (block.signature or "") + delta.signature
        elif event.type == "content_block_start" and event.content_block:
            self._open(event.index, event.content_block)
        elif event.type == "message_start" and event.message:
            self.reply.response_id, self.reply.response_model = event.message.id, event.message.model
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._count(event.usage)
            if event.delta and event.delta.stop_reason:
                self._note_stop(event.delta.stop_reason, event.delta.stop_details)
        elif event.type == "message_stop":
            cut = self.reply.raw_stop in ("max_tokens", "model_context_window_exceeded")
            self.reply.stop, self.reply.closed = "length" if cut else "stop", True
        elif event.error:
            raise stream_failure(event.error)

    def _open(self, index: int | None, start: BlockStart) -> None:
        if start.type == "text":
            block = self.reply.open("text")
        elif start.type in ("thinking", "redacted_thinking"):
            block = self.reply.open("thinking")
            block.signature, block.redacted = start.signature or start.data or None, start.type != "thinking"
        elif start.type == "tool_use":
            block = self.reply.open("toolcall", start.id, start.name)
        else:
            self._blocks.pop(index, None)
            return
        self._blocks[index] = block
        if first := start.text or start.thinking or (start.input and json_text(start.input)):
            block.pieces.append(first)

    def _note_stop(self, reason: str, details: StopDetails | None) -> None:
        self.reply.raw_stop = reason
        if reason in ("refusal", "sensitive"):
            why = f" {details.explanation}" if details and details.explanation else ""
            raise Failure("refusal", f"The model would not go on ({reason}).{why}")
        whole = ("end_turn", "stop_sequence", "pause_turn", "tool_use", "max_tokens", "model_context_window_exceeded")
        if reason not in whole:
            raise Failure("other", f"The provider ended the reply early ({reason}).")

    def _count(self, tokens: Tokens | None) -> None:
        """A later count may leave fields out."""
        if tokens:
            known = self.reply.usage
            read = tokens.cache_read_input_tokens or known.cache_read
            written = tokens.cache_creation_input_tokens or known.cache_write
            fresh = known.input if tokens.input_tokens is None else tokens.input_tokens
            self.reply.count(fresh + read + written, tokens.output_tokens or known.output, read, written)


class AnthropicMessages(Api):
    history_field = "messages"
    reader = MessagesReader
    key_header = "x-api-key"

    def path(self, spec: ModelSpec) -> str:
        return "/messages" if spec.base_url.rstrip("/").endswith("/v1") else "/v1/messages"

    def headers(self, options: Options) -> dict[str, str]:
        thinking = _thinking(options)
        wanted = {
            "interleaved-thinking-2025-05-14": "budget_tokens" in thinking,
            "thinking-binding-controls-2026-08-01": "block_binding" in thinking,
        }
        betas = ",".join(name for name, needed in wanted.items() if needed)
        return {"anthropic-version": "2023-06-01"} | ({"anthropic-beta": betas} if betas else {})

    def envelope(self, options: Options) -> JsonObject:
        body: JsonObject = {"model": options.spec.id, "stream": True, "max_tokens": options.max_tokens}
        if options.system:
            body["system"] = [{"type": "text", "text": options.system, **cache_marker(options.caching)}]
        if options.tools:
            body["tools"] = _tools(options)
        thinking = _thinking(options)
        if options.spec.reasoning:
            body["thinking"] = thinking
        if thinking["type"] == "adaptive":
            body["output_config"] = {"effort": "low" if options.effort == "minimal" else options.effort}
        return body | options.sampling(allowed=thinking["type"] == "disabled")

    def encode(self, exchange: Sequence[ModelMessage], spec: ModelSpec, caching: Caching) -> list[JsonObject]:
        replies: list[JsonObject] = []
        results: list[JsonObject] = []
        said: list[JsonObject] = []
        patches: list[JsonObject] = []
        for message in exchange:
            if isinstance(message, AssistantMessage):
                blocks = without_trailing_thinking(message.content)
                replies.append({"role": "assistant", "content": [_block(block) for block in blocks]})
            elif isinstance(message, ToolResultMessage):
                results.append(_result(message))
                if message.is_error:
                    said += [_block(block) for block in message.content if isinstance(block, Image)]
            elif isinstance(message, UserMessage):
                said += map(_block, as_blocks(message.content))
            elif text := patch_text(message):
                patches.append({"role": "system", "content": [_block(Text(text))]})
        content = results + said
        content[-1] |= cache_marker(caching)
        return [*replies, {"role": "user", "content": content}, *patches]


def _thinking(options: Options) -> JsonObject:
    compat = options.spec.compat
    thinking: JsonObject
    if options.thinks and compat.force_adaptive_thinking:
        thinking = {"type": "adaptive", "display": "summarized"}
    elif options.thinks and options.max_tokens >= 2 * _MIN_BUDGET:
        thinking = {"type": "enabled", "budget_tokens": max(_MIN_BUDGET, options.budget)}
    else:
        return {"type": "disabled"}
    if compat.binds_thinking:  # or a compaction would make the provider refuse all earlier thinking
        thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    return thinking


def _tools(options: Options) -> list[JsonObject]:
    compat, tools = options.spec.compat, []
    for at, tool in enumerate(options.tools):
        item: JsonObject = {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        if compat.strict_tools and at < _MAX_STRICT_TOOLS and (schema := strict(tool.parameters, all_required=False)):
            item |= {"input_schema": schema, "strict": True}
        elif compat.supports_eager_tool_input_streaming:
            item["eager_input_streaming"] = True
        tools.append(item)
    tools[-1] |= cache_marker(options.caching)
    return tools


def _result(result: ToolResultMessage) -> JsonObject:
    """An error may hold only text, so its images follow the results."""
    content = [_block(block) for block in result.content if isinstance(block, Text) or not result.is_error]
    return {
        "type": "tool_result",
        "tool_use_id": result.tool_call_id,
        "content": content or "(an image)",
        "is_error": result.is_error,
    }


def _block(block: ReplyBlock | Image) -> JsonObject:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    if isinstance(block, Image):
        return {"type": "image", "source": {"type": "base64", "media_type": block.mime_type, "data": block.data}}
    if isinstance(block, Thinking):
        if block.redacted:
            return {"type": "redacted_thinking", "data": block.thinking_signature}
        return {"type": "thinking", "thinking": block.thinking, "signature": block.thinking_signature}
    return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.arguments}
