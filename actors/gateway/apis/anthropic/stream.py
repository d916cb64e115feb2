"""The events of the Messages API, and the reply that they add up to."""

from typing import Any

from inspan.actors.gateway.apis import attachments
from inspan.actors.gateway.apis.base import json_text
from inspan.actors.gateway.apis.reading import StreamReader, Wire, converted
from inspan.actors.gateway.apis.reported_cost import Billed
from inspan.actors.gateway.response.failures import ProviderFailure, ended_early, stream_failure
from inspan.actors.gateway.response.reply import ProviderReply
from inspan.common.json_values import JsonObject
from inspan.runtime.reply_builder import PartialBlock

_CALL_FIELDS = ("type", "id", "name", "input")


class _Tokens(Billed):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Opening(Wire):
    id: str | None = None
    model: str | None = None
    usage: _Tokens | None = None


class _BlockStart(Wire):
    type: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None


class _StopDetails(Wire):
    explanation: str | None = None


class _Delta(Wire):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _Event(Wire):
    type: str | None = None
    index: int | None = None
    delta: _Delta | None = None
    content_block: JsonObject | None = None
    message: _Opening | None = None
    usage: _Tokens | None = None
    error: Any = None


class MessagesReader(StreamReader[_Event]):
    """Reads a stream of Anthropic's Messages API."""

    event_type = _Event
    event_names = (
        "message_start",
        "message_delta",
        "message_stop",
        "content_block_start",
        "content_block_delta",
        "error",
    )

    def __init__(self, reply: ProviderReply) -> None:
        super().__init__(reply)
        self._blocks: dict[int | None, PartialBlock] = {}

    def take(self, event: _Event) -> None:
        if event.type == "content_block_delta":
            delta = event.delta
            block = self._blocks.get(event.index)
            if delta and block:
                if piece := delta.text or delta.partial_json or delta.thinking:
                    block.pieces.append(piece)
                elif delta.signature:
                    block.signature = (block.signature or "") + delta.signature
        elif event.type == "content_block_start" and event.content_block:
            self._open(event.index, event.content_block)
        elif event.type == "message_start" and event.message:
            self.reply.response_id = event.message.id
            self.reply.response_model = event.message.model
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._count(event.usage)
            if event.delta and event.delta.stop_reason:
                self._note_stop(event.delta.stop_reason, event.delta.stop_details)
        elif event.type == "message_stop":
            cut = self.reply.raw_stop in ("max_tokens", "model_context_window_exceeded")
            self.reply.stop = "length" if cut else "stop"
            self.reply.closed = True
        elif event.error:
            raise stream_failure(event.error)

    def _open(self, index: int | None, fields: JsonObject) -> None:
        start = converted(fields, _BlockStart)
        if start.type == "text":
            block = self.reply.open("text")
        elif start.type in ("thinking", "redacted_thinking"):
            block = self.reply.open("thinking")
            block.signature = start.signature or start.data or None
            block.redacted = start.type != "thinking"
        elif start.type == "tool_use":
            block = self.reply.open("toolcall", start.id, start.name)
            block.signature = attachments.as_signature(attachments.other_fields(fields, _CALL_FIELDS))
        else:
            self._blocks.pop(index, None)
            return
        self._blocks[index] = block
        if first := start.text or start.thinking or (start.input and json_text(start.input)):
            block.pieces.append(first)

    def _note_stop(self, reason: str, details: _StopDetails | None) -> None:
        self.reply.raw_stop = reason
        if reason in ("refusal", "sensitive"):
            why = f" {details.explanation}" if details and details.explanation else ""
            raise ProviderFailure("refusal", f"The model would not go on ({reason}).{why}")
        whole = ("end_turn", "stop_sequence", "pause_turn", "tool_use", "max_tokens", "model_context_window_exceeded")
        if reason not in whole:
            is_transient = reason == "schema_enforcement_failed"  # another try usually fits a strict tool's schema
            raise ended_early(reason, is_transient=is_transient)

    def _count(self, tokens: _Tokens | None) -> None:
        """Updates the usage. A later count may leave fields out."""
        if tokens:
            known = self.reply.usage
            read = tokens.cache_read_input_tokens or known.cache_read
            written = tokens.cache_creation_input_tokens or known.cache_write
            fresh = known.input if tokens.input_tokens is None else tokens.input_tokens
            self.reply.count(fresh + read + written, tokens.output_tokens or known.output, read, written)
            self.reply.charged = tokens.dollars or self.reply.charged
