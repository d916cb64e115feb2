"""`--best-of`: comparing the tasks that ran one prompt, and picking one of them."""

from collections.abc import Iterable

from msgspec.structs import replace

from inspan.bus.messages.tasks import ReadTask
from inspan.bus.model.changes import Applied, MergeConflict
from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.common.ids import short_id
from inspan.frontends.client import changes
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.tasks import control
from inspan.frontends.client.tasks.listing import TaskFollower, list_tasks


def candidates(tasks: Iterable[Task], group: str) -> list[Task]:
    """A group's open tasks, best first: those that are ready and have changed something, by size and then cost."""

    def rank(task: Task) -> tuple[bool, bool, int, float, str]:
        size = task.changes
        lines = size.added + size.removed if size else 0
        return task.state != "ready to review", not (size and size.files), lines, task.cost, task.id

    return sorted((task for task in tasks if task.group == group and task.is_open), key=rank)


async def read_candidates(connection: Connection, session: str) -> list[Task]:
    """The open tasks of the group that this one belongs to."""
    group = (await connection.store.ask(ReadTask(session))).group
    if not group:
        raise InspanError(f"{short_id(session)} was not started with --best-of; `inspan apply` takes its changes.")
    return candidates(await list_tasks(connection), group)


async def pick(connection: Connection, session: str, *, commit: bool = False) -> Applied | MergeConflict:
    """Applies a task, and then stops and discards the rest of its group. Unless it is applied, they all stay."""
    group = await read_candidates(connection, session)
    others = [task.id for task in group if task.id != session]
    unchanged = {task.id for task in group if task.changes and not task.changes.files and not task.is_active}
    if session in unchanged and not unchanged.issuperset(others):
        raise InspanError(f"{short_id(session)} has changed no files, so picking it would only discard the others.")
    outcome = await changes.apply(connection, session, commit=commit)
    if isinstance(outcome, MergeConflict):
        return outcome
    for other in others:
        await control.stop(connection, other)
    follower = TaskFollower(connection)
    await follower.load()
    await follower.until_done(others)
    notes = [note for other in others for note in await changes.discard(connection, other)]
    return replace(outcome, notes=(*outcome.notes, *notes))
