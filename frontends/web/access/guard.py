"""The checks that every request passes before it is routed, and the headers that every answer gets."""

from collections.abc import Callable, Collection

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from inspan.common.errors import InspanError
from inspan.common.ids import short_digest
from inspan.frontends.web.access.devices import Device, Devices

SIGN_IN = "/sign-in"
_COOKIE_PREFIX = "inspan-"


def content_policy(*, script: str = "'self'", style: str = "'self'") -> str:
    """A content security policy under which a page can load nothing from elsewhere, and cannot be framed."""
    return (
        f"default-src 'none'; script-src {script}; style-src {style}; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


_HEADERS = {
    "Content-Security-Policy": content_policy(),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "same-origin",  # with `no-referrer`, a browser may send no Origin either
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def cookie_name(origin: str) -> str:
    """A name for each origin, so that two servers on one host keep their own cookies."""
    return _COOKIE_PREFIX + short_digest(origin.encode())


def device_of(request: HTTPConnection, devices: Devices) -> Device | None:
    """The valid device whose cookie a request has. If it names its origin, the device must have signed in there."""
    cookies = [value for name, value in request.cookies.items() if name.startswith(_COOKIE_PREFIX)]
    origin = request.headers.get("origin")
    return next((device for device in devices.with_cookies(cookies) if origin in (None, device.origin)), None)


class Guard:
    """Middleware that refuses a foreign Host or Origin, and a request without a cookie unless it is to sign in."""

    def __init__(
        self, app: ASGIApp, origins: Collection[str], devices: Devices, signed_out: Callable[[], Response]
    ) -> None:
        self._app = app
        self._origins = origins
        self._hosts = {origin.partition("://")[2] for origin in origins}
        self._devices = devices
        self._signed_out = signed_out

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer: ASGIApp = self._app
        if refusal := self._refusal(HTTPConnection(scope)):
            answer = refusal if scope["type"] == "http" else WebSocketClose()
        await answer(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        origin = request.headers.get("origin")
        only_reads = request.scope.get("method") in ("GET", "HEAD")
        if request.headers.get("host", "").lower() not in self._hosts:
            return PlainTextResponse("inspan does not answer to this host name; name a proxy with --url.\n", 403)
        if origin not in self._origins and not (origin is None and only_reads):
            return PlainTextResponse("inspan answers only its own pages, and this request has another origin.\n", 403)
        try:
            is_signed_in = device_of(request, self._devices) is not None
        except InspanError:
            return PlainTextResponse("The list of devices cannot be read; `inspan keys` says why.\n", 503)
        return None if is_signed_in or request.scope["path"] == SIGN_IN else self._signed_out()
