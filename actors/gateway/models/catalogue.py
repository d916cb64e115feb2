"""Which providers and models exist.

From the bottom up: the vendor table and snapshot in data/, the last refresh, and `models.json`.
Layers are merged as plain JSON and then typed. A provider's models are built when first asked for,
so a session on a model from `models.json` never decodes the snapshot.
"""

from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path

import msgspec

from inspan.actors.gateway.models.models_file import Skipped, checked_providers, read_providers
from inspan.actors.gateway.models.specs import ConfiguredModel, ModelSpec, ProviderSpec
from inspan.common.agent_dir import AgentDir
from inspan.common.config_repair import unknown_keys
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.runtime.provider_help import PROVIDER_ALIASES, UNSUPPORTED_PROVIDERS
from inspan.runtime.settings_files import overlay

_DATA = Path(__file__).parents[1] / "data"
_INHERITED = ("api", "baseUrl", "headers", "compat")
_UNLISTED = {"maxTokens": 8192}  # with the defaults of ModelSpec: text only, no thinking, no price
# These APIs serve the models of another, and so take over what `families.json` says for that one.
_SAME_MODELS = {
    "anthropic-vertex": "anthropic-messages",
    "bedrock-converse-stream": "anthropic-messages",
    "google-vertex": "google-generative-ai",
}


@cache
def vendors() -> dict[str, JsonObject]:
    return msgspec.json.decode((_DATA / "vendors.json").read_bytes(), type=dict[str, JsonObject])


@cache
def _families() -> dict[str, JsonObject]:
    """By API and glob, what is true of a model wherever it is hosted."""
    return msgspec.json.decode((_DATA / "families.json").read_bytes(), type=dict[str, JsonObject])


@cache
def _snapshot() -> dict[str, msgspec.Raw]:
    return msgspec.json.decode((_DATA / "catalogue.json").read_bytes(), type=dict[str, msgspec.Raw])


def snapshot_of(vendor: str) -> dict[str, JsonObject]:
    return {entry["id"]: entry for entry in msgspec.json.decode(_snapshot().get(vendor, b"[]"), type=list[JsonObject])}


def refreshed_path(agent_dir: AgentDir) -> Path:
    return agent_dir.path / "catalogue.json"


