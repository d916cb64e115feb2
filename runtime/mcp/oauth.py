"""A server's OAuth login, on the MCP SDK's client. That refreshes a token once, however many processes need it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from inspan.common.errors import InspanError
from inspan.runtime.mcp.config import SecretCommand, ServerConfig

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth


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
    store = sdk.FileOAuthStore(agent_dir / "mcp-auth", encryption_key=None)
    app = sdk.OAuthApp("inspan", store=store, server_settings={url: settings}, steps=ConfiguredSteps())
    return app.auth(url, user_id="local", account=name)
