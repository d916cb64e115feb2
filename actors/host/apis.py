"""Streams a reply from a wire API that an extension speaks."""

import asyncio
import inspect
from collections.abc import AsyncIterator
from itertools import count
from typing import Any

from msgspec.structs import replace

from inspan.actors.host.attempts import fault_of, place_of
from inspan.actors.host.host import Host
from inspan.bus.conversation import AssistantMessage, ErrorKind, ReplyBlock, StopReason, Text, Thinking, ToolCall, Usage
from inspan.bus.errors import InspanError
from inspan.bus.generation import StreamReply
from inspan.bus.text import well_formed
from inspan.bus.wire import encode
from inspan.bus.workers import Delta, Progress
from inspan.store.ids import now_ms

_END = object()


class ProviderError(Exception):
    """An expected failure. `transient` and `rateLimit` are retried, and `overflow` leads to a compaction."""

    def __init__(self, message: str, kind: ErrorKind = "other") -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind


class CutShort:
    """Yielded when the output limit has ended the reply."""


async def stream_reply(host: Host, asked: StreamReply) -> AssistantMessage:
    model = asked.model
    if not (extension := host.owners("apis").get(model.api)):
        raise InspanError(f"No extension speaks the API {model.api} any more.")
    function, blocks, parts = extension.apis[model.api], list[ReplyBlock](), count()
    reply = AssistantMessage((), model.api, model.provider, model.id, Usage(), "stop", timestamp=now_ms())
    try:
        async for piece in _pieces(function(asked)):
            if isinstance(piece, Usage):
                reply = replace(reply, usage=replace(piece, total_tokens=piece.context_tokens))
            elif isinstance(piece, CutShort):
                reply = replace(reply, stop_reason="length")
            elif piece != "":
                host.coordinator.send(Progress(asked.work, next(parts), (_add(blocks, piece),)))
    except ProviderError as error:
        reply = replace(reply, stop_reason="error", error_message=well_formed(str(error)), error_kind=error.kind)
    except (Exception, SystemExit) as error:
        fault = fault_of(error, host.roots[extension.path], place_of(function))
        reply = replace(reply, stop_reason="error", error_message=str(fault), error_kind="other")
    calls = any(isinstance(block, ToolCall) for block in blocks)
    stop: StopReason = "toolUse" if calls and reply.stop_reason == "stop" else reply.stop_reason
    return replace(reply, content=tuple(blocks), stop_reason=stop)


async def _pieces(generator: Any) -> AsyncIterator[Any]:
    if inspect.isasyncgen(generator):
        async for piece in generator:
            yield piece
    else:
        while (piece := await asyncio.to_thread(next, generator, _END)) is not _END:
            yield piece


def _add(blocks: list[ReplyBlock], piece: object) -> Delta:
    """Text and thinking run on in the block before, if that is of their kind."""
    last = blocks[-1] if blocks else None
    match Text(well_formed(piece)) if isinstance(piece, str) else piece:
        case Text(text) as block:
            blocks[len(blocks) - isinstance(last, Text) :] = [replace(block, text=getattr(last, "text", "") + text)]
            return Delta(len(blocks) - 1, "text", text)
        case Thinking(text) as block:
            joined = replace(block, thinking=getattr(last, "thinking", "") + text)
            blocks[len(blocks) - isinstance(last, Thinking) :] = [joined]
            return Delta(len(blocks) - 1, "thinking", text)
        case ToolCall() as call:
            blocks.append(call)
            return Delta(len(blocks) - 1, "toolcall", encode(call.arguments).decode(), call.id, call.name)
    raise TypeError(f"an API cannot yield a {type(piece).__name__}")
