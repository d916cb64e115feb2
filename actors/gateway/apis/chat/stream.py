"""The events of Chat Completions, and the reply that they add up to."""

from operator import attrgetter
from typing import Any

from inspan.actors.gateway.apis import attachments
from inspan.actors.gateway.apis.base import json_text
from inspan.actors.gateway.apis.chat.reasoning import IN_CONTENT, ReasoningFields
from inspan.actors.gateway.apis.reading import StreamReader, Wire, converted
from inspan.actors.gateway.apis.reported_cost import Billed
from inspan.actors.gateway.response.arguments import parse_arguments
from inspan.actors.gateway.response.failures import ProviderFailure, ended_early, refused, stream_failure
from inspan.actors.gateway.response.reply import ProviderReply
from inspan.common.json_values import JsonObject
from inspan.runtime.reply_builder import PartialBlock
from inspan.runtime.settings_files import overlay

MAX_CALL_ID = 40  # OpenAI's limit
_CALL_FIELDS = frozenset({"index", "id", "type", "function"})
_FUNCTION_FIELDS = frozenset({"name", "arguments"})


class _Function(Wire):
    name: str | None = None
    arguments: str | JsonObject | None = None


class _CallDelta(Wire):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Part(Wire):
    text: str | None = None
    thinking: "list[_Part] | str | None" = None


class _Delta(Wire):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    tool_calls: list[JsonObject] | None = None


class _DeltaWithAttachments(_Delta):
    """The fields that servers are known to want back. Others, such as token ids, are not for the history."""

    reasoning_details: list[JsonObject] | None = None  # OpenRouter
    reasoning_opaque: str | None = None  # Copilot
    extra_content: JsonObject | None = None  # Gemini
    encrypted_content: str | None = None
    thinking_blocks: list[JsonObject] | None = None  # LiteLLM, as are the next two
    reasoning_items: list[JsonObject] | None = None
    provider_specific_fields: JsonObject | None = None


_ATTACHED = _DeltaWithAttachments.__struct_fields__[len(_Delta.__struct_fields__) :]
_attached_values = attrgetter(*_ATTACHED)


class _TokenDetails(Wire):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Tokens(Billed):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _TokenDetails | None = None
    completion_tokens_details: _TokenDetails | None = None
    prompt_cache_hit_tokens: int | None = None
    cached_tokens: int | None = None


class _Choice(Wire):
    delta: _DeltaWithAttachments | None = None
    finish_reason: str | None = None
    native_finish_reason: Any = None  # OpenRouter's upstream
    usage: _Tokens | None = None  # Moonshot puts it here
    error: Any = None


class _Chunk(Wire):
    id: str | None = None
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Tokens | None = None
    error: Any = None


