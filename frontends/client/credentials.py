"""Logging in to a provider and out of it: the ways that each offers, and the steps that every frontend shares."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from inspan.bus.messages.gateway import BeginSignIn, FinishSignIn, ListProviders, ProviderStatus, SignOut
from inspan.common.errors import InspanError
from inspan.frontends.client.connection import Connection
from inspan.runtime.logins import Login, read_logins, remove_login, why_unusable
from inspan.runtime.provider_help import (
    CHATGPT_NAMES,
    CHATGPT_PROVIDER,
    PROVIDER_ALIASES,
    SIGN_INS,
    SUBSCRIPTIONS,
    UNSUPPORTED_PROVIDERS,
)

if TYPE_CHECKING:
    from inspan.common.oauth_redirect import RedirectListener

ShowPage = Callable[[str, "RedirectListener"], Awaitable[str | None]]  # gives the final address, or None to give up


class LoginMethod(NamedTuple):
    """One way to log in to a provider."""

    kind: Literal["browser", "cloud", "key"]
    label: str


async def list_providers(connection: Connection) -> list[ProviderStatus]:
    return await connection.coordinator.ask(ListProviders(connection.caller))


def provider_id(name: str) -> str:
    """The id that a provider's other name stands for."""
    return CHATGPT_PROVIDER if name.lower() in CHATGPT_NAMES else PROVIDER_ALIASES.get(name.lower(), name)


def find_provider(name: str, providers: Sequence[ProviderStatus]) -> ProviderStatus | None:
    """The provider with this id or name. Raises InspanError for one that inspan cannot offer."""
    for wanted in (name, provider_id(name)):
        for provider in sorted(providers, key=lambda provider: provider.id != name):
            if wanted.lower() in (provider.id.lower(), provider.name.lower()):
                return provider
    if problem := UNSUPPORTED_PROVIDERS.get(name.lower()):
        raise InspanError(problem)
    return None


def login_methods(provider: ProviderStatus, named_as: str = "") -> list[LoginMethod]:
    """The ways to log in, the usual one first. Whoever named ChatGPT does not mean a key."""
    methods = [LoginMethod("browser", SIGN_INS[provider.id])] if provider.id in SIGN_INS else []
    if named_as.lower() in CHATGPT_NAMES and methods:
        return methods
    if provider.cloud:
        methods.append(LoginMethod("cloud", f"Use {provider.cloud}"))
    return [*methods, LoginMethod("key", "Paste an API key")]


def why_only_keys(provider: ProviderStatus) -> str:
    """Why a provider's subscription is not offered. Empty if it has none."""
    why = SUBSCRIPTIONS.get(provider.id)
    return f"There is no subscription login: {why}." if why else ""


async def sign_in(
    connection: Connection, provider: str, show_page: ShowPage, *, other_account: bool = False
) -> str | None:
    """Signs in through the browser. Returns what to tell the user, or None if they gave up. It needs asyncio."""
    from inspan.common.oauth_redirect import RedirectListener

    if connection.is_remote:
        raise InspanError("Sign in on the machine that runs the fleet, with `inspan login`.")
    ask = connection.coordinator.ask
    async with RedirectListener() as listener:
        attempt = await ask(BeginSignIn(connection.caller, provider, listener.origin, other_account))
        listener.expect(attempt.redirect_uri, attempt.state)
        address = await show_page(attempt.url, listener)
    return await ask(FinishSignIn(connection.caller, attempt, address)) if address else None


async def log_out(connection: Connection, provider: str) -> str:
    """Removes a provider's entry from `auth.json`, and revokes a sign-in of ours. Returns what to tell the user."""
    login = read_logins(connection.agent_dir).entries.get(provider, Login())
    if login.type == "oauth" and not why_unusable(provider, login) and not connection.is_remote:
        return await connection.coordinator.ask(SignOut(connection.caller))
    remove_login(connection.agent_dir, provider)
    if login.type == "api_key" and login.key:
        return f"Removed the key for {provider}. It stays valid until you revoke it."
    return f"Removed the login for {provider}."
