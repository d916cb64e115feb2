"""`inspan sessions`: list, show, tree, rename, delete and rebuild."""

import shutil
import sys

import click
from msgspec import Raw, to_builtins

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.store import FindSession, ListSessions, ReadState
from inspan.bus.messages.store_admin import Delete, Rebuild
from inspan.bus.model.entries import read_entry
from inspan.bus.model.state import SessionState, Status
from inspan.common.errors import InspanError
from inspan.common.ids import short_id
from inspan.common.text import one_line, pluralise
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.lookup import current_folder, resolve_session
from inspan.frontends.cli.tables import json_flag, show_json, show_table
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.tasks import control
from inspan.frontends.client.transfer import read_session
from inspan.frontends.export.formats import render
from inspan.frontends.shared.blocking import connected, show, write
from inspan.frontends.shared.entry_summary import headline
from inspan.frontends.shared.formatting import ago, short_path
from inspan.frontends.shared.session_summary import title_of
from inspan.frontends.shared.task_text import describe_deletion
from inspan.frontends.shared.tree_rows import outline_entries
from inspan.store.projections.tree import Tree, lineage, tree_json


class SessionRow(JsonStruct, frozen=True):
    """One session in `inspan sessions list`."""

    id: str
    name: str | None
    title: str
    cwd: str
    state: Status
    updated: int
    model: str | None
    messages: int
    cost: float
    parent_session: str | None
    leaf_id: str | None
    first_line: str

    @classmethod
    def of(cls, state: SessionState) -> "SessionRow":
        return cls(
            id=state.id,
            name=state.name,
            title=state.title,
            cwd=state.config.cwd,
            state=state.status,
            updated=state.updated,
            model=str(state.model) if state.model else None,
            messages=state.totals.messages,
            cost=state.totals.usage.cost.total,
            parent_session=state.header.parent_session,
            leaf_id=state.leaf,
            first_line=state.first_line,
        )


class _ListsByDefault(click.Group):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        bare = not arguments or (arguments[0].startswith("-") and arguments[0] not in context.help_option_names)
        completing = context.resilient_parsing and not arguments
        return super().parse_args(context, ["list", *arguments] if bare and not completing else arguments)


@click.group(cls=_ListsByDefault)
def sessions() -> None:
    """List, read, rename and delete sessions.

    A SESSION is an id, either end of one, or a name. Where it may be left out, it is this folder's latest.

    \b
      inspan sessions
      inspan sessions show 3f9c1a2b
    """


@sessions.command("list")
@click.option("-a", "--all", "everywhere", is_flag=True, help="List the sessions of every folder.")
@click.option("-n", "--limit", type=click.IntRange(1, 1 << 30), metavar="N", help="Only the latest N.")
@json_flag
def list_(everywhere: bool, limit: int | None, as_json: bool) -> None:
    """List this folder's sessions, latest first.

    \b
      inspan sessions list --all -n 10
    """
    wanted = ListSessions(None if everywhere else current_folder(), limit=limit)
    found = list(map(SessionRow.of, connected(lambda connection: connection.store.ask(wanted), any_version=True)))
    if as_json:
        show_json(found)
    elif not found:
        show("There are no sessions." if everywhere else "This folder has no sessions; --all shows those of others.")
    else:
        rows = [
            (short_id(row.id), row.state, ago(row.updated), f"{row.messages:,}", f"${row.cost:.2f}")
            + (short_path(row.cwd),) * everywhere
            + (row.title,)
            for row in found
        ]
        headings = ("ID", "STATE", "ACTIVE", "MESSAGES", "COST", *("FOLDER",) * everywhere, "TITLE")
        show_table(headings, rows, right=("MESSAGES", "COST"))


def _read(handle: str | None) -> tuple[SessionState, list[Raw]]:
    async def read(connection: Connection) -> tuple[SessionState, list[Raw]]:
        return await read_session(connection.store, await resolve_session(connection, handle, only_to_read=True))

    return connected(read)


@sessions.command("show")
@click.argument("session", required=False, shell_complete=complete_session)
@json_flag
def show_(session: str | None, as_json: bool) -> None:
    """Print a session's current branch, as Markdown.

    \b
      inspan sessions show 3f9c1a2b | less
    """
    state, raws = _read(session)
    if not as_json:
        write(b"".join(render(state, raws, "markdown")))
        return
    entries = list(map(read_entry, raws))
    raw_of = {entry.id: raw for entry, raw in zip(entries, raws, strict=True)}
    show_json(
        to_builtins(SessionRow.of(state)) | {"entries": [raw_of[entry.id] for entry in Tree(entries).path(state.leaf)]}
    )


