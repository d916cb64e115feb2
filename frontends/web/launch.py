"""What `inspan web` does: it listens, prints a link, opens a browser, and serves.

run/web-PORT.lock   locked by each living server, and has its address, so that another command can make a link to it
run/web-PORT.html   sends the browser on to its link, which in a command line other users could read
"""

import errno
import hashlib
import html
import io
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from inspan.common.agent_dir import AgentDir
from inspan.common.atomic_write import replace_file
from inspan.common.errors import InspanError
from inspan.common.file_lock import lock
from inspan.common.gc_tuning import collect_seldom
from inspan.common.oauth_redirect import open_browser
from inspan.frontends.shared.blocking import show
from inspan.frontends.web.access.address import Address, is_local
from inspan.frontends.web.access.devices import LINK_SECONDS, Devices, Role

if TYPE_CHECKING:  # a command that only makes a link starts sooner without these
    from inspan.frontends.client.connection import Connection
    from inspan.frontends.web.services import Services


class RunningServer(NamedTuple):
    """What a server's lock file says of it."""

    address: Address
    join_digest: str | None


def join_digest() -> str | None:
    """What tells one `--join` token from another without giving it away, or None if there is none."""
    token = os.environ.get("INSPAN_JOIN")
    return hashlib.sha256(os.fsencode(token)).hexdigest() if token else None


def running_servers(agent_dir: AgentDir) -> list[RunningServer]:
    """The servers that are running for this agent directory."""
    found = []
    for path in sorted(agent_dir.run.glob("web-*.lock")):
        if (held := lock(path, shared=True)) is not None:
            os.close(held)
            continue
        with suppress(OSError, msgspec.DecodeError):  # it is just starting or ending
            found.append(msgspec.json.decode(path.read_bytes(), type=RunningServer))
    return found


def announce(agent_dir: AgentDir, address: Address, role: Role, *, opens: bool) -> None:
    """Prints a new link, with a QR code if it leads beyond this machine. With `opens`, a browser gets one too."""
    devices = Devices(agent_dir)
    link = devices.new_link(address.origin, role)
    picture = "" if is_local(address.origin) else _qr_code(link)
    purpose = "to watch" if role == "watch" else "with your rights"
    # In one write, as a script may read only the first line.
    show(f"{link}\n{picture}The link signs in one browser {purpose}, within {LINK_SECONDS // 60} minutes.")
    if opens:
        path = agent_dir.run / f"web-{address.port}.html"
        own_link = html.escape(devices.new_link(address.local_origin, role))
        page = f'<!doctype html><meta http-equiv="refresh" content="0;url={own_link}"><a href="{own_link}">inspan</a>'
        replace_file(path, [page.encode()], private=True)
        open_browser(path.as_uri())


def run_server(
    agent_dir: AgentDir,
    address: Address,
    role: Role,
    *,
    opens: bool,
    folder: str,
    script: "Callable[[Connection], Awaitable[object]] | None" = None,
) -> None:
    """Serves until a signal comes. `folder` is offered for new sessions, and `script` runs beside the server."""
    import uvloop

    from inspan.frontends.web import server

    def on_ready(services: "Services") -> None:
        announce(agent_dir, bound, role, opens=opens)
        if script:
            services.background.spawn(script(services.connection))
        collect_seldom()

    tls = server.tls_context(address)
    agent_dir.prepare()
    with _listen(address) as listener:
        bound = address._replace(port=listener.getsockname()[1])
        with _registered(agent_dir, bound):
            uvloop.run(server.serve(agent_dir, bound, listener, tls, folder=folder, on_ready=on_ready))


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        cure = (
            "give another --port, or 0 for a free one" if error.errno == errno.EADDRINUSE else "see --host and --port"
        )
        reason = os.strerror(error.errno or 0)
        raise InspanError(f"Cannot listen on port {address.port} of {address.host} ({reason}); {cure}.") from error


@contextmanager
def _registered(agent_dir: AgentDir, address: Address) -> Iterator[None]:
    path = agent_dir.run / f"web-{address.port}.lock"
    if (held := lock(path)) is None:
        raise InspanError(f"Another `inspan web` has port {address.port}; give another --port.")
    try:
        path.write_bytes(msgspec.json.encode(RunningServer(address, join_digest())))
        yield
    finally:
        path.unlink(missing_ok=True)
        path.with_suffix(".html").unlink(missing_ok=True)
        os.close(held)


def _qr_code(link: str) -> str:
    import segno

    drawn = io.StringIO()
    segno.make(link, micro=False).terminal(drawn, compact=True, border=2)
    return drawn.getvalue()
