"""An API key, as it is given or as a config file refers to it."""

from collections.abc import Mapping
from pathlib import Path

from inspan.actors.gateway.auth.credential import Credential, Grant
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.common.secret_refs import evaluate, interpolate
from inspan.runtime.provider_help import refuse_subscription_token

_BEARER_VARIABLE = "ANTHROPIC_AUTH_TOKEN"


class ApiKey(Credential):
    """A key from `--api-key` or a variable."""

    def __init__(self, provider: str, label: str, value: str) -> None:
        self._label = label
        self._provider = provider
        self._value = value

    @property
    def label(self) -> str:
        return self._label

    async def peek(self) -> Grant:
        key = await self._read()
        refuse_subscription_token(key)
        return Grant(key, is_bearer=self.label == _BEARER_VARIABLE)

    def refused(self, grant: Grant, failure: ProviderFailure) -> bool:
        return False

    def advice(self, failure: ProviderFailure) -> str:
        if failure.kind != "auth":
            return ""
        return f"Check the key from {self.label}; `inspan login {self._provider}` saves one."

    def known_secrets(self) -> list[str]:
        return [self._value.strip()]

    async def _read(self) -> str:
        return self._value.strip()


class ConfiguredKey(ApiKey):
    """A key in a config file, which may hold a `$VARIABLE` or be a `!command`."""

    def __init__(
        self,
        provider: str,
        label: str,
        template: str,
        variables: Mapping[str, str],
        lock_folder: Path,
        outputs: dict[str, str],
    ) -> None:
        """`outputs` keeps a command's output, by provider, for as long as the caller keeps it."""
        super().__init__(provider, label, template)
        self._variables = variables
        self._lock_folder = lock_folder
        self._outputs = outputs

    def refused(self, grant: Grant, failure: ProviderFailure) -> bool:
        self._outputs.pop(self._provider, None)
        return False

    def known_secrets(self) -> list[str]:
        if self._value.startswith("!"):
            return [self._outputs.get(self._provider, "")]
        return [interpolate(self._value, self._variables).strip()]

    async def _read(self) -> str:
        if self._provider not in self._outputs:
            purpose = f"the key of {self._provider} in {self.label}"
            self._outputs[self._provider] = await evaluate(self._value, self._variables, purpose, self._lock_folder)
        return self._outputs[self._provider]
