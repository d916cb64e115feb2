"""`devices.json`: the browsers that have signed in, and the links that are still good for doing so.

The file has only digests of cookies and links, so neither can be made from it again.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Collection
from itertools import count
from typing import Literal

import msgspec
from msgspec.structs import replace

from inspan.bus.codec import JsonStruct
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config, update_config
from inspan.common.json_values import JsonObject

Role = Literal["frontend", "watch"]
LINK_SECONDS = 5 * 60
DEVICE_SECONDS = 30 * 86_400


class Device(JsonStruct, frozen=True):
    """A browser that has signed in at one origin."""

    name: str
    role: Role
    origin: str
    cookie_digest: str
    key: str  # for the handshake, in hex
    expires: int  # Unix seconds
    revoked: bool = False

    @property
    def status(self) -> Literal["valid", "expired", "revoked"]:
        return "revoked" if self.revoked else "expired" if self.expires <= time.time() else "valid"


class _Link(JsonStruct, frozen=True):
    digest: str
    role: Role
    expires: int


class _Content(JsonStruct, frozen=True):
    devices: tuple[Device, ...] = ()
    links: tuple[_Link, ...] = ()


class Devices:
    """The devices of one agent directory. Other processes change the file too, so it is read again when it differs."""

    def __init__(self, agent_dir: AgentDir) -> None:
        self._agent_dir = agent_dir
        self._path = agent_dir.path / "devices.json"
        self._content = _Content()
        self._version: tuple[int, ...] = ()

    def all(self) -> tuple[Device, ...]:
        return self._read().devices

    def with_cookies(self, cookies: Collection[str]) -> list[Device]:
        """The valid devices that any of these cookies belong to."""
        digests = set(map(_digest, cookies))
        return [device for device in self.all() if device.cookie_digest in digests and device.status == "valid"]

    def is_valid(self, device: Device) -> bool:
        return device in self.all() and device.status == "valid"

    def new_link(self, origin: str, role: Role) -> str:
        """A link that signs one browser in. Its secret is in the fragment, which no server or proxy is sent."""
        token = secrets.token_urlsafe(32)
        link = _Link(_digest(token), role, int(time.time()) + LINK_SECONDS)
        self._change(lambda content: replace(content, links=(*content.links, link)))
        return f"{origin}/sign-in#{token}"

    def redeem(self, token: str, origin: str, kind: str, earlier: Device | None) -> tuple[Device, str] | None:
        """Uses up a link's token. Returns the new device and its cookie, or None if the link is not good.

        The device is named after its `kind`, or takes the place of the `earlier` one whose cookie the browser has. A
        link to watch with takes no one's place, as a cookie may be stolen.
        """

        def exchange(content: _Content) -> _Content:
            if not (link := next((each for each in content.links if each.digest == digest), None)):
                return content
            replaces = None if link.role == "watch" else earlier
            others = tuple(device for device in content.devices if device != replaces)
            taken = {device.name for device in others}
            names = (f"{kind}{number}" for number in count(1))
            name = replaces.name if replaces else next(each for each in names if each not in taken)
            expires = int(time.time()) + DEVICE_SECONDS
            made.append(Device(name, link.role, origin, _digest(cookie), secrets.token_hex(32), expires))
            return _Content((*others, *made), tuple(each for each in content.links if each != link))

        digest = _digest(token)
        cookie = secrets.token_urlsafe(32)
        made: list[Device] = []
        if any(link.digest == digest for link in self._read().links):  # a stranger causes no write
            self._change(exchange)
        return (made[0], cookie) if made else None

    def revoke(self, names: Collection[str]) -> None:
        """Revokes devices, and every unused link, as one of them may have made it."""

        def mark(content: _Content) -> _Content:
            return _Content(
                tuple(replace(each, revoked=True) if each.name in names else each for each in content.devices)
            )

        if self._path.exists():
            self._change(mark)

    def _read(self) -> _Content:
        try:
            found = self._path.stat()
        except FileNotFoundError:
            return _Content()
        version = (found.st_ino, found.st_mtime_ns, found.st_size)
        if version != self._version:
            self._content = read_config(self._path, _Content)
            self._version = version
        return self._content

    def _change(self, change: Callable[[_Content], _Content]) -> None:
        def rewrite(saved: JsonObject) -> None:
            now = time.time()
            content = read_config(self._path, _Content)
            devices = tuple(device for device in content.devices if device.expires > now)
            links = tuple(link for link in content.links if link.expires > now)
            saved.clear()
            saved.update(msgspec.to_builtins(change(_Content(devices, links))))

        self._agent_dir.prepare()
        update_config(self._path, rewrite, private=True)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
