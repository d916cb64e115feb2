"""`inspan rewind`: takes a session and its files back to before a prompt."""

import os
from collections.abc import Sequence

import click

from inspan.bus.model.snapshots import FileChange, Restoration, Selection
from inspan.common.errors import InspanError
from inspan.common.ids import short_id
from inspan.common.text import one_line, pluralise
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.diff_output import show_diff
from inspan.frontends.cli.lookup import resolve_session
from inspan.frontends.client import rewind as rewinding
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import Session
from inspan.frontends.shared.blocking import connected, show, warn

_INCOMPLETE_STATUS = 3


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option(
    "-n", "--prompts", "back", type=click.IntRange(1), default=1, metavar="N", help="How many prompts to go back."
)
@click.option("--to", metavar="ENTRY", help="Go to this entry instead, on any branch.")
@click.option("--undo", is_flag=True, help="Undo the last rewind.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("--all", "everything", is_flag=True, help="Also restore files that someone else may have changed.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
def rewind(
    session: str | None, back: int, to: str | None, undo: bool, yes: bool, everything: bool, dry_run: bool
) -> int:
    """Take a session and its files back to before its last prompt. With no SESSION, this folder's latest.

    \b
      inspan rewind
      inspan rewind -n 3 --yes; inspan rewind --undo
    """

    async def work(connection: Connection) -> int:
        opened = await Session.open(connection, await resolve_session(connection, session))
        if opened.state.busy:
            raise InspanError(f"Session {short_id(opened.id)} is busy; wait for it, or end its run with `inspan stop`.")
        show(f"Session {short_id(opened.id)}{f' ({opened.state.name})' if opened.state.name else ''}")
        opened.attach("rewind", live=False)
        entry = "" if undo else to or await _earlier_prompt(opened, back)
        planned = await (rewinding.preview_undo(opened) if undo else rewinding.preview(opened, entry))
        _show_plan(planned)
        if dry_run:
            return 0
        include = Selection(all=everything)
        if not yes:
            _require_terminal()
            if planned.uncertain and not everything:
                include = _pick(planned.uncertain)
            if not click.confirm("Rewind the conversation and these files?"):
                return 1
        if undo:
            done = await rewinding.undo(opened)
        else:
            pending = await rewinding.rewind(opened, entry, include)
            _, done = await pending
        _show_outcome(planned, done)
        return _INCOMPLETE_STATUS if done.is_incomplete else 0

    if (undo and to) or ((undo or to) and back > 1):
        raise click.UsageError("Give only one of -n, --to and --undo.")
    return connected(work)


async def _earlier_prompt(session: Session, back: int) -> str:
    found = await rewinding.prompts(session, back)
    if len(found) < back:
        prompts = pluralise(len(found), "prompt") if found else "no prompts"
        raise InspanError(f"The session has {prompts} to go back over.")
    show(f"Back to before: {one_line(found[-1][1], 100)}")
    return found[-1][0]


def _show_plan(planned: Restoration) -> None:
    show_diff(planned.diff)
    for line in rewinding.summary(planned):
        show(line)
    if planned.uncertain:
        show(f"\nThese are uncertain, as they {rewinding.WHY_UNCERTAIN}:")
        show_diff(planned.uncertain_diff)
        for change in planned.uncertain:
            show(f"uncertain {change.label}")


def _show_outcome(planned: Restoration, done: Restoration) -> None:
    shown = set(rewinding.omissions(planned))
    for line in rewinding.omissions(done):
        if line not in shown:
            warn(line)
    rewound = "Rewound in part" if done.is_incomplete else "Rewound"
    show(f"{rewound}, with {pluralise(len(done.files), 'file')} restored. `inspan rewind --undo` undoes this.")
    if done.uncertain:
        listed = one_line(", ".join(change.path for change in done.uncertain), 300)
        show(f"Left as they are: {listed}. To restore them too, undo this and rewind with --all.")


def _require_terminal() -> None:
    if not os.isatty(0):
        raise InspanError("Nothing was changed, as there is no terminal to confirm in; give --yes to rewind.")


def _pick(uncertain: Sequence[FileChange]) -> Selection:
    choices = click.Choice(["none", "all", "pick"])
    answer = click.prompt("Which of the uncertain files should be restored?", "none", type=choices)
    if answer != "pick":
        return Selection(all=answer == "all")
    picked = [change.path for change in uncertain if click.confirm(f"{change.label}?")]
    return Selection(paths=tuple(picked))
