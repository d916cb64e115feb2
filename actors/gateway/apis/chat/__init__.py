"""OpenAI's Chat Completions, and the many servers that nearly speak it.

A thinking block's signature says how to send it back: the name of the field that it came in, or
OpenRouter's `reasoning_details` as JSON.
"""

from collections.abc import Sequence

from inspan.actors.gateway.apis.base import (
    Api,
    Caching,
    Options,
    cache_marker,
    data_url,
    json_text,
    patch_text,
    unpack_signature,
)
from inspan.actors.gateway.apis.chat.stream import IN_CONTENT, ChatReader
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
    ToolDeclaration,
    ToolResultMessage,
    UserMessage,
    as_blocks,
    text_of,
)

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")


class ChatCompletions(Api):
    history_field = "messages"
    reader = ChatReader
    call_ids = r"[A-Za-z0-9_.:-]{1,40}"  # Kimi expects its `functions.read:0` back

    def path(self, spec: ModelSpec) -> str:
        return "/chat/completions"

    def envelope(self, options: Options) -> JsonObject:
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
        if options.spec.reasoning:
            body |= _thinking_switch(options)
        if options.system:
            body["messages"] = _marked([_system(options.system, compat)], compat, options.caching)
        return body | options.sampling()

    def encode(self, exchange: Sequence[ModelMessage], spec: ModelSpec, caching: Caching) -> list[JsonObject]:
        compat = spec.compat
        answered: list[JsonObject] = []
        images: list[Image] = []
        rest: list[JsonObject] = []
        for message in exchange:
            if isinstance(message, AssistantMessage):
                answered.append(_assistant(message, spec))
            elif isinstance(message, ToolResultMessage):
                answered.append(_result(message, compat))
                images += [block for block in message.content if isinstance(block, Image)]
            elif isinstance(message, UserMessage):
                rest.append(_user(as_blocks(message.content)))
            elif text := patch_text(message):
                rest.append(_system(text, compat))
        if images:  # a tool message can hold only text
            rest.insert(0, _user((Text("The images from the tool results above:"), *images)))
        if rest and len(answered) > 1 and compat.requires_assistant_after_tool_result:
            answered.append({"role": "assistant", "content": "I have the results."})
        return _marked(answered + rest, compat, caching)


def _thinking_switch(options: Options) -> JsonObject:
    compat, effort = options.spec.compat, options.effort
    level = {"reasoning_effort": effort} if effort and compat.supports_reasoning_effort else {}
    match compat.thinking_format:
        case "openrouter":
            return {"reasoning": {"effort": effort or "none"}}
        case "deepseek" | "zai":
            return {"thinking": {"type": "enabled"}, **level} if options.thinks else {"thinking": {"type": "disabled"}}
        case "together":
            return {"reasoning": {"enabled": options.thinks}, **(level if options.thinks else {})}
        case "qwen":
            return {"enable_thinking": options.thinks}
        case "chat-template" | "qwen-chat-template":
            return {"chat_template_kwargs": {"enable_thinking": options.thinks}}
    return level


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


def _result(result: ToolResultMessage, compat: Compat) -> JsonObject:
    item = {"role": "tool", "tool_call_id": result.tool_call_id, "content": text_of(result.content) or "(an image)"}
    return item | {"name": result.tool_name} if compat.requires_tool_result_name else item


def _assistant(reply: AssistantMessage, spec: ModelSpec) -> JsonObject:
    text = text_of(reply.content)
    item: JsonObject = {"role": "assistant", "content": text}
    if spec.reasoning and spec.compat.requires_reasoning_content_on_assistant_messages:
        item["reasoning_content"] = ""
    thoughts = [block for block in reply.content if isinstance(block, Thinking)]
    if thoughts and spec.compat.replays_reasoning:
        thought, how = "".join(block.thinking for block in thoughts), thoughts[0].thinking_signature
        if how in _REASONING_FIELDS:
            item[how] = thought
        elif how == IN_CONTENT:
            part = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
            item["content"] = [part, {"type": "text", "text": text}] if text else [part]
        elif details := unpack_signature(how, list[JsonObject]):
            item["reasoning_details"] = details
    if calls := reply.tool_calls:
        item["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json_text(call.arguments)}}
            for call in calls
        ]
    return item


def _marked(items: list[JsonObject], compat: Compat, caching: Caching) -> list[JsonObject]:
    """Claude behind a router caches only up to a marker, which must sit on a text part."""
    if caching != "none" and compat.cache_control_format == "anthropic":
        last = items[-1]
        if isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        for part in [part for part in last["content"] if part["type"] == "text"][-1:]:
            part.update(cache_marker(caching))
    return items
