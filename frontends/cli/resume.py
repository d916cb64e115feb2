"""`--resume` without the full-screen picker, and `--session-dir`, which keeps sessions as files too."""

import sys
from pathlib import Path

import click
from msgspec.structs import replace

from inspan.bus.messages.store import ListSessions
from inspan.common.errors import InspanError
from inspan.common.ids import short_id
from inspan.frontends.cli.flags import Flags
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import SessionTarget
from inspan.frontends.client.session import Session
from inspan.frontends.export.formats import export_session
from inspan.frontends.shared.blocking import warn

_LISTED_SESSIONS = 20


async def choose_target(connection: Connection, flags: Flags) -> SessionTarget:
    """The session that the user picks from a list, or that the flags name among the files in `--session-dir`."""
    target = flags.target
    if flags.resume:
        return replace(target, session=await _ask_which(connection, target.cwd))
    files = sorted(Path(flags.session_dir or "").expanduser().glob("*.jsonl"), key=lambda file: file.stat().st_mtime)
    if target.latest:
        return replace(target, latest=False, session=str(files[-1]) if files else None)
    named = [file for file in files if target.session and f"_{target.session}" in file.name]
    return replace(target, session=str(named[-1])) if named else target


async def save_as_file(session: Session, folder: str) -> None:
    """Exports the session as JSONL. Pi never uses the file's name, so one imported from here is not overwritten."""
    header = session.state.header
    directory = Path(folder).expanduser()
    path = directory / f"{header.timestamp.replace(':', '-').replace('.', '-')}_{header.id}.inspan.jsonl"
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InspanError(f"Cannot make {directory}: {error.strerror}.") from error
    await export_session(session.connection.store, session.id, str(path))


async def _ask_which(connection: Connection, cwd: str) -> str:
    if not sys.stdin.isatty():
        raise InspanError("--resume asks in a terminal; a script names the session with --session or -c.")
    if not (states := await connection.store.ask(ListSessions(cwd, limit=_LISTED_SESSIONS))):
        raise InspanError("This folder has no sessions yet; `inspan sessions list --all` shows those of others.")
    for number, state in enumerate(states, 1):
        warn(f"{number:3}  {short_id(state.id)}  {state.title[:64]}")
    picked: int = click.prompt("Which one", 1, type=click.IntRange(1, len(states)), err=True)
    return states[picked - 1].id
