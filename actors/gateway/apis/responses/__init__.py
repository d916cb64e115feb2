"""OpenAI's Responses API, used without server-side storage.

Signatures hold what replay needs: a thinking block's is the whole reasoning item as JSON, a text
block's is its item's id and phase as JSON, and a call's is its item's id, or that and any attached fields.
"""

from collections.abc import Sequence

from inspan.actors.gateway.apis import attachments
from inspan.actors.gateway.apis.base import (
    Api,
    Caching,
    Changes,
    RequestOptions,
    data_url,
    json_text,
    unpack_signature,
    without_trailing_thinking,
)
from inspan.actors.gateway.apis.responses.stream import ResponsesReader, TextSignature
from inspan.actors.gateway.apis.schemas import strict
from inspan.actors.gateway.models.specs import Compat, ModelSpec
from inspan.bus.model.conversation import (
    AssistantMessage,
    Content,
    Image,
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
from inspan.common.json_values import JsonObject

_NOT_ON_PLAN = (  # the fields that a ChatGPT plan refuses
    *("max_output_tokens", "temperature", "top_p", "top_logprobs", "prompt_cache_retention", "prompt_cache_options"),
    *("metadata", "user", "safety_identifier", "truncation", "background", "conversation", "prompt", "moderation"),
    *("multi_agent", "max_tool_calls", "previous_response_id"),
)


class Responses(Api):
    """Writes requests for the Responses API."""

    history_field = "input"
    reader = ResponsesReader
    takes_updates = True
    redefines_tools = False

    def path(self, spec: ModelSpec) -> str:
        return "/responses"

    def envelope(self, options: RequestOptions) -> JsonObject:
        spec = options.spec
        compat = spec.compat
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
            if options.must_call:
                body["tool_choice"] = "required"
        if spec.reasoning:
            body["include"] = ["reasoning.encrypted_content"]
            if options.effort and compat.supports_reasoning_effort:
                body["reasoning"] = {"effort": options.effort} | ({"summary": "auto"} if options.thinks else {})
        if options.system:
            body["input"] = [_system(options.system, compat)]
        body |= options.sampling(allowed=not options.thinks)
        return _for_plan(body, compat) if compat.chatgpt_plan else body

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
        return items

    def encode_changes(self, changes: Changes, options: RequestOptions) -> list[JsonObject]:
        """The items that announce changes.

        `additional_tools` cannot take a tool away, so that is said in words. A call to one is not run.
        """
        compat = options.spec.compat
        notes = [changes.instructions] if changes.instructions else []
        if changes.tools_removed:
            notes.append(f"These tools are switched off until further notice: {', '.join(changes.tools_removed)}.")
        if changes.tools_added:
            names = ", ".join(tool.name for tool in changes.tools_added)
            notes.append(f"These tools are switched on: {names}. The others stay as they are.")
        items = [_system("\n\n".join(notes), compat)] if notes else []
        declared = {tool.name for tool in options.tools}
        if new := [_tool(tool, compat) for tool in changes.tools_added if tool.name not in declared]:
            items.append(_additional_tools(new))
        if changes.effort:
            items.append({"type": "configuration_update", "reasoning": {"effort": changes.effort}})
        return items

    def cache_write_factor(self, options: RequestOptions) -> float | None:
        if options.caching == "long" and options.spec.compat.supports_prompt_cache_options:
            return 2.5  # for 12 hours
        return None


def _for_plan(body: JsonObject, compat: Compat) -> JsonObject:
    """The body as a ChatGPT plan takes it: with fewer fields, and no function as a plain top-level tool."""
    body = {name: value for name, value in body.items() if name not in _NOT_ON_PLAN}
    tools = body.pop("tools", None)
    if tools and compat.supports_mid_convo_tool_changes:
        body["input"] = [_additional_tools(tools), *body.get("input", ())]
    elif tools:
        body["tools"] = [{"type": "namespace", "name": "inspan", "description": "The agent's tools.", "tools": tools}]
    return body


def _additional_tools(tools: list[JsonObject]) -> JsonObject:
    return {"type": "additional_tools", "role": "developer", "tools": tools}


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
    """A reply as items. An item's id ties it to the reasoning before it, so both go back or neither does."""
    blocks = without_trailing_thinking(reply.content)
    thoughts = [_reasoning(block) for block in blocks if isinstance(block, Thinking)]
    with_ids = all(thoughts)
    remaining = iter(thoughts)
    items: list[JsonObject] = []
    for block in blocks:
        if isinstance(block, Text):
            items.append(_message(block, with_ids))
        elif isinstance(block, ToolCall):
            items.append(_call(block, with_ids))
        elif with_ids:
            items.append(next(remaining))
    return items


def _call(block: ToolCall, with_ids: bool) -> JsonObject:
    attached = attachments.from_signature(block.thought_signature)
    item_id = str(attached.pop("id", block.thought_signature))
    call = {"type": "function_call", "call_id": block.id, "name": block.name, "arguments": json_text(block.arguments)}
    return call | attached | ({"id": item_id} if with_ids and item_id.startswith("fc_") else {})


def _reasoning(block: Thinking) -> JsonObject:
    """A reasoning item. Empty unless it carries the reasoning itself: the provider has stored none to look up."""
    item = unpack_signature(block.thinking_signature, JsonObject) or {}
    return item if item.get("encrypted_content") or item.get("content") or item.get("signature") else {}


def _message(block: Text, with_ids: bool) -> JsonObject:
    signature = unpack_signature(block.text_signature, TextSignature)
    item: JsonObject = {"type": "message", "role": "assistant", "content": block.text}
    if signature and with_ids and len(signature.id) <= 64:
        content = [{"type": "output_text", "text": block.text, "annotations": []}]
        item |= {"id": signature.id, "status": "completed", "content": content}
    return item | {"phase": signature.phase} if signature and signature.phase else item
