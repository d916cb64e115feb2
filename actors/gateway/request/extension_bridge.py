"""What a session's extensions do for one of its requests: look at it on the way, or speak the whole API."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

import msgspec

from inspan.actors.gateway.http.endpoint import Endpoint
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.actors.gateway.response.reply import ProviderReply
from inspan.bus.codec import encode
from inspan.bus.messages.gateway import AfterResponse, BeforeRequest, Generate, OutgoingRequest, StreamReply
from inspan.bus.messages.workers import Cancel, Progress
from inspan.bus.model.conversation import AssistantMessage, ModelMessage, SystemMessage
from inspan.bus.model.models import Model
from inspan.bus.transport.sockets import Peer
from inspan.bus.transport.wire import Answer, Request
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError
from inspan.store.projections.repair import TargetModel, repair
from inspan.store.projections.system_prompt_patches import SystemPrompt

_WORK_ID_SUFFIX = "/extension"


def bridge_work_id(generation: str) -> str:
    """The id of a generation's calls into extensions. It differs, as both have their own `Progress` and `Cancel`."""
    return generation + _WORK_ID_SUFFIX


def generation_work_id(bridge: str) -> str:
    """The inverse of `bridge_work_id`."""
    return bridge.removesuffix(_WORK_ID_SUFFIX)


class ExtensionBridge:
    """Calls a session's extensions for one model request, by way of the coordinator."""

    def __init__(self, request: Generate, coordinator: Peer) -> None:
        assert request.overrides
        self._request = request
        self._overrides = request.overrides
        self._coordinator = coordinator
        self.work = bridge_work_id(request.work)
        self.on_progress: Callable[[Progress], object] = do_nothing

    async def outgoing(
        self, model: Model, headers: dict[str, str], body: list[bytes]
    ) -> tuple[dict[str, str], list[bytes]]:
        if "before_provider_request" not in self._overrides.hooks:
            return headers, body
        outgoing = OutgoingRequest(headers, msgspec.json.decode(b"".join(body)))
        changed = await self._ask(BeforeRequest(self._overrides.session, self.work, model, outgoing))
        return {name.lower(): value for name, value in changed.headers.items()}, [encode(changed.payload)]

    async def responded(self, model: Model, status: int, headers: Mapping[str, str]) -> None:
        if "after_provider_response" in self._overrides.hooks:
            await self._ask(AfterResponse(self._overrides.session, self.work, model, status, dict(headers)))

    async def stream(
        self, model: Model, history: Sequence[ModelMessage], endpoint: Endpoint, max_tokens: int, sees_images: bool
    ) -> AssistantMessage:
        prompt = SystemPrompt.of(history)
        repaired = repair(history, TargetModel(model.provider, model.api, model.id, sees_images, r".+"))
        messages = tuple(message for message in repaired if not isinstance(message, SystemMessage))
        request = StreamReply(
            self._overrides.session,
            self.work,
            model,
            system=prompt.text,
            tools=tuple(prompt.tools.values()),
            messages=messages,
            thinking=model.nearest_level(self._request.thinking),
            max_tokens=max_tokens,
            base_url=endpoint.base_url,
            key=endpoint.key,
        )
        return await self._ask(request)

    async def _ask(self, request: Request[Answer]) -> Answer:
        try:
            return await self._coordinator.ask(request)
        except asyncio.CancelledError:
            self._coordinator.send(Cancel(self.work))
            raise
        except InspanError as error:
            raise ProviderFailure("other", str(error)) from None


def add_progress(reply: ProviderReply, progress: Progress) -> None:
    """Adds an extension's deltas to the reply, so that it is shown as it comes and an abort keeps what there is."""
    for delta in progress.deltas:
        if delta.index == len(reply.blocks):
            reply.open(delta.kind, delta.call_id, delta.tool_name)
        reply.blocks[-1].pieces.append(delta.text)
