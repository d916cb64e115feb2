"""Asks a local server which models it has, and the window that it really gives them.

A local model's window is a setting of the server, often far below what the model was trained for.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.gateway.http.endpoint import Endpoint
from inspan.actors.gateway.models.provider_view import ProviderView
from inspan.actors.gateway.models.specs import ConfiguredModel
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.bus.codec import encode
from inspan.bus.model.models import Prices
from inspan.common.errors import InspanError
from inspan.common.http_route import is_loopback, is_offline
from inspan.common.json_values import JsonObject

if TYPE_CHECKING:
    from inspan.actors.gateway.http.transport import Connections

T = TypeVar("T")
_CAUTIOUS_WINDOW = 8192
_ANSWER_SECONDS = 2.0
_LOAD_SECONDS = 120.0
_MAX_ANSWER_BYTES = 8 << 20


class LocalModelInfo(Struct, frozen=True):
    """What a local server says about one of its models."""

    window: int | None = None
    vision: bool = False
    thinking: bool = False
    remote: bool = False  # the server only passes requests on


class _Context(Struct):
    n_ctx: int | None = None


class _Entry(Struct):
    """A model in any of the servers' lists."""

    id: str = ""
    model: str = ""  # Ollama
    type: str | None = None  # LM Studio
    meta: _Context | None = None  # llama.cpp
    max_model_len: int | None = None  # vLLM
    loaded_context_length: int | None = None  # LM Studio
    context_length: int | None = None  # Ollama

    @property
    def window(self) -> int | None:
        sizes = (self.meta and self.meta.n_ctx, self.max_model_len, self.loaded_context_length, self.context_length)
        return next((size for size in sizes if isinstance(size, int) and size > 0), None)


class _Listing(Struct):
    data: list[_Entry] | None = None
    models: list[_Entry] | None = None

    def entry(self, model: str) -> _Entry:
        names = (model, f"{model}:latest")
        return next((e for e in self.data or self.models or () if e.id in names or e.model in names), _Entry())


class _LlamaProps(Struct):
    default_generation_settings: _Context | None = None
    modalities: dict[str, bool] = {}
    chat_template: str = ""

    @property
    def window(self) -> int | None:
        return self.default_generation_settings.n_ctx if self.default_generation_settings else None


class _OllamaModel(Struct):
    capabilities: list[str] = []
    remote_host: str = ""
    model_info: JsonObject | None = None

    @property
    def trained_window(self) -> int | None:
        sizes = (size for name, size in (self.model_info or {}).items() if name.endswith(".context_length"))
        return max((size for size in sizes if isinstance(size, int) and size > 0), default=None)


