"""`inspan demo`."""

import os

import click

from inspan.bus.records import Config
from inspan.frontends.cli.fleet import processes
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.follower import News
from inspan.frontends.client.opening import new_header
from inspan.frontends.client.projector import Projector
from inspan.frontends.client.session import Session, user_message
from inspan.frontends.demo import NOTICE, TASK, Stage, staged
from inspan.frontends.narration import Narrator
from inspan.frontends.terminal import connected, warn


@click.command()
def demo() -> int:
    """Watch inspan do a small task in a scratch project. It needs no key and no network."""
    click.secho(NOTICE, fg="yellow")
    with staged(seconds_per_word=0.04 if os.isatty(1) else 0) as stage:
        return connected(lambda connection: _play(connection, stage), stage.home)


async def _play(connection: Connection, stage: Stage) -> int:
    def narrate(news: News) -> None:
        for event in projector.feed(news):
            for line in narrator.tell(event):
                click.echo(line)

    running = await processes(connection)
    click.secho(", ".join(f"{process.role} (pid {process.pid})" for process in running) + "\n", dim=True)
    session = await Session.open(connection, new_header(Config(str(stage.project))))
    projector, narrator = Projector(session.state), Narrator()
    session.listeners.append(narrate)
    session.attach("demo")
    if problem := (await (await session.prompt(user_message(TASK)))).problem:
        warn(problem)
    return int(bool(problem))