class ChatReader(StreamReader[_Chunk]):
    """Reads a stream of Chat Completions."""

    event_type = _Chunk

    def __init__(self, reply: ProviderReply) -> None:
        super().__init__(reply)
        self._calls: list[tuple[int | None, PartialBlock]] = []
        self._attached = ReasoningFields()
        self._text_field: str | None = None  # where the reasoning's text comes

    def take(self, event: _Chunk) -> None:
        reply = self.reply
        if not reply.response_id:
            reply.response_id = event.id
            reply.response_model = event.model
        if event.usage:
            self._count(event.usage)
        if event.error:
            raise stream_failure(event.error)
        if not event.choices:
            return
        choice = event.choices[0]
        if delta := choice.delta:
            self._take_delta(delta)
            if reply.closed:  # it was cut short, and no finish reason will come
                self._sign()
        if choice.usage:
            self._count(choice.usage)
        if choice.error:
            raise stream_failure(choice.error)
        if choice.finish_reason:
            self._finish(choice.finish_reason, str(choice.native_finish_reason or ""))

    def done(self) -> None:
        super().done()
        if self.reply.blocks and not self.reply.stop:
            self._finish("stop")
        self._sign()

    def _take_delta(self, delta: _DeltaWithAttachments) -> None:
        if thought := delta.reasoning_content or delta.reasoning or delta.reasoning_text:
            field = "reasoning_content" if delta.reasoning_content else "reasoning" if delta.reasoning else None
            self._think(thought, field or "reasoning_text")
        values = _attached_values(delta)
        if any(values):
            self._attach(dict(zip(_ATTACHED, values, strict=True)))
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
        self._text_field = self._text_field or field

    def _take_parts(self, parts: list[_Part]) -> None:
        for part in parts:
            inner = part.thinking
            if isinstance(inner, list):
                inner = "".join(piece.text or "" for piece in inner)
            if inner:
                self._think(inner, IN_CONTENT)
            if part.text:
                self.reply.latest("text").pieces.append(part.text)

    def _attach(self, fields: JsonObject) -> None:
        if specific := fields.get("provider_specific_fields"):  # LiteLLM repeats other fields in it
            fields["provider_specific_fields"] = attachments.other_fields(specific, (*_ATTACHED, "reasoning_content"))
        for name, value in attachments.other_fields(fields, ()).items():
            self._attached.add(name, value)
            self.reply.extra_characters += len(json_text(value))
        if not self.reply.blocks and self._attached.fields:
            self.reply.open("thinking")

    def _take_call(self, fields: JsonObject) -> None:
        """Adds to the call with this index and id. Some servers give every call index 0, or none, or the same id."""
        call = converted(fields, _CallDelta)
        block: PartialBlock | None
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
        if attached := _attached_to_call(fields):
            block.signature = attachments.as_signature(overlay(attachments.from_signature(block.signature), attached))
        if call.id == block.call_id and len(block.call_id) > MAX_CALL_ID:  # LiteLLM puts a signature in the id
            block.signature = attachments.as_signature(attachments.from_signature(block.signature) | {"id": call.id})

    def _finish(self, reason: str, native_reason: str = "") -> None:
        self.reply.raw_stop = reason
        self._sign()
        if native_reason.upper().startswith("MALFORMED_") and all(b.kind == "thinking" for b in self.reply.blocks):
            raise ended_early(native_reason, is_transient=True)
        if reason == "model_context_window_exceeded":
            raise ProviderFailure("overflow", f"The prompt is too long: it left no room for the reply ({reason}).")
        if reason in ("stop", "end", "eos", "tool_calls", "function_call"):
            self.reply.stop = "stop"
        elif reason in ("length", "model_length"):
            self.reply.stop = "length"
        elif reason in ("content_filter", "sensitive"):
            raise refused(reason)
        else:
            is_transient = reason in ("error", "network_error", "insufficient_system_resource")
            raise ended_early(reason, is_transient=is_transient)

    def _sign(self) -> None:
        """Keep the attached fields on the first thinking block, which may have no text."""
        if self._attached.fields:
            first = next((block for block in self.reply.blocks if block.kind == "thinking"), None)
            (first or self.reply.open("thinking")).signature = self._attached.signature(self._text_field)

    def _count(self, tokens: _Tokens) -> None:
        prompt = tokens.prompt_tokens or 0
        details = tokens.prompt_tokens_details or _TokenDetails()
        self.reply.count(
            prompt,
            max(tokens.completion_tokens or 0, (tokens.total_tokens or 0) - prompt),  # xAI leaves reasoning out
            details.cached_tokens or tokens.prompt_cache_hit_tokens or tokens.cached_tokens or 0,
            details.cache_write_tokens or 0,
            (tokens.completion_tokens_details or _TokenDetails()).reasoning_tokens or 0,
        )
        self.reply.charged = tokens.dollars or self.reply.charged


def _begins_again(block: PartialBlock, function: _Function) -> bool:
    """Whether this delta starts another call: a name and a new object after whole arguments, whatever its id."""
    if not (block.pieces and block.pieces[-1].rstrip().endswith("}") and str(function.arguments).startswith("{")):
        return False
    return not parse_arguments("".join(block.pieces))[1]


def _attached_to_call(fields: JsonObject) -> JsonObject:
    function = fields.get("function") or {}
    if _CALL_FIELDS.issuperset(fields) and _FUNCTION_FIELDS.issuperset(function):  # as in nearly every delta
        return {}
    attached = attachments.other_fields(fields, _CALL_FIELDS)
    if in_function := attachments.other_fields(function, _FUNCTION_FIELDS):
        attached["function"] = in_function
    return attached
