"""What the providers' sign-ins share: PKCE, the redirect's answer, and requests to a token server."""

import asyncio
import os
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from hashlib import sha256
from secrets import token_urlsafe
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from inspan.actors.gateway.response.failures import ProviderFailure, http_failure, presentable
from inspan.bus.codec import encode
from inspan.common.errors import InspanError
from inspan.common.http_route import route_to
from inspan.common.oauth_redirect import query_of

T = TypeVar("T")
_SECONDS = 15.0
_MAX_BYTES = 8 << 20


def new_secret() -> str:
    """32 random bytes, as PKCE wants for its verifier."""
    return token_urlsafe(32)


def pkce_parameters(verifier: str) -> dict[str, str]:
    challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("=")
    return {"code_challenge": challenge, "code_challenge_method": "S256"}


def granted(address: str) -> dict[str, str]:
    """The query of a redirect. Raises InspanError if it brings no code."""
    query = query_of(address)
    if "error" in query or "code" not in query:
        reason = presentable(query.get("error_description") or query.get("error", "no code"), ())
        raise InspanError(f"The sign-in was not completed: {reason.rstrip('.')}. Nothing was saved.")
    return query


async def ask_server(
    url: str,
    answer: type[T],
    *,
    form: Mapping[str, str] | None = None,
    json: Mapping[str, str] | None = None,
    bearer: str = "",
    seconds: float = _SECONDS,
) -> T:
    """Makes one request from the helper process, and never repeats it: a code or refresh token is good for one use."""
    from inspan.actors.gateway.http.transport import Connections  # see `serve`

    headers = {"accept": "application/json"} | ({"authorization": f"Bearer {bearer}"} if bearer else {})
    body = [encode(json)] if json else []
    if form:
        headers["content-type"] = "application/x-www-form-urlencoded"
        body = [urlencode(form).encode()]
    route = route_to(url, os.environ)
    try:
        async with asyncio.timeout(seconds), Connections().request(route, url, headers, body) as response:
            data = await response.read(_MAX_BYTES)
    except TimeoutError:
        raise ProviderFailure("transient", f"{route.host} did not answer within {seconds:g} s.") from None
    if response.status != 200:
        failure = http_failure(response.status, response.headers, data)
        sent = (value for name, value in (form or json or {}).items() if name.endswith(("token", "code", "verifier")))
        failure.args = (presentable(f"{route.host} answered with {failure}", filter(None, (*sent, bearer))),)
        raise failure
    try:
        return msgspec.json.decode(data or b"{}", type=answer, strict=False)
    except ValueError:
        raise ProviderFailure("transient", f"{route.host} gave an answer that cannot be read.") from None