class LocalServers:
    """Finds running local servers and their models, and caches what they say."""

    def __init__(self, connections: Callable[[], "Connections"]) -> None:
        self._connections = connections
        self._info: dict[tuple[str, str], LocalModelInfo] = {}
        self._found_at: dict[str, str] = {}  # by provider, for one that has two usual ports

    async def located(self, view: ProviderView, target: ConfiguredModel, *, afresh: bool = False) -> ConfiguredModel:
        """The model with its address. A server whose default port has changed is looked for at both."""
        target = view.located(target)
        provider = view.catalogue.providers[target.provider]
        if not provider.former_base_url or view.has_chosen_address(target):
            return target
        if afresh or target.provider not in self._found_at:
            self._found_at.pop(target.provider, None)
            for url in (provider.base_url, provider.former_base_url):
                if await self._list(view.browsing, target.at(url)):
                    self._found_at[target.provider] = url
                    break
        return target.at(self._found_at.get(target.provider, provider.base_url))

    async def discover(self, view: ProviderView, providers: Sequence[str], *, named: bool) -> list[ConfiguredModel]:
        """The models of whichever of these are running. Unless `named`, some usual ports are left alone."""
        asked = [name for name in providers if _may_ask(view, name, named)]
        found = await asyncio.gather(*(self._models(view, name) for name in asked))
        return [target for targets in found for target in targets]

    async def measured(self, view: ProviderView, target: ConfiguredModel, *, afresh: bool = False) -> ConfiguredModel:
        """The model with what its server says of it, if that is a local one and `models.json` gives no window."""
        if not _is_measurable(view, target):
            return target
        cache_key = target.spec.base_url, target.spec.id
        if afresh or cache_key not in self._info:
            self._info[cache_key] = await self._inspect(view, target, may_load=True)
        return _with_info(view, target, self._info[cache_key])

    async def described_without_loading(
        self, view: ProviderView, targets: Sequence[ConfiguredModel]
    ) -> list[ConfiguredModel]:
        """As `measured`, for a list of models. No model is loaded to find its window."""

        async def describe(target: ConfiguredModel) -> ConfiguredModel:
            target = view.located(target)
            if target.provider in self._found_at and not view.has_chosen_address(target):
                target = target.at(self._found_at[target.provider])
            if not _is_measurable(view, target):
                return target
            return _with_info(view, target, await self._inspect(view, target, may_load=False))

        return await asyncio.gather(*map(describe, targets))

    async def _models(self, view: ProviderView, provider: str) -> list[ConfiguredModel]:
        server = await self.located(view, view.catalogue.find(provider, ""), afresh=True)
        entries = await self._list(view, server)
        chat_models = [entry for entry in entries if entry.id and "embed" not in entry.id.lower()]
        chat_models.sort(key=lambda entry: "code" not in entry.id.lower())
        sound = (entry.id for entry in chat_models if not view.catalogue.mistake_about(provider, entry.id))
        return [view.catalogue.find(provider, model) for model in sound]

    async def _list(self, view: ProviderView, server: ConfiguredModel) -> list[_Entry]:
        try:
            endpoint = await view.endpoint(server)
        except InspanError:
            return []
        return (await self._ask(endpoint, "/v1/models", _Listing)).data or []

    async def _inspect(self, view: ProviderView, target: ConfiguredModel, *, may_load: bool) -> LocalModelInfo:
        try:
            endpoint = await view.endpoint(target)
        except InspanError:  # the request itself will say what is wrong
            return LocalModelInfo()
        server = view.catalogue.providers[target.provider].server
        model = target.spec.id
        if server == "ollama":
            return await self._inspect_ollama(endpoint, model, may_load)
        if server == "lmstudio":
            entry = (await self._ask(endpoint, "/api/v0/models", _Listing)).entry(model)
            return LocalModelInfo(entry.window, entry.type == "vlm")
        props = _LlamaProps() if server == "vllm" else await self._ask(endpoint, "/props", _LlamaProps)
        if server == "llama.cpp" and not props.window:  # in router mode, each model has its own
            path = f"/props?model={quote(model, safe='')}" + ("" if may_load else "&autoload=false")
            props = await self._ask(endpoint, path, _LlamaProps, seconds=_LOAD_SECONDS if may_load else _ANSWER_SECONDS)
        if props.window:
            return LocalModelInfo(
                props.window, props.modalities.get("vision", False), "enable_thinking" in props.chat_template
            )
        return LocalModelInfo((await self._ask(endpoint, "/v1/models", _Listing)).entry(model).window)

    async def _inspect_ollama(self, endpoint: Endpoint, model: str, may_load: bool) -> LocalModelInfo:
        shown = await self._ask(endpoint, "/api/show", _OllamaModel, {"model": model})
        info = LocalModelInfo(vision="vision" in shown.capabilities, thinking="thinking" in shown.capabilities)
        if shown.remote_host or model.endswith((":cloud", "-cloud")) or endpoint.route.host == "ollama.com":
            return replace(info, window=shown.trained_window, remote=True)  # it is never loaded here
        window = (await self._ask(endpoint, "/api/ps", _Listing)).entry(model).window
        if may_load and not window:
            # Only a loaded model has a window. A request without a prompt loads it.
            await self._ask(endpoint, "/api/generate", _OllamaModel, {"model": model, "stream": False}, _LOAD_SECONDS)
            window = (await self._ask(endpoint, "/api/ps", _Listing)).entry(model).window
        return replace(info, window=window)

    async def _ask(
        self, endpoint: Endpoint, path: str, shape: type[T], question: object = None, seconds: float = _ANSWER_SECONDS
    ) -> T:
        """The server's JSON answer. It is empty if there is no such server, or something else has the port."""
        url = endpoint.base_url.rstrip("/").removesuffix("/v1") + path
        body = [encode(question)] if question else []
        connections = self._connections()
        with suppress(ProviderFailure, TimeoutError, ValueError, RecursionError):
            async with (
                asyncio.timeout(seconds),
                connections.request(endpoint.route, url, endpoint.headers, body) as response,
            ):
                answer = await response.read(_MAX_ANSWER_BYTES)
                if response.status == 200:
                    return msgspec.json.decode(answer, type=shape)
        return shape()


def _may_ask(view: ProviderView, provider: str, named: bool) -> bool:
    server = view.catalogue.providers[provider].server
    if not server or view.catalogue.mistake_about(provider):
        return False
    if named or view.catalogue.has_own_address(provider) or view.address_in_environment(provider):
        return True
    return server != "vllm" and not is_offline(view.caller.variables)  # port 8000 is usually something else


def _is_measurable(view: ProviderView, target: ConfiguredModel) -> bool:
    if target.spec.context_window:
        return False
    return bool(view.catalogue.providers[target.provider].server) or is_loopback(target.spec.base_url)


def _with_info(view: ProviderView, target: ConfiguredModel, info: LocalModelInfo) -> ConfiguredModel:
    spec = target.spec
    server = view.catalogue.providers[target.provider].server
    spec = replace(
        spec,
        context_window=info.window or (_CAUTIOUS_WINDOW if server else None),
        input=("text", "image") if info.vision else spec.input,
        reasoning=spec.reasoning or (info.thinking and server is not None),
        cost=None if info.remote and spec.cost == Prices() else spec.cost,
        compat=spec.compat if info.window and not info.remote else replace(spec.compat, truncates_silently=False),
    )
    return replace(target, spec=spec)
