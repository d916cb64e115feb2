"""Exchanges a link's token for a device's cookie and key.

Too many failures are told to slow down. A good link is never refused for them: its token cannot be guessed, and all
clients have one address, so any local program could otherwise keep the owner out.
"""

import math
import time
from collections import deque

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from inspan.frontends.web.access.devices import DEVICE_SECONDS, Devices
from inspan.frontends.web.access.guard import cookie_name, device_of

_MAX_BYTES = 1024
_MAX_FAILURES = 10
_WINDOW_SECONDS = 60
_BAD_LINK = "This link has been used, or has expired."


class SignIn:
    """The handler of `POST /sign-in`. The body is the token, and the answer is the key."""

    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._failures: deque[float] = deque(maxlen=_MAX_FAILURES)

    async def handle(self, request: Request) -> Response:
        token = await _read_token(request)
        if token is None:
            return PlainTextResponse(f"A sign-in is at most {_MAX_BYTES:,} bytes.", 413)
        origin = request.headers["origin"]
        kind = "phone" if "Mobi" in request.headers.get("user-agent", "") else "browser"
        redeemed = self._devices.redeem(token, origin, kind, device_of(request, self._devices))
        if not redeemed:
            return self._refusal()
        device, cookie = redeemed
        response = PlainTextResponse(device.key)
        is_secure = origin.startswith("https:")
        response.set_cookie(
            cookie_name(origin), cookie, DEVICE_SECONDS, secure=is_secure, httponly=True, samesite="strict"
        )
        return response

    def _refusal(self) -> Response:
        now = time.monotonic()
        if len(self._failures) == _MAX_FAILURES and (wait := math.ceil(self._failures[0] + _WINDOW_SECONDS - now)) > 0:
            refusal = f"{_BAD_LINK} There were too many failed sign-ins; only a new link will work."
            return PlainTextResponse(refusal, 429, {"Retry-After": str(wait)})
        self._failures.append(now)
        return PlainTextResponse(_BAD_LINK, 401)


async def _read_token(request: Request) -> str | None:
    """The request's body, or None if it is too long or never ends."""
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BYTES:
                return None
    except ClientDisconnect:
        return None
    return body.decode(errors="replace")
