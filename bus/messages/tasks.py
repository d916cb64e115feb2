"""The task list, which the store keeps: what the coordinator adds to it, and how frontends read and follow it."""

from inspan.bus.codec import JsonStruct
from inspan.bus.model.tasks import SessionPresence, Task
from inspan.bus.transport.wire import Notification, Request


class PresenceChanged(Notification, frozen=True):
    """Tells the store who is attached to an open session, and what holds it up."""

    session: str
    presence: SessionPresence


class Recovered(Notification, frozen=True):
    """Tells the store that the coordinator has opened the sessions that were busy, and has sent their presence."""


class ReadTask(Request[Task], frozen=True):
    """Reads one session as a task."""

    session: str


class TaskFeed(JsonStruct, frozen=True):
    """What a follower of the task list has not seen yet, and its next cursor."""

    tasks: list[Task]
    cursor: int
    whole: bool = False  # this is the list, latest first, and not the changes to it
    deleted: tuple[str, ...] = ()


class FollowTasks(Request[TaskFeed], frozen=True):
    """Waits until a task has changed past the cursor. With None, or an earlier store's cursor, it gets the list."""

    cursor: int | None = None
    everything: bool = False  # the list also has the tasks that are not open
