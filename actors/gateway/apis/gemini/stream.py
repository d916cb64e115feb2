"""The events of Gemini, and the reply that they add up to."""

from typing import Any

from inspan.actors.gateway.apis.base import json_text
from inspan.actors.gateway.apis.reading import CamelWire, StreamReader
from inspan.actors.gateway.response.failures import ProviderFailure, stream_failure
from inspan.runtime.reply_builder import BlockKind

_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")


class _Call(CamelWire):
    id: str | None = None
    name: str | None = None
    args: Any = None


class _Part(CamelWire):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Turn(CamelWire):
    parts: list[_Part] | None = None


class _Candidate(CamelWire):
    content: _Turn | None = None
    finish_reason: str | None = None
    finish_message: str | None = None


class _Tokens(CamelWire):
    prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None
    cached_content_token_count: int | None = None


class _Feedback(CamelWire):
    block_reason: str | None = None


class _Chunk(CamelWire):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Tokens | None = None
    prompt_feedback: _Feedback | None = None
    response_id: str | None = None
    model_version: str | None = None
    error: Any = None


class GeminiReader(StreamReader[_Chunk]):
    """Reads a stream of the Gemini API.

    The stream has no last event, and an error may still follow the finish reason.
    """

    event_type = _Chunk

    def take(self, event: _Chunk) -> None:
        reply = self.reply
        if not reply.response_id:
            reply.response_id = event.response_id
            reply.response_model = event.model_version
        tokens = event.usage_metadata
        if tokens and tokens.prompt_token_count:
            thoughts = tokens.thoughts_token_count or 0
            output = (tokens.candidates_token_count or 0) + thoughts
            reply.count(tokens.prompt_token_count, output, tokens.cached_content_token_count or 0, 0, thoughts)
        if event.error:
            raise stream_failure(event.error)
        if event.prompt_feedback and (reason := event.prompt_feedback.block_reason):
            raise ProviderFailure("refusal", f"The provider blocked the prompt ({reason}).")
        if event.candidates:
            candidate = event.candidates[0]
            if candidate.content and candidate.content.parts:
                for part in candidate.content.parts:
                    self._take_part(part)
            if candidate.finish_reason:
                self._finish(candidate.finish_reason, candidate.finish_message)

    def _take_part(self, part: _Part) -> None:
        kind: BlockKind = "thinking" if part.thought else "text"
        if call := part.function_call:
            block = self.reply.open("toolcall", call.id, call.name)
            block.pieces.append(json_text(call.args or {}))
        elif part.text:
            block = self.reply.latest(kind)
            block.pieces.append(part.text)
        if part.thought_signature:
            if not (call or part.text) or block.signature:  # it goes back on a part of its own
                block = self.reply.open(kind)
            block.signature = part.thought_signature

    def _finish(self, reason: str, explanation: str | None) -> None:
        self.reply.raw_stop = reason
        if reason not in ("STOP", "MAX_TOKENS", "CONTINUATION"):
            problem = f"The provider ended the reply early ({reason}). {explanation or ''}"
            is_transient = reason.startswith("MALFORMED_")  # another try usually gets it right
            if reason in _REFUSALS:
                raise ProviderFailure("refusal", problem)
            raise ProviderFailure("transient" if is_transient else "other", problem)
        self.reply.stop = "stop" if reason == "STOP" else "length"
