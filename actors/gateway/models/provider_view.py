"""The models as one caller finds them: which are usable, which one is meant, and how to reach it."""

from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace

from inspan.actors.gateway.apis import adapter, why_unsupported
from inspan.actors.gateway.auth.chatgpt import ChatGptSignIn
from inspan.actors.gateway.auth.chatgpt.installation import ON_PLAN
from inspan.actors.gateway.auth.credential import Credential, Grant
from inspan.actors.gateway.auth.keyring import Keyring
from inspan.actors.gateway.http import base_urls
from inspan.actors.gateway.http.endpoint import Endpoint
from inspan.actors.gateway.models.catalogue import Catalogue
from inspan.actors.gateway.models.specs import ConfiguredModel
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.bus.messages.gateway import ProviderStatus
from inspan.bus.model.caller import Caller
from inspan.bus.model.settings import Settings
from inspan.common.errors import InspanError
from inspan.common.http_route import route_to
from inspan.common.secret_text import is_credential_header, is_secret, without_scheme
from inspan.runtime.provider_help import (
    CHATGPT_NAMES,
    CHATGPT_PROVIDER,
    PROVIDER_ALIASES,
    SIGN_IN_AGAIN,
    UNSUPPORTED_PROVIDERS,
)


class ProviderView:
    """The providers as one caller sees them, with that caller's keys, addresses and settings."""

    def __init__(
        self,
        catalogue: Catalogue,
        keyring: Keyring,
        settings: Settings,
        caller: Caller,
        extension_apis: tuple[str, ...] = (),
    ) -> None:
        self.extension_apis = extension_apis  # that the session's extensions speak
        self.catalogue = catalogue
        self.keyring = keyring
        self.settings = settings
        self.caller = caller
        self._credentials: dict[str, Credential | None] = {}

    def credential(self, provider: str) -> Credential | None:
        if provider not in self._credentials:
            found = self.keyring.credentials(provider, self.catalogue.providers[provider], self.caller)
            self._credentials[provider] = next(iter(found), None)
        return self._credentials[provider]

    def why_no_key(self, provider: str) -> str | None:
        """Why a provider is not set up, if it is not."""
        spec = self.catalogue.providers[provider]
        if mistake := self.catalogue.mistake_about(provider):
            return mistake.problem
        if not self.credential(provider):
            return self.keyring.why_no_key(provider, spec, self.caller)
        if unset := base_urls.unset_placeholders(spec.base_url, self._variables(provider)):
            return f"{provider} needs {' and '.join(unset)}; set that, or run `inspan login {provider}`."
        return None

    def advice(self, provider: str, failure: ProviderFailure) -> str:
        """What to do about a refused credential or a spent quota. It may be empty."""
        if credential := self.credential(provider):
            return credential.advice(failure)
        return f"It needs a key; `inspan login {provider}` saves one." if failure.kind == "auth" else ""

    def billing_warnings(self, provider: str) -> list[str]:
        """Says so if a key stands in for a subscription's login that cannot be used, as a key is paid for by use."""
        credential = self.credential(provider)
        unused = self.keyring.why_login_is_unused(provider)
        if not (unused and credential) or self.is_on_plan(provider) or provider in UNSUPPORTED_PROVIDERS:
            return []
        cure = f"`inspan logout {provider}` removes that login, and this warning"
        return [f"The key from {credential.label} is used, not the {provider} subscription in auth.json; {cure}."]

    def is_on_plan(self, provider: str) -> bool:
        return isinstance(self.credential(provider), ChatGptSignIn)

    def is_incidental(self, provider: str) -> bool:
        """Whether it only happens to have a credential: a cloud's, or a variable that is another provider's too."""
        credential = self.credential(provider)
        saved = self.settings.default_provider or ""
        is_chosen = self._is_configured(provider) or PROVIDER_ALIASES.get(saved, saved) == provider
        if is_chosen or not (credential and self.catalogue.providers[provider].secondary):
            return False
        primary = (spec for spec in self.catalogue.providers.values() if not spec.secondary)
        return credential.is_ambient or any(credential.label in spec.key_variables for spec in primary)

    def means_plan(self, name: str) -> bool:
        """Whether a provider's name stands for OpenAI on a ChatGPT plan, as `openai-codex` does in Pi's files."""
        return name.lower() in CHATGPT_NAMES and name not in self.catalogue.providers

    def provider_named(self, name: str) -> str:
        if not self.means_plan(name):
            return self.catalogue.provider_named(name)
        if not self.is_on_plan(CHATGPT_PROVIDER):
            raise InspanError(f"{name} means your ChatGPT plan; {SIGN_IN_AGAIN}.", "no_model")
        return CHATGPT_PROVIDER

    def find(self, provider: str, model: str) -> ConfiguredModel:
        provider = self.provider_named(provider)
        if self.is_on_plan(provider):
            return self.catalogue.find(provider, model, self.keyring.plan_models.get(model, {}), ON_PLAN)
        return self.catalogue.find(provider, model)

    def models(self, provider: str) -> list[ConfiguredModel]:
        """The provider's listed models, or those of them that the caller's plan or region has."""
        listed = self.catalogue.models(provider)
        spec = self.catalogue.providers[provider]
        if self.is_on_plan(provider):
            offered = list(self.keyring.plan_models or listed)
        elif cloud := self.keyring.cloud(provider, spec.usual_api, self.caller):
            offered = cloud.offered(list(listed))
        else:
            return list(listed.values())
        names = dict.fromkeys((*(model.id for model in spec.models), *offered))
        return [self.find(provider, name) for name in names if not self.catalogue.mistake_about(provider, name)]

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was skipped in `models.json` and `auth.json`."""
        return *(entry.problem for entry in self.catalogue.skipped), *self.keyring.skipped.values()

    @property
    def has_unbound_key(self) -> bool:
        """Whether there is an `--api-key` with no provider yet. It will go to whichever is chosen."""
        return bool(self.caller.api_key and not self.caller.api_key_provider)

    @cached_property
    def browsing(self) -> "ProviderView":
        """A view for looking at providers that may not be chosen: an unbound key is for none of them."""
        caller = replace(self.caller, api_key=None) if self.has_unbound_key else self.caller
        return ProviderView(self.catalogue, self.keyring, self.settings, caller, self.extension_apis)

    @cached_property
    def usable(self) -> list[str]:
        """Providers with a key, or that need none."""
        view = self.browsing
        return [name for name in self.catalogue.providers if not (view.why_no_key(name) or view._is_unlisted(name))]

    def statuses(self) -> list[ProviderStatus]:
        return [self._status(provider) for provider in self.catalogue.providers]

    def _status(self, provider: str) -> ProviderStatus:
        spec = self.catalogue.providers[provider]
        credential = None if self.is_incidental(provider) else self.credential(provider)
        cloud = self.keyring.cloud(provider, spec.usual_api, self.caller)
        return ProviderStatus(
            provider,
            spec.name or provider,
            key_variable=next(iter(spec.key_variables), None),
            key_source=credential.label if credential else None,
            unusable=self.why_no_key(provider) or (credential.problem if credential else None),
            local=spec.server is not None,
            configured=self._is_configured(provider),
            incidental=self.is_incidental(provider),
            cloud=cloud.description if cloud else None,
            ignored_keys=self.catalogue.ignored_keys(provider),
            skipped=tuple(entry.problem for entry in self.catalogue.skipped if entry.provider == provider),
            needed_variables=tuple(base_urls.unset_placeholders(spec.base_url, self._variables(provider))),
        )

    def _is_configured(self, provider: str) -> bool:
        return self.keyring.has_entry(provider) or self.catalogue.is_customised(provider)

    def _is_unlisted(self, provider: str) -> bool:
        credential = self.credential(provider)
        return bool(credential and self.is_incidental(provider) and not credential.is_listed)

    def located(self, target: ConfiguredModel) -> ConfiguredModel:
        """The model with the address that the caller's environment gives, unless `models.json` gives one."""
        spec = target.spec
        url = base_urls.without_endpoint(self.address_in_environment(target.provider) or spec.base_url)
        if spec.api == "azure-openai-responses" or (target.provider, spec.api) == ("azure", "openai-responses"):
            url = base_urls.for_azure_responses(url)
        return target.at(url)

    def has_chosen_address(self, target: ConfiguredModel) -> bool:
        """Whether the user has said where this located model is."""
        provider = target.provider
        is_usual = target.spec.base_url == self.catalogue.providers[provider].base_url
        return not is_usual or self.catalogue.has_own_address(provider) or bool(self.address_in_environment(provider))

    def address_in_environment(self, provider: str) -> str | None:
        spec = self.catalogue.providers[provider]
        address = spec.base_url_variable and self._variables(provider).get(spec.base_url_variable)
        if not address or self.catalogue.has_own_address(provider) or self.is_on_plan(provider):  # it is for a key
            return None
        return base_urls.from_variable(address, spec)

    async def endpoint(self, target: ConfiguredModel, *, renew: bool = False) -> Endpoint:
        """How to reach a model. Raises InspanError, with the cure, if no request can be made.

        Only with `renew` is a token server asked, so a request to the model needs that and a check does not.
        """
        provider = self.catalogue.providers[target.provider]
        spec = target.spec
        credential = self.credential(target.provider)
        is_extension_api = spec.api in self.extension_apis
        unsupported = None if is_extension_api else why_unsupported(spec.api)
        if problem := unsupported or self.why_no_key(target.provider):
            raise InspanError(problem)
        base_url = self._address(target, has_key=bool(credential and not credential.is_ambient))
        route = route_to(base_url, self._variables(target.provider), self.settings.http_proxy)
        grant = await (credential.grant() if renew else credential.peek()) if credential else Grant()
        headers = dict(grant.headers)
        if grant.key and not is_extension_api:
            name = "authorization" if grant.is_bearer else spec.compat.key_header or adapter(spec.api).key_header
            headers[name] = f"Bearer {grant.key}" if name.endswith("authorization") else grant.key
            if provider.auth_header:
                headers["authorization"] = f"Bearer {grant.key}"
        secrets = [grant.key, *grant.secrets]
        for name, template in spec.headers.items():
            purpose = f"the header {name} of {target.provider}"
            value = await self.keyring.resolve(template, target.provider, self.caller, purpose)
            headers[name.lower()] = value
            if is_credential_header(name):
                secrets.append(without_scheme(value))
        return Endpoint(base_url, route, headers, grant, tuple(filter(is_secret, secrets)))

    def secrets(self) -> list[str]:
        """Every provider's keys and tokens, as far as they can be had without running a command."""
        providers = self.catalogue.providers.items()
        keys = (key for name, spec in providers for key in self.keyring.known_keys(name, spec, self.caller))
        return list(filter(is_secret, (*keys, *self.keyring.secrets)))

    def _address(self, target: ConfiguredModel, *, has_key: bool) -> str:
        spec = target.spec
        if not spec.base_url:
            variable = self.catalogue.providers[target.provider].base_url_variable
            cure = f"set {variable} or " if variable else ""
            raise InspanError(f'{target.provider} has no address; {cure}give it a "baseUrl" in models.json.')
        cloud = self.keyring.cloud(target.provider, spec.api, self.caller)
        url = cloud.address(spec, has_key=has_key) if cloud else spec.base_url
        return base_urls.with_placeholders(url, self._variables(target.provider))

    def _variables(self, provider: str) -> Mapping[str, str]:
        return self.keyring.variables(provider, self.caller)
