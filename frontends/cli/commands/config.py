"""`inspan config`: where the configuration is, and editing it."""

from pathlib import Path

import click

from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.frontends.cli.tables import show_table
from inspan.frontends.shared.blocking import show
from inspan.frontends.shared.formatting import short_path
from inspan.runtime.settings_files import read_settings_file


@click.command()
@click.option("-e", "--edit", is_flag=True, help="Open your settings.json in $VISUAL or $EDITOR, and check it after.")
def config(edit: bool) -> None:
    """List the files that configure inspan, or edit your settings.

    \b
      inspan config
      inspan config --edit
    """
    agent_dir = AgentDir()
    if edit:
        agent_dir.prepare()
        click.edit(filename=str(agent_dir.settings))
        if mistakes := read_settings_file(agent_dir.settings)[1]:
            raise InspanError("\n".join(mistakes))
        return
    files = {
        agent_dir.settings: "Your settings",
        Path.cwd() / ".inspan" / "settings.json": "This project's settings, once it is trusted",
        agent_dir.path / "AGENTS.md": "Instructions for every project",
        agent_dir.models: "Providers and models",
        agent_dir.path / "mcp.json": "MCP servers",
        agent_dir.path / "keybindings.json": "Keys",
    }
    rows = [(short_path(str(path)), "yes" if path.exists() else "no", what) for path, what in files.items()]
    show_table(("FILE", "EXISTS", "HOLDS"), rows)
    show("\n`inspan config --edit` opens your settings, and `inspan docs settings` explains each.")
