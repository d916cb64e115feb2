"""A conversation as the bytes of a request, so that a turn costs only what is new.

Every exchange but the last is repaired and encoded once, and kept. The last can still grow, and it
carries the cache marker, so it is encoded for each request. The bytes depend on nothing but the
messages and the model: a provider's cached prefix outlives a restart.
"""

from collections import OrderedDict
from collections.abc import Sequence

from inspan.actors.gateway.apis import adapter
from inspan.actors.gateway.apis.base import Caching, Options
from inspan.actors.gateway.apis.schemas import declarable
from inspan.actors.gateway.failures import Failure
from inspan.actors.gateway.specs import Target
from inspan.bus.conversation import AssistantMessage, Image, ModelMessage, SystemMessage, ToolDeclaration, as_blocks
from inspan.bus.errors import InspanError
from inspan.bus.wire import encode
from inspan.store.prompt import SystemPrompt
from inspan.store.repair import Audience, call_ids, exchanges, leading_system_messages, repair_exchange

_TAIL_BYTES = 64 << 10
_CHUNK_BYTES = 2 << 20
_MAX_BYTES = 128 << 20
_MAX_CONVERSATIONS = 256


class _Encoding:
    """The closed exchanges, for one model."""

    def __init__(self, target: Target, audience: Audience) -> None:
        self.target, self.audience = target, audience
        self.chunks: list[bytes] = []  # items of a JSON array, each with a comma after it
        self.used_ids: set[str] = set()
        self.open_at: int | None = None  # the reply that starts the last exchange


class Transcript:
    def __init__(self) -> None:
        self.messages: list[ModelMessage] = []
        self.size = 0  # of the last request
        self._encoding: _Encoding | None = None
        self._distrusted_signatures = self._distrusted_images = 0
        self._set_prompt(SystemPrompt())

    def update(self, keep: int, messages: Sequence[ModelMessage]) -> None:
        dropped = self.messages[keep:]
        self.messages[keep:] = messages
        self._distrusted_signatures = min(self._distrusted_signatures, keep)
        self._distrusted_images = min(self._distrusted_images, keep)
        if self._encoding and keep <= (self._encoding.open_at or 0):
            self._encoding = None
        if any(isinstance(message, SystemMessage) for message in dropped):
            self._set_prompt(SystemPrompt.of(self.messages))
        else:
            for message in messages:
                if isinstance(message, SystemMessage):
                    self._set_prompt(self._prompt.apply(message))

    def _set_prompt(self, prompt: SystemPrompt) -> None:
        self._prompt = prompt
        self.tools: list[ToolDeclaration] = [declarable(tool) for tool in prompt.tools.values()]
        self.tool_names = {tool.name: real for tool, real in zip(self.tools, prompt.tools, strict=True)}

    def system_text(self, target: Target) -> str:
        if target.spec.compat.supports_mid_convo_system_messages:
            return SystemPrompt.of(self.messages[: leading_system_messages(self.messages)]).text.strip()
        return self._prompt.text.strip()

    def body(self, target: Target, options: Options, *, block_images: bool = False) -> list[bytes]:
        """The request, in pieces to send one after another."""
        api = adapter(target.spec.api)
        encoding = self._encoding_for(target, block_images)
        start = leading_system_messages(self.messages) if encoding.open_at is None else encoding.open_at
        *closed, last = exchanges(self.messages, start, opening=encoding.open_at is None)
        for span in closed:
            items, ids = self._encode(encoding, span, "none")
            encoding.used_ids.update(ids)
            encoding.open_at = span.stop
            _append(encoding.chunks, items + b",")
        envelope = api.envelope(options)
        opening = b"".join(encode(item) + b"," for item in envelope.pop(api.history_field, ()))
        head = b'%b,"%b":[%b' % (encode(envelope)[:-1], api.history_field.encode(), opening)
        pieces = [head, *encoding.chunks, self._encode(encoding, last, options.caching)[0] + b"]}"]
        self.size = sum(map(len, pieces))
        return pieces

    def leave_out_what_was_refused(self, failure: Failure) -> bool:
        """Whether the next request will differ. Only the provider can tell a stale signature or a corrupt image."""
        if failure.blames_signatures and any(map(_is_signed, self.messages[self._distrusted_signatures :])):
            self._distrusted_signatures = len(self.messages)
            return True
        if failure.blames_images:
            shown = range(self._distrusted_images, len(self.messages))
            if pictured := [at for at in shown if _has_image(self.messages[at])]:
                # The newest image is spared once: an older one may be at fault, or there may be too many.
                self._distrusted_images = pictured[-1] if len(pictured) > 1 else len(self.messages)
                return True
        return False

    def _encoding_for(self, target: Target, block_images: bool) -> _Encoding:
        spec = target.spec
        if self._encoding and self._encoding.target.ref != target.ref:
            self._distrusted_images = 0
        audience = Audience(
            target.provider,
            spec.api,
            spec.id,
            "image" in spec.input and not block_images,
            r"[A-Za-z0-9]{9}" if spec.compat.call_ids == "nine-characters" else adapter(spec.api).call_ids,
            self._distrusted_signatures,
            self._distrusted_images,
        )
        if not self._encoding or (self._encoding.target, self._encoding.audience) != (target, audience):
            self._encoding = _Encoding(target, audience)
        return self._encoding

    def _encode(self, encoding: _Encoding, span: range, caching: Caching) -> tuple[bytes, list[str]]:
        spec = encoding.target.spec
        exchange = repair_exchange(self.messages, span, encoding.audience, encoding.used_ids)
        if not spec.compat.supports_mid_convo_system_messages:
            exchange = [message for message in exchange if not isinstance(message, SystemMessage)]
        return encode(adapter(spec.api).encode(exchange, spec, caching))[1:-1], call_ids(exchange)


