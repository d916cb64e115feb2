"""The first messages on a WebSocket, with which each side proves that it has the device's key. Neither sends it.

    browser   its nonce
    server    its nonce, a space, and the proof of "server"
    browser   the proof of "browser"

A proof is the HMAC-SHA-256, in hex, of the side, the origin and both nonces, with spaces between.
"""

import asyncio
import hmac
import re
import secrets

from starlette.websockets import WebSocket

from inspan.frontends.web.access.devices import Device

_PATIENCE_SECONDS = 10


async def authenticate(socket: WebSocket, device: Device) -> bool:
    """Whether the other side of an accepted socket has the device's key."""
    server_nonce = secrets.token_hex(32)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            if not (browser_nonce := await _receive_hex(socket)):
                return False
            await socket.send_text(f"{server_nonce} {_proof(device, 'server', browser_nonce, server_nonce)}")
            given = await _receive_hex(socket)
    except TimeoutError:
        return False
    return hmac.compare_digest(given, _proof(device, "browser", browser_nonce, server_nonce))


def _proof(device: Device, side: str, browser_nonce: str, server_nonce: str) -> str:
    claim = f"{side} {device.origin} {browser_nonce} {server_nonce}"
    return hmac.new(bytes.fromhex(device.key), claim.encode(), "sha256").hexdigest()


async def _receive_hex(socket: WebSocket) -> str:
    """The next message if it is 32 bytes in hex, and else nothing."""
    text = (await socket.receive()).get("text") or ""
    return text if re.fullmatch("[0-9a-f]{64}", text) else ""
