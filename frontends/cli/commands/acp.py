"""`inspan acp`: what an editor starts."""

import asyncio
import gc
import os

import click

from inspan.bus.messages.commands import ConfigChange, ModelSelector
from inspan.bus.model.resources import Resources
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.gc_tuning import collect_seldom
from inspan.frontends.client.locate import resource_path
from inspan.runtime import fleet_control


@click.command()
@click.option("--model", metavar="[PROVIDER/]NAME[:LEVEL]", help="For new sessions.")
@click.option("-e", "--extension", metavar="PATH|NAME", multiple=True, help="Such as approvals.")
@click.option("-a/-na", "--approve/--no-approve", default=None, help="Trust projects or not, instead of asking.")
@click.option("--login", is_flag=True, help="Run `inspan login` instead. An editor adds this to log you in.")
def acp(model: str | None, extension: tuple[str, ...], approve: bool | None, login: bool) -> None:
    """Serve an editor over the Agent Client Protocol, on stdin and stdout. See docs/editors.md.

    \b
      inspan acp --model sonnet -e approvals
    """
    if login:
        from inspan.frontends.cli.commands.login import login as login_command

        click.get_current_context().invoke(login_command, names=())
        return
    if os.path.isfile(0) or os.path.isfile(1):
        raise InspanError("`inspan acp` talks to an editor, so stdin and stdout must be pipes and not files.")
    resources = Resources(tuple(resource_path(path, bundled=True) for path in extension), trust=approve)
    fleet_control.start_if_absent(AgentDir())  # it starts while the SDK is imported
    gc.disable()
    from inspan.frontends.acp.agent import serve

    collect_seldom()
    asyncio.run(serve(ConfigChange(resources=resources), ModelSelector(model)))
