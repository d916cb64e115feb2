"""The commands that follow a `--best-of`: compare and pick."""

import click

from inspan.bus.model.changes import MergeConflict
from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.common.ids import short_id
from inspan.frontends.cli.best_of import show_candidates
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.lookup import folder_filter
from inspan.frontends.cli.tables import json_flag
from inspan.frontends.client import changes
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import find
from inspan.frontends.client.tasks import best_of
from inspan.frontends.client.tasks.listing import list_tasks
from inspan.frontends.shared.blocking import connected, show


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@json_flag
def compare(session: str | None, as_json: bool) -> None:
    """Show the tasks of one --best-of side by side, given any of them. With no SESSION, this folder's latest.

    \b
      inspan --best-of 3 --detach "fix the flaky test"; inspan compare
    """

    async def read(connection: Connection) -> list[Task]:
        if session is not None:
            return await best_of.read_candidates(connection, await find(connection, session))
        folder = folder_filter(connection)
        tasks = [task for task in await list_tasks(connection) if task.group and folder in (None, task.cwd)]
        latest = max(tasks, key=lambda task: task.updated, default=None)
        return best_of.candidates(tasks, latest.group) if latest and latest.group else []

    if not (tasks := connected(read)):
        raise InspanError("There are no open tasks of a --best-of to compare; `inspan ps` lists all that are open.")
    show_candidates(tasks, as_json=as_json)


@click.command()
@click.argument("session", shell_complete=complete_session)
@click.option("--commit", is_flag=True, help="Commit its changes, as `inspan apply --commit` does.")
def pick(session: str, commit: bool) -> None:
    """Apply one task of a --best-of, and discard the others. On a merge conflict, nothing changes.

    \b
      inspan pick 3f9c1a2b --commit
    """

    async def apply_one(connection: Connection) -> list[str]:
        found = await find(connection, session)
        outcome = await best_of.pick(connection, found, commit=commit)
        if isinstance(outcome, MergeConflict):
            cure = f"Run `inspan apply --resolve {short_id(found)}`, and then pick it again."
            raise InspanError(f"Nothing was applied or discarded: {changes.describe_conflict(outcome)}. {cure}")
        return changes.summary(outcome)

    show("\n".join(connected(apply_one)))
