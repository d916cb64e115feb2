"""Finds out whether a usage error is due to a built-in flag that was meant for an extension."""

import click
from msgspec.structs import replace

from inspan.bus.messages.commands import ConfigChange
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.frontends.cli.flags import Flags
from inspan.frontends.cli.lookup import current_folder
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import SessionTarget, locate
from inspan.frontends.client.session import Session
from inspan.frontends.shared.blocking import connected


def refuse_flag_clash(command: click.Command, arguments: list[str]) -> None:
    """Raises if an extension declares one of the given built-in flags too.

    Only loaded extensions can tell, so it opens a session that is never saved, with no MCP server.
    """

    async def load_extensions(connection: Connection) -> None:
        header = await locate(connection, SessionTarget(current_folder(), ephemeral=True))
        await Session.open(connection, header, ConfigChange(resources=flags.resources, built_in_flags=spelt_out))

    parsed = command.make_context("inspan", list(arguments), resilient_parsing=True).params
    flags = replace(Flags(**parsed), extension_flags={}, no_mcp=True)
    names = {argument.partition("=")[0] for argument in arguments}
    spelt_out = tuple(name for name in flags.built_in_flags if f"--{name}" in names)
    if not spelt_out:
        return
    try:
        connected(load_extensions, AgentDir(flags.agent_dir))
    except InspanError as error:
        if error.code == "flag_clash":
            raise
