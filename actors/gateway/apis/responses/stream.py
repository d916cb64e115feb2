"""The events of the Responses API, and the reply that they add up to."""

from typing import Any

from msgspec import Struct

from inspan.actors.gateway.apis import attachments
from inspan.actors.gateway.apis.base import json_text
from inspan.actors.gateway.apis.reading import StreamReader, Wire, converted
from inspan.actors.gateway.apis.reported_cost import Billed
from inspan.actors.gateway.response.failures import ended_early, refused, stream_failure
from inspan.actors.gateway.response.reply import ProviderReply
from inspan.common.json_values import JsonObject
from inspan.runtime.reply_builder import BlockKind, PartialBlock

_ITEM_KINDS: dict[str, BlockKind] = {"message": "text", "reasoning": "thinking", "function_call": "toolcall"}
_DELTA_KINDS: dict[str, BlockKind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "thinking",
    "response.reasoning_text.delta": "thinking",
    "response.function_call_arguments.delta": "toolcall",
}
_ITEM_EVENTS = ("response.output_item.added", "response.output_item.done")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_CALL_FIELDS = ("type", "id", "call_id", "name", "arguments", "status")
_PARAGRAPH = "\n\n"


class TextSignature(Struct, omit_defaults=True):
    """A text block's signature: the id and phase of the item that it came in."""

    v: int  # always 1; session files from Pi have the same shape
    id: str
    phase: str | None = None


class _Part(Wire):
    text: str | None = None
    refusal: str | None = None


class _Item(Wire):
    type: str | None = None
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | JsonObject | None = None
    phase: str | None = None
    content: list[_Part] | None = None
    summary: list[_Part] | None = None


class _TokenDetails(Wire):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Tokens(Billed):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _TokenDetails | None = None
    output_tokens_details: _TokenDetails | None = None


class _Incomplete(Wire):
    reason: str | None = None


class _Outcome(Wire):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    output: list[JsonObject] | None = None
    usage: _Tokens | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Event(Wire):
    type: str | None = None
    output_index: int | None = None
    item_id: str | None = None
    delta: Any = None
    item: JsonObject | None = None
    response: _Outcome | None = None
    error: Any = None
    code: Any = None
    message: Any = None


class ResponsesReader(StreamReader[_Event]):
    """Reads a stream of the Responses API."""

    event_type = _Event
    event_names = (*_DELTA_KINDS, *_ITEM_EVENTS, *_ENDINGS, "error")

    def __init__(self, reply: ProviderReply) -> None:
        super().__init__(reply)
        self._blocks: dict[int | str | None, PartialBlock] = {}  # by index, or by id where a server gives none

    def take(self, event: _Event) -> None:
        block_key = event.item_id if event.output_index is None else event.output_index
        if kind := _DELTA_KINDS.get(event.type or ""):
            if event.delta and isinstance(event.delta, str):
                (self._blocks.get(block_key) or self.reply.latest(kind)).pieces.append(event.delta)
        elif event.item and event.type in _ITEM_EVENTS:
            self._take_item(event.output_index, event.item, whole=event.type == "response.output_item.done")
        elif event.type == "response.reasoning_summary_part.added":
            block = self._blocks.get(block_key)
            if block and block.pieces:
                block.pieces.append(_PARAGRAPH)
        elif event.type == "error" or event.error:
            raise stream_failure(event.error or {"code": event.code, "message": event.message})
        elif outcome := event.response:
            self.reply.response_id = outcome.id
            self.reply.response_model = outcome.model
            if event.type in _ENDINGS:
                self._finish(outcome.status or event.type.removeprefix("response."), outcome)

    def _take_item(self, index: int | None, fields: JsonObject, *, whole: bool) -> None:
        if not (kind := _ITEM_KINDS.get(str(fields.get("type")))):
            return
        item = converted(fields, _Item)
        block_key = item.id if index is None else index
        block = self._blocks.get(block_key) if whole else None
        if not block:
            unannounced = whole and self.reply.blocks and self.reply.blocks[-1] not in self._blocks.values()
            block = self.reply.latest(kind) if unannounced else self.reply.open(kind, item.call_id, item.name)
            self._blocks[block_key] = block
        if not whole:
            return
        content = "".join(part.text or part.refusal or "" for part in item.content or ())
        if kind == "thinking":
            content = _PARAGRAPH.join(part.text or "" for part in item.summary or ()) or content
            block.signature = json_text(fields)
        elif kind == "text":
            block.signature = json_text(TextSignature(1, item.id, item.phase)) if item.id else None
        else:
            content = json_text(item.arguments) if isinstance(item.arguments, dict) else item.arguments or ""
            block.call_id = item.call_id or block.call_id
            block.name = item.name or block.name
            attached = attachments.other_fields(fields, _CALL_FIELDS)
            block.signature = attachments.as_signature({"id": item.id, **attached}) if attached else item.id
        if content:
            block.set_text(content)

    def _finish(self, status: str, outcome: _Outcome) -> None:
        reply = self.reply
        if not reply.blocks:
            for index, item in enumerate(outcome.output or ()):
                self._take_item(index, item, whole=True)
        if tokens := outcome.usage:
            cache = tokens.input_tokens_details or _TokenDetails()
            reply.count(
                tokens.input_tokens or 0,
                tokens.output_tokens or 0,
                cache.cached_tokens or 0,
                cache.cache_write_tokens or 0,
                (tokens.output_tokens_details or _TokenDetails()).reasoning_tokens or 0,
            )
            reply.charged = tokens.dollars
        reason = (outcome.incomplete_details or _Incomplete()).reason or status
        reply.raw_stop = reason
        if outcome.error:
            raise stream_failure(outcome.error)
        if reason == "content_filter":
            raise refused(reason)
        if reason not in ("completed", "max_output_tokens"):
            raise ended_early(reason, is_transient=reason == "failed")
        reply.stop = "stop" if reason == "completed" else "length"
        reply.closed = True
