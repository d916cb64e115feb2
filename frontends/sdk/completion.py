"""One model request through the gateway, with no session: nothing is logged and no tool runs."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import count

from inspan.bus.messages.gateway import Generate, ResolveModel
from inspan.bus.messages.workers import Progress
from inspan.bus.model.conversation import AssistantMessage, ModelMessage, SystemMessage, ThinkingLevel, ToolDeclaration
from inspan.bus.transport.sockets import Peer
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms
from inspan.frontends.client.session import new_id, user_message
from inspan.frontends.sdk.options import StrPath, connect
from inspan.runtime.settings_files import read_settings
from inspan.store.projections.messages import estimate_tokens


async def complete(
    prompt: str | Sequence[ModelMessage],
    *,
    model: str | None = None,
    system: str = "",
    thinking: ThinkingLevel | None = None,
    tools: Sequence[ToolDeclaration] = (),
    max_tokens: int | None = None,
    on_text: Callable[[str], object] | None = None,
    api_key: str | None = None,
    agent_dir: StrPath | None = None,
) -> AssistantMessage:
    """Returns the reply, or raises `InspanError`. `on_text` gets the text as it comes, anew if there is a retry."""

    def show(_: Peer, progress: Progress) -> None:
        if on_text and (text := "".join(delta.text for delta in progress.deltas if delta.kind == "text")):
            on_text(text)

    opening = [SystemMessage(system, tools_added=tuple(tools), timestamp=now_ms())] if system or tools else []
    messages = (*opening, *([user_message(prompt)] if isinstance(prompt, str) else prompt))
    connection = await connect(agent_dir, api_key)
    try:
        connection.routes.on(Progress, show)
        retry = read_settings(connection.agent_dir).retry
        resolved = await connection.coordinator.ask(ResolveModel(connection.caller, model))
        if resolved.unusable:
            raise InspanError(resolved.unusable)
        for attempt in count(1):
            request = Generate(
                new_id(),
                connection.caller.bound_to(resolved.model.provider),
                resolved.model.ref,
                messages,
                resolved.model.nearest_level(thinking or resolved.thinking or "off"),
                context_tokens=sum(map(estimate_tokens, messages)),
                live=on_text is not None,
                max_tokens=max_tokens,
            )
            reply = await connection.coordinator.ask(request)
            if (delay := retry.delay_ms(reply, attempt)) is None:
                break
            await asyncio.sleep(delay / 1000)
    finally:
        connection.close()
    if reply.failed:
        raise InspanError(reply.error_message or "The request failed.")
    return reply
