"""The events of ConverseStream, and the reply that they add up to."""

from base64 import b64decode, b64encode

from inspan.actors.gateway.apis.reading import CamelWire, StreamReader
from inspan.actors.gateway.response.failures import ended_early, refused, stream_failure
from inspan.actors.gateway.response.reply import ProviderReply
from inspan.common.json_values import JsonObject
from inspan.runtime.reply_builder import BlockKind, PartialBlock

_WHOLE = ("end_turn", "stop_sequence", "tool_use")
_CUT = ("max_tokens", "model_context_window_exceeded")
_REFUSALS = ("guardrail_intervened", "content_filtered", "refusal")
_STATUSES = {"throttlingException": 429, "validationException": 400}  # the other exceptions are the server's own


class _Call(CamelWire):
    tool_use_id: str | None = None
    name: str | None = None
    input: str | None = None


class _Reasoning(CamelWire):
    text: str | None = None
    signature: str | None = None
    redacted_content: bytes | None = None


class _Content(CamelWire):
    text: str | None = None
    tool_use: _Call | None = None
    reasoning_content: _Reasoning | None = None


class _BlockEvent(CamelWire):
    content_block_index: int | None = None
    start: _Content | None = None
    delta: _Content | None = None


class _Stop(CamelWire):
    stop_reason: str | None = None


class _Tokens(CamelWire):
    input_tokens: int | None = None  # without the cached ones
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


class _Metadata(CamelWire):
    usage: _Tokens | None = None


class _Event(CamelWire):
    content_block_start: _BlockEvent | None = None
    content_block_delta: _BlockEvent | None = None
    message_stop: _Stop | None = None
    metadata: _Metadata | None = None
    failure: JsonObject | None = None


class ConverseReader(StreamReader[_Event]):
    """Reads a stream of ConverseStream. Only a call's block is announced, and the usage follows the stop reason."""

    event_type = _Event

    def __init__(self, reply: ProviderReply) -> None:
        super().__init__(reply)
        self._blocks: dict[tuple[int | None, BlockKind], PartialBlock] = {}

    def take(self, event: _Event) -> None:
        if (changed := event.content_block_delta) and changed.delta:
            self._add(changed.content_block_index, changed.delta)
        elif (started := event.content_block_start) and started.start and started.start.tool_use:
            call = started.start.tool_use
            self._blocks[started.content_block_index, "toolcall"] = self.reply.open(
                "toolcall", call.tool_use_id, call.name
            )
        elif event.message_stop:
            self._note_stop(event.message_stop.stop_reason or "end_turn")
        elif event.metadata:
            self._count(event.metadata.usage or _Tokens())
            self.reply.closed = self.reply.stop is not None
        elif event.failure:
            raise stream_failure(event.failure | {"status": _STATUSES.get(str(event.failure.get("type")), 500)})

    def _add(self, index: int | None, delta: _Content) -> None:
        if delta.text:
            self._block(index, "text").pieces.append(delta.text)
        elif delta.tool_use and delta.tool_use.input:
            self._block(index, "toolcall").pieces.append(delta.tool_use.input)
        elif reasoning := delta.reasoning_content:
            block = self._block(index, "thinking")
            if reasoning.text:
                block.pieces.append(reasoning.text)
            if reasoning.signature:
                block.signature = (block.signature or "") + reasoning.signature
            if reasoning.redacted_content:  # each piece is base64 of its own
                earlier = b64decode(block.signature or "") if block.redacted else b""
                block.signature = b64encode(earlier + reasoning.redacted_content).decode()
                block.redacted = True

    def _block(self, index: int | None, kind: BlockKind) -> PartialBlock:
        if (index, kind) not in self._blocks:
            self._blocks[index, kind] = self.reply.open(kind)
        return self._blocks[index, kind]

    def _note_stop(self, reason: str) -> None:
        self.reply.raw_stop = reason
        if reason in _REFUSALS:
            raise refused(reason)
        if reason not in (*_WHOLE, *_CUT):
            is_transient = reason.startswith("malformed_")  # another try usually gets it right
            raise ended_early(reason, is_transient=is_transient)
        self.reply.stop = "length" if reason in _CUT else "stop"

    def _count(self, tokens: _Tokens) -> None:
        read = tokens.cache_read_input_tokens or 0
        written = tokens.cache_write_input_tokens or 0
        self.reply.count((tokens.input_tokens or 0) + read + written, tokens.output_tokens or 0, read, written)
