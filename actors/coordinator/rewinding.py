"""Has a session's executor record what the calls change, and take the files to another place in the tree."""

from msgspec.structs import replace

from inspan.actors.coordinator.core.machine import Machine
from inspan.actors.coordinator.site import Site
from inspan.actors.coordinator.workers import Workers
from inspan.bus.caller import Caller
from inspan.bus.entries import read_entry, reply_in
from inspan.bus.queries import ReadAbandoned
from inspan.bus.rewinding import ExpectCommand, Recording, Restoration, Route, SnapshotSettings, Turn
from inspan.bus.sockets import Link
from inspan.bus.state import SessionState
from inspan.bus.tools import Restore, Workspace
from inspan.bus.workers import Progress


class Recordings:
    def __init__(self, workers: Workers, machine: Machine, site: Site) -> None:
        self._workers, self._machine, self._site = workers, machine, site
        self.parents_turn: Turn | None = None  # while the session works for another
        self._has_foreseen = False

    @property
    def turn(self) -> Turn | None:
        """What the changes of the calls under way are filed under."""
        entry, reply = self._machine.branch.last_reply or ("", None)
        return self.parents_turn or (Turn(entry, reply.timestamp) if reply else None)

    def of(self, workspace: Workspace) -> Workspace:
        """The workspace of a call that may change files."""
        limits, turn = self._limits, self.turn
        return replace(workspace, recording=Recording(turn, limits)) if limits and turn else workspace

    def foresee(self, reply: Progress, caller: Caller) -> None:
        """A folder's first copy is slow, so it begins while the model is still writing its first command."""
        if self._has_foreseen or not any(delta.tool_name == "bash" for delta in reply.deltas):
            return
        self._has_foreseen, limits, executor = True, self._limits, self._site.executor()
        if limits and executor and "bash" in self._machine.toolbox.active:
            workspace = self._site.workspace(caller)
            self._workers.tell(executor, ExpectCommand(workspace.session, workspace.cwd, workspace.caller, limits))

    @property
    def _limits(self) -> SnapshotSettings | None:
        """A session that is kept off the disk gets no snapshots either."""
        limits = self._machine.kit.settings.snapshots
        return limits if limits.enabled and not self._machine.state.header.ephemeral else None


async def restore(
    store: Link,
    site: Site,
    state: SessionState,
    caller: Caller,
    leaf: str | None,
    undoes: Turn | None,
    as_turn: Turn | None = None,
) -> Restoration:
    """Without `as_turn` it is a preview. With `undoes`, only what that rewind did is taken back."""

    async def turns_only_on(path: str | None, other: str | None) -> tuple[Turn, ...]:
        entries = map(read_entry, await store.ask(ReadAbandoned(state.id, path, other)))
        replies = ((entry.id, reply_in(entry)) for entry in entries)
        return tuple(Turn(entry, reply.timestamp) for entry, reply in replies if reply and reply.tool_calls)

    if undoes:
        route = Route((undoes,))
    else:
        route = Route(await turns_only_on(state.leaf, leaf), await turns_only_on(leaf, state.leaf))
    return await site.ask(Restore(site.workspace(caller), route, as_turn))
