"""OpenAI's sign-in for open-source apps. All but `begin` run in the helper process.

A refresh token is replaced at each use, and using one twice can end the sign-in. So whoever spends one holds a lock
from reading it until its successor is saved.
"""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from inspan.actors.gateway.auth.chatgpt.installation import read_installation, update_installation
from inspan.actors.gateway.auth.oauth import ask_server, granted, new_secret, pkce_parameters
from inspan.actors.gateway.models.specs import ModelSpec, Tokens, thinking_level_map
from inspan.actors.gateway.response.failures import ProviderFailure, mentions
from inspan.bus.messages.gateway import SignInAttempt
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.file_lock import wait_for_lock
from inspan.common.json_values import JsonObject
from inspan.common.oauth_redirect import query_of
from inspan.runtime.logins import APP_NAME, Login, key_fields, read_logins, remove_login, update_logins, why_unusable
from inspan.runtime.provider_help import CHATGPT_PROVIDER, CHATGPT_USAGE_URL, SIGN_IN_AGAIN

_ISSUER = "https://auth.openai.com"
_TOKEN_URL = f"{_ISSUER}/api/accounts/oauth/token"
_RESOURCE = "https://api.openai.com/v1"
_NEW_CLIENT = "dynamic_agent_client"
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_SCOPES = f"openid profile email offline_access resource.invoke {_PLAN_SCOPE}"
_ENDED = r"invalid (grant|refresh token)|token expired|refresh token (invalidated|reused)"
_CLOCK_SKEW_SECONDS = 120
_MODELS_SECONDS = 3


class _Tokens(Struct):
    access_token: str
    refresh_token: str = ""
    expires_in: float = 3600
    id_token: str = ""
    scope: str = ""
    earliest_refresh_at: object = None  # undocumented; seen as seconds since the epoch


class _Level(Struct):
    effort: str


class _Model(Struct):
    slug: str
    display_name: str = ""
    visibility: str = "list"
    context_window: Tokens | None = None
    input_modalities: tuple[str, ...] = ("text",)
    supported_reasoning_levels: list[_Level] = []


class _Models(Struct):
    models: list[_Model]


def begin(agent_dir: AgentDir, origin: str, *, other_account: bool) -> SignInAttempt:
    if not read_installation(agent_dir).host_id:
        update_installation(agent_dir, hostId=uuid.uuid4().urn)
    installation = read_installation(agent_dir)
    is_known = installation.client_id and not other_account
    client = (
        {"client_id": installation.client_id} if is_known else {"client_id": _NEW_CLIENT, "agent_name_hint": APP_NAME}
    )
    verifier = new_secret()
    query = {
        **client,
        "ext_agent_host_id": installation.host_id,
        "response_type": "code",
        "redirect_uri": f"{origin}/auth/callback",
        "scope": _SCOPES,
        "resource": _RESOURCE,
        "state": new_secret(),
        "nonce": new_secret(),
        **pkce_parameters(verifier),
    }
    url = f"{_ISSUER}/api/accounts/authorize?{urlencode(query)}"
    return SignInAttempt(CHATGPT_PROVIDER, url, query["redirect_uri"], verifier, query["state"])


async def finish(agent_dir: AgentDir, url: str, verifier: str, address: str) -> str:
    """Trades the code for tokens, checks them and saves them. Returns what to tell the user."""
    asked = query_of(url)
    answered = granted(address)
    client_id = answered.get("client_id", asked["client_id"])
    if client_id == _NEW_CLIENT or asked["client_id"] not in (_NEW_CLIENT, client_id):
        cure = "try again with `inspan login chatgpt --other-account`"
        raise InspanError(f"OpenAI did not answer with this installation's client id; {cure}.")
    update_installation(agent_dir, clientId=client_id)  # so that a failure below does not register another
    form = {"code": answered["code"], "code_verifier": verifier, "redirect_uri": asked["redirect_uri"]}
    try:
        tokens = await _ask_for_tokens("authorization_code", client_id, form)
    except ProviderFailure as failure:
        if mentions("invalid grant", failure.diagnosis):
            raise InspanError(f"{failure}. This needs a paid ChatGPT plan, such as Plus or Pro.") from None
        raise
    if _PLAN_SCOPE not in tokens.scope.split() or not tokens.refresh_token:
        raise InspanError("The sign-in did not allow inspan to use your ChatGPT plan; try again, and allow that.")
    account = await _verified_account(tokens.id_token, client_id, asked["nonce"])
    update_installation(agent_dir, models=[])  # they may be another account's
    await save_models(agent_dir, tokens.access_token)
    with _token_lock(agent_dir):
        _save(agent_dir, _login_from(tokens, client_id))
    return f"Signed in as {account}. OpenAI's models now use your ChatGPT plan; its usage is at {CHATGPT_USAGE_URL}."


