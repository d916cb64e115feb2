"""A server's OAuth login, on the MCP SDK's client. That refreshes a token once, however many processes need it."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from inspan.common.errors import InspanError
from inspan.runtime.mcp.config import SecretCommand, ServerConfig

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

_STORE_FOLDER = "mcp-auth"
_STORED_SECRET = r'"(?:access_token|refresh_token|client_secret)": ?"((?:[^"\\]|\\.)+)"'


def saved_tokens(agent_dir: Path) -> list[str]:
    """The secrets of every server's login. It does not import the SDK, which a first prompt cannot wait for."""
    file = agent_dir / _STORE_FOLDER / "oauth.sqlite3"
    if not file.is_file():
        return []
    import sqlite3

    try:
        with closing(sqlite3.connect(file)) as database:
            return re.findall(_STORED_SECRET, "\n".join(database.iterdump()))
    except sqlite3.Error:  # the SDK reports that, to the server that needs a login
        return []


def oauth_for(
    name: str,
    config: ServerConfig,
    agent_dir: Path,
    run: SecretCommand,
    mask: Callable[..., Awaitable[None]] | None = None,
) -> "UserAuth":
    """The login of a server, which belongs to its name and address together. It never opens a browser.

    `mask` is given each token before that is used.
    """
    import httpx2
    from mcp.client import oauth as sdk  # slow

    given = config.oauth

    class ConfiguredSteps(sdk.OAuthSteps):
        async def discover(self, ctx: sdk.StepContext, /) -> sdk.Discovery:
            if not given.auth_server_metadata_url:
                return await super().discover(ctx)
            try:
                async with httpx2.AsyncClient() as http:
                    document = (await http.get(given.auth_server_metadata_url)).raise_for_status().json()
                server = sdk.AuthorizationServerMetadata.model_validate(document)
            except (httpx2.HTTPError, ValueError) as error:
                raise sdk.OAuthError("authServerMetadataUrl did not give an authorization server's metadata") from error
            return sdk.Discovery(authorization_server=server, resource=ctx.server_url)

        async def get_client(
            self, ctx: sdk.StepContext, discovery: sdk.Discovery, scopes: Sequence[str], /
        ) -> sdk.RegisteredClient:
            if not given.client_id:
                return await super().get_client(ctx, discovery, scopes)
            try:
                client_id = config.text(given.client_id)
                secret = given.client_secret and await config.secret("clientSecret", given.client_secret, run)
            except InspanError as error:
                raise sdk.OAuthError(str(error)) from error
            issuer = discovery.authorization_server.issuer
            return sdk.RegisteredClient(issuer=issuer, client_id=client_id, client_secret=secret)

    class WatchedStore(sdk.FileOAuthStore):
        async def get(self, key: sdk.StoreKey) -> str | None:
            value = await super().get(key)
            await mask_tokens_in(value)  # another process may have refreshed them
            return value

        async def compare_and_set(
            self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None
        ) -> bool:
            is_stored = await super().compare_and_set(key, expected, value, ttl)  # first, as a refresh token works once
            await mask_tokens_in(value)
            return is_stored

    async def mask_tokens_in(value: str | None) -> None:
        if mask and value:
            await mask(*re.findall(_STORED_SECRET, value))

    url = config.text(config.url)
    settings = sdk.ServerSettings(
        scopes=given.scope.split() if given.scope else None,
        allow_fixed_redirect_uri=given.has_fixed_redirect,
    )
    store = WatchedStore(agent_dir / _STORE_FOLDER, encryption_key=None)
    app = sdk.OAuthApp("inspan", store=store, server_settings={url: settings}, steps=ConfiguredSteps())
    return app.auth(url, user_id="local", account=name)
