"""One model request, from the history to the finished message. Whatever happens, it is answered once."""

import asyncio
import logging
import time
import traceback
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from inspan.actors.gateway.apis import adapter
from inspan.actors.gateway.apis.base import Caching, RequestOptions
from inspan.actors.gateway.http.cooldown import Cooldowns
from inspan.actors.gateway.http.endpoint import Endpoint
from inspan.actors.gateway.models.provider_view import ProviderView
from inspan.actors.gateway.models.specs import ConfiguredModel
from inspan.actors.gateway.request.cache import RequestCache
from inspan.actors.gateway.request.extension_bridge import ExtensionBridge, add_progress
from inspan.actors.gateway.response.failures import ProviderFailure, http_failure, presentable, with_advice
from inspan.actors.gateway.response.reply import ProviderReply
from inspan.bus.messages.gateway import Generate
from inspan.bus.messages.workers import Progress
from inspan.bus.model.conversation import AssistantMessage, ReplyBlock, StopReason
from inspan.bus.model.cost import priced
from inspan.bus.model.models import Model, Prices
from inspan.bus.transport.sockets import Peer
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError, internal_error_message

if TYPE_CHECKING:
    from inspan.actors.gateway.http.transport import Connections

BATCH_SECONDS = 0.015
_BATCH_SECONDS_A_REPLY = 0.005
_MAX_BATCH_SECONDS = 0.08
_DRAIN_SECONDS = 2.0
_MAX_ERROR_BYTES = 64 << 10
_MIN_OUTPUT_TOKENS = 1024


