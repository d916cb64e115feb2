"""Anthropic's Messages API."""

from collections.abc import Sequence

from inspan.actors.gateway.apis.anthropic.stream import MessagesReader
from inspan.actors.gateway.apis.base import Api, Caching, Options, cache_marker, patch_text, without_trailing_thinking
from inspan.actors.gateway.apis.schemas import strict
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
