"""The interface between a request and whatever authorises it: a key, a sign-in or a cloud's credentials."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from inspan.actors.gateway.response.failures import ProviderFailure

Signer = Callable[[str, Sequence[bytes]], dict[str, str]]  # the headers for a URL and a finished body; it may block


class Grant(Struct, frozen=True):
    """What a credential gives one request."""

    key: str = ""
    is_bearer: bool = False  # it goes in `Authorization`, whichever header the API has for a key
    headers: Mapping[str, str] = {}
    signer: Signer | None = None
    secrets: tuple[str, ...] = ()  # besides the key

    def __repr__(self) -> str:
        return "Grant(...)"


class Credential(ABC):
    """One way in which a caller can authenticate with a provider. Making one runs nothing and sends nothing."""

    problem: str | None = None  # why it cannot be used, where that is known without trying
    is_ambient = False  # it may be there for other programs, so it is used only for a provider that the user names

    @property
    @abstractmethod
    def label(self) -> str:
        """Where it comes from, for people. Never the secret."""

    @property
    def is_listed(self) -> bool:
        """Whether its provider's models are offered without being asked for."""
        return True

    @abstractmethod
    async def peek(self) -> Grant:
        """The grant as far as it can be had without a token server. Raises InspanError if there can be none."""

    async def grant(self) -> Grant:
        """A grant that is valid now. Raises InspanError or ProviderFailure."""
        return await self.peek()

    @abstractmethod
    def refused(self, grant: Grant, failure: ProviderFailure) -> bool:
        """Hears that the provider refused a grant, and says whether a new one is worth trying at once."""

    @abstractmethod
    def advice(self, failure: ProviderFailure) -> str:
        """What to do about a failure of the kind `auth` or `quota`. It may be empty."""

    def known_secrets(self) -> list[str]:
        """What to mask in tool output, as far as it is known without running anything."""
        return []