class Catalogue:
    """Every provider and its models, with all layers of configuration merged."""

    def __init__(self, agent_dir: AgentDir, extension_providers: dict[str, JsonObject] | None = None) -> None:
        """`extension_providers` are those that one session's extensions register. `models.json` can amend them."""
        self._agent_dir = agent_dir
        self._custom, self.skipped = read_providers(agent_dir.models, vendors())
        if extension_providers:
            registered = checked_providers({"providers": extension_providers}, vendors(), "An extension")
            self._custom = overlay(registered.entries, self._custom)
            self.skipped += registered.skipped
        self._merged: dict[str, dict[str, JsonObject]] = {}
        self._models: dict[str, dict[str, ConfiguredModel]] = {}
        self.providers = {  # the user's own come first
            name: msgspec.convert(overlay(vendors().get(name, {}), self._custom.get(name, {})), ProviderSpec)
            for name in (*self._custom, *vendors())
        }

    def is_customised(self, provider: str) -> bool:
        return provider in self._custom

    def ignored_keys(self, provider: str) -> tuple[str, ...]:
        """The keys of the user's entry for a provider that nothing reads."""
        paths = unknown_keys(self._custom[provider], ProviderSpec) if provider in self._custom else ()
        return tuple(dict.fromkeys(map(".".join, paths)))

    def has_own_address(self, provider: str) -> bool:
        return "baseUrl" in self._custom.get(provider, {})

    def mistake_about(self, provider: str, model: str | None = None) -> Skipped | None:
        """The skipped entry that keeps a model from being used or, without one, the whole provider."""
        own = (entry for entry in self.skipped if entry.provider == provider)
        return next((entry for entry in own if entry.model == "*" or (model and _matches(entry.model, model))), None)

    def models(self, provider: str) -> dict[str, ConfiguredModel]:
        if provider not in self._models:
            entries = (
                entry for name, entry in self._entries(provider).items() if not self.mistake_about(provider, name)
            )
            targets = (self.build(provider, entry) for entry in entries)
            self._models[provider] = {target.spec.id: target for target in targets if target.spec.type == "chat"}
        return self._models[provider]

    def provider_named(self, name: str) -> str:
        for known in (name, *self.providers):
            if known in self.providers and known.lower() == name.lower():
                return known
        if alias := PROVIDER_ALIASES.get(name.lower()):
            return alias
        cure = f"pick one from `inspan models --all`, or add one to {self._agent_dir.models}"
        raise InspanError(UNSUPPORTED_PROVIDERS.get(name.lower()) or f'There is no provider "{name}"; {cure}.')

    def find(self, provider: str, model: str, *changes: JsonObject) -> ConfiguredModel:
        """Looks a model up. An unlisted one gets cautious defaults: providers add them faster than catalogues do.

        `changes` are laid over its entry.
        """
        provider = self.provider_named(provider)
        if mistake := self.mistake_about(provider, model):
            raise InspanError(mistake.problem)
        listed = self.models(provider).get(model)
        if listed and not changes:
            return listed
        entry = self._entries(provider)[model] if listed else {"id": model, **_UNLISTED}
        return self.build(provider, overlay(entry, *changes))

    def build(self, provider: str, entry: JsonObject) -> ConfiguredModel:
        vendor = vendors().get(provider, {})
        custom = self._custom.get(provider, {})
        merged = overlay(
            {"cost": {}} if self.providers[provider].server else {},  # a server of one's own is free
            _inherited(vendor),
            *_matching(vendor.get("modelOverrides", {}), entry["id"]),
            _inherited(custom),
            entry,
            *_matching(custom.get("modelOverrides", {}), entry["id"]),
        )
        api = merged.get("api", "")
        if merged.get("baseUrl") == vendor.get("baseUrl") and api in vendor.get("apiBaseUrls", ()):
            merged["baseUrl"] = vendor["apiBaseUrls"][api]
        tables = (_families().get(name, {}) for name in (_SAME_MODELS.get(api, ""), api))
        family = [change for table in tables for change in _matching(table, _family_name(entry))]
        return ConfiguredModel(provider, msgspec.convert(overlay(*family, merged), ModelSpec))

    def _entries(self, provider: str) -> dict[str, JsonObject]:
        if provider not in self._merged:
            own = {entry["id"]: entry for entry in self._custom.get(provider, {}).get("models", ())}
            self._merged[provider] = own | {name: e for name, e in self._shipped(provider).items() if name not in own}
        return self._merged[provider]

    def _shipped(self, provider: str) -> dict[str, JsonObject]:
        vendor = self.providers[provider].models_of or provider
        if vendor not in vendors():
            return {}
        entries = snapshot_of(vendor)
        for fresh in self._refreshed.get(vendor, ()):
            entries[fresh.id] = overlay(entries.get(fresh.id, {}), msgspec.to_builtins(fresh))
        return entries

    @cached_property
    def _refreshed(self) -> dict[str, list[ModelSpec]]:
        with suppress(OSError, msgspec.DecodeError):  # only a cache: the snapshot stands in for it
            return msgspec.json.decode(refreshed_path(self._agent_dir).read_bytes(), type=dict[str, list[ModelSpec]])
        return {}


def _inherited(provider: JsonObject) -> JsonObject:
    return {field: provider[field] for field in _INHERITED if field in provider}


def _matching(changes: JsonObject, model: str) -> list[JsonObject]:
    return [change for glob, change in changes.items() if _matches(glob, model)]


def _matches(glob: str, model: str) -> bool:
    return glob == model or fnmatchcase(model, glob)


def _family_name(entry: JsonObject) -> str:
    """What tells a model's family: its id, or its name where the id is an ARN that says nothing of it."""
    is_opaque = "application-inference-profile" in entry["id"]
    return str(entry.get("name", "").lower().replace(" ", "-") if is_opaque else entry["id"])
