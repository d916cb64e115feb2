"""Amazon Bedrock's ConverseStream, which has one form for the models of many makers."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from inspan.actors.gateway.apis.anthropic import AnthropicMessages, betas, output_config, thinking_field
from inspan.actors.gateway.apis.base import Api, Caching, Changes, RequestOptions, as_turns
from inspan.actors.gateway.apis.bedrock.stream import ConverseReader
from inspan.actors.gateway.apis.schemas import strict
from inspan.actors.gateway.http.event_stream import FrameSplitter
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

_INFERENCE_FIELDS = {"temperature": "temperature", "top_p": "topP"}  # other sampling parameters are the model's own
# A history with calls in it is refused unless some tool is declared.
_STAND_IN = ToolDeclaration("no_tools", "No tool is available now. Do not call this.", {"type": "object"})


class ConverseStream(Api):
    """Writes requests for ConverseStream."""

    history_field = "messages"
    reader = ConverseReader
    splitter = FrameSplitter

    def path(self, spec: ModelSpec) -> str:
        return f"/model/{quote(spec.id, safe='')}/converse-stream"

    def envelope(self, options: RequestOptions) -> JsonObject:
        compat = options.spec.compat
        is_claude = compat.thinking_format == "anthropic"
        inference: JsonObject = {"maxTokens": options.max_tokens}
        own_fields = _claude_thinking(options) if is_claude else _effort(options)
        for name, value in options.sampling(allowed=not (is_claude and options.thinks)).items():
            if name in _INFERENCE_FIELDS:
                inference[_INFERENCE_FIELDS[name]] = value
            else:
                own_fields[name] = value
        body: JsonObject = {"inferenceConfig": inference}
        if options.system:
            body["system"] = [{"text": options.system}, *_cache_point(compat, options.envelope_caching(0))]
        if tools := options.tools or ([_STAND_IN] if options.has_undeclared_calls else []):
            body["toolConfig"] = {"tools": [_tool(tool, compat) for tool in tools]}
            if options.must_call and options.tools:
                body["toolConfig"]["toolChoice"] = {"any": {}}
        return body | ({"additionalModelRequestFields": own_fields} if own_fields else {})

    def encode(self, exchange: Sequence[ModelMessage], spec: ModelSpec, caching: Caching) -> list[JsonObject]:
        turns = as_turns(exchange)
        replies = [
            {"role": "assistant", "content": [_block(block) for block in reply if _is_replayed(block, spec.compat)]}
            for reply in turns.replies
        ]
        content = [*map(_result, turns.results), *map(_block, turns.user_blocks), *_cache_point(spec.compat, caching)]
        return [*replies, {"role": "user", "content": content}]

    def encode_changes(self, changes: Changes, options: RequestOptions) -> list[JsonObject]:
        return [{"role": "system", "content": [{"text": changes.instructions}]}]

    def can_refresh(self, options: RequestOptions) -> bool:
        return AnthropicMessages().can_refresh(options)

    def cache_write_factor(self, options: RequestOptions) -> float | None:
        return 2 if options.caching == "long" and options.spec.compat.cache_control_format else None


def _claude_thinking(options: RequestOptions) -> JsonObject:
    if not options.spec.reasoning:
        return {}
    thinking = thinking_field(options)
    if "us-gov" in options.spec.base_url:  # GovCloud takes neither
        thinking.pop("display", None)
        thinking.pop("block_binding", None)
    fields: JsonObject = {"thinking": thinking}
    if thinking["type"] == "adaptive":
        fields["output_config"] = output_config(options.effort)
    needed = betas(thinking, options.spec.compat)
    return fields | ({"anthropic_beta": needed} if needed else {})


def _effort(options: RequestOptions) -> JsonObject:
    """Another model's thinking level. Bedrock passes it on unchecked, so only a word from the model's map is sent."""
    spec = options.spec
    effort = spec.thinking_level_map.get(options.thinking) if spec.reasoning else None
    if not effort:
        return {}
    return (
        {"reasoning": {"effort": effort}}
        if spec.compat.thinking_format == "openrouter"
        else {"reasoning_effort": effort}
    )


def _cache_point(compat: Compat, caching: Caching) -> list[JsonObject]:
    if caching == "none" or compat.cache_control_format != "anthropic":
        return []
    return [{"cachePoint": {"type": "default"} | ({"ttl": "1h"} if caching == "long" else {})}]


def _tool(tool: ToolDeclaration, compat: Compat) -> JsonObject:
    schema = strict(tool.parameters, all_required=False) if compat.strict_tools else None
    described = {"name": tool.name, "description": tool.description}
    return {
        "toolSpec": described
        | {"inputSchema": {"json": schema or tool.parameters}}
        | ({"strict": True} if schema else {})
    }


def _result(result: ToolResultMessage) -> JsonObject:
    content = [_block(block) for block in result.content]
    status = "error" if result.is_error else "success"
    return {"toolResult": {"toolUseId": result.tool_call_id, "content": content, "status": status}}


def _is_replayed(block: ReplyBlock, compat: Compat) -> bool:
    if isinstance(block, Thinking):
        return compat.replays_reasoning
    return not isinstance(block, Text) or bool(block.text.strip())


def _block(block: ReplyBlock | Image) -> JsonObject:
    if isinstance(block, Text):
        return {"text": block.text}
    if isinstance(block, Image):
        return {"image": {"format": block.mime_type.removeprefix("image/"), "source": {"bytes": block.data}}}
    if isinstance(block, Thinking):
        if block.redacted:
            return {"reasoningContent": {"redactedContent": block.thinking_signature}}
        signature = {"signature": block.thinking_signature} if block.thinking_signature else {}
        return {"reasoningContent": {"reasoningText": {"text": block.thinking, **signature}}}
    return {"toolUse": {"toolUseId": block.id, "name": block.name, "input": _without_empty_keys(block.arguments)}}


def _without_empty_keys(value: Any) -> Any:
    """A call's arguments as Bedrock takes them back. Models do sometimes write an empty key."""
    if isinstance(value, dict):
        return {name: _without_empty_keys(item) for name, item in value.items() if name}
    return [_without_empty_keys(item) for item in value] if isinstance(value, list) else value
