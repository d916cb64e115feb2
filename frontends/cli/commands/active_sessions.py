"""Commands for active sessions: ps, send, stop and answer."""

import click

from inspan.bus.messages.store import FindSession, ListSessions
from inspan.bus.model.tasks import Task
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.ids import short_id
from inspan.common.text import one_line
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.lookup import current_folder
from inspan.frontends.cli.tables import json_flag, show_json, show_table
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.tasks import control
from inspan.frontends.client.tasks.listing import list_tasks
from inspan.frontends.shared.blocking import connected, show, warn
from inspan.frontends.shared.formatting import ago, dollars, short_path
from inspan.frontends.shared.prompt_input import names_a_file, read_messages, save_unsent_on_error
from inspan.frontends.shared.task_text import describe_changes, question_lines, status_line

_TITLE_WIDTH = 48
_DETAIL_WIDTH = 400


@click.command()
@click.option("-a", "--all", "everything", is_flag=True, help="Include applied and discarded tasks, and idle sessions.")
@click.option("--active", is_flag=True, help="Only what is queued, working or needs you.")
@json_flag
def ps(everything: bool, active: bool, as_json: bool) -> None:
    """List the tasks that are not yet applied or discarded, and any other session that is working or paused.

    \b
      inspan ps
      inspan ps --json | jq '.[] | select(.state == "ready to review") | .id'
    """
    listed = connected(lambda connection: list_tasks(connection, everything=everything), any_version=True)
    tasks = [task for task in listed if task.is_active or not active]
    if as_json:
        show_json(tasks)
    elif not tasks:
        show("No session is active." if active else "No task is open, and no session is active.")
    else:
        headings = ("ID", "STATE", "TITLE", "CHANGES", "COST", "ACTIVE", "FOLDER")
        show_table(headings, list(map(_row, tasks)), right=("COST",), details=list(map(_details, tasks)))


def _row(task: Task) -> tuple[str, ...]:
    folder = short_path(task.cwd) + (f" on {task.host}" if task.host else "")
    attached = f" (attached: {', '.join(task.frontends)})" if task.frontends else ""
    title = one_line(f"↳ {task.title}" if task.parent else task.title, _TITLE_WIDTH)
    return (
        short_id(task.id),
        task.state,
        title,
        describe_changes(task) or "-",
        dollars(task.cost),
        ago(task.updated),
        folder + attached,
    )


def _details(task: Task) -> list[str]:
    if task.question:
        return [*question_lines(task.question), f"To answer: inspan answer {short_id(task.id)} ANSWER"]
    group = (
        f"One of a --best-of, by {task.model}: inspan compare {short_id(task.id)}"
        if task.group and task.is_open
        else ""
    )
    return [one_line(line, _DETAIL_WIDTH) for line in (status_line(task), group) if line]


@click.command()
@click.argument("session", shell_complete=complete_session)
@click.argument("words", nargs=-1, metavar="[@FILE]... MESSAGE")
@click.option("-f", "--follow-up", is_flag=True, help="If it is busy, wait until the model is done.")
@click.option("-s", "--steer", is_flag=True, help="If it is busy, deliver before its next turn (the default).")
def send(session: str, words: tuple[str, ...], follow_up: bool, steer: bool) -> None:
    """Send a message and exit. An idle session starts to work on it; a busy one queues it.

    \b
      inspan send 3f9c1a2b "leave numpy as it is"
      inspan send --follow-up 3f9c1a2b "then write the changelog entry"
    """
    if follow_up and steer:
        raise click.UsageError("Give either --follow-up or --steer.")
    files = [word for word in words if names_a_file(word)]
    text = " ".join(word for word in words if word not in files)
    if not (messages := read_messages([*files, text], piped=not text)):
        raise click.UsageError("There is no message to send.")

    async def submit(connection: Connection) -> None:
        found = await connection.store.ask(FindSession(session))
        while messages:
            receipt = await control.send(connection, found, messages[0], "followUp" if follow_up else "steer")
            del messages[0]
        show({"started": "Started.", "queued": "Queued.", "handled": "Done."}[receipt.disposition])

    with save_unsent_on_error(AgentDir(), messages):
        connected(submit)


@click.command()
@click.argument("sessions", nargs=-1, metavar="[SESSION]...", shell_complete=complete_session)
@click.option("-a", "--all", "everything", is_flag=True, help="Stop every active session.")
def stop(sessions: tuple[str, ...], everything: bool) -> None:
    """Abort a run and its commands. With no SESSION, the active one in this folder.

    \b
      inspan stop 3f9c1a2b
      inspan stop --all
    """

    async def abort(connection: Connection) -> None:
        folder = None if everything or sessions else current_folder()
        active = await connection.store.ask(ListSessions(folder, active=True, children=folder is None))
        working = [state.id for state in active if state.has_work]
        if not (sessions or everything) and len(working) != 1:
            raise InspanError(f"{len(working) or 'No'} sessions are active in this folder; name one from `inspan ps`.")
        for session in [await connection.store.ask(FindSession(handle)) for handle in sessions] or working:
            was_active = await control.stop(connection, session)
            show(f"Stopped {short_id(session)}." if was_active else f"{short_id(session)} was not active.")

    connected(abort, any_version=True)


@click.command()
@click.argument("session", shell_complete=complete_session)
@click.argument("words", nargs=-1, metavar="[ANSWER]")
def answer(session: str, words: tuple[str, ...]) -> None:
    """Answer a session's open question: yes or no, an option or its number, or text. With no ANSWER, show it.

    \b
      inspan answer 3f9c1a2b
      inspan answer 3f9c1a2b yes
      inspan answer 3f9c1a2b no, use the staging database
    """

    async def reply(connection: Connection) -> None:
        found = await connection.store.ask(FindSession(session))
        question = await control.open_question(connection, found)
        if not words:
            show("\n".join(question_lines(question)))
            return
        given = await control.answer(connection, found, question, " ".join(words))
        if question.options and question.free_text and given not in question.options:
            warn("That is none of the options, so it was passed on as your own words.")

    connected(reply)
