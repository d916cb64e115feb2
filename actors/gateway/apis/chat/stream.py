"""The events of Chat Completions, and the reply that they add up to."""

from itertools import groupby
from typing import Any

from inspan.actors.gateway.apis.base import json_text
from inspan.actors.gateway.apis.reading import Reader, Wire
from inspan.actors.gateway.arguments import parse_arguments
from inspan.actors.gateway.failures import Failure, stream_failure
from inspan.actors.gateway.reply import Block, Reply
from inspan.bus.conversation import JsonObject

IN_CONTENT = "content"  # Mistral's thinking is a part of the content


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
                self._think(inner, IN_CONTENT)
            if part.text:
                self.reply.latest("text").pieces.append(part.text)

    def _take_details(self, details: list[JsonObject]) -> None:
        if not any(block.kind == "thinking" for block in self.reply.blocks):
            self.reply.open("thinking")
        self._details += details
        self.reply.unshown += len(json_text(details))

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
    for (kind, _), group in groupby(fragments, lambda fragment: (fragment.get("type"), fragment.get("index"))):
        first, *rest = group
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(kind))
        if field and rest:
            later = {name: value for fragment in rest for name, value in fragment.items() if value}
            entries.append(first | later | {field: "".join(str(each.get(field) or "") for each in (first, *rest))})
        else:
            entries += first, *rest
    return entries