async def refresh(agent_dir: AgentDir, stale: str) -> Login:
    """The login with an access token other than `stale`, which another process may already have got."""
    with _token_lock(agent_dir):
        login = _saved(agent_dir)
        if login.access != stale:
            return login
        _save(agent_dir, login, replacing=login)  # a full disk must show before the token is spent
        try:
            tokens = await _ask_for_tokens("refresh_token", login.client_id, {"refresh_token": login.refresh})
        except ProviderFailure as failure:
            if mentions(_ENDED, failure.diagnosis):
                _save(agent_dir, Login("oauth", app=APP_NAME), replacing=login)  # the entry keeps a key from being used
                return _saved(agent_dir)
            if failure.kind in ("transient", "rateLimit"):
                raise ProviderFailure("transient", f"Cannot refresh the ChatGPT sign-in. {failure}") from None
            raise InspanError(f"Cannot refresh the ChatGPT sign-in ({failure}); {SIGN_IN_AGAIN}.") from None
        tokens.refresh_token = tokens.refresh_token or login.refresh
        _save(agent_dir, _login_from(tokens, login.client_id), replacing=login)
        return _saved(agent_dir)


async def sign_out(agent_dir: AgentDir) -> str:
    """Removes the sign-in and revokes it. Returns what to tell the user."""
    with _token_lock(agent_dir):
        login = _saved(agent_dir)
        remove_login(agent_dir, CHATGPT_PROVIDER)
    form = {"token": login.refresh, "token_type_hint": "refresh_token", "client_id": login.client_id}
    try:
        await ask_server(f"{_ISSUER}/api/accounts/oauth/revoke", object, form=form)
    except ProviderFailure as failure:
        cure = "disconnect inspan in ChatGPT's settings"
        return f"Signed out of ChatGPT here, but OpenAI did not confirm it ({str(failure).rstrip('.')}); {cure}."
    return "Signed out of ChatGPT."


async def save_models(agent_dir: AgentDir, access: str) -> None:
    """Saves the plan's list of models now, so that listing them later needs no token."""
    with suppress(ProviderFailure, InspanError):  # the earlier list or the catalogue stands in for it
        listed = await ask_server(f"{_RESOURCE}/models", _Models, bearer=access, seconds=_MODELS_SECONDS)
        update_installation(agent_dir, models=[_spec(model) for model in listed.models if model.visibility == "list"])


@contextmanager
def _token_lock(agent_dir: AgentDir) -> Iterator[None]:
    """Holds the lock on the tokens. It is beside the real `auth.json`, so directories that link to one share it."""
    path = agent_dir.auth.resolve().with_name(".auth.json.tokens.lock")
    try:
        held = wait_for_lock(path)
    except OSError as error:
        raise InspanError(f"Cannot lock {path}: {error.strerror}.") from error
    try:
        yield
    finally:
        os.close(held)


def _saved(agent_dir: AgentDir) -> Login:
    login = read_logins(agent_dir).entries.get(CHATGPT_PROVIDER, Login())
    problem = why_unusable(CHATGPT_PROVIDER, login) if login.type == "oauth" else "You have signed out of ChatGPT."
    if problem:
        raise ProviderFailure("auth", problem)
    return login


def _save(agent_dir: AgentDir, login: Login, replacing: Login | None = None) -> None:
    """Saves the login, unless the one that it is `replacing` has gone meanwhile."""

    def change(entries: JsonObject) -> None:
        before = entries.get(CHATGPT_PROVIDER)
        before = before if isinstance(before, dict) else {}
        if not replacing or before.get("refresh") == replacing.refresh:
            entries[CHATGPT_PROVIDER] = msgspec.to_builtins(login) | key_fields(before)

    update_logins(agent_dir, change)


async def _ask_for_tokens(grant_type: str, client_id: str, form: dict[str, str]) -> _Tokens:
    form = {"grant_type": grant_type, "client_id": client_id, "resource": _RESOURCE, **form}
    return await ask_server(_TOKEN_URL, _Tokens, form=form)


def _login_from(tokens: _Tokens, client_id: str) -> Login:
    earliest = tokens.earliest_refresh_at
    return Login(
        "oauth",
        access=tokens.access_token,
        refresh=tokens.refresh_token,
        expires=round((time.time() + tokens.expires_in) * 1000),
        earliest_refresh=round(earliest * 1000) if isinstance(earliest, int | float) else 0,
        client_id=client_id,
        app=APP_NAME,
    )


async def _verified_account(id_token: str, client_id: str, nonce: str) -> str:
    """The email address or id of whoever signed in."""
    import jwt

    published = await ask_server(f"{_ISSUER}/.well-known/jwks.json", JsonObject)
    try:
        key = jwt.PyJWKSet.from_dict(published)[jwt.get_unverified_header(id_token).get("kid", "")]
        claims = jwt.decode(
            id_token,
            key.key,
            ["RS256"],
            {"require": ["exp", "sub", "nonce"]},
            audience=client_id,
            issuer=_ISSUER,
            leeway=_CLOCK_SKEW_SECONDS,
        )
        if claims["nonce"] != nonce:
            raise jwt.InvalidTokenError("It is for another sign-in")
    except (jwt.PyJWTError, KeyError) as error:
        raise InspanError(f"OpenAI's ID token is not valid ({error}), so nothing was saved.") from None
    return str(claims.get("email") or claims["sub"])


def _spec(model: _Model) -> ModelSpec:
    efforts = [level.effort for level in model.supported_reasoning_levels]
    return ModelSpec(
        model.slug,
        model.display_name,
        reasoning=bool(efforts),
        input=("text", "image") if "image" in model.input_modalities else ("text",),
        context_window=model.context_window,
        thinking_level_map=thinking_level_map(efforts),
    )
