"""OpenAI's Chat Completions, and the many servers that nearly speak it.

A thinking block's signature says how to send it back: the name of the field that it came in, or
OpenRouter's `reasoning_details` as JSON.
"""

from collections.abc import Sequence
from typing import Any

from inspan.actors.gateway.apis.base import (
    Api,
    Caching,
    Options,
    Reader,
    Wire,
    cache_marker,
    data_url,
    json_text,
    patch_text,
    unpack_signature,
)
from inspan.actors.gateway.apis.schemas import strict
from inspan.actors.gateway.failures import Failure, stream_failure
from inspan.actors.gateway.reply import Block, Reply, parse_arguments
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
_IN_CONTENT = "content"  # Mistral's thinking is a part of the content


class Function(Wire):
    name: str | None = None
    arguments: str | JsonObject | None = None


class CallDelta(Wire):
    index: int | None = None
    id: str | None = None
    function: Function | None = None


class Part(Wire):
    text: str | None = None
    thinking: "list[Part] | str | None" = None


class Delta(Wire):
    content: str | list[Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_details: list[JsonObject] | None = None
    tool_calls: list[CallDelta] | None = None


class TokenDetails(Wire):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class Tokens(Wire):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None
    prompt_cache_hit_tokens: int | None = None
    cached_tokens: int | None = None
    cost: Any = None


class Choice(Wire):
    delta: Delta | None = None
    finish_reason: str | None = None
    usage: Tokens | None = None  # Moonshot puts it here
    error: Any = None


class Chunk(Wire):
    id: str | None = None
    model: str | None = None
    choices: list[Choice] | None = None
    usage: Tokens | None = None
    error: Any = None


class ChatReader(Reader[Chunk]):
    event_type = Chunk

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._calls: list[tuple[int | None, Block]] = []
        self._details: list[JsonObject] = []

    def take(self, event: Chunk) -> None:
        reply = self.reply
        if not reply.response_id:
            reply.response_id, reply.response_model = event.id, event.model
        if event.usage:
            self._count(event.usage)
        if event.error:
            raise stream_failure(event.error)
        if not event.choices:
            return
        choice = event.choices[0]
        if delta := choice.delta:
            self._take_delta(delta)
        if choice.usage:
            self._count(choice.usage)
        if choice.error:
            raise stream_failure(choice.error)
        if choice.finish_reason:
            self._finish(choice.finish_reason)

    def done(self) -> None:
        super().done()
        if self.reply.blocks and not self.reply.stop:
            self._finish("stop")
        self._sign()

    def _take_delta(self, delta: Delta) -> None:
        if thought := delta.reasoning_content or delta.reasoning or delta.reasoning_text:
            field = "reasoning_content" if delta.reasoning_content else "reasoning" if delta.reasoning else None
            self._think(thought, field or "reasoning_text")
        if delta.reasoning_details:
            self._take_details(delta.reasoning_details)
        if content := delta.content or delta.refusal:
            if isinstance(content, str):
                self.reply.latest("text").pieces.append(content)
            else:
                self._take_parts(content)
        if delta.tool_calls:
            for call in delta.tool_calls:
                self._take_call(call)

    def _think(self, thought: str, field: str) -> None:
        block = self.reply.latest("thinking")
        block.pieces.append(thought)
        block.signature = block.signature or field

    def _take_parts(self, parts: list[Part]) -> None:
        for part in parts:
            if isinstance(inner := part.thinking, list):
                inner = "".join(piece.text or "" for piece in inner)
            if inner:
                self._think(inner, _IN_CONTENT)
            if part.text:
                self.reply.latest("text").pieces.append(part.text)

    def _take_details(self, details: list[JsonObject]) -> None:
        if not any(block.kind == "thinking" for block in self.reply.blocks):
            self.reply.open("thinking")
        self._details += details

    def _take_call(self, call: CallDelta) -> None:
        """Some servers give every call index 0, or none, or the same id. So both have to match."""
        block: Block | None
        for index, block in reversed(self._calls):
            if call.index in (None, index) and (not call.id or call.id == block.call_id):
                break
        else:
            block = None
        if not block or (call.function and call.function.name and _begins_again(block, call.function)):
            block = self.reply.open("toolcall", None if block else call.id)
            self._calls.append((call.index, block))
        if function := call.function:
            block.name = block.name or function.name or ""
            if arguments := function.arguments:
                block.pieces.append(arguments if isinstance(arguments, str) else json_text(arguments))

    def _finish(self, reason: str) -> None:
        self.reply.raw_stop = reason
        self._sign()
        if reason in ("stop", "end", "eos", "tool_calls", "function_call"):
            self.reply.stop = "stop"
        elif reason in ("length", "model_length"):
            self.reply.stop = "length"
        elif reason in ("content_filter", "sensitive"):
            raise Failure("refusal", f"The provider refused to go on ({reason}).")
        else:
            passing = reason in ("error", "network_error", "insufficient_system_resource")
            raise Failure("transient" if passing else "other", f"The provider ended the reply early ({reason}).")

    def _sign(self) -> None:
        if self._details:
            first = next(block for block in self.reply.blocks if block.kind == "thinking")
            first.signature = json_text(_merged(self._details))

    def _count(self, tokens: Tokens) -> None:
        prompt, details = tokens.prompt_tokens or 0, tokens.prompt_tokens_details or TokenDetails()
        self.reply.count(
            prompt,
            max(tokens.completion_tokens or 0, (tokens.total_tokens or 0) - prompt),  # xAI leaves reasoning out
            details.cached_tokens or tokens.prompt_cache_hit_tokens or tokens.cached_tokens or 0,
            details.cache_write_tokens or 0,
            (tokens.completion_tokens_details or TokenDetails()).reasoning_tokens or 0,
        )
        if isinstance(tokens.cost, int | float) and 0 <= tokens.cost < 1e6:
            self.reply.charged = tokens.cost


def _begins_again(block: Block, function: Function) -> bool:
    """A name and a new object after whole arguments are another call, whatever its index and id."""
    if not (block.pieces and block.pieces[-1].rstrip().endswith("}") and str(function.arguments).startswith("{")):
        return False
    return not parse_arguments("".join(block.pieces))[1]


def _merged(fragments: list[JsonObject]) -> list[JsonObject]:
    """Readable fragments of one index are one entry. Encrypted entries stay apart."""
    entries: list[JsonObject] = []
    for fragment in fragments:
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(fragment.get("type")))
        if field and entries and all(entries[-1].get(name) == fragment.get(name) for name in ("type", "index")):
            text = f"{entries[-1].get(field) or ''}{fragment.get(field) or ''}"
            entries[-1] |= {name: value for name, value in fragment.items() if value} | {field: text}
        else:
            entries.append(dict(fragment))
    return entries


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
        elif how == _IN_CONTENT:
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