def output_limit(model: Model, context_tokens: int) -> int:
    """The most tokens to ask for.

    Some providers count the limit against the window. The margin is for a low estimate of the rest.
    """
    margin = max(min(4096, model.context_window // 8), context_tokens * 15 // 100)
    return min(model.max_tokens, max(_MIN_OUTPUT_TOKENS, model.context_window - context_tokens - margin))


def _merged_headers(headers: dict[str, str], endpoint: Endpoint) -> dict[str, str]:
    """Merges our headers with the user's.

    Theirs replace ours, but for the list of betas: the body relies on those that we name.
    """
    merged = headers | endpoint.headers
    if betas := [each["anthropic-beta"] for each in (headers, endpoint.headers) if each.get("anthropic-beta")]:
        merged["anthropic-beta"] = ",".join(dict.fromkeys(",".join(betas).replace(" ", "").split(",")))
    return merged


class Generation:
    """One model request under way. `answer` resolves with the finished message, even for a failure."""

    def __init__(
        self, request: Generate, cache: RequestCache, coordinator: Peer, count_replies: Callable[[], int]
    ) -> None:
        self._request = request
        self._cache = cache
        self._revision = cache.revision
        self._send = coordinator.send
        self.extensions = ExtensionBridge(request, coordinator) if request.overrides else None
        self._loop = asyncio.get_running_loop()
        self.answer: asyncio.Future[AssistantMessage] = self._loop.create_future()
        self._started = time.time()
        self._reply = ProviderReply(cache.tool_names)
        self._model: Model | None = None
        self._options: RequestOptions | None = None
        self._max_tokens = request.max_tokens
        self._secrets: tuple[str, ...] = ()
        self._must_call = request.must_call
        self._parts = 0
        self._flushed_at = 0.0
        self._count_replies = count_replies  # that the gateway has under way
        self._flush_timer: asyncio.TimerHandle | None = None

    def abort(self) -> None:
        self._finish("aborted")

    def fail(self, error: Exception) -> None:
        if not isinstance(error, ProviderFailure | InspanError):
            trace = "".join(traceback.format_tb(error.__traceback__))  # not its text, which might hold a key
            logging.getLogger(__name__).error("a request failed with %s\n%s", type(error).__name__, trace)
            error = InspanError(internal_error_message(error))
        self._finish("error", error if isinstance(error, ProviderFailure) else ProviderFailure("other", str(error)))

    async def run(
        self, view: ProviderView, target: ConfiguredModel, connections: "Connections", cooldowns: Cooldowns
    ) -> None:
        model = target.model
        self._model = model
        endpoint = await self._endpoint(view, target)
        target = target.at(endpoint.base_url)
        if target.spec.compat.truncates_silently and self._request.context_tokens > model.context_window:
            raise ProviderFailure(
                "overflow", f"The prompt is too long for the server's {model.context_window}-token window."
            )
        if self.extensions and model.api in view.extension_apis:
            await self._stream_from_extension(self.extensions, view, model, endpoint)
            return
        thinking = model.nearest_level(self._request.thinking)
        limit = endpoint.route.host, endpoint.key or endpoint.grant.secrets
        self._cache.switch_to(target.ref)
        fallbacks = self._cache.fallbacks
        credential = view.credential(target.provider)
        is_renewed = False
        while not self.answer.done():
            adapted = self._cache.adapted(target, thinking)
            await cooldowns.wait(limit)
            try:
                await self._attempt(view, adapted, model, endpoint, connections)
                cooldowns.accepted(limit)
            except ProviderFailure as failure:
                if failure.kind == "rateLimit":
                    cooldowns.limited(limit, failure.retry_after_ms)
                may_renew = failure.kind == "auth" and credential and credential.refused(endpoint.grant, failure)
                if may_renew and not (is_renewed or self._reply.blocks):
                    is_renewed = True
                    endpoint = await self._endpoint(view, target)
                    continue
                if failure.kind in ("auth", "quota"):
                    advice = view.advice(target.provider, failure)
                    raise with_advice(failure, advice, view.caller.utc_offset, self._secrets) from None
                if self._reply.blocks or self._request.refresh:
                    raise
                if self._must_call and failure.kind == "other":  # many servers take only `tool_choice: auto`
                    self._must_call = False
                elif not (self._lower_output_limit(failure, model) or self._cache.fall_back(failure, adapted)):
                    self._cache.fallbacks = fallbacks  # what was left out was not the cause
                    raise
                self._reply = ProviderReply(self._cache.tool_names)

    async def _endpoint(self, view: ProviderView, target: ConfiguredModel) -> Endpoint:
        try:
            endpoint = await view.endpoint(target, renew=True)
        except InspanError as error:
            credential = view.credential(target.provider)
            lacks_key = view.why_no_key(target.provider) or (credential and credential.problem)
            raise ProviderFailure("auth" if lacks_key else "other", str(error)) from None
        self._secrets += endpoint.secrets
        return endpoint

    def _lower_output_limit(self, failure: ProviderFailure, model: Model) -> bool:
        """Lower the output limit to fit a plan's tokens per minute, which count it. Returns whether it can fit."""
        room = self._output_limit(model) - failure.excess_tokens
        if not failure.excess_tokens or room < _MIN_OUTPUT_TOKENS:
            return False
        self._max_tokens = max(_MIN_OUTPUT_TOKENS, room // 2)  # all of it would have to wait for an idle minute
        return True

    async def _attempt(
        self, view: ProviderView, target: ConfiguredModel, model: Model, endpoint: Endpoint, connections: "Connections"
    ) -> None:
        settings = view.settings
        api = adapter(model.api)
        options = self._options_for(view, target, model)
        self._options = options
        if not self._request.refresh:
            for _ in self._cache.encode_closed(target, options, block_images=settings.images.block_images):
                await asyncio.sleep(0)
        elif self._revision != self._cache.revision or not api.can_refresh(options):
            raise ProviderFailure("other", "The cached prompt cannot be refreshed.")
        body = self._cache.body(target, options, block_images=settings.images.block_images)
        headers = api.headers(options)
        if self.extensions:
            headers, body = await self.extensions.outgoing(model, headers, body)
        headers = _merged_headers(headers, endpoint)
        compat = target.spec.compat
        if compat.session_header and (options.cache_key or compat.requires_session_header):
            headers[compat.session_header] = options.cache_key or self._request.conversation or self._request.work
        url = endpoint.url(api.path(target.spec))
        headers |= await endpoint.signature(url, body)
        idle_seconds = settings.http_idle_timeout_ms / 1000 or None
        try:
            async with (
                asyncio.timeout(idle_seconds) as deadline,
                connections.request(endpoint.route, url, headers, body) as response,
            ):
                if self.extensions:
                    await self.extensions.responded(model, response.status, response.headers)
                if response.status != 200:
                    error = await response.read(_MAX_ERROR_BYTES)
                    bodiless = compat.overflows_without_body
                    raise http_failure(response.status, response.headers, error, empty_is_overflow=bodiless)
                await self._read(model, response.chunks, deadline, idle_seconds)
                self._conclude(model)
                if self._reply.repetitive:
                    return  # closing the connection stops the model
                # The answer goes first. Reading to the end only saves the connection for the next request.
                deadline.reschedule(self._loop.time() + _DRAIN_SECONDS)
                await asyncio.sleep(0)
                async for _ in response.chunks:
                    pass
        except TimeoutError:
            if not self._reply.stop:
                problem = f"{endpoint.route.host} made no progress for {idle_seconds:g} s and timed out"
                raise ProviderFailure(
                    "transient", f"{problem}; httpIdleTimeoutMs in settings.json sets the limit."
                ) from None
            self._conclude(model)

    async def _stream_from_extension(
        self, extensions: ExtensionBridge, view: ProviderView, model: Model, endpoint: Endpoint
    ) -> None:
        def on_progress(progress: Progress) -> None:
            add_progress(self._reply, progress)
            deadline.reschedule(self._loop.time() + idle_seconds if idle_seconds else None)
            self._flush_soon()

        settings = view.settings
        idle_seconds = settings.http_idle_timeout_ms / 1000
        sees_images = "image" in model.input and not settings.images.block_images
        history = self._cache.messages
        extensions.on_progress = on_progress
        try:
            async with asyncio.timeout(idle_seconds or None) as deadline:
                whole = await extensions.stream(model, history, endpoint, self._output_limit(model), sees_images)
        except TimeoutError:
            raise ProviderFailure(
                "transient", f"The extension's API made no progress for {idle_seconds:g} s."
            ) from None
        finally:
            extensions.on_progress = do_nothing
        self._reply.usage = whole.usage
        self._reply.charged = whole.usage.cost.total
        failure = ProviderFailure(whole.error_kind or "other", whole.error_message or "") if whole.failed else None
        self._finish(whole.stop_reason, failure, whole.content)

    async def _read(
        self, model: Model, chunks: AsyncIterator[bytes], deadline: asyncio.Timeout, idle_seconds: float | None
    ) -> None:
        reply = self._reply
        api = adapter(model.api)
        splitter = api.splitter()
        reader = api.reader(reply)
        size = 0
        async for chunk in chunks:
            reader.read(splitter.feed(chunk))
            size_before = size
            size = reply.measure()
            if reply.closed:
                return
            if size != size_before:
                if idle_seconds:
                    deadline.reschedule(self._loop.time() + idle_seconds)
                self._flush_soon()
        reader.read(splitter.finish())
        reply.measure()

    def _options_for(self, view: ProviderView, target: ConfiguredModel, model: Model) -> RequestOptions:
        request = self._request
        settings = view.settings
        caching: Caching = settings.cache_retention if request.cache_key or request.conversation else "none"
        if caching == "long" and not target.spec.compat.supports_long_cache_retention:
            caching = "short"
        tools = self._cache.tools(target)
        replies = (message for message in self._cache.messages if isinstance(message, AssistantMessage))
        return RequestOptions(
            target.spec,
            system=self._cache.system_text(target),
            tools=tools,
            max_tokens=self._output_limit(model),
            thinking=model.nearest_level(request.thinking),
            budgets=settings.thinking_budgets,
            caching=caching,
            cache_key=None if caching == "none" else (request.cache_key or request.conversation or "")[:64],
            must_call=self._must_call,
            has_undeclared_calls=not tools and any(reply.tool_calls for reply in replies),
            cache_points=request.cache_points,
        )

    def _output_limit(self, model: Model) -> int:
        return min(output_limit(model, self._request.context_tokens), self._max_tokens or model.max_tokens)

    def _conclude(self, model: Model) -> None:
        reply = self._reply
        if reply.repetitive:  # the counts come at the end of a stream, but what was written is billed all the same
            reply.estimate_usage(self._request.context_tokens)
        reply.drop_repeated_calls()
        if not reply.stop:
            raise ProviderFailure("transient", "The stream ended before the reply was complete.")
        if reply.stop == "length" and not reply.blocks and reply.usage.prompt_tokens >= model.context_window * 0.99:
            raise ProviderFailure("overflow", "The prompt is too long: it left no room for a reply.")
        calls = any(block.kind == "toolcall" for block in reply.blocks)
        self._finish("toolUse" if calls and reply.stop == "stop" else reply.stop)

    def _flush_soon(self) -> None:
        """Schedules the next `Progress`: at once, unless the last one is too recent.

        The first words show at once, and later ones in longer batches unless `low_latency` is asked for.
        With many replies under way each is batched for longer, so that together they send about as many.
        """
        if self._request.live and not self._flush_timer:
            shortest = BATCH_SECONDS if self._request.low_latency else BATCH_SECONDS * (1 + self._parts // 2)
            interval = min(max(shortest, _BATCH_SECONDS_A_REPLY * self._count_replies()), _MAX_BATCH_SECONDS)
            delay = self._flushed_at + interval - self._loop.time() if self._parts else BATCH_SECONDS
            self._flush_timer = self._loop.call_later(delay, self._flush)

    def _flush(self) -> None:
        self._flush_timer = None
        if deltas := self._reply.take_deltas():
            self._send(Progress(self._request.work, self._parts, deltas))
            self._parts += 1
            self._flushed_at = self._loop.time()

    def _finish(
        self, stop: StopReason, failure: ProviderFailure | None = None, content: tuple[ReplyBlock, ...] = ()
    ) -> None:
        if self.answer.done():
            return
        if self._flush_timer:
            self._flush_timer.cancel()
        if self._parts:
            self._flush()
        asked = self._request.model
        reply = self._reply
        model = self._model
        options = self._options
        factor = adapter(options.spec.api).cache_write_factor(options) if options else None
        error_text = presentable(f"{asked.provider}: {failure}", self._secrets) if failure else None
        message = AssistantMessage(
            content or reply.content(),
            model.api if model else "",
            asked.provider,
            asked.id,
            priced(reply.usage, model.cost if model else Prices(), charged=reply.charged, cache_write_factor=factor),
            stop,
            error_message="The request was aborted." if stop == "aborted" else error_text,
            error_kind=failure.kind if failure else None,
            retry_after_ms=failure.retry_after_ms if failure else None,
            thinking_level=options.thinking if options else None,
            response_model=reply.response_model if reply.response_model != asked.id else None,
            response_id=reply.response_id,
            raw_stop_reason=reply.raw_stop,
            duration_ms=round((time.time() - self._started) * 1000),
            timestamp=int(self._started * 1000),
        )
        self.answer.set_result(message)
