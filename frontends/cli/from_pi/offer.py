"""The offer to import from Pi, which the terminal UI makes once, before it starts."""

import os
import subprocess

import click

from inspan.common.agent_dir import AgentDir
from inspan.common.system import inspan_command
from inspan.frontends.cli.from_pi.pi_folder import is_pi_folder, usual_pi_folder
from inspan.frontends.shared.formatting import short_path

_ANSWERED = "pi-import-offered"


def offer_import(agent_dir: AgentDir) -> None:
    """Asks someone who has Pi's folder and has configured nothing here."""
    signs_of_use = (agent_dir.settings, agent_dir.auth, agent_dir.models, agent_dir.path / _ANSWERED)
    folder = usual_pi_folder()
    if any(map(os.path.lexists, signs_of_use)) or not is_pi_folder(folder) or folder.resolve() == agent_dir.path:
        return
    click.echo(f"Pi's files are in {short_path(str(folder))}. They are not changed by an import.")
    is_wanted = click.confirm("Import your settings, keys, skills and sessions from Pi?", default=True)
    agent_dir.prepare()
    (agent_dir.path / _ANSWERED).touch()
    if not is_wanted:
        click.echo("`inspan import --from-pi` does it later.")
        return
    # In a process of its own, as a command takes over this one's signals.
    subprocess.run(inspan_command("import", "--from-pi"))
    click.prompt("\nPress Enter to start", default="", show_default=False, prompt_suffix=".")
