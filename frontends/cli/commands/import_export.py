"""`inspan import` and `inspan export`."""

import os
from pathlib import Path

import click

from inspan.common.errors import InspanError
from inspan.frontends.cli.completers import complete_path, complete_session
from inspan.frontends.cli.lookup import resolve_session
from inspan.frontends.cli.session_import import import_sessions, session_files_under
from inspan.frontends.cli.tables import json_flag, show_json
from inspan.frontends.client import transfer
from inspan.frontends.client.connection import Connection
from inspan.frontends.export.formats import SUFFIXES, Format, export_session, render
from inspan.frontends.shared.blocking import connected, show, warn, write

_OUTCOMES = {"new": "imported", "grown": "brought up to date", "same": "already here", "failed": "failed"}


@click.command("import")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[PATH]...")
@click.option("--from-pi", is_flag=True, help="All of Pi's folder: ~/.pi/agent, or the PATH of another or of a .pi.")
@json_flag
def import_(paths: tuple[Path, ...], from_pi: bool, as_json: bool) -> int:
    """Import your setup from Pi, or just session files. Pi's files are not changed, and a repeat is harmless.

    \b
      inspan import --from-pi          settings, keys, skills, sessions...
      inspan import --from-pi .pi      this project's own
      inspan import ~/.pi/agent/sessions
    """
    if from_pi:
        from inspan.frontends.cli.from_pi.command import import_from_pi

        if len(paths) > 1 or not all(path.is_dir() for path in paths):
            raise click.UsageError("--from-pi takes one folder, or none.")
        return import_from_pi(paths[0] if paths else None, as_json=as_json)
    if not paths:
        raise click.UsageError("Name a session file or a folder of them, or use --from-pi.")
    files = [file for path in paths for file in (_files_under(path) if path.is_dir() else [path])]
    problems: list[str] = []
    try:
        results = connected(lambda connection: import_sessions(connection, files, problems))
    finally:
        for problem in problems:  # only now, or they would tear the progress bar
            warn(problem)
    outcomes = [result["outcome"] for result in results]
    if as_json:
        show_json(results)
    elif len(results) == 1 and results[0]["session"]:
        show(f"Session {results[0]['session']}: {_OUTCOMES[outcomes[0]]}.")
    elif len(results) > 1:
        show(", ".join(f"{outcomes.count(key)} {words}" for key, words in _OUTCOMES.items() if key in outcomes) + ".")
    return int("failed" in outcomes)


def _files_under(folder: Path) -> list[Path]:
    if not (found := session_files_under(folder)):
        raise InspanError(f"There is no .jsonl file under {folder}; Pi keeps its sessions in ~/.pi/agent/sessions.")
    return found


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.argument("path", required=False, shell_complete=complete_path)
@click.option("-o", "--output", metavar="PATH", help="The same as PATH, for when no SESSION is given.")
@click.option("--format", "kind", type=click.Choice(list(SUFFIXES)), help="Otherwise PATH's suffix decides.")
@click.option("--force", is_flag=True, help="Replace the file if there is one.")
def export(session: str | None, path: str | None, output: str | None, kind: Format | None, force: bool) -> None:
    """Write a session as one HTML page, as Markdown, or as JSONL that Pi opens. PATH may be a folder, or `-`.

    \b
      inspan export                    this folder's latest session, as a page
      inspan export 3f9a notes.md
      inspan export -o - --format jsonl
    """
    path = path or output
    if path and os.path.isfile(path) and not force:
        raise InspanError(f"{path} exists already; choose another name, or add --force.")

    async def run(connection: Connection) -> None:
        found = await resolve_session(connection, session, only_to_read=True)
        if path == "-":
            write(b"".join(render(*await transfer.read_session(connection.store, found), kind or "markdown")))
        else:
            show(await export_session(connection.store, found, path, kind))

    connected(run)
