"""`--best-of`: runs the tasks, and shows them side by side."""

from collections.abc import Sequence

import click

from inspan.bus.model.config import Config
from inspan.bus.model.conversation import UserMessage
from inspan.bus.model.tasks import Task
from inspan.common.ids import short_id
from inspan.common.text import one_line
from inspan.frontends.cli.flags import Flags
from inspan.frontends.cli.lookup import current_folder
from inspan.frontends.cli.tables import show_json, show_table
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.tasks import best_of, control
from inspan.frontends.client.tasks.listing import TaskChange, TaskFollower
from inspan.frontends.client.tasks.starting import TaskOptions, start_best_of
from inspan.frontends.shared.blocking import show, warn
from inspan.frontends.shared.formatting import dollars
from inspan.frontends.shared.task_text import describe_changes, describe_check, status_line

_DETAIL_WIDTH = 200


async def run_best_of(connection: Connection, flags: Flags, unsent: list[UserMessage]) -> int:
    """Starts the tasks on the one prompt in `unsent`, waits for them and compares them. Returns the exit status."""

    async def stop_all() -> None:
        for session in sessions:
            await control.stop(connection, session)

    if connection.is_remote:
        raise click.UsageError("--best-of starts from a checkout on the fleet's machine; run it there.")
    options = TaskOptions(Config(current_folder()), flags.change, flags.selector, flags.name)
    sessions = await start_best_of(connection, unsent[0], options, flags.best_of or 0, flags.change.model_scope or ())
    unsent.clear()
    if flags.detach:
        show("\n".join(sessions))
        return 0
    connection.on_close = stop_all  # Ctrl+C stops the spending; a killed command leaves them running
    follower = TaskFollower(connection)
    await follower.load()
    for session in sessions:
        _report(TaskChange(None, follower.tasks.get(session)))
    await follower.until_done(sessions, _report)
    connection.on_close = None
    tasks = await best_of.read_candidates(connection, sessions[0])
    show_candidates(tasks, as_json=flags.mode == "json")
    return int(not any(task.state == "ready to review" for task in tasks))


def _report(change: TaskChange) -> None:
    task = change.after
    if task and (change.alerts or not change.before):
        reason = f" ({one_line(task.reason, _DETAIL_WIDTH)})" if task.reason else ""
        cure = f"; see `inspan answer {short_id(task.id)}`" if task.question else ""
        warn(f"{short_id(task.id)}: {task.state}{reason}{cure}")


def show_candidates(tasks: Sequence[Task], *, as_json: bool) -> None:
    if as_json:
        show_json(tasks)
        return
    rows = [
        (
            short_id(task.id),
            task.model or "-",
            task.state,
            describe_check(task) or "-",
            describe_changes(task) or "-",
            dollars(task.cost),
        )
        for task in tasks
    ]
    details = [[one_line(_summary(task), _DETAIL_WIDTH)] for task in tasks]
    show_table(("ID", "MODEL", "STATE", "CHECK", "CHANGES", "COST"), rows, right=("COST",), details=details)
    warn("`inspan diff ID` shows one, and `inspan pick ID` applies it and discards the others.")


def _summary(task: Task) -> str:
    return task.last_line if task.state == "ready to review" else status_line(task)
