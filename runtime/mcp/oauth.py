"""A server's OAuth login, on the MCP SDK's client. That refreshes a token once, however many processes need it."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from inspan.common.errors import InspanError
from inspan.runtime.mcp.config import SecretCommand, ServerConfig

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

_BUSY_SECONDS = 1
_STORED_SECRET = r'"(?:access_token|refresh_token|client_secret)": ?"((?:[^"\\]|\\.)+)"'


def store_path(agent_dir: Path) -> Path:
    """The SDK's database of logins."""
    return agent_dir / "mcp-auth" / "oauth.sqlite3"


def saved_tokens(agent_dir: Path) -> list[str]:
    """The secrets of every server's login, without the SDK's slow import. Raises InspanError if they cannot be read."""
    file = store_path(agent_dir)
    if not file.is_file():
        return []
    import sqlite3

    try:
        with closing(sqlite3.connect(file, _BUSY_SECONDS)) as database:
            return re.findall(_STORED_SECRET, "\n".join(database.iterdump()))
    except sqlite3.Error as error:
        raise InspanError(f"Cannot read {file}: {error}.") from error


def oauth_for(name: str, config: ServerConfig, agent_dir: Path, run: SecretCommand) -> "UserAuth":
    """The login of a server, which belongs to its name and address together. It never opens a browser."""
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

    url = config.text(config.url)
    settings = sdk.ServerSettings(
        scopes=given.scope.split() if given.scope else None,
        allow_fixed_redirect_uri=given.has_fixed_redirect,
    )
    store = sdk.FileOAuthStore(store_path(agent_dir).parent, encryption_key=None)
    app = sdk.OAuthApp("inspan", store=store, server_settings={url: settings}, steps=ConfiguredSteps())
    return app.auth(url, user_id="local", account=name)
