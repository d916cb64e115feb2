"""OpenAI's Responses API, used without server-side storage.

Signatures hold what replay needs: a thinking block's is the whole reasoning item as JSON, a text
block's is its item's id and phase as JSON, and a call's is its item's id.
"""

from collections.abc import Sequence

from inspan.actors.gateway.apis.base import (
    Api,
    Caching,
    Options,
    data_url,
    json_text,
    patch_text,
    unpack_signature,
    without_trailing_thinking,
)
from inspan.actors.gateway.apis.responses.stream import ResponsesReader, TextSignature
from inspan.actors.gateway.apis.schemas import strict
from inspan.actors.gateway.specs import Compat, ModelSpec
from inspan.bus.conversation import (
    AssistantMessage,
    Content,
    Image,
    JsonObject,
    ModelMessage,
    Text,
    Thinking,
    ToolCall,
    ToolDeclaration,
    ToolResultMessage,
    UserMessage,
    as_blocks,
    text_of,
)


class Responses(Api):
    history_field = "input"
    reader = ResponsesReader

    def path(self, spec: ModelSpec) -> str:
        return "/responses"

    def envelope(self, options: Options) -> JsonObject:
        spec, compat = options.spec, options.spec.compat
        limit = max(16, options.max_tokens)
        body: JsonObject = {"model": spec.id, "stream": True, "store": False, "max_output_tokens": limit}
        if options.cache_key and compat.supports_prompt_cache_key is not False:
            body["prompt_cache_key"] = options.cache_key
            if options.caching == "long" and compat.supports_prompt_cache_options:
                body["prompt_cache_options"] = {"ttl": "12h"}
            elif options.caching == "long":
                body["prompt_cache_retention"] = "24h"
        if options.tools:
            body["tools"] = [_tool(tool, compat) for tool in options.tools]
        if spec.reasoning:
            body["include"] = ["reasoning.encrypted_content"]
            if options.effort and compat.supports_reasoning_effort:
                body["reasoning"] = {"effort": options.effort} | ({"summary": "auto"} if options.thinks else {})
        if options.system:
            body["input"] = [_system(options.system, compat)]
        return body | options.sampling(allowed=not options.thinks)

    def encode(self, exchange: Sequence[ModelMessage], spec: ModelSpec, caching: Caching) -> list[JsonObject]:
        items: list[JsonObject] = []
        for message in exchange:
            if isinstance(message, AssistantMessage):
                items += _assistant(message)
            elif isinstance(message, ToolResultMessage):
                pictured = any(isinstance(block, Image) for block in message.content)
                output = _parts(message.content) if pictured else text_of(message.content)
                items.append({"type": "function_call_output", "call_id": message.tool_call_id, "output": output})
            elif isinstance(message, UserMessage):
                items.append({"role": "user", "content": _parts(as_blocks(message.content))})
            elif text := patch_text(message):
                items.append(_system(text, spec.compat))
        return items


def _tool(tool: ToolDeclaration, compat: Compat) -> JsonObject:
    schema = strict(tool.parameters, all_required=True) if compat.strict_tools else None
    described = {"type": "function", "name": tool.name, "description": tool.description}
    return described | {"parameters": schema or tool.parameters, "strict": schema is not None}


def _system(text: str, compat: Compat) -> JsonObject:
    return {"role": "system" if compat.supports_developer_role is False else "developer", "content": text}


def _parts(content: Content) -> list[JsonObject]:
    return [
        {"type": "input_text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "input_image", "detail": "auto", "image_url": data_url(block)}
        for block in content
    ]


def _assistant(reply: AssistantMessage) -> list[JsonObject]:
    """An item's id ties it to the reasoning before it, so the two go back together or not at all."""
    blocks = without_trailing_thinking(reply.content)
    thoughts = [_reasoning(block) for block in blocks if isinstance(block, Thinking)]
    tied, remaining = all(thoughts), iter(thoughts)
    items: list[JsonObject] = []
    for block in blocks:
        if isinstance(block, Text):
            items.append(_message(block, tied))
        elif isinstance(block, ToolCall):
            call = {"type": "function_call", "call_id": block.id, "name": block.name}
            own_id = block.thought_signature if tied and (block.thought_signature or "").startswith("fc_") else None
            items.append(call | {"arguments": json_text(block.arguments)} | ({"id": own_id} if own_id else {}))
        elif tied:
            items.append(next(remaining))
    return items


def _reasoning(block: Thinking) -> JsonObject:
    """Empty unless the item carries the reasoning itself: the provider has stored none to look up."""
    item = unpack_signature(block.thinking_signature, JsonObject) or {}
    return item if item.get("encrypted_content") or item.get("content") else {}


def _message(block: Text, tied: bool) -> JsonObject:
    signature = unpack_signature(block.text_signature, TextSignature)
    item: JsonObject = {"type": "message", "role": "assistant", "content": block.text}
    if signature and tied and len(signature.id) <= 64:
        content = [{"type": "output_text", "text": block.text, "annotations": []}]
        item |= {"id": signature.id, "status": "completed", "content": content}
    return item | {"phase": signature.phase} if signature and signature.phase else item
