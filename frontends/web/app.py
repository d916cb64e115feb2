"""The HTTP routes. Every address has the same empty page, whose script then asks the WebSocket for its content."""

import hashlib
from contextlib import suppress
from importlib.resources import files

from starlette.applications import Starlette
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from inspan.frontends.client.session import PROMPT_TOO_LARGE
from inspan.frontends.export.page import policy_digest
from inspan.frontends.web.access.guard import SIGN_IN, Guard, content_policy, device_of
from inspan.frontends.web.access.handshake import authenticate
from inspan.frontends.web.access.sign_in import SignIn
from inspan.frontends.web.protocol import MAX_MESSAGE_BYTES, SIGNED_OUT, Hello
from inspan.frontends.web.services import Services
from inspan.frontends.web.tab import Tab

_MEDIA_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


def build_app(services: Services) -> ASGIApp:
    assets = {file.name: file.read_text("utf-8") for file in files(__package__).joinpath("static").iterdir()}
    version = hashlib.sha256(repr(sorted(assets.items())).encode()).hexdigest()[:16]
    hello = Hello(version, MAX_MESSAGE_BYTES, PROMPT_TOO_LARGE)
    page = assets["index.html"].replace("{version}", version)

    async def asset(request: Request) -> Response:
        name = request.path_params["name"]
        media_type = _MEDIA_TYPES.get(name.rpartition(".")[2])
        if name not in assets or not media_type:
            return PlainTextResponse("There is no such file.\n", 404)
        headers = {"Cache-Control": "private, no-cache", "ETag": f'"{version}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(assets[name], headers=headers, media_type=media_type)

    async def empty_page(_: Request) -> Response:
        return HTMLResponse(page)

    async def sign_in_page(_: Request) -> Response:
        return _sign_in_page(assets, 200)

    async def serve_tab(socket: WebSocket) -> None:
        with suppress(WebSocketDisconnect):
            await socket.accept()
            device = device_of(socket, services.devices)
            is_known = device is not None and await authenticate(socket, device)
            code = await Tab(socket, device, services, hello).run() if device and is_known else SIGNED_OUT
            if socket.client_state == socket.application_state == WebSocketState.CONNECTED:
                await socket.close(code)

    routes = [
        Route(SIGN_IN, sign_in_page),
        Route(SIGN_IN, SignIn(services.devices).handle, methods=["POST"]),
        WebSocketRoute("/socket", serve_tab),
        Route("/static/{name}", asset),
        Route("/{address:path}", empty_page),
    ]
    app = GZipMiddleware(Starlette(routes=routes))
    return Guard(app, services.address.origins, services.devices, lambda: _sign_in_page(assets, 401))


def _sign_in_page(assets: dict[str, str], status: int) -> Response:
    """The one page that needs no cookie. So it has its script and style within it."""
    script = assets["sign-in.js"]
    style = assets["base.css"]
    html = assets["sign-in.html"].replace("{style}", style).replace("{script}", script)
    policy = content_policy(script=policy_digest(script), style=policy_digest(style))
    return HTMLResponse(html, status, {"Content-Security-Policy": policy})
