"""Google's Gemini API."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from inspan.actors.gateway.apis.base import Api, Caching, Options, Reader, Wire, json_text, patch_text
from inspan.actors.gateway.apis.schemas import const_as_enum
from inspan.actors.gateway.failures import Failure, stream_failure
from inspan.actors.gateway.reply import Kind
from inspan.actors.gateway.specs import ModelSpec
from inspan.bus.conversation import (
    AssistantMessage,
    Image,
    JsonObject,
    ModelMessage,
    Text,
    Thinking,
    ToolResultMessage,
    UserMessage,
    as_blocks,
    text_of,
)

_UNSIGNED = "skip_thought_signature_validator"  # Google's word for a call that another model made
_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_SAMPLING_NAMES = {"top_p": "topP", "top_k": "topK"}


class Camel(Wire, rename="camel"):
    pass


class Call(Camel):
    id: str | None = None
    name: str | None = None
    args: Any = None


class Part(Camel):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: Call | None = None


class Turn(Camel):
    parts: list[Part] | None = None


class Candidate(Camel):
    content: Turn | None = None
    finish_reason: str | None = None
    finish_message: str | None = None


class Tokens(Camel):
    prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None
    cached_content_token_count: int | None = None


class Feedback(Camel):
    block_reason: str | None = None


class Chunk(Camel):
    candidates: list[Candidate] | None = None
    usage_metadata: Tokens | None = None
    prompt_feedback: Feedback | None = None
    response_id: str | None = None
    model_version: str | None = None
    error: Any = None


class GeminiReader(Reader[Chunk]):
    """The stream has no last event, and an error may still follow the finish reason."""

    event_type = Chunk

    def take(self, event: Chunk) -> None:
        reply = self.reply
        if not reply.response_id:
            reply.response_id, reply.response_model = event.response_id, event.model_version
        if (tokens := event.usage_metadata) and tokens.prompt_token_count:
            thoughts = tokens.thoughts_token_count or 0
            output = (tokens.candidates_token_count or 0) + thoughts
            reply.count(tokens.prompt_token_count, output, tokens.cached_content_token_count or 0, 0, thoughts)
        if event.error:
            raise stream_failure(event.error)
        if event.prompt_feedback and (reason := event.prompt_feedback.block_reason):
            raise Failure("refusal", f"The provider blocked the prompt ({reason}).")
        if event.candidates:
            candidate = event.candidates[0]
            if candidate.content and candidate.content.parts:
                for part in candidate.content.parts:
                    self._take_part(part)
            if candidate.finish_reason:
                self._finish(candidate.finish_reason, candidate.finish_message)

    def _take_part(self, part: Part) -> None:
        kind: Kind = "thinking" if part.thought else "text"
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
            passing = reason == "MALFORMED_FUNCTION_CALL"  # another try usually gets it right
            raise Failure("refusal" if reason in _REFUSALS else "transient" if passing else "other", problem)
        self.reply.stop = "stop" if reason == "STOP" else "length"


class Gemini(Api):
    history_field = "contents"
    reader = GeminiReader
    key_header = "x-goog-api-key"

    def path(self, spec: ModelSpec) -> str:
        return f"/models/{quote(spec.id.removeprefix('models/'), safe='')}:streamGenerateContent?alt=sse"

    def envelope(self, options: Options) -> JsonObject:
        config = {_SAMPLING_NAMES.get(name, name): value for name, value in options.sampling().items()}
        body: JsonObject = {"generationConfig": {"maxOutputTokens": options.max_tokens, **config}}
        if options.spec.reasoning:
            body["generationConfig"]["thinkingConfig"] = _thinking(options)
        if options.system:
            body["systemInstruction"] = {"parts": [{"text": options.system}]}
        if options.tools:
            declared = [
                {"name": t.name, "description": t.description, "parametersJsonSchema": const_as_enum(t.parameters)}
                for t in options.tools
            ]
            body["tools"] = [{"functionDeclarations": declared}]
            if options.spec.compat.strict_tools:
                body["toolConfig"] = {"functionCallingConfig": {"mode": "VALIDATED"}}
        return body

    def encode(self, exchange: Sequence[ModelMessage], spec: ModelSpec, caching: Caching) -> list[JsonObject]:
        modern = not spec.compat.before_gemini3
        reply: list[JsonObject] = []
        results: list[JsonObject] = []
        said: list[JsonObject] = []
        for message in exchange:
            if isinstance(message, AssistantMessage):
                reply = _reply(message, modern)
            elif isinstance(message, ToolResultMessage):
                outcome = {"error" if message.is_error else "output": text_of(message.content) or "(an image)"}
                response: JsonObject = {"name": message.tool_name, "response": outcome}
                images = [_part(block) for block in message.content if isinstance(block, Image)]
                if modern:
                    response |= {"id": message.tool_call_id} | ({"parts": images} if images else {})
                elif images:
                    said += [_part(Text(f"The images from {message.tool_name}:")), *images]
                results.append({"functionResponse": response})
            elif isinstance(message, UserMessage):
                said += map(_part, as_blocks(message.content))
            elif text := patch_text(message):
                said.append(_part(Text(text)))
        turns = (("model", reply), ("user", results), ("user", said))
        return [{"role": role, "parts": parts} for role, parts in turns if parts]


def _thinking(options: Options) -> JsonObject:
    if options.spec.compat.before_gemini3:
        return {"includeThoughts": options.thinks, "thinkingBudget": max(512, options.budget) if options.thinks else 0}
    return {"includeThoughts": options.thinks, "thinkingLevel": (options.effort or "minimal").upper()}


def _part(block: Text | Image) -> JsonObject:
    if isinstance(block, Text):
        return {"text": block.text}
    return {"inlineData": {"mimeType": block.mime_type, "data": block.data}}


def _reply(reply: AssistantMessage, modern: bool) -> list[JsonObject]:
    parts: list[JsonObject] = []
    stand_in = _UNSIGNED if modern else None  # only the first of parallel calls needs a signature
    for block in reply.content:
        part: JsonObject
        if isinstance(block, Text):
            part, signature = {"text": block.text}, block.text_signature
        elif isinstance(block, Thinking):
            part, signature = {"text": block.thinking, "thought": True}, block.thinking_signature
        else:
            call = {"name": block.name, "args": block.arguments} | ({"id": block.id} if modern else {})
            part, signature, stand_in = {"functionCall": call}, block.thought_signature or stand_in, None
        parts.append(part | {"thoughtSignature": signature} if signature else part)
    return parts
