"""Which model a session starts on, and which ones a list shows."""

from collections.abc import Iterable
from contextlib import suppress

from inspan.actors.gateway.http.tls import preload_certificates
from inspan.actors.gateway.models.local_servers import LocalServers
from inspan.actors.gateway.models.matching import Choice, best_match, in_scope, matches, search, split_level
from inspan.actors.gateway.models.provider_view import ProviderView
from inspan.actors.gateway.models.specs import ConfiguredModel
from inspan.bus.messages.gateway import ListModels, ResolvedModel, ResolveModel
from inspan.bus.model.models import Model
from inspan.common.errors import InspanError
from inspan.runtime.provider_help import (
    CHATGPT_NAMES,
    CHATGPT_PROVIDER,
    GETTING_STARTED,
    PROVIDER_ALIASES,
    UNSUPPORTED_PROVIDERS,
)


class Resolver:
    """Chooses and lists models for one caller."""

    def __init__(self, view: ProviderView, local: LocalServers) -> None:
        self._view = view
        self._catalogue = view.catalogue
        self._local = local

    async def resolve(self, request: ResolveModel) -> ResolvedModel:
        target, level = await self._choose(request)
        target = await self._local.located(self._view, target, afresh=True)
        secrets = self._view.secrets()
        unusable = None
        try:
            endpoint = await self._view.endpoint(target)
            secrets += endpoint.secrets
            preload_certificates(endpoint.route)
            target = await self._local.measured(self._view, target, afresh=True)
        except InspanError as error:
            unusable = str(error)
        warnings = *self._view.warnings, *self._view.billing_warnings(target.provider)
        return ResolvedModel(target.model, level, unusable, tuple(dict.fromkeys(secrets)), warnings)

    async def listing(self, request: ListModels) -> list[Model]:
        targets = await self._usable() if request.usable_only else await self._everything()
        if request.scope:
            targets = [target for target, _ in in_scope(self._with_plan_named(request.scope), targets)]
        found = search(request.search, targets)
        return [target.model for target in await self._local.described_without_loading(self._view.browsing, found)]

    async def _choose(self, request: ResolveModel) -> Choice:
        view = self._view
        if request.pattern:
            return await self._named(request.pattern, request.provider)
        if request.provider:
            provider = view.provider_named(request.provider)
            if not (target := await self._best_of(provider)):
                raise InspanError(f"{provider} offers no model; start its server, or name a model with --model.")
            return target, None
        if current := request.current:
            has_plan = view.means_plan(current.provider) and view.is_on_plan(CHATGPT_PROVIDER)
            if has_plan or current.provider in self._catalogue.providers:
                return view.find(current.provider, current.id), None
        scope = request.scope or view.settings.enabled_models
        if scope and not view.has_unbound_key:
            provider, model = self._saved_choice(is_required=not request.scope)
            if scoped := in_scope(self._with_plan_named(scope), await self._usable()):
                saved = (each for each in scoped if each[0].spec.id == model and provider in ("", each[0].provider))
                return next(saved, scoped[0])
            if request.scope:
                raise InspanError(f'No usable model matches "{",".join(scope)}"; `inspan models` lists them.')
        # A saved choice without its key is reported, never traded for a provider that the user did not pick.
        return await self._saved_default() or (await self._first_available(), None)

    def _saved_choice(self, *, is_required: bool) -> tuple[str, str]:
        """The default's provider and id. If `is_required`, a missing sign-in or a mistake in its entry is raised."""
        written = self._view.settings.default_provider or ""
        model = self._view.settings.default_model or ""
        provider = written
        with suppress(InspanError):  # an unknown one matches no model
            provider = self._view.provider_named(written)
        if is_required and (self._view.means_plan(written) or self._catalogue.mistake_about(provider, model)):
            self._view.find(written, model)
        return provider, model

    def _with_plan_named(self, patterns: Iterable[str]) -> list[str]:
        """The patterns with `openai-codex/` and its like as `openai/`, for someone who has signed in."""
        has_plan = self._view.is_on_plan(CHATGPT_PROVIDER)
        parts = (pattern.partition("/") for pattern in patterns)
        return [
            (CHATGPT_PROVIDER if has_plan and slash and self._view.means_plan(name) else name) + slash + rest
            for name, slash, rest in parts
        ]

    async def _saved_default(self) -> Choice | None:
        settings = self._view.settings
        provider = settings.default_provider
        model = settings.default_model
        try:
            if provider and model:
                return self._view.find(provider, model), None
            if model:
                return await self._named(model, None)
            target = await self._best_of(self._view.provider_named(provider)) if provider else None
        except InspanError as error:
            raise InspanError(f"The default model in settings.json cannot be used. {error}", error.code) from None
        return (target, None) if target else None

    async def _first_available(self) -> ConfiguredModel:
        if self._view.has_unbound_key:
            raise InspanError("--api-key does not say whose key it is; add --provider, or --model provider/name.")
        wanted = [provider for provider in self._view.usable if not self._view.is_incidental(provider)]
        mistakes = {entry.provider: entry for entry in self._catalogue.skipped}
        for provider, spec in self._catalogue.providers.items():
            if provider in wanted and not spec.server and (target := await self._best_of(provider)):
                return target
            mistake = mistakes.get(provider)
            if mistake and (mistake.listed or self._view.credential(provider)):
                # It would have been chosen, and its prompts must not go elsewhere because of a typing mistake.
                raise InspanError(f"{mistake.problem} Or choose another model with --model.")
        for target in await self._models_of_all(wanted):
            return target
        raise InspanError("\n".join((*self._view.warnings, GETTING_STARTED)), "no_model")

    async def _best_of(self, provider: str) -> ConfiguredModel | None:
        spec = self._catalogue.providers[provider]
        models = await self._models(provider)
        if spec.default_model and not spec.models:
            copies = [t for t in models if f".{t.spec.id}".endswith(f".{spec.default_model}")]  # Bedrock adds `us.`
            if copies or not (models and self._view.is_on_plan(provider)):
                return min(copies, key=lambda t: len(t.spec.id), default=self._view.find(provider, spec.default_model))
        return next(iter(models), None)

    async def _named(self, pattern: str, provider: str | None) -> Choice:
        name, level = split_level(pattern.strip())
        prefix, _, rest = name.partition("/")
        known = (*self._catalogue.providers, *UNSUPPORTED_PROVIDERS, *PROVIDER_ALIASES, *CHATGPT_NAMES)
        if provider:
            name = name.removeprefix(f"{provider}/")
            provider = self._view.provider_named(provider)
            name = name.removeprefix(f"{provider}/")
        elif rest and prefix.lower() in map(str.lower, known):
            provider = self._view.provider_named(prefix)
            if self._view.why_no_key(provider) and not self._catalogue.mistake_about(provider, rest):
                for target in await self._usable():  # `openai/gpt-oss-120b` is also an id at Groq
                    if target.spec.id == name:
                        return target, level
            name = rest
        if not provider:
            return await self._at_any_provider(name), level
        models = await self._models(provider)
        if whole := next((t for t in models if level and t.spec.id == f"{name}:{level}"), None):
            return whole, None
        is_exact = name in self._catalogue.models(provider) or self._catalogue.mistake_about(provider, name)
        near = None if is_exact else best_match(name, models, self._view.usable)
        return near or self._view.find(provider, name), level

    async def _at_any_provider(self, name: str) -> ConfiguredModel:
        """The model that a bare name means. Secondary providers that are not set up count only if no other has it."""
        view = self._view
        if mistake := next((entry for entry in self._catalogue.skipped if name in entry.listed), None):
            raise InspanError(mistake.problem)
        customised = [] if view.has_unbound_key else filter(self._catalogue.is_customised, view.usable)
        users_models = [target for provider in customised for target in view.models(provider)]
        if any(target.spec.id == name for target in users_models):
            found = best_match(name, users_models, view.usable)
            assert found
            return found
        likely = [
            provider
            for provider, spec in self._catalogue.providers.items()
            if not spec.secondary or (provider in view.usable and not view.browsing.is_incidental(provider))
        ]
        for providers in (likely, [provider for provider in self._catalogue.providers if provider not in likely]):
            targets = await self._models_of_all(providers)
            found = (
                self._at_only_provider(name, targets)
                if view.has_unbound_key
                else best_match(name, targets, view.usable)
            )
            if found:
                return found
        raise InspanError(f'No model matches "{name}"; `inspan models` lists them, or write it as provider/id.')

    def _at_only_provider(self, name: str, targets: list[ConfiguredModel]) -> ConfiguredModel | None:
        """The model, if only one provider offers it. That one will get `--api-key`, so it is never guessed."""
        reachable = [target for target in targets if self._view.located(target).spec.base_url]
        providers = list(dict.fromkeys(target.provider for target in matches(name, reachable)))
        if len(providers) > 1:
            problem = f'"{name}" is offered by {", ".join(providers)}, and --api-key is for only one'
            raise InspanError(f"{problem}; name it, as in --model {providers[0]}/{name}.")
        return best_match(name, reachable)

    async def _models(self, provider: str) -> list[ConfiguredModel]:
        if mistake := self._catalogue.mistake_about(provider):
            raise InspanError(mistake.problem)
        return self._view.models(provider) or await self._local.discover(self._view, [provider], named=True)

    async def _usable(self) -> list[ConfiguredModel]:
        return await self._models_of_all(self._view.usable)

    async def _everything(self) -> list[ConfiguredModel]:
        return await self._models_of_all(list(self._catalogue.providers))

    async def _models_of_all(self, providers: list[str]) -> list[ConfiguredModel]:
        listed = [target for provider in providers for target in self._view.browsing.models(provider)]
        unlisted = [provider for provider in providers if not self._catalogue.models(provider)]
        return listed + await self._local.discover(self._view.browsing, unlisted, named=False)
