"""Commands that say who may join the fleet from another machine: invite, keys and revoke."""

import ipaddress
import os
import re
import time
from collections.abc import Callable
from itertools import count
from typing import get_args

import click
import msgspec
from msgspec.structs import replace

from inspan.bus.messages.commands import ReloadAccess
from inspan.bus.remote.access import Access, Key, Role, Token, day_and_time, issue, new_secret, read_access
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import update_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.cli.tables import json_flag, show_json, show_table
from inspan.frontends.shared.blocking import connected, show, warn
from inspan.frontends.web.access.devices import Device, Devices
from inspan.runtime import fleet_control

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_USAGE_HINTS = {
    "executor": "inspan executor --join TOKEN",
    "frontend": "inspan --join TOKEN",
    "watch": "inspan ps --join TOKEN",
}


@click.command()
@click.argument("name", required=False)
@click.option("--role", type=click.Choice(get_args(Role), False), default="executor", show_default=True)
@click.option(
    "--expires", metavar="30d|12h|never", default="30d", show_default=True, help="When the key stops working."
)
@click.option("--listen", metavar="IP:PORT", help="Where the fleet listens. Needed once; it is remembered.")
@click.option("--address", metavar="HOST:PORT", help="The address for other machines to use, if it differs.")
def invite(name: str | None, role: Role, expires: str, listen: str | None, address: str | None) -> None:
    """Print a token with which another machine can join this fleet. It is shown only this once.

    \b
      inspan invite --listen 0.0.0.0:7433
      inspan invite laptop --role frontend --expires 12h
    """

    def add(access: Access) -> Access:
        access = _listening(access, listen, address)
        taken = {key.name for key in access.keys if key.status == "valid"}
        if name in taken:
            raise InspanError(f"There is a key called {name} already; revoke it first, or choose another name.")
        names = {key.name for key in access.keys}
        chosen = name or next(each for number in count(1) if (each := f"{role}{number}") not in names)
        key, token = issue(access, chosen, role, until)
        made.append((chosen, token))
        return replace(access, keys=(*(other for other in access.keys if other.name != chosen), key))

    if name and not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise click.UsageError("A key's name has up to 64 letters, digits and `._-`.")
    agent_dir = AgentDir()
    until = _expiry(expires)
    made = list[tuple[str, Token]]()
    agent_dir.prepare()
    before = _change(agent_dir, add)
    try:
        connected(lambda connection: connection.coordinator.ask(ReloadAccess()), agent_dir)
    except InspanError:
        _change(agent_dir, lambda _: before)
        _reload(agent_dir)
        raise
    ((chosen, token),) = made
    show(token.text)
    warn(f"Key {chosen} for {token.address}, expires {day_and_time(until)}. On the other machine: {_USAGE_HINTS[role]}")


@click.command()
@json_flag
def keys(as_json: bool) -> None:
    """List the access keys that have been issued, the browsers that have signed in, and where the fleet listens.

    \b
      inspan keys --json
    """
    access = read_access(AgentDir())
    devices = Devices(AgentDir()).all()
    if as_json:
        browsers = [_described(device) | {"origin": device.origin} for device in devices]
        show_json({"listen": access.listen, "keys": list(map(_described, access.keys)), "devices": browsers})
        return
    show(f"The fleet listens on {access.listen}." if access.listen else "The fleet does not listen on any port.")
    if rows := [(key.name, key.role, key.status, day_and_time(key.expires)) for key in access.keys]:
        show_table(("NAME", "ROLE", "STATE", "EXPIRES"), rows)
    if devices:
        show("")
        table = [(each.name, each.role, each.status, day_and_time(each.expires), each.origin) for each in devices]
        show_table(("DEVICE", "ROLE", "STATE", "EXPIRES", "SIGNED IN AT"), table)


def _described(key: Key | Device) -> JsonObject:
    return {"name": key.name, "role": key.role, "state": key.status, "expires": key.expires}


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("-a", "--all", "everything", is_flag=True, help="Revoke every key and device, and stop listening.")
def revoke(names: tuple[str, ...], everything: bool) -> None:
    """Revoke access keys, or devices of `inspan web`. Whoever is connected with one is disconnected at once.

    \b
      inspan revoke laptop
    """

    def without(access: Access) -> Access:
        marked = tuple(replace(key, revoked=True) if everything or key.name in names else key for key in access.keys)
        return replace(access, keys=marked, listen=None if everything else access.listen)

    if not (names or everything):
        raise click.UsageError("Name a key from `inspan keys`, or give --all.")
    agent_dir = AgentDir()
    agent_dir.prepare()
    devices = Devices(agent_dir)
    device_names = {device.name for device in devices.all()}
    key_names = {key.name for key in read_access(agent_dir).keys}
    if unknown := sorted(set(names) - key_names - device_names):
        raise InspanError(f"There is no key called {', '.join(unknown)}; `inspan keys` lists them.")
    if everything or device_names.intersection(names):
        devices.revoke(device_names if everything else names)
    if everything or key_names.intersection(names):
        _change(agent_dir, without)
        _reload(agent_dir)
    show("Every key is revoked, and the fleet no longer listens." if everything else f"Revoked {', '.join(names)}.")


def _change(agent_dir: AgentDir, change: Callable[[Access], Access]) -> Access:
    """Rewrites access.json, and returns what it held before."""

    def rewrite(content: JsonObject) -> None:
        found.append(read_access(agent_dir))
        content.clear()
        content.update(msgspec.to_builtins(change(found[0])))

    found: list[Access] = []
    update_config(agent_dir.access, rewrite, private=True)
    return found[0]


def _reload(agent_dir: AgentDir) -> None:
    if fleet_control.is_running(agent_dir):
        connected(lambda connection: connection.coordinator.ask(ReloadAccess()), agent_dir)


def _listening(access: Access, listen: str | None, address: str | None) -> Access:
    if listen and listen != access.listen:
        host, port = _split(listen)
        try:
            everywhere = ipaddress.ip_address(host.strip("[]")).is_unspecified
        except ValueError as error:
            raise click.UsageError(f"--listen takes an IP address of this machine, or 0.0.0.0, not {host}.") from error
        access = replace(access, listen=listen, address=f"{os.uname().nodename}:{port}" if everywhere else listen)
    if not access.listen:
        raise InspanError("The fleet listens on no port yet; say where, as in `inspan invite --listen 0.0.0.0:7433`.")
    if address:
        _split(address)
    return replace(access, address=address or access.address or access.listen, secret=access.secret or new_secret())


def _split(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9._-]*|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", address)
    if not found or not 0 < int(found[2]) < 65536:
        raise click.UsageError(f"{address!r} is not an address; give a host and a port, as in 10.0.0.5:7433.")
    return found[1], int(found[2])


def _expiry(text: str) -> int | None:
    if text.lower() == "never":
        return None
    if not (found := re.fullmatch(r"([1-9][0-9]{0,4})([smhd])", text.lower())):
        raise click.UsageError("--expires takes a time such as 30d, 12h or 15m, or `never`.")
    return int(time.time()) + int(found[1]) * _UNITS[found[2]]
