"""A conversation as the bytes of a request, so that a turn costs only what is new.

Every exchange but the last is repaired and encoded once, and kept. The last can still grow, and it
carries the cache marker, so it is encoded for each request. The bytes depend on nothing but the
messages and the model: a provider's cached prefix outlives a restart.

Anthropic finds a cached prefix only within 20 blocks before a marker, and only where an earlier
request had one. So markers also go where pruning will next change the history, and on the end of
the previous request if much has been added since.
"""

from collections import OrderedDict
from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from inspan.actors.gateway.apis import adapter
from inspan.actors.gateway.apis.base import MAX_CACHE_MARKERS, Caching, Changes, RequestOptions
from inspan.actors.gateway.apis.schemas import declarable
from inspan.actors.gateway.models.specs import ConfiguredModel
from inspan.actors.gateway.request.alternation import alternating
from inspan.actors.gateway.request.fallbacks import Fallbacks
from inspan.actors.gateway.request.mid_conversation import (
    ConversationSetup,
    as_user_message,
    first_prompt_end,
    rewritten_until,
)
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.bus.codec import encode
from inspan.bus.model.conversation import AssistantMessage, ModelMessage, SystemMessage, ThinkingLevel, ToolDeclaration
from inspan.bus.model.models import ModelRef
from inspan.common.errors import InspanError
from inspan.store.projections.repair import TargetModel, call_ids, exchanges, leading_system_messages, repair_exchange
from inspan.store.projections.system_prompt_patches import SystemPrompt

_TAIL_BYTES = 64 << 10
_STEP_BYTES = 1 << 20
_CHUNK_BYTES = 2 << 20
_MAX_BYTES = 128 << 20
_MAX_CONVERSATIONS = 256
_SURE_LOOKBACK_BLOCKS = 16  # the provider's 20, less those that a repair or a change of instructions may add


class _Encoding:
    """The closed exchanges, for one model."""

    def __init__(
        self, target: ConfiguredModel, target_model: TargetModel, markers: dict[int, Caching], prompt: SystemPrompt
    ) -> None:
        self.basis = (target, target_model, markers, prompt)
        self.target = target
        self.target_model = target_model
        self.markers = markers  # by the index of a message, whose exchange has a marker at its end
        self.levels = target.model.thinking_levels
        self.chunks: list[bytes] = []  # items of a JSON array, each with a comma after it
        self.used_ids: set[str] = set()
        self.last_closed: range | None = None  # it stops at the reply that starts the open exchanges
        self.setup = ConversationSetup(prompt)  # as the closed exchanges leave it


