"""`inspan search`."""

import click

from inspan.bus.messages.store import FindSession
from inspan.bus.messages.store_admin import Hit, Search
from inspan.common.ids import short_id
from inspan.common.text import one_line
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.index_queries import ask_index, filter_options
from inspan.frontends.cli.tables import json_flag, show_json
from inspan.frontends.client.connection import Connection
from inspan.frontends.shared.blocking import connected, warn
from inspan.frontends.shared.formatting import local_time, short_path
from inspan.frontends.shared.search import snippet_pieces


# With no short options, not even -h, a word such as -Wall or -lh is searched for as it is.
@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, required=True)
@filter_options
@click.option("--session", metavar="SESSION", shell_complete=complete_session, help="Only this session.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=20, metavar="N", help="How many entries (20).")
@json_flag
@click.help_option("--help")
def search(
    words: tuple[str, ...],
    project: str | None,
    since: int | None,
    until: int | None,
    session: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """Find the latest entries, in any session, that have all of WORDS. Tool output is included.

    \b
      inspan search connection refused
      inspan search '"exact phrase"' 'migrat*' --project . --since 7d
    """
    if words == ("-h",):
        click.echo(click.get_current_context().get_help())
        return

    async def ask(connection: Connection) -> list[Hit]:
        within = session and await connection.store.ask(FindSession(session))
        return await ask_index(connection, Search(" ".join(words), project, within, since, until, limit))

    hits = connected(ask)
    if as_json:
        show_json(hits)
    elif not hits:
        warn(f"No entry has all of these words: {one_line(' '.join(words), 200)}")
    else:
        click.echo("\n\n".join(map(_paragraph, _by_session(hits))))
        if len(hits) == limit:
            warn(f"\nThese are the latest {limit}; --limit shows more.")


def _by_session(hits: list[Hit]) -> list[list[Hit]]:
    groups: dict[str, list[Hit]] = {}
    for hit in hits:
        groups.setdefault(hit.session, []).append(hit)
    return list(groups.values())


def _paragraph(hits: list[Hit]) -> str:
    first = hits[0]
    folder = click.style(one_line(short_path(first.cwd), 200), dim=True)
    title = click.style(one_line(first.title, 60), bold=True)
    lines = [f"{click.style(short_id(first.session), fg='cyan')}  {title}  {folder}"]
    for hit in hits:
        lines.append(f"  {click.style(f'{local_time(hit.at)}  {one_line(hit.kind, 30)}:', dim=True)} {_marked(hit)}")
    return "\n".join(lines)


def _marked(hit: Hit) -> str:
    pieces = snippet_pieces(hit)
    return "".join(click.style(text, fg="yellow", bold=True) if matches else text for text, matches in pieces)
