"""Anthropic's Messages API."""

from collections.abc import Sequence

from inspan.actors.gateway.apis import attachments
from inspan.actors.gateway.apis.anthropic.stream import MessagesReader
from inspan.actors.gateway.apis.base import (
    Api,
    Caching,
    Changes,
    RequestOptions,
    as_turns,
    cache_marker,
)
from inspan.actors.gateway.apis.schemas import strict
from inspan.actors.gateway.models.specs import Compat, ModelSpec
from inspan.bus.model.conversation import (
    Image,
    ModelMessage,
    ReplyBlock,
    Text,
    Thinking,
    ToolDeclaration,
    ToolResultMessage,
)
from inspan.common.json_values import JsonObject

_MIN_BUDGET = 1024
_MAX_STRICT_TOOLS = 20
# The first deferred tool or change of tools adds hidden text to the prompt, which would miss the cache.
# With this one declared, that text is there from the start. The model never sees the tool.
_DEFERRED_TOOL = {"name": "inspan_reserved", "input_schema": {"type": "object"}, "defer_loading": True}


class AnthropicMessages(Api):
    """Writes requests for Anthropic's Messages API."""

    history_field = "messages"
    reader = MessagesReader
    key_header = "x-api-key"
    takes_updates = True

    def path(self, spec: ModelSpec) -> str:
        return "/messages" if spec.base_url.rstrip("/").endswith("/v1") else "/v1/messages"

    def headers(self, options: RequestOptions) -> dict[str, str]:
        needed = ",".join(betas(thinking_field(options), options.spec.compat))
        return {"anthropic-version": "2023-06-01"} | ({"anthropic-beta": needed} if needed else {})

    def envelope(self, options: RequestOptions) -> JsonObject:
        body: JsonObject = {"model": options.spec.id, "stream": True, "max_tokens": options.max_tokens}
        if options.system:
            body["system"] = [{"type": "text", "text": options.system, **cache_marker(options.envelope_caching(0))}]
        if options.tools:
            body["tools"] = _tools(options)
        thinking = thinking_field(options)
        if options.spec.reasoning:
            body["thinking"] = thinking
        if thinking["type"] == "adaptive":
            body["output_config"] = output_config(options.effort)
        return body | options.sampling(allowed=thinking["type"] == "disabled")

    def encode(self, exchange: Sequence[ModelMessage], spec: ModelSpec, caching: Caching) -> list[JsonObject]:
        turns = as_turns(exchange)
        replies = [{"role": "assistant", "content": [_block(block) for block in reply]} for reply in turns.replies]
        content = [*map(_result, turns.results), *map(_block, turns.user_blocks)]
        content[-1] |= cache_marker(caching)
        return [*replies, {"role": "user", "content": content}]

    def encode_changes(self, changes: Changes, options: RequestOptions) -> list[JsonObject]:
        content = [_block(Text(changes.instructions))] if changes.instructions else []
        for name in changes.tools_removed:
            content.append({"type": "tool_removal", "tool": {"type": "tool_reference", "name": name}})
        for tool in changes.tools_added:
            definition = _tool(tool, options.spec.compat, may_be_strict=False)
            content.append({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}})
        items: list[JsonObject] = [{"role": "system", "content": content}] if content else []
        if changes.effort:
            items.append({"role": "system", "content": [], "output_config": output_config(changes.effort)})
        return items

    def can_refresh(self, options: RequestOptions) -> bool:
        """A budget for thinking must be below the output limit, and a change to it voids the cached messages."""
        return not options.thinks or options.spec.compat.force_adaptive_thinking


def betas(thinking: JsonObject, compat: Compat) -> list[str]:
    """The beta features that a request with this thinking relies on."""
    wanted = {
        "interleaved-thinking-2025-05-14": "budget_tokens" in thinking,
        "thinking-binding-controls-2026-08-01": "block_binding" in thinking,
        "mid-conversation-output-config-2026-07-01": compat.supports_mid_convo_effort,
        "inline-tools-2026-09-15": compat.supports_mid_convo_tool_changes,
    }
    return [name for name, needed in wanted.items() if needed]


def output_config(effort: str | None) -> JsonObject:
    return {"effort": "low" if effort == "minimal" else effort}


def thinking_field(options: RequestOptions) -> JsonObject:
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


def _tools(options: RequestOptions) -> list[JsonObject]:
    compat = options.spec.compat
    tools = [_tool(tool, compat, may_be_strict=at < _MAX_STRICT_TOOLS) for at, tool in enumerate(options.tools)]
    if compat.supports_cache_control_on_tools:
        tools[-1] |= cache_marker(options.envelope_caching(1))
    return [*tools, _DEFERRED_TOOL] if compat.supports_mid_convo_tool_changes else tools


def _tool(tool: ToolDeclaration, compat: Compat, *, may_be_strict: bool) -> JsonObject:
    item: JsonObject = {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
    if compat.strict_tools and may_be_strict and (schema := strict(tool.parameters, all_required=False)):
        return item | {"input_schema": schema, "strict": True}
    return item | {"eager_input_streaming": True} if compat.supports_eager_tool_input_streaming else item


def _result(result: ToolResultMessage) -> JsonObject:
    return {
        "type": "tool_result",
        "tool_use_id": result.tool_call_id,
        "content": [_block(block) for block in result.content],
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
        return {"type": "thinking", "thinking": block.thinking, "signature": block.thinking_signature or ""}
    call = {"type": "tool_use", "id": block.id, "name": block.name, "input": block.arguments}
    return call | attachments.from_signature(block.thought_signature)