class RequestCache:
    """One conversation's messages, and the bytes of those that are already encoded for a model."""

    def __init__(self) -> None:
        self.messages: list[ModelMessage] = []
        self.revision = 0  # counts the updates
        self.size = 0  # of the last request
        self.fallbacks = Fallbacks()
        self._model: ModelRef | None = None  # that the fallbacks are for
        self._encoding: _Encoding | None = None
        self._read_prompt()

    def update(self, keep: int, messages: Sequence[ModelMessage]) -> None:
        self.revision += 1
        dropped = self.messages[keep:]
        self.messages[keep:] = messages
        fallbacks = self.fallbacks
        self.fallbacks = replace(
            fallbacks, unsigned=min(fallbacks.unsigned, keep), imageless=min(fallbacks.imageless, keep)
        )
        last_closed = self._encoding.last_closed if self._encoding else None
        if keep <= (0 if last_closed is None else last_closed.stop):
            self._encoding = None
        if dropped or any(isinstance(message, SystemMessage) for message in messages):
            self._read_prompt()

    def _read_prompt(self) -> None:
        self._first_end = first_prompt_end(self.messages)
        first = SystemPrompt.of(self.messages[: self._first_end])
        self._first_prompt = first
        self._rewritten_until = rewritten_until(self.messages)
        self._rewritten_prompt = SystemPrompt.of(self.messages[: self._rewritten_until])
        latest = SystemPrompt.of(self.messages)
        self._first_tools = [declarable(tool) for tool in first.tools.values()]
        self._tools = [declarable(tool) for tool in latest.tools.values()]
        self.tool_names = {tool.name: real for tool, real in zip(self._tools, latest.tools, strict=True)}
        later = (message for message in self.messages[self._first_end :] if isinstance(message, SystemMessage))
        added = (tool for patch in later for tool in patch.tools_added)
        self._redefines_tool = any(first.tools.get(tool.name, tool) != tool for tool in added)

    def switch_to(self, model: ModelRef) -> None:
        """Forget what another model refused. A stale signature stays stale."""
        if self._model != model:
            self._model = model
            self.fallbacks = Fallbacks(unsigned=self.fallbacks.unsigned)

    def adapted(self, target: ConfiguredModel, thinking: ThinkingLevel) -> ConfiguredModel:
        """The target with only those features on that this conversation can use. The other methods expect it."""
        api = adapter(target.spec.api)
        compat = self.fallbacks.applied_to(target.spec.compat)
        in_place = compat.supports_mid_convo_system_messages and not compat.requires_assistant_after_tool_result
        can_change_tools = bool(self._first_tools) and (api.redefines_tools or not self._redefines_tool)
        tool_changes = compat.supports_mid_convo_tool_changes and api.takes_updates and can_change_tools
        compat = replace(
            compat,
            supports_mid_convo_system_messages=in_place,
            supports_mid_convo_tool_changes=in_place and tool_changes,
            supports_mid_convo_effort=compat.supports_mid_convo_effort and api.takes_updates and thinking != "off",
        )
        return replace(target, spec=replace(target.spec, compat=compat))

    def system_text(self, target: ConfiguredModel) -> str:
        return self._opening_prompt(target).text.strip()

    def _opening_prompt(self, target: ConfiguredModel) -> SystemPrompt:
        return self._first_prompt if target.spec.compat.supports_mid_convo_system_messages else self._rewritten_prompt

    def tools(self, target: ConfiguredModel) -> list[ToolDeclaration]:
        return self._first_tools if target.spec.compat.supports_mid_convo_tool_changes else self._tools

    def encode_closed(
        self, target: ConfiguredModel, options: RequestOptions, *, block_images: bool = False
    ) -> Iterator[None]:
        """Encodes the exchanges that have closed. It yields after each megabyte, for other requests to go between."""
        encoding = self._encoding_for(target, options, block_images)
        spans = list(self._open_exchanges(encoding))
        previous = spans[-2] if len(spans) > 1 else encoding.last_closed
        is_far = previous is not None and self._blocks_since(previous) > _SURE_LOOKBACK_BLOCKS
        if is_far and len(spans) == 1:  # the last exchange has grown since the one that needs a marker was closed
            encoding = self._encoding = _Encoding(*encoding.basis)
            spans = list(self._open_exchanges(encoding))
        size = 0
        for span in spans[: -2 if is_far else -1]:
            level = self._level_of_reply(span.stop, encoding)
            caching = options.caching if any(at in span for at in encoding.markers) else "none"
            items, ids, encoding.setup = self._encode(
                encoding, span, encoding.setup, encoding.used_ids, options, level, caching
            )
            encoding.used_ids.update(ids)
            encoding.last_closed = span
            _append(encoding.chunks, items + b",")
            size += len(items)
            if size > _STEP_BYTES:
                size = 0
                yield

    def _open_exchanges(self, encoding: _Encoding) -> Iterator[range]:
        if encoding.last_closed is None:
            return exchanges(self.messages, leading_system_messages(self.messages), opening=True)
        return exchanges(self.messages, encoding.last_closed.stop, opening=False)

    def _blocks_since(self, exchange: range) -> int:
        """About how many blocks follow the place where a request that ended with this exchange had its marker."""
        changes = [self.messages[at] for at in exchange if isinstance(self.messages[at], SystemMessage)]
        return sum(map(_blocks, (*changes, *self.messages[exchange.stop :])))

    def body(self, target: ConfiguredModel, options: RequestOptions, *, block_images: bool = False) -> list[bytes]:
        """The request, in pieces to send one after another."""
        for _ in self.encode_closed(target, options, block_images=block_images):
            pass
        api = adapter(target.spec.api)
        closed = self._encoding_for(target, options, block_images)
        *previous, last = self._open_exchanges(closed)
        setup = closed.setup
        used: Container[str] = closed.used_ids
        tail = []
        for span in previous:
            level = self._level_of_reply(span.stop, closed)
            items, ids, setup = self._encode(closed, span, setup, used, options, level, options.caching)
            used = closed.used_ids.union(ids)
            tail.append(items + b",")
        items, _, setup = self._encode(closed, last, setup, used, options, options.thinking, options.caching)
        spare = MAX_CACHE_MARKERS - len(closed.markers) - len(previous) - 1
        envelope = api.envelope(replace(options, thinking=setup.first_level or options.thinking, spare_markers=spare))
        opening = b"".join(encode(item) + b"," for item in envelope.pop(api.history_field, ()))
        head = b'%b,"%b":[%b' % (encode(envelope)[:-1], api.history_field.encode(), opening)
        pieces = [head, *closed.chunks, *tail, items + b"]}"]
        self.size = sum(map(len, pieces))
        return pieces

    def fall_back(self, failure: ProviderFailure, target: ConfiguredModel) -> bool:
        """Simplify the next request, if that could cure the failure. Returns whether it did."""
        if failure.kind != "other":
            return False
        error = str(failure)
        for name in (target.spec.id, *self.tool_names):  # `gpt-4-vision` and `read_image` say nothing of images
            if not name.isalpha():
                error = error.replace(name, "")
        before = self.fallbacks
        self.fallbacks = before.after(error, self.messages, target.spec.compat)
        return self.fallbacks != before

    def _encoding_for(self, target: ConfiguredModel, options: RequestOptions, block_images: bool) -> _Encoding:
        spec = target.spec
        target_model = TargetModel(
            target.provider,
            spec.api,
            spec.id,
            sees_images="image" in spec.input and not block_images,
            call_ids=r"[A-Za-z0-9]{9}" if spec.compat.call_ids == "nine-characters" else adapter(spec.api).call_ids,
            distrusted_signatures=self.fallbacks.unsigned,
            distrusted_images=self.fallbacks.imageless,
            takes_unsigned_thinking=spec.compat.allow_empty_signature,
        )
        markers = {length - 1: options.caching for length in options.cache_points}
        basis = (target, target_model, markers, self._opening_prompt(target))
        if not self._encoding or self._encoding.basis != basis:
            self._encoding = _Encoding(*basis)
        return self._encoding

    def _level_of_reply(self, at: int, encoding: _Encoding) -> ThinkingLevel | None:
        """The thinking level that a reply was asked for with, if this model wrote it."""
        reply = self.messages[at]
        if not (isinstance(reply, AssistantMessage) and encoding.target_model.wrote(reply)):
            return None
        return next((level for level in encoding.levels if level == reply.thinking_level), None)

    def _encode(
        self,
        encoding: _Encoding,
        span: range,
        before: ConversationSetup,
        used_ids: Container[str],
        options: RequestOptions,
        level: ThinkingLevel | None,
        caching: Caching,
    ) -> tuple[bytes, list[str], ConversationSetup]:
        """An exchange and the changes that follow it, with its call ids and the setup that it leaves."""
        spec = encoding.target.spec
        api = adapter(spec.api)
        repaired = repair_exchange(self.messages, span, encoding.target_model, used_ids)
        exchange: list[ModelMessage] = [message for message in repaired if not isinstance(message, SystemMessage)]
        in_place = spec.compat.supports_mid_convo_system_messages
        untold = self.messages[max(span.start, self._first_end if in_place else self._rewritten_until) : span.stop]
        setup, changes = before.after([each for each in untold if isinstance(each, SystemMessage)], level, options)
        if changes.instructions and not in_place:
            exchange.append(as_user_message(changes.instructions))
            changes = replace(changes, instructions="")
        *earlier, last = alternating(exchange) if spec.compat.requires_assistant_after_tool_result else [exchange]
        items = [item for part in earlier for item in api.encode(part, spec, "none")]
        items += api.encode(last, spec, caching)
        if changes != Changes():
            items += api.encode_changes(changes, options)
        return encode(items)[1:-1], call_ids(exchange), setup


