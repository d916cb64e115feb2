"""`inspan mcp login` and `logout`. Importing this module is slow."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

from mcp.client.oauth import OAuthError, PreRegistrationRequiredError, UserAuth

from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.oauth_redirect import RedirectListener, query_of
from inspan.common.secret_commands import run_secret_command
from inspan.common.text import one_line
from inspan.frontends.cli.browser_prompt import await_redirect
from inspan.runtime.mcp.config import OAuthConfig, ServerConfig
from inspan.runtime.mcp.oauth import oauth_for

T = TypeVar("T")
_BROWSER_SESSION = "terminal"  # the SDK tells a web application's visitors apart by this


def log_in(name: str, config: ServerConfig, scopes: Sequence[str]) -> None:
    async def authorise() -> None:
        auth = _auth(name, config)
        async with RedirectListener(_port(config.oauth)) as listener:
            request = await auth.start_authorization(
                session_id=_BROWSER_SESSION,
                additional_scopes=scopes,
                redirect_uri=_redirect_uri(config.oauth, listener),
            )
            listener.expect(query_of(request.url)["redirect_uri"], request.state)
            address = await await_redirect(request.url, listener)
        await auth.finish_authorization(address, session_id=_BROWSER_SESSION)

    _run(f"The login to {name}", authorise())


def log_out(name: str, config: ServerConfig) -> bool:
    """Returns whether there was a login."""

    async def delete() -> bool:
        auth = _auth(name, config)
        had_login = (await auth.status()).state != "not_authorized"
        await auth.delete_tokens()
        return had_login

    return _run(f"The logout from {name}", delete())


def _auth(name: str, config: ServerConfig) -> UserAuth:
    agent_dir = AgentDir()

    async def run_command(command: str, purpose: str) -> str:
        return await run_secret_command(command, os.environ, purpose, agent_dir.run)

    return oauth_for(name, config, agent_dir.path, run_command)


def _port(oauth: OAuthConfig) -> int:
    return urlsplit(oauth.callback_url or "").port or oauth.callback_port


def _redirect_uri(oauth: OAuthConfig, listener: RedirectListener) -> str:
    if oauth.callback_url:
        given = urlsplit(oauth.callback_url)
        return given._replace(netloc=f"{given.hostname}:{listener.port}").geturl()
    # A path for each authorization server keeps one from passing off another's code (RFC 9700).
    return listener.origin + ("/callback" if oauth.has_fixed_redirect else "/{issuer_hash}/callback")


def _run(what: str, work: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(work)
    except PreRegistrationRequiredError as error:
        raise InspanError(
            f"{what} needs a client registered with {one_line(error.issuer, 200)}. Register one with the redirect URI "
            'http://127.0.0.1:PORT/callback, and set "oauth": {"clientId": ID, "callbackPort": PORT} in mcp.json.'
        ) from None
    except (OAuthError, ValueError) as error:
        raise InspanError(f"{what} failed: {one_line(str(error), 400).rstrip('.')}.") from None
