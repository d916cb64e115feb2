"""Where one model's requests go, and how they are authorised and signed."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct

from inspan.actors.gateway.auth.credential import Grant
from inspan.common.http_route import HttpRoute


class Endpoint(Struct, frozen=True):
    """The address, route, headers and grant for a request to one model. It never leaves the gateway."""

    base_url: str
    route: HttpRoute
    headers: dict[str, str]
    grant: Grant
    secrets: tuple[str, ...]

    def __repr__(self) -> str:
        return "Endpoint(...)"

    @property
    def key(self) -> str:
        return self.grant.key

    def url(self, path: str) -> str:
        base, _, query = self.base_url.partition("?")  # Azure's api-version
        return base.rstrip("/") + path + (f"{'&' if '?' in path else '?'}{query}" if query else "")

    async def signature(self, url: str, body: Sequence[bytes]) -> dict[str, str]:
        """The headers that sign a request, if the credential signs. Nothing may change the body afterwards."""
        return await asyncio.to_thread(self.grant.signer, url, body) if self.grant.signer else {}