class RequestCaches:
    """The most recently used conversations. The coordinator sends a forgotten one again."""

    def __init__(self) -> None:
        self._caches: OrderedDict[str, RequestCache] = OrderedDict()

    def update(self, conversation: str | None, keep: int, messages: Sequence[ModelMessage]) -> RequestCache:
        cache = self._caches.get(conversation or "") or RequestCache()
        if not 0 <= keep <= len(cache.messages):
            raise InspanError(f"The gateway holds {len(cache.messages)} messages, not {keep}.", "stale")
        cache.update(keep, messages)
        if conversation:
            self._caches[conversation] = cache
            self._caches.move_to_end(conversation)
            self._trim()
        return cache

    def forget(self, conversation: str) -> None:
        self._caches.pop(conversation, None)

    def _trim(self) -> None:
        size = sum(cache.size for cache in self._caches.values())
        while len(self._caches) > _MAX_CONVERSATIONS or (size > _MAX_BYTES and len(self._caches) > 1):
            size -= self._caches.popitem(last=False)[1].size


def _blocks(message: ModelMessage) -> int:
    if isinstance(message, SystemMessage):
        return len(message.tools_added) + len(message.tools_removed)
    return 1 if isinstance(message.content, str) else len(message.content)


def _append(chunks: list[bytes], more: bytes) -> None:
    """Adds encoded items to the chunks.

    Each chunk is a write, so they should be few, and a turn should copy little. So only a full tail is merged.
    """
    if len(chunks) > 1 and len(chunks[-1]) >= _TAIL_BYTES and len(chunks[-2]) < _CHUNK_BYTES:
        chunks[-2:] = [chunks[-2] + chunks[-1]]
    if chunks and len(chunks[-1]) < _TAIL_BYTES:
        chunks[-1] += more
    else:
        chunks.append(more)
