"""`inspan diff`, `apply` and `discard`: review a session's changes, and take or drop a task's."""

import os
from collections.abc import Awaitable, Callable
from functools import partial

import click

from inspan.bus.messages.store import ListSessions, ReadState
from inspan.bus.model.changes import STILL_AT_WORK, Applied, Diff, MergeConflict
from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.records import Asked, Record
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.common.ids import short_id
from inspan.common.text import one_line, well_formed
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.diff_output import show_diff
from inspan.frontends.cli.lookup import folder_filter, resolve_session
from inspan.frontends.cli.tables import json_flag, show_json
from inspan.frontends.client import changes
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.follower import FeedItem
from inspan.frontends.client.session import Session
from inspan.frontends.shared.blocking import connected, show, warn
from inspan.frontends.shared.task_text import describe_loss

_RESOLVE_ROUNDS = 3  # the checkout may change again while the agent works


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("--unapplied", is_flag=True, help="Show only what the next `inspan apply` would bring.")
@json_flag
def diff(session: str | None, unapplied: bool, as_json: bool) -> None:
    """Show what a session has changed. With no SESSION, this folder's latest task, or else its latest session.

    \b
      inspan --worktree -p "fix the flaky test"; inspan diff
    """

    async def run(connection: Connection) -> Diff:
        state = await _choose(connection, session, tasks_only=False)
        found = await changes.diff(connection, state.id, unapplied=unapplied)
        _announce(state)
        return found

    found = connected(run)
    if as_json:
        show_json(found)
        return
    show_diff(found.diff)
    if not found.files:
        warn("The session has nothing left to apply." if unapplied else "The session has changed no files.")
    for line in (*changes.describe_unshown(found), *found.notes):
        warn(line)


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("--commit", is_flag=True, help="Also make one commit of the task's changes, and of nothing else.")
@click.option("-m", "--message", help="The message of that commit. Implies --commit.")
@click.option("--resolve", is_flag=True, help="On a merge conflict, have the task's agent resolve it, and then apply.")
@click.option("--again", is_flag=True, help="Also apply what was applied before, if you have undone it.")
@click.option("--allow-markers", is_flag=True, help="Also apply files that are meant to contain conflict markers.")
@json_flag
def apply(
    session: str | None,
    commit: bool,
    message: str | None,
    resolve: bool,
    again: bool,
    allow_markers: bool,
    as_json: bool,
) -> None:
    """Merge a task's new changes into your files, uncommitted. On a merge conflict, nothing changes.

    \b
      inspan apply 3f9c1a2b
      inspan apply 3f9c1a2b --commit --resolve
    """

    async def run(connection: Connection) -> Applied:
        state = await _choose(connection, session, tasks_only=True)
        attempt = partial(
            changes.apply,
            connection,
            state.id,
            commit=commit,
            message=message and well_formed(message),
            again=again,
            allow_markers=allow_markers,
        )
        outcome = await attempt()
        if resolve:
            outcome = await _resolve_and_apply(connection, state.id, outcome, attempt)
        if isinstance(outcome, MergeConflict):
            if as_json:
                show_json(outcome)
            raise InspanError(_describe_refusal(state, outcome))
        _announce(state)
        return outcome

    if resolve and again:
        raise InspanError("--resolve merges only what was not applied yet, so it cannot go with --again.")
    applied = connected(run)
    if as_json:
        show_json(applied)
        return
    for line in changes.summary(applied):
        show(line)


@click.command()
@click.argument("session", shell_complete=complete_session)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def discard(session: str, yes: bool) -> None:
    """Drop a task's workspace and branch, or dismiss a paused or failed run. The conversation is kept.

    \b
      inspan discard 3f9c1a2b --yes
    """

    async def run(connection: Connection) -> None:
        state = await _choose(connection, session, tasks_only=False)
        if state.has_work:  # or it could finish before the request arrives, and be dropped without a question
            raise InspanError(STILL_AT_WORK)
        if not yes and (loss := describe_loss(state)):
            if not os.isatty(0):
                raise InspanError("Nothing was discarded, as there is no terminal to confirm in; give --yes.")
            _announce(state)
            click.confirm(f"Discard {loss}?", abort=True, err=True)
        notes = await changes.discard(connection, state.id)
        done = "Discarded" if isinstance(state.config.placement, SyncedCopy) else "Dismissed the last run of"
        for line in (f"{done} {short_id(state.id)}: {one_line(state.title, 100)}", *notes):
            show(line)

    connected(run)


async def _resolve_and_apply(
    connection: Connection,
    session_id: str,
    outcome: Applied | MergeConflict,
    attempt: Callable[[], Awaitable[Applied | MergeConflict]],
) -> Applied | MergeConflict:
    for _ in range(_RESOLVE_ROUNDS):
        if isinstance(outcome, Applied):
            break
        if conflicts := await changes.update(connection, session_id):
            warn(f"The agent is resolving the conflicts in {one_line(', '.join(conflicts), 300)}.")
            await _await_agent(connection, session_id, conflicts)
        outcome = await attempt()
    return outcome


async def _await_agent(connection: Connection, session_id: str, conflicts: tuple[str, ...]) -> None:
    """Follows the run without attaching, so the task stays a background task and goes on if this command is ended."""

    def report_question(item: FeedItem) -> None:
        if isinstance(item, Record) and isinstance(item.fact, Asked):
            warn(f"It asks: {item.fact.question.title} Use `inspan answer {short_id(session_id)}`.")

    session = await Session.open(connection, session_id)
    session.listeners.append(report_question)
    session.follow(live=False)
    outcome = await (await session.prompt(changes.resolve_prompt(conflicts), detach=True))
    if outcome.problem:
        raise InspanError(f"Nothing was applied, as the agent did not finish. {outcome.problem}")
    if outcome.text:
        warn(outcome.text)


async def _choose(connection: Connection, handle: str | None, *, tasks_only: bool) -> SessionState:
    """The session that was named, or else the folder's latest task, so that `diff` shows what `apply` would take.

    If that task is closed, or there is none, any kind of session may be chosen instead.
    """
    if handle is not None:
        return await connection.store.ask(ReadState(await resolve_session(connection, handle)))
    states = await connection.store.ask(ListSessions(folder_filter(connection), children=False))
    for state in states:
        if isinstance(place := state.config.placement, SyncedCopy):
            return state if tasks_only or not place.closed else states[0]
    if tasks_only or not states:
        kind = "session that was started with --on LABEL or --worktree" if tasks_only else "sessions"
        raise InspanError(f"This folder has no {kind}; name one from `inspan sessions --all`.")
    return states[0]


def _announce(state: SessionState) -> None:
    warn(f"Session {short_id(state.id)}: {one_line(state.title, 100)}")  # on stderr, as a diff may be piped


def _describe_refusal(state: SessionState, conflict: MergeConflict) -> str:
    cure = f"`inspan apply {short_id(state.id)} --resolve` has its agent resolve that"
    other = (
        "if the markers are meant to be there, use --allow-markers"
        if conflict.markers
        else "or undo your own changes there"
    )
    return (
        f"Nothing of session {short_id(state.id)} was applied: {changes.describe_conflict(conflict)}. {cure}; {other}."
    )
