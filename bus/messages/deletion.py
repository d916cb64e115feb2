"""Removing the files that a session leaves outside the database. The store asks, the coordinator passes it on."""

from msgspec import field

from inspan.bus.codec import JsonStruct
from inspan.bus.model.snapshots import TurnId
from inspan.bus.transport.wire import Request


class TaskRefs(JsonStruct, frozen=True):
    """Where a task has its branch and refs."""

    origin: str  # the top of the checkout
    name: str  # after `inspan/`


class Leftovers(JsonStruct, frozen=True):
    """What one session may have left on one machine. This is stored until it has been removed."""

    session: str
    machine: str | None = field(default=None, name="host")  # None: the fleet's own machine
    turns: tuple[TurnId, ...] = ()
    spill_files: dict[str, tuple[str, ...]] = {}  # paths, by the id of the entry whose output they hold
    ephemeral: bool = False  # it was kept in memory only, and so has no snapshots
    child: bool = False  # it also recorded under its parent's turns, and those snapshots are the parent's
    task_refs: tuple[TaskRefs, ...] = ()


class DeleteSessionFiles(Request[bool], frozen=True):
    """Removes the snapshots, spill files, workspace copies and git refs of sessions that are gone, on one machine.

    The answer is False if nothing was done, because the machine is not connected or a session is open after all.
    """

    machine: str | None
    sessions: tuple[str, ...]
    turns: tuple[TurnId, ...] = ()  # these go too, whichever session recorded them
    spill_files: tuple[str, ...] = ()  # likewise
    kept_turns: tuple[TurnId, ...] = ()  # these stay, as a fork still needs them
    kept_spill_files: tuple[str, ...] = ()
    snapshot_owners: tuple[str, ...] = ()  # those of the sessions whose snapshots all go, apart from the kept
    task_refs: tuple[TaskRefs, ...] = ()
    kept_checkpoints: tuple[tuple[TaskRefs, str], ...] = ()  # the latest commits of forks in those checkouts
