"""`inspan web`: the browser frontend."""

import click

from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.frontends.cli.lookup import current_folder
from inspan.frontends.web.access.address import Address
from inspan.frontends.web.access.devices import Role
from inspan.runtime import fleet_control

_DEFAULT_PORT = 7434
_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help=f"Instead of {_DEFAULT_PORT}; 0 takes a free one."
)
@click.option("--no-open", is_flag=True, help="Only print the link.")
@click.option("--watch", is_flag=True, help="Make a link that can read everything and change nothing.")
@click.option("--url", metavar="https://HOST", help="The address of your proxy or tunnel, or in your certificate.")
@click.option("--host", metavar="IP", help="Where to listen instead of 127.0.0.1. It needs --cert.")
@click.option("--cert", "certificate", type=_FILE, metavar="FILE", help="Serve over TLS with this PEM certificate.")
@click.option("--key", "private_key", type=_FILE, metavar="FILE", help="The certificate's private key.")
def web(port: int | None, no_open: bool, watch: bool, **options: str | None) -> None:
    """Use inspan from a browser or a phone. The first line printed is a link that signs one browser in.

    If it is running already, this only makes another link.

    \b
      inspan web
      inspan web --url https://laptop.example.ts.net
      inspan web --watch --no-open
    """
    from inspan.frontends.web import launch

    agent_dir = AgentDir()
    role: Role = "watch" if watch else "frontend"
    opens = not (no_open or watch)  # a link to watch with would replace this browser's own sign-in
    given = {name: value for name, value in options.items() if value is not None}
    joins = launch.join_digest()
    for running, running_joins in launch.running_servers(agent_dir):
        if port in (None, running.port):
            if joins not in (None, running_joins) or not given.items() <= running._asdict().items():
                raise InspanError(
                    f"`inspan web` is running on port {running.port} already; stop it, or give another --port."
                )
            launch.announce(agent_dir, running, role, opens=opens)
            return
    address = Address(port=_DEFAULT_PORT if port is None else port, **given)
    address.check()
    if not joins:
        fleet_control.start_if_absent(agent_dir, by_fork=True)
    launch.run_server(agent_dir, address, role, opens=opens, folder=current_folder())
