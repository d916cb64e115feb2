"""OpenAI's Chat Completions, and the many servers that nearly speak it."""

from collections.abc import Sequence

from inspan.actors.gateway.apis import attachments
from inspan.actors.gateway.apis.base import Api, Caching, Changes, RequestOptions, cache_marker, data_url, json_text
from inspan.actors.gateway.apis.chat import reasoning
from inspan.actors.gateway.apis.chat.stream import MAX_CALL_ID, ChatReader
from inspan.actors.gateway.apis.chat.thinking import thinking_switch
from inspan.actors.gateway.apis.schemas import strict
from inspan.actors.gateway.models.specs import Compat, ModelSpec
from inspan.actors.gateway.request.alternation import IMAGES_FROM_RESULTS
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


class ChatCompletions(Api):
    """Writes requests for Chat Completions."""

    history_field = "messages"
    reader = ChatReader
    call_ids = rf"[A-Za-z0-9_.:-]{{1,{MAX_CALL_ID}}}"  # Kimi expects its `functions.read:0` back

    def path(self, spec: ModelSpec) -> str:
        return "/chat/completions"

    def envelope(self, options: RequestOptions) -> JsonObject:
        compat = options.spec.compat
        body: JsonObject = {"model": options.spec.id, "stream": True, compat.max_tokens_field: options.max_tokens}
        if compat.supports_usage_in_streaming:
            body["stream_options"] = {"include_usage": True}
        if options.cache_key and compat.supports_prompt_cache_key:
            body["prompt_cache_key"] = options.cache_key
        if compat.open_router_routing:
            body["provider"] = compat.open_router_routing
        if options.tools:
            body["tools"] = [_tool(tool, compat) for tool in options.tools]
            if options.must_call:
                body["tool_choice"] = "required"
            if compat.zai_tool_stream:  # or it buffers a long call, and then drops the silent connection
                body["tool_stream"] = True
        if options.spec.reasoning:
            body |= thinking_switch(options)
            if options.thinks and compat.thinking_token_budget_field:
                body[compat.thinking_token_budget_field] = options.budget
        if options.system:
            body["messages"] = _marked([_system(options.system, compat)], compat, options.envelope_caching(0))
        return body | options.sampling()

    def encode(self, exchange: Sequence[ModelMessage], spec: ModelSpec, caching: Caching) -> list[JsonObject]:
        compat = spec.compat
        answered: list[JsonObject] = []
        images: list[Image] = []
        rest: list[JsonObject] = []
        sent_ids: dict[str, str] = {}
        for message in exchange:
            if isinstance(message, AssistantMessage):
                calls = {call.id: _call(call) for call in message.tool_calls}
                sent_ids = {call_id: call["id"] for call_id, call in calls.items()}
                answered.append(_assistant(message, spec) | ({"tool_calls": list(calls.values())} if calls else {}))
            elif isinstance(message, ToolResultMessage):
                answered.append(_result(message, sent_ids[message.tool_call_id], compat))
                images += [block for block in message.content if isinstance(block, Image)]
            elif isinstance(message, UserMessage):
                rest.append(_user(as_blocks(message.content)))
        if images:  # a tool message can hold only text
            rest.insert(0, _user((Text(IMAGES_FROM_RESULTS), *images)))
        return _marked(answered + rest, compat, caching)

    def encode_changes(self, changes: Changes, options: RequestOptions) -> list[JsonObject]:
        return [_system(changes.instructions, options.spec.compat)]


def _tool(tool: ToolDeclaration, compat: Compat) -> JsonObject:
    function: JsonObject = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    if compat.strict_tools and (schema := strict(tool.parameters, all_required=True)):
        function |= {"parameters": schema, "strict": True}
    return {"type": "function", "function": function}


def _system(text: str, compat: Compat) -> JsonObject:
    return {"role": "developer" if compat.supports_developer_role else "system", "content": text}


def _user(content: Content) -> JsonObject:
    if not any(isinstance(block, Image) for block in content):
        return {"role": "user", "content": text_of(content)}
    parts = [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image_url", "image_url": {"url": data_url(block)}}
        for block in content
    ]
    return {"role": "user", "content": parts}


def _result(result: ToolResultMessage, call_id: str, compat: Compat) -> JsonObject:
    item = {"role": "tool", "tool_call_id": call_id, "content": text_of(result.content) or "(an image)"}
    return item | {"name": result.tool_name} if compat.requires_tool_result_name else item


def _assistant(reply: AssistantMessage, spec: ModelSpec) -> JsonObject:
    text = text_of(reply.content)
    item: JsonObject = {"role": "assistant", "content": text}
    if spec.reasoning and spec.compat.requires_reasoning_content_on_assistant_messages:
        item["reasoning_content"] = " "  # Moonshot takes an empty one for none
    thoughts = [block for block in reply.content if isinstance(block, Thinking)]
    if thoughts and spec.compat.replays_reasoning:
        thought = "".join(block.thinking for block in thoughts)
        item |= reasoning.replayed(thought, thoughts[0].thinking_signature, text)
    return item


def _call(call: ToolCall) -> JsonObject:
    attached = attachments.from_signature(call.thought_signature)
    function = {"name": call.name, "arguments": json_text(call.arguments), **attached.pop("function", {})}
    return {"id": call.id, "type": "function", "function": function, **attached}


def _marked(items: list[JsonObject], compat: Compat, caching: Caching) -> list[JsonObject]:
    """Adds a cache marker. Claude behind a router caches only up to a marker, which must sit on a text part."""
    if caching != "none" and compat.cache_control_format == "anthropic":
        last = items[-1]
        if isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        for part in [part for part in last["content"] if part["type"] == "text"][-1:]:
            part.update(cache_marker(caching))
    return items
