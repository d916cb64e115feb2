"""Current limits and prices from models.dev, saved beside the settings and laid over the snapshot."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from inspan.actors.gateway.models.catalogue import refreshed_path, snapshot_of, vendors
from inspan.actors.gateway.models.provider_view import ProviderView
from inspan.actors.gateway.models.specs import ModelSpec, ProviderSpec, Tokens, thinking_level_map
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.bus.codec import encode
from inspan.bus.messages.gateway import CatalogueRefreshed
from inspan.bus.model.models import Prices, PriceTier, Rate
from inspan.common.agent_dir import AgentDir
from inspan.common.atomic_write import replace_file
from inspan.common.errors import InspanError
from inspan.common.http_route import is_loopback, is_offline, route_to
from inspan.common.json_values import JsonObject

if TYPE_CHECKING:
    from inspan.actors.gateway.http.transport import Connections

_URL = "https://models.dev/api.json"
_SECONDS = 60
_MAX_BYTES = 64 << 20


class _Rates(Struct):
    input: Rate = 0
    output: Rate = 0
    cache_read: Rate = 0
    cache_write: Rate = 0


class _Threshold(Struct):
    size: int


class _Tier(_Rates, kw_only=True):
    tier: _Threshold


class _Cost(_Rates):
    tiers: list[_Tier] = []


class _Limit(Struct):
    context: Tokens
    output: Tokens
    input: Annotated[int, Meta(ge=0)] | None = None


class _Modalities(Struct):
    input: list[str] = []
    output: list[str] | None = None


class _ReasoningOption(Struct):
    type: str
    values: list[str | None] = []


class _Model(Struct):
    id: str
    limit: _Limit
    name: str = ""
    status: str | None = None
    tool_call: bool = False
    reasoning: bool = False
    reasoning_options: list[_ReasoningOption] = []
    modalities: _Modalities | None = None
    cost: _Cost | None = None


class _Provider(Struct):
    models: dict[str, Raw] = {}


async def refresh(
    agent_dir: AgentDir, view: ProviderView, connections: "Connections", mirror: str | None
) -> CatalogueRefreshed:
    url = mirror or _URL
    document = await _download(view, connections, url)
    try:
        fresh = convert(document)
    except (ValueError, RecursionError):
        fresh = {}
    if not any(fresh.values()):
        raise InspanError(f"{url} did not answer with a catalogue of models; the old one stays in use.")
    added = sum(spec.id not in view.catalogue.models(name) for name, specs in fresh.items() for spec in specs)
    path = refreshed_path(agent_dir)
    try:
        replace_file(path, [encode(fresh)])
    except OSError as error:
        raise InspanError(f"Cannot save {path}: {error.strerror}.") from error
    return CatalogueRefreshed(sum(map(len, fresh.values())), added)


def convert(document: bytes) -> dict[str, list[ModelSpec]]:
    """The models of our vendors that can call tools. One odd entry does not spoil the rest."""
    listed = msgspec.json.decode(document, type=dict[str, Raw])
    fresh: dict[str, list[ModelSpec]] = {}
    for name, vendor in msgspec.convert(vendors(), dict[str, ProviderSpec]).items():
        found = listed.get(vendor.catalogue_id or name)
        if vendor.server or vendor.models_of or not found:
            continue
        shipped = snapshot_of(name)
        for entry in msgspec.json.decode(found, type=_Provider).models.values():
            with suppress(msgspec.ValidationError):
                model = msgspec.json.decode(entry, type=_Model)
                writes_text = not model.modalities or model.modalities.output in (None, ["text"])
                is_reachable = model.id in shipped or not vendor.secondary  # a new one's API there is not known
                if model.tool_call and writes_text and is_reachable and model.status != "deprecated":
                    fresh.setdefault(name, []).append(_spec(model, shipped.get(model.id, {})))
    return fresh


def _spec(model: _Model, shipped: JsonObject) -> ModelSpec:
    cost = model.cost or _Cost()
    tiers = tuple(PriceTier(t.tier.size, t.input, t.output, t.cache_read, t.cache_write) for t in cost.tiers)
    window = model.limit.input or model.limit.context
    if any(tier.input_tokens_above == shipped.get("contextWindow") for tier in tiers):
        window = shipped["contextWindow"]  # the snapshot stops where the price rises, so a refresh adds no cost
    return ModelSpec(
        model.id,
        model.name,
        reasoning=model.reasoning,
        input=("text", "image") if model.modalities and "image" in model.modalities.input else ("text",),
        context_window=window,
        max_tokens=model.limit.output,
        cost=Prices(cost.input, cost.output, cost.cache_read, cost.cache_write, tiers) if model.cost else None,
        thinking_level_map={} if shipped else _levels(model.reasoning_options),  # the snapshot knows these better
    )


def _levels(options: list[_ReasoningOption]) -> dict[str, str | None]:
    efforts = [value for option in options if option.type == "effort" for value in option.values]
    levels = thinking_level_map(efforts)
    if efforts and "none" not in efforts and any(option.type == "toggle" for option in options):
        del levels["off"]
    return levels


async def _download(view: ProviderView, connections: "Connections", url: str) -> bytes:
    variables = view.caller.variables
    route = route_to(url, variables, view.settings.http_proxy)
    if is_offline(variables) and not is_loopback(url):
        raise InspanError("INSPAN_OFFLINE is set, so the catalogue was not downloaded; unset it and try again.")
    try:
        async with asyncio.timeout(_SECONDS), connections.request(route, url, {"accept-encoding": "gzip"}) as response:
            if response.status == 200:
                return await response.read(_MAX_BYTES)
            problem = f"{route.host} answered with HTTP {response.status}."
    except TimeoutError:
        problem = f"{route.host} took over {_SECONDS} s."
    except ProviderFailure as failure:
        problem = str(failure)
    raise InspanError(f"The catalogue could not be downloaded, and the old one stays in use. {problem}")
