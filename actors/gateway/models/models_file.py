"""Reads `models.json`. An entry with a mistake is skipped and named, and the others go on working."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from inspan.actors.gateway.models.specs import Compat, ModelSpec, ProviderSpec
from inspan.bus.model.models import Prices
from inspan.common.config_file import check_names, converted, read_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.runtime.provider_help import UNSUPPORTED_PROVIDERS
from inspan.runtime.settings_files import overlay


class _File(Struct):
    providers: dict[str, Any] = {}


class _Models(Struct, rename="camel"):
    models: list[Any] = []
    model_overrides: dict[str, Any] = {}


class Skipped(Struct, frozen=True):
    """An entry that is not used.

    What it was about cannot be used either: without a misspelt `baseURL`, prompts would go to another host.
    """

    provider: str
    problem: str
    model: str = "*"  # the id or glob of the models that it is about
    listed: tuple[str, ...] = ()  # the ids that it lists


class Providers(NamedTuple):
    """A file's providers as plain JSON, so that what the file leaves out can still come from the vendor table."""

    entries: dict[str, JsonObject]
    skipped: list[Skipped]


def read_providers(path: Path, vendors: dict[str, JsonObject]) -> Providers:
    return checked_providers(read_config(path, JsonObject), vendors, str(path))


def checked_providers(content: JsonObject, vendors: dict[str, JsonObject], origin: str) -> Providers:
    try:
        given = converted(content, _File).providers
    except ValueError as error:
        raise InspanError(f"{origin}: it has a mistake: {error}. Correct it and try again.") from None
    found = Providers({}, [])
    for name, entry in given.items():
        subject = f'{origin}: the provider "{name}"'
        if name in UNSUPPORTED_PROVIDERS and not (isinstance(entry, dict) and "baseUrl" in entry):
            found.skipped.append(Skipped(name, f"{subject} is skipped. {UNSUPPORTED_PROVIDERS[name]}"))
            continue
        try:
            found.entries[name], mistakes = _without_mistakes(entry, vendors.get(name, {}))
        except ValueError as error:
            key = entry.get("apiKey") if isinstance(entry, dict) else None
            found.entries[name] = {"apiKey": key} if isinstance(key, str) else {}  # it still has to be masked
            found.skipped.append(Skipped(name, f"{subject} is skipped: {error}. Correct it.", listed=_ids(entry)))
            continue
        for model, mistake in mistakes:
            problem = f'{subject} has a model "{model}" that is skipped: {mistake}. Correct it.'
            found.skipped.append(Skipped(name, problem, model, (model,)))
    return found


def _without_mistakes(entry: object, vendor: JsonObject) -> tuple[JsonObject, list[tuple[str, str]]]:
    """A provider without its faulty models, and the id and mistake of each. Raises ValueError for its own fields."""
    given = msgspec.convert(entry, JsonObject)
    check_names(given, ProviderSpec)
    own = {name: value for name, value in given.items() if name not in ("models", "modelOverrides")}
    provider = msgspec.convert(overlay(vendor, own), ProviderSpec)
    check_names(given.get("compat", {}), Compat)
    parts = msgspec.convert(given, _Models)
    mistakes = []
    models = []
    for model in parts.models:
        if mistake := _mistake_in(model, provider):
            mistakes.append((_id_of(model), mistake))
        else:
            models.append(model)
    overrides = {}
    for glob, override in parts.model_overrides.items():
        if mistake := _mistake_in(override, None):
            mistakes.append((glob, mistake))
        else:
            overrides[glob] = override
    return own | ({"models": models} if models else {}) | {"modelOverrides": overrides}, mistakes


def _mistake_in(model: Any, provider: ProviderSpec | None) -> str | None:
    """What is wrong with a model of a provider or, without one, with an override."""
    try:
        spec = msgspec.convert(model, ModelSpec)
        check_names(model, ModelSpec)
        check_names(model.get("cost") or {}, Prices)
        check_names(model.get("compat", {}), Compat)
    except ValueError as error:
        return str(error)
    if not provider:
        return None
    needed = {
        "id": spec.id,
        "api": spec.api or provider.api,
        "baseUrl": spec.base_url or provider.base_url or provider.base_url_variable,
    }
    return next((f'it has no "{field}"' for field, value in needed.items() if not value), None)


def _id_of(model: object) -> str:
    name = model.get("id") if isinstance(model, dict) else model
    return name if isinstance(name, str) else ""


def _ids(entry: object) -> tuple[str, ...]:
    models = entry.get("models") if isinstance(entry, dict) else None
    return tuple(map(_id_of, models)) if isinstance(models, list | dict) else ()
