"""`inspan acp`: what an editor starts."""

import asyncio
import gc

import click

from inspan.bus import fleet
from inspan.bus.commands import ConfigChange, Wish
from inspan.bus.garbage import collect_seldom
from inspan.bus.home import Home
from inspan.bus.resources import Resources
from inspan.frontends.client.opening import resource_path


@click.command()
@click.option("--model", metavar="[PROVIDER/]NAME[:LEVEL]", help="For new sessions.")
@click.option("-e", "--extension", metavar="PATH|NAME", multiple=True, help="Such as approvals.")
@click.option("-a/-na", "--approve/--no-approve", default=None, help="Trust projects or not, instead of asking.")
def acp(model: str | None, extension: tuple[str, ...], approve: bool | None) -> None:
    """Serve an editor over the Agent Client Protocol, on stdin and stdout. See docs/editors.md.

    \b
      inspan acp --model sonnet -e approvals
    """
    resources = Resources(tuple(resource_path(path, bundled=True) for path in extension), trust=approve)
    fleet.start_if_absent(Home())  # it starts while the SDK is imported
    gc.disable()
    from inspan.frontends.acp.agent import serve

    collect_seldom()
    asyncio.run(serve(ConfigChange(resources=resources), Wish(model)))
