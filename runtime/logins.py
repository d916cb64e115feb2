"""`auth.json`: a key or a sign-in for each provider. No error here ever quotes a secret."""

import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import msgspec

from inspan.bus.codec import JsonStruct
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import converted, read_config, update_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.runtime.provider_help import (
    CHATGPT_PROVIDER,
    SIGN_IN_AGAIN,
    SUBSCRIPTIONS,
    UNSUPPORTED_PROVIDERS,
    refuse_subscription_token,
)

APP_NAME = "inspan"
MAX_KEY_LENGTH = 16_384
_REFERENCE = r"!.+|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\}"  # a command or a variable, which the gateway looks up


class Login(JsonStruct, frozen=True):
    """An entry of `auth.json`."""

    type: Literal["api_key", "oauth"] = "api_key"
    key: str | None = None
    env: dict[str, str] = {}  # variables that outrank the shell's for this provider
    access: str = ""
    refresh: str = ""
    expires: float = 0  # milliseconds since the epoch
    earliest_refresh: float = 0  # likewise
    client_id: str = ""
    app: str = ""  # that signed in. Pi leaves it out

    def __repr__(self) -> str:
        return f"Login({self.type})"


class Logins(NamedTuple):
    """The content of `auth.json`, by provider."""

    entries: dict[str, Login]
    skipped: dict[str, str]  # what is wrong with each entry that cannot be read

    @property
    def secrets(self) -> list[str]:
        """Every token, usable or not, and each key that is written out."""
        logins = self.entries.values()
        keys = [login.key for login in logins if login.key and not re.search(r"^!|\$", login.key)]
        return [*keys, *(token for login in logins for token in (login.access, login.refresh))]


def read_logins(agent_dir: AgentDir) -> Logins:
    logins = Logins({}, {})
    for provider, entry in read_config(agent_dir.auth, JsonObject).items():
        try:
            logins.entries[provider] = _parsed(provider, entry)
        except InspanError as error:
            logins.skipped[provider] = f"{agent_dir.auth}: {error}"
            is_sign_in = isinstance(entry, dict) and (entry.get("type") == "oauth" or "refresh" in entry)
            if is_sign_in and provider == CHATGPT_PROVIDER:  # a key must not take the plan's place
                logins.entries[provider] = Login("oauth", app=APP_NAME)
    return logins


def why_unusable(provider: str, login: Login) -> str | None:
    """Why an entry cannot be used, and what to do instead."""
    if problem := UNSUPPORTED_PROVIDERS.get(provider):
        return problem
    if login.type == "api_key":
        return None
    if provider != CHATGPT_PROVIDER:
        with_key = f"{SUBSCRIPTIONS.get(provider)}; `inspan login {provider}` saves one"
        why = with_key if provider in SUBSCRIPTIONS else "inspan has no such login; `inspan login` offers those it has"
        return f"The subscription (OAuth) login for {provider} cannot be used: {why}."
    if login.app != APP_NAME:
        cure = f"{SIGN_IN_AGAIN}, or `inspan logout {provider}` to use an API key"
        return f"This ChatGPT sign-in was made by another program, and using it would sign that one out; {cure}."
    return None if login.refresh else f"The ChatGPT sign-in has expired or was revoked; {SIGN_IN_AGAIN}."


def importable_entry(provider: str, entry: object) -> JsonObject:
    """An entry of another program's `auth.json` as ours should have it. It never holds a refresh token.

    Raises InspanError, which says what to do instead, if it cannot be brought over.
    """
    login = _parsed(provider, entry)
    if problem := why_unusable(provider, msgspec.structs.replace(login, app="")):
        raise InspanError(problem)
    return {"type": "api_key", **msgspec.to_builtins(Login(key=login.key, env=login.env))}


def update_logins(agent_dir: AgentDir, change: Callable[[JsonObject], object]) -> None:
    agent_dir.prepare()
    update_config(agent_dir.auth.resolve(), change, private=True)  # links to one file share its lock


def save_key(
    agent_dir: AgentDir, provider: str, key: str | None, env: Mapping[str, str] | None = None, *, literal: bool = False
) -> None:
    """Saves a key as it was pasted or, unless `literal`, a `$VARIABLE` or `!command` that gives one.

    Without a key, the entry says to use the shell's cloud credentials. Open sessions use it at once.
    """
    entry: JsonObject = {"type": "api_key"}
    if key is not None:
        entry["key"] = _escaped(key) if literal else _as_written(key.strip("\ufeff").strip())

    def change(entries: JsonObject) -> None:
        before = entries.get(provider)
        kept = before.get("env") if isinstance(before, dict) else None
        variables = {**(kept if isinstance(kept, dict) else {}), **(env or {})}
        entries[provider] = entry | ({"env": variables} if variables else {})

    update_logins(agent_dir, change)


def remove_login(agent_dir: AgentDir, provider: str) -> None:
    """Removes a provider's entry. A key that a sign-in had set aside is back in use afterwards."""

    def change(entries: JsonObject) -> None:
        before = entries.pop(provider, None)
        if isinstance(before, dict) and before.get("type") == "oauth" and before.get("key"):
            entries[provider] = {"type": "api_key", **key_fields(before)}

    update_logins(agent_dir, change)


def key_fields(entry: JsonObject) -> JsonObject:
    """What a sign-in keeps of the entry that it replaces, as that may be the only copy of a key."""
    return {name: entry[name] for name in ("key", "env") if name in entry}


def saved_providers(agent_dir: AgentDir) -> list[str]:
    return list(read_config(agent_dir.auth, JsonObject))


def _parsed(provider: str, entry: object) -> Login:
    try:
        login = converted(entry, Login)
    except ValueError as error:
        mistake = "its type is neither api_key nor oauth" if "`$.type`" in str(error) else error
        raise InspanError(f'The entry "{provider}" is skipped: {mistake}. `inspan login` replaces it.') from None
    if provider == "openrouter" and login.access:  # its sign-in gives a lasting key
        return Login(key=_escaped(login.access), env=login.env)
    return login


def _as_written(key: str) -> str:
    if len(key) > MAX_KEY_LENGTH:
        raise InspanError(f"That is over {MAX_KEY_LENGTH:,} characters, too long for a key; nothing was saved.")
    if re.fullmatch(_REFERENCE, key):
        return key
    if not key:
        raise InspanError("No key was given, so nothing was saved.")
    if not re.fullmatch(r"[!-~]+", key) or re.match(r"""["']|\w+_(KEY|TOKEN)=""", key):
        raise InspanError("That is not a key; give it alone on one line, with no name, quotes or spaces.")
    refuse_subscription_token(key)
    return _escaped(key)


def _escaped(key: str) -> str:
    return re.sub(r"\$|^!", r"$\g<0>", key)