class Transcripts:
    """The most recently used conversations. The coordinator sends a forgotten one again."""

    def __init__(self) -> None:
        self._held: OrderedDict[str, Transcript] = OrderedDict()

    def update(self, conversation: str | None, keep: int, messages: Sequence[ModelMessage]) -> Transcript:
        transcript = self._held.get(conversation or "") or Transcript()
        if not 0 <= keep <= len(transcript.messages):
            raise InspanError(f"The gateway holds {len(transcript.messages)} messages, not {keep}.", "stale")
        transcript.update(keep, messages)
        if conversation:
            self._held[conversation] = transcript
            self._held.move_to_end(conversation)
            self._trim()
        return transcript

    def forget(self, conversation: str) -> None:
        self._held.pop(conversation, None)

    def _trim(self) -> None:
        size = sum(transcript.size for transcript in self._held.values())
        while len(self._held) > _MAX_CONVERSATIONS or (size > _MAX_BYTES and len(self._held) > 1):
            size -= self._held.popitem(last=False)[1].size


def _append(chunks: list[bytes], more: bytes) -> None:
    """Each chunk is a write, so they should be few, and a turn should copy little. So only a full tail is merged."""
    if len(chunks) > 1 and len(chunks[-1]) >= _TAIL_BYTES and len(chunks[-2]) < _CHUNK_BYTES:
        chunks[-2:] = [chunks[-2] + chunks[-1]]
    if chunks and len(chunks[-1]) < _TAIL_BYTES:
        chunks[-1] += more
    else:
        chunks.append(more)


def _is_signed(message: ModelMessage) -> bool:
    return isinstance(message, AssistantMessage) and any(
        getattr(block, field, None)
        for block in message.content
        for field in ("thinking_signature", "text_signature", "thought_signature")
    )


def _has_image(message: ModelMessage) -> bool:
    return not isinstance(message, AssistantMessage) and any(isinstance(b, Image) for b in as_blocks(message.content))
