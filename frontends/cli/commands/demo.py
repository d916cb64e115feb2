"""`inspan demo`: a scripted task and then three at once, in the terminal UI, a browser or plain lines."""

import os
from typing import TYPE_CHECKING

import click

from inspan.bus.model.changes import MergeConflict
from inspan.bus.model.tasks import Task
from inspan.bus.transport.loop import sleep
from inspan.common.errors import InspanError
from inspan.frontends.cli.commands.demo_project import (
    CHECK,
    NOTICE,
    PARALLEL_TASKS,
    TASK,
    DemoProject,
    demo_environment,
    git,
)
from inspan.frontends.client import changes
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.fleet import list_processes
from inspan.frontends.client.follower import FeedItem
from inspan.frontends.client.projector import Projector
from inspan.frontends.client.session import Session, user_message
from inspan.frontends.client.tasks.listing import TaskFollower
from inspan.frontends.client.tasks.starting import TaskOptions, start_task
from inspan.frontends.shared.blocking import connected, warn
from inspan.frontends.shared.board.labels import check_label, size_label, state_label
from inspan.frontends.shared.event_formatter import EventFormatter
from inspan.frontends.shared.spans import joined

if TYPE_CHECKING:
    from inspan.frontends.tui import StartupUi

_READING_SECONDS = 3
_NEXT = "Next, three tasks at once, each in its own copy of the checkout."


@click.command()
@click.option("--web", "in_browser", is_flag=True, help="Show it in a browser.")
@click.option("--no-open", is_flag=True, help="With --web, only print the link.")
def demo(in_browser: bool, no_open: bool) -> int:
    """Watch inspan do a small task in a scratch project, and then three at once. It needs no key and no network.

    \b
      inspan demo
      inspan demo --web
    """
    if in_browser:
        with demo_environment(seconds_per_word=0.06) as project:
            return _run_in_browser(project, opens=not no_open)
    if os.isatty(0) and os.isatty(1):
        with demo_environment(seconds_per_word=0.06) as project:
            return _run_in_tui(project)
    click.secho(NOTICE, fg="yellow")
    with demo_environment(seconds_per_word=0.04 if os.isatty(1) else 0) as project:
        return connected(lambda connection: _run_as_text(connection, project), project.agent_dir)


def _run_in_tui(project: DemoProject) -> int:
    from inspan.frontends.tui import run

    async def announce(ui: "StartupUi") -> None:
        ui.say(NOTICE, "warning", "!")
        ui.spawn(conclude(ui))

    async def conclude(ui: "StartupUi") -> None:
        await ui.session.until(lambda state: state.totals.messages and not state.busy)
        ui.say(_NEXT, "accent")
        await sleep(ui.session.connection.loop, _READING_SECONDS)
        ui.show_board()
        await _start_tasks(ui.session)
        advice = "Two of them conflict, and r has the agent resolve that. Esc goes back, and ctrl+d exits."
        ui.say(f"Your turn: once a task is ready, Enter reviews it and c commits it. {advice}", "accent")

    return run(project.agent_dir, project.open, [user_message(TASK)], first=announce, scratch=True)


def _run_in_browser(project: DemoProject, *, opens: bool) -> int:
    from inspan.frontends.web.access.address import Address
    from inspan.frontends.web.launch import run_server

    async def script(connection: Connection) -> None:
        click.echo(f"{NOTICE}\nOnce the three tasks are ready, review and apply them. Ctrl+C ends the demo.")
        session = await project.open(connection)
        session.follow(live=False)
        await (await session.prompt(user_message(TASK), detach=True))
        await _start_tasks(session)

    run_server(project.agent_dir, Address(), "frontend", opens=opens, folder=str(project.project), script=script)
    return 0


async def _run_as_text(connection: Connection, project: DemoProject) -> int:
    def print_events(item: FeedItem) -> None:
        for event in projector.feed(item):
            for line in formatter.format(event):
                click.echo(line)

    running = await list_processes(connection)
    click.secho(", ".join(f"{process.role} (pid {process.pid})" for process in running) + "\n", dim=True)
    session = await project.open(connection)
    projector = Projector(session.state)
    formatter = EventFormatter()
    session.listeners.append(print_events)
    session.attach("demo")
    if problem := (await (await session.prompt(user_message(TASK)))).problem:
        warn(problem)
        return 1
    click.secho(f"\n{_NEXT}", fg="yellow")
    for task_id in await _start_tasks(session):
        await _commit_when_ready(connection, task_id)
    click.echo(f"\n$ git log --oneline\n{git(project.project, 'log', '--oneline', '--no-color')}", nl=False)
    return 0


async def _start_tasks(session: Session) -> list[str]:
    options = TaskOptions.like(session.state, check=CHECK)
    return [await start_task(session.connection, user_message(prompt), options) for prompt in PARALLEL_TASKS]


async def _commit_when_ready(connection: Connection, task_id: str) -> None:
    task = await _settled(connection, task_id)
    facts = joined([[state_label(task)], size_label(task.changes, with_files=True), check_label(task.check)])
    click.echo(f"{click.style(f'› {task.title}', bold=True)}\n  {''.join(text for text, _ in facts)}")
    outcome = await changes.apply(connection, task_id, commit=True)
    if isinstance(outcome, MergeConflict):
        click.secho(f"  {changes.describe_conflict(outcome)}, so its agent resolves that", fg="yellow")
        await changes.resolve(connection, task_id)
        await _settled(connection, task_id)
        outcome = await changes.apply(connection, task_id, commit=True)
    if isinstance(outcome, MergeConflict):
        raise InspanError(f"The demo has failed: {changes.describe_conflict(outcome)}.")
    for line in changes.summary(outcome):
        click.echo(f"  {line}")


async def _settled(connection: Connection, task_id: str) -> Task:
    follower = TaskFollower(connection, everything=True)
    await follower.load()
    await follower.until_done([task_id])
    return follower.tasks[task_id]
