"""A provider's credentials, as one caller sees them: `--api-key`, `auth.json`, `models.json`, then the environment.

Variables and commands use the caller's environment. The gateway's own belongs to whichever shell
happened to start the fleet.
"""

from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache

from inspan.actors.gateway.auth.api_keys import ApiKey, ConfiguredKey
from inspan.actors.gateway.auth.aws import BEFORE_PROFILE, AwsCredential
from inspan.actors.gateway.auth.chatgpt import ChatGptSignIn
from inspan.actors.gateway.auth.chatgpt.installation import plan_models
from inspan.actors.gateway.auth.cloud import CloudCredential
from inspan.actors.gateway.auth.credential import Credential
from inspan.actors.gateway.auth.google import GoogleCredential
from inspan.actors.gateway.auth.renewals import Renewals
from inspan.actors.gateway.models.specs import ProviderSpec
from inspan.bus.model.caller import Caller
from inspan.common.agent_dir import AgentDir
from inspan.common.json_values import JsonObject
from inspan.common.secret_refs import evaluate, interpolate, unset_variables
from inspan.common.secret_text import is_credential_header, without_scheme
from inspan.runtime.logins import Login, read_logins, why_unusable
from inspan.runtime.provider_help import CHATGPT_PROVIDER

_ENVIRONMENTS_KEPT = 1024  # with their commands' output; nearly every shell's environment differs
_CLOUDS: dict[str, type[CloudCredential]] = {  # by API
    "bedrock-converse-stream": AwsCredential,
    "google-vertex": GoogleCredential,
    "anthropic-vertex": GoogleCredential,
}


class Keyring:
    """Finds providers' credentials.

    It lives as long as `auth.json` stays the same, and so does the output of that file's commands.
    """

    def __init__(self, agent_dir: AgentDir, renewals: Renewals) -> None:
        self._agent_dir = agent_dir
        self._renewals = renewals
        self._saved = read_logins(agent_dir)
        self._logins, self.skipped = self._saved
        self._outputs_in: Callable[[bytes], dict[str, str]] = lru_cache(_ENVIRONMENTS_KEPT)(lambda _environ: {})

    @cached_property
    def plan_models(self) -> dict[str, JsonObject]:
        return plan_models(self._agent_dir)

    @property
    def secrets(self) -> list[str]:
        """Those that are the same for every caller: what `auth.json` holds, and what token servers have given."""
        return [*self._saved.secrets, *self._renewals.secrets]

    def has_entry(self, provider: str) -> bool:
        return provider in self._logins

    def variables(self, provider: str, caller: Caller) -> Mapping[str, str]:
        login = self._logins.get(provider)
        if not (login and login.env):
            return caller.variables
        outranked = BEFORE_PROFILE if "AWS_PROFILE" in login.env else ()
        return ChainMap(login.env, {name: value for name, value in caller.variables.items() if name not in outranked})

    def cloud(self, provider: str, api: str, caller: Caller) -> CloudCredential | None:
        """The caller's setup for the cloud that serves this API, if one does."""
        kind = _CLOUDS.get(api)
        return kind(self.variables(provider, caller), self._agent_dir, self._renewals) if kind else None

    def credentials(self, provider: str, spec: ProviderSpec, caller: Caller) -> list[Credential]:
        """Each that the caller has for a provider, best first."""
        variables = self.variables(provider, caller)
        login = self._logins.get(provider, Login())
        found: list[Credential] = []
        if caller.api_key and caller.api_key_provider in (None, provider):
            found.append(ApiKey(provider, "--api-key", caller.api_key))
        if login.type == "oauth" and provider == CHATGPT_PROVIDER:
            found.append(ChatGptSignIn(login, variables, self._agent_dir, self._renewals))
        for label, template in (("auth.json", login.key), ("models.json", spec.api_key)):
            if template and (template.startswith("!") or not unset_variables(template, variables)):
                outputs = self._outputs_in(caller.environ) if label == "auth.json" else {}
                found.append(ConfiguredKey(provider, label, template, variables, self._agent_dir.run, outputs))
        found += [ApiKey(provider, name, variables[name]) for name in spec.key_variables if variables.get(name)]
        cloud = self.cloud(provider, spec.usual_api, caller)
        if cloud and cloud.exists:
            found.append(cloud)
        return found

    async def resolve(self, template: str, provider: str, caller: Caller, purpose: str) -> str:
        """The value of one of a provider's headers, as a config file gives it."""
        return await evaluate(template, self.variables(provider, caller), purpose, self._agent_dir.run)

    def known_keys(self, provider: str, spec: ProviderSpec, caller: Caller) -> list[str]:
        variables = self.variables(provider, caller)
        keys = [key for credential in self.credentials(provider, spec, caller) for key in credential.known_secrets()]
        for headers in (spec.headers, *(model.headers for model in (*spec.models, *spec.model_overrides.values()))):
            for name, template in headers.items():
                if is_credential_header(name) and template[:1] != "!" and not unset_variables(template, variables):
                    keys.append(without_scheme(interpolate(template, variables).strip()))
        return keys

    def why_login_is_unused(self, provider: str) -> str | None:
        return why_unusable(provider, self._logins.get(provider, Login()))

    def why_no_key(self, provider: str, spec: ProviderSpec, caller: Caller) -> str | None:
        """The error for a provider without a credential. None if it needs none, like a local server."""
        login = self._logins.get(provider, Login())
        cure = f"run `inspan login {provider}`"
        if unset := unset_variables(f"{login.key or ''} {spec.api_key or ''}", self.variables(provider, caller)):
            return f"No API key for {provider}: ${unset[0]} is not set. Set it, or {cure}."
        if problem := self.why_login_is_unused(provider) or self.skipped.get(provider):
            return problem
        if spec.key_variables:
            cure = f"set {spec.key_variables[0]} or {cure}"
        if cloud := _CLOUDS.get(spec.usual_api):
            return f"No credentials for {provider}; {cloud.setup}, or for an API key {cure}."
        return f"No API key for {provider}; {cure}." if spec.key_variables and not spec.server else None