@sessions.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("-a", "--all", "everything", is_flag=True, help="Include tool calls and other entries.")
@json_flag
def tree(session: str | None, everything: bool, as_json: bool) -> None:
    """Draw every branch of a session. `*` marks the current one, and `>` its leaf.

    \b
      inspan sessions tree --all
    """
    state, raws = _read(session)
    if as_json:
        show_json({"sessionId": state.id, "leafId": state.leaf, "tree": Raw(tree_json(raws))})
        return
    whole = Tree(map(read_entry, raws))
    current = set(lineage(whole.parents, state.leaf))
    width = shutil.get_terminal_size((160, 0)).columns
    rows = list(whole.rows(None if everything else outline_entries(whole, state.leaf)))
    id_width = max((len(row.entry.id[:64]) for row in rows), default=0)
    lines = []
    for entry, guide in rows:
        kind, text = headline(entry, width)
        label = f"[{one_line(found.text, 40)}] " if (found := whole.labels.get(entry.id)) else ""
        mark = ">" if entry.id == state.leaf else "*" if entry.id in current else " "
        start = f"{mark} {one_line(entry.id, 64):{id_width}}  {guide}"
        line = start + one_line(f"{label}{kind}: {text}" if text else label + kind, max(20, width - len(start)))
        lines.append(click.style(line, bold=kind == "user" or None, dim=entry.id not in current or None))
    click.echo("\n".join(lines))


@sessions.command()
@click.argument("session", shell_complete=complete_session)
@click.argument("name", nargs=-1, required=True)
@json_flag
def rename(session: str, name: tuple[str, ...], as_json: bool) -> None:
    """Give a session a name. An empty one removes its name.

    \b
      inspan sessions rename 3f9c1a2b "async config"
    """

    async def run(connection: Connection) -> SessionState:
        found = await connection.store.ask(FindSession(session))
        await control.rename(connection, found, " ".join(name))
        return await connection.store.ask(ReadState(found))

    state = connected(run)
    if as_json:
        show_json(SessionRow.of(state))
    else:
        show(f"{short_id(state.id)} is now named {state.name}." if state.name else f"{short_id(state.id)} has no name.")


@sessions.command()
@click.argument("handles", nargs=-1, required=True, metavar="SESSION...", shell_complete=complete_session)
@click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
@json_flag
def delete(handles: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Erase sessions with their child sessions, snapshots, spill files, workspaces and branches. Forks are kept.

    \b
      inspan sessions delete 3f9c1a2b 77d0e4c5 --yes
    """

    async def run(connection: Connection) -> tuple[str, ...]:
        store = connection.store
        found = tuple(dict.fromkeys([await store.ask(FindSession(handle)) for handle in handles]))
        if not yes:
            await _confirm_deletion(connection, found)
        with_children = await store.ask(Delete(found))
        return tuple(dict.fromkeys((*found, *with_children)))

    deleted = connected(run)
    if as_json:
        show_json({"deleted": deleted})
    else:
        show(f"Deleted {', '.join(map(short_id, deleted))}.")


async def _confirm_deletion(connection: Connection, found: tuple[str, ...]) -> None:
    """Asks in a terminal. Without one, it only refuses to drop work that was never applied."""
    for session in found:
        try:
            state = await connection.store.ask(ReadState(session))
        except InspanError:  # a damaged session can be deleted too
            continue
        warning = describe_deletion(state)
        if sys.stdin.isatty():
            click.echo(f"{short_id(session)}  {title_of(state)}  {warning}".rstrip(), err=True)
        elif warning and not state.has_work:
            raise InspanError(f"{short_id(session)} is a task. {warning} Apply it, or give --yes.")
    if sys.stdin.isatty():
        click.confirm("Delete permanently?", abort=True, err=True)


@sessions.command()
@json_flag
def rebuild(as_json: bool) -> None:
    """Rebuild the list of sessions and the search index from the log.

    \b
      inspan sessions rebuild
    """
    count = connected(lambda connection: connection.store.ask(Rebuild()))
    if as_json:
        show_json({"sessions": count})
    else:
        show(f"Rebuilt {pluralise(count, 'session')} and the index.")
