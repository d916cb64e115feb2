"""Asks the gateway for one session's replies, and sends it only the messages that it does not have yet."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from inspan.actors.coordinator.core.effects import AskModel, Failed, RefreshCache, Stop
from inspan.actors.coordinator.core.provider_cache import is_cheaper_from_cache
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.session.attached_clients import AttachedClients
from inspan.actors.coordinator.workers.registry import WorkerRegistry
from inspan.bus.codec import encode
from inspan.bus.messages.compactor import CachedConversation
from inspan.bus.messages.gateway import ForgetConversation, Generate, Remember
from inspan.bus.messages.workers import Progress
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import AssistantMessage, ModelMessage
from inspan.bus.transport.sockets import Peer
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms

_PIECE_BYTES = 2 << 20
_NOT_MADE = Failed("The request was not made.")


class _Sent(NamedTuple):
    gateway: Peer
    history: Sequence[ModelMessage]
    length: int  # at the time: a branch only appends to its list of messages, or else makes a new one

    def shared_with(self, history: Sequence[ModelMessage]) -> int:
        if history is self.history:
            return self.length
        length = min(self.length, len(history))
        return next((index for index in range(length) if self.history[index] != history[index]), length)


class _Asked(NamedTuple):
    request: Generate  # without its messages
    history: Sequence[ModelMessage]
    length: int


class ModelClient:
    """One session's model requests. It remembers how much of the conversation the gateway has."""

    def __init__(
        self,
        workers: WorkerRegistry,
        core: SessionCore,
        clients: AttachedClients,
        on_progress: Callable[[Progress], None],
    ) -> None:
        self._workers = workers
        self._core = core
        self._clients = clients
        self._on_progress = on_progress
        self._sent: _Sent | None = None
        self._latest: _Asked | None = None

    async def ask(self, effect: AskModel, caller: Caller) -> AssistantMessage | Failed:
        core = self._core
        history = effect.messages or core.branch.model_messages
        request = Generate(
            effect.work,
            caller,
            core.run_context.model.ref,
            (),
            thinking=core.run_context.thinking,
            conversation=core.state.id,
            context_tokens=core.branch.tokens,
            live=True,
            low_latency="web" in self._clients.kinds,
            must_call=effect.must_call,
            overrides=core.run_context.overrides,
            cache_key=core.state.cache_key,
            cache_points=() if effect.messages else core.branch.cache_points,
        )
        self._latest = _Asked(request, history, len(history))
        return await self._generate(request, self._latest)

    async def refresh(self, effect: RefreshCache) -> AssistantMessage | Failed:
        latest = self._latest
        if not latest or latest.request.work != effect.request:
            return _NOT_MADE
        request = replace(latest.request, work=effect.work, live=False, max_tokens=1, refresh=True)
        return await self._generate(request, latest)

    def cached_conversation(self, transcript_tokens: int) -> CachedConversation | None:
        """The context, if a summary costs less when asked for at its end than with a transcript of that size."""
        state = self._core.state
        branch = self._core.branch
        context = self._core.run_context
        if any("context" in registered.hooks for registered in state.registrations):  # the provider has its version
            return None
        if not is_cheaper_from_cache(branch, context.model, context.settings, now_ms(), transcript_tokens):
            return None
        return CachedConversation(tuple(branch.model_messages), branch.tokens, state.cache_key, branch.cache_points)

    async def _generate(self, request: Generate, asked: _Asked) -> AssistantMessage | Failed:
        """Send the request with what the gateway lacks of its history, unless it is stopped or overtaken first."""
        gateway = await self._workers.await_any("gateway", request.caller)
        _, history, length = asked
        keep = self._sent.shared_with(history) if self._sent and self._sent.gateway is gateway else 0
        try:
            while asked is self._latest and Stop(request.work) not in self._core.wanted:
                piece = _first_piece(history, keep, length)
                self._sent = _Sent(gateway, history, keep + len(piece))
                if keep + len(piece) == length:
                    whole = replace(request, keep=keep, messages=piece)
                    return await self._workers.assign(gateway, request.work, whole, self._on_progress)
                await gateway.ask(Remember(self._core.state.id, keep, piece))
                keep += len(piece)
        except InspanError as error:
            self._sent = None
            if error.code == "stale" and keep:  # the gateway has forgotten the conversation
                return await self._generate(request, asked)
            raise
        return _NOT_MADE

    def close(self) -> None:
        if self._sent:
            self._sent.gateway.send(ForgetConversation(self._core.state.id))


def _first_piece(history: Sequence[ModelMessage], start: int, end: int) -> tuple[ModelMessage, ...]:
    """As many messages as can be sent at once without holding up other sessions. Usually that is all of them."""
    size = 0
    for index in range(start, end - 1):
        size += len(encode(history[index]))
        if size > _PIECE_BYTES:
            return tuple(history[start : index + 1])
    return tuple(history[start:end])
