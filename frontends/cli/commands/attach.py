"""`inspan attach` and `inspan board`: the terminal UI on an existing session, and on the tasks."""

import os

import click

from inspan.bus.messages.store import ListSessions
from inspan.bus.model.config import Config
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.lookup import current_folder
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import find, latest_in, new_header
from inspan.frontends.client.session import Session
from inspan.frontends.tui import StartupUi, run


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
def attach(session: str | None) -> int:
    """Open a session in the terminal UI, even if it is open elsewhere. Attaching changes nothing about it.

    With no SESSION, it is the active one in this folder, or else the folder's latest. If that is
    ambiguous, the board is shown.

    \b
      inspan attach
      inspan attach "$(inspan --detach 'upgrade the dependencies')"
    """

    found: str | None = None

    async def open_session(connection: Connection) -> Session:
        nonlocal found
        found = await (_default_session(connection) if session is None else find(connection, session))
        return await Session.open(connection, found or new_header(Config(current_folder())))

    async def list_if_ambiguous(ui: StartupUi) -> None:
        if not found:
            ui.show_board()

    _require_terminal("Attaching needs a terminal; `inspan tail -f` follows a session without one.")
    return run(AgentDir(), open_session, first=list_if_ambiguous)


@click.command()
def board() -> int:
    """Open the terminal UI on the board, to start, answer, review and apply tasks.

    \b
      inspan board
    """

    async def open_session(connection: Connection) -> Session:
        return await Session.open(connection, new_header(Config(current_folder())))

    async def show(ui: StartupUi) -> None:
        ui.show_board()

    _require_terminal("The board needs a terminal; `inspan ps` lists the tasks without one.")
    return run(AgentDir(), open_session, first=show)


def _require_terminal(problem: str) -> None:
    if not (os.isatty(0) and os.isatty(1)):
        raise InspanError(problem)


async def _default_session(connection: Connection) -> str | None:
    active = await connection.store.ask(ListSessions(active=True, children=False))
    if not active:
        return await latest_in(connection, current_folder())
    here = [state for state in active if state.config.cwd == current_folder()]
    return here[0].id if len(here) == 1 else None
