"""Imports many session files, with a progress bar."""

import sys
from pathlib import Path

import click

from inspan.bus.messages.store import ListSessions, ReadState
from inspan.common.errors import InspanError
from inspan.common.text import well_formed
from inspan.frontends.client import transfer
from inspan.frontends.client.connection import Connection


def session_files_under(*folders: Path) -> list[Path]:
    """The session files under some folders. Their names begin with the time, so a session sorts before its forks."""
    found = {path for folder in folders for path in folder.rglob("*.[jJ][sS][oO][nN][lL]")}
    files = [path for path in found if path.is_file() and not path.name.startswith(".")]
    return sorted(files, key=lambda path: (path.name, path))


async def import_sessions(connection: Connection, files: list[Path], problems: list[str]) -> list[dict[str, str]]:
    """The file, session and outcome of each. What is wrong with a file is added to `problems`."""
    store = connection.store
    results = []
    seqs = {state.id: state.seq for state in await store.ask(ListSessions())}
    sizes = [file.stat().st_size for file in files]
    with click.progressbar(
        length=sum(sizes), label="Importing", file=sys.stderr, hidden=not (files and sys.stderr.isatty())
    ) as bar:
        for file, size in zip(files, sizes, strict=True):
            end = bar.pos + size
            try:
                session = await transfer.import_file(store, str(file), warn=problems.append, advance=bar.update)
            except InspanError as error:
                if error.code == "unsaved":
                    raise
                problems.append(str(error))
                session = ""
                outcome = "failed"
            else:
                before = seqs.get(session)
                seqs[session] = (await store.ask(ReadState(session))).seq
                outcome = "new" if before is None else "same" if before == seqs[session] else "grown"
            results.append({"file": well_formed(str(file)), "session": session, "outcome": outcome})
            bar.update(end - bar.pos)
    return results
