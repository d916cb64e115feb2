"""Has a session's executor record what the calls change, and take the files to another place in the tree."""

from collections.abc import Iterable

from msgspec.structs import replace

from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.workers.registry import WorkerRegistry
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.bus.messages.commands import PreviewRewind
from inspan.bus.messages.executor import ExpectCommand, Restore, Workspace
from inspan.bus.messages.store import ReadAbandoned
from inspan.bus.messages.workers import Progress
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import ToolResultMessage
from inspan.bus.model.entries import Entry, MessageEntry, read_entry, reply_in
from inspan.bus.model.snapshots import Restoration, RewindPath, SnapshotRequest, SnapshotSettings, TurnId
from inspan.bus.model.state import SessionState
from inspan.bus.model.tree_jobs import TreeJob
from inspan.bus.transport.sockets import Link

# By name, as a session that is only being previewed has loaded no tools, and its entries do not say what they are like.
_CHANGING_TOOLS = ("bash", "write", "edit")


class SnapshotTracker:
    """Tells the executor which turn each call's changes belong to, so that they can be rewound."""

    def __init__(self, workers: WorkerRegistry, core: SessionCore, router: WorkspaceRouter) -> None:
        self._workers = workers
        self._core = core
        self._router = router
        self._parents_turn: TurnId | None = None  # while the session works for another
        self._prewarmed: set[bool] = set()  # the values of `ExpectCommand.early` that have been sent

    def record_for(self, parent: "SnapshotTracker | None") -> None:
        """Count changes as part of the parent session's present turn. With None, they are the session's own again."""
        self._parents_turn = parent._turn if parent else None

    def with_snapshots(self, workspace: Workspace) -> Workspace:
        """The workspace for a call that may change files."""
        limits = self._limits
        turn = self._turn
        if not (limits and turn):
            return workspace
        return replace(
            workspace, snapshot_request=SnapshotRequest(turn, limits, for_parent=self._parents_turn is not None)
        )

    def prewarm(self, caller: Caller, reply: Progress | None = None) -> None:
        """Begin a folder's first snapshot, which is slow, when the model is asked or begins its first command."""
        early = reply is None
        if early in self._prewarmed:
            return
        if reply and not any(delta.tool_name and self._runs_commands(delta.tool_name) for delta in reply.deltas):
            return
        self._prewarmed.add(early)
        limits = self._limits
        executor = self._router.executor()
        if limits and executor and any(map(self._runs_commands, self._core.active_tools.active)):
            workspace = self._router.workspace(caller)
            expect = ExpectCommand(workspace.session, workspace.cwd, workspace.caller, limits, early)
            self._workers.tell(executor, expect)

    def _runs_commands(self, tool_name: str) -> bool:
        routed = self._core.active_tools.active.get(tool_name)
        return routed is not None and routed.runs_commands

    @property
    def _turn(self) -> TurnId | None:
        """The turn that the changes of the calls under way belong to."""
        branch = self._core.branch
        reply = branch.last_reply
        return self._parents_turn or (TurnId(branch.last_reply_id, reply.timestamp) if reply else None)

    @property
    def _limits(self) -> SnapshotSettings | None:
        """The limits of snapshots, or None if there are to be none, as for a session that is kept off the disk."""
        limits = self._core.run_context.settings.snapshots
        return limits if limits.enabled and not self._core.state.header.ephemeral else None


async def restore(
    store: Link, router: WorkspaceRouter, core: SessionCore, caller: Caller, target: TreeJob | PreviewRewind
) -> Restoration:
    """Have the executor take the files to `target.leaf`. With `target.undoes`, only that rewind is taken back."""
    if target.undoes:
        path = RewindPath((target.undoes,), changing=(target.undoes,))
    else:
        path = await rewind_path(store, core.state, target.leaf)
    request = Restore(router.workspace(caller), path, None, core.run_context.settings.snapshots)
    if isinstance(target, TreeJob):
        request = replace(request, as_turn=target.files, include=target.include)
    return await router.ask(request)


async def rewind_path(store: Link, state: SessionState, leaf: str | None) -> RewindPath:
    """The turns between the session's leaf and another. None stands for its very beginning."""

    async def turns_only_on(path: str | None, other: str | None) -> dict[TurnId, bool]:
        return _turns(map(read_entry, await store.ask(ReadAbandoned(state.id, path, other))))

    undo = await turns_only_on(state.leaf, leaf)
    redo = await turns_only_on(leaf, state.leaf)
    return RewindPath(tuple(undo), tuple(redo), tuple(turn for turn, changes in (undo | redo).items() if changes))


def _turns(entries: Iterable[Entry]) -> dict[TurnId, bool]:
    """The replies that made calls, each with whether one that changes files is known to have run."""
    turns: dict[TurnId, bool] = {}
    for entry in entries:
        reply = reply_in(entry)
        result = entry.message if isinstance(entry, MessageEntry) else None
        if reply and reply.tool_calls:
            turns[TurnId(entry.id, reply.timestamp)] = False
        elif (
            turns
            and isinstance(result, ToolResultMessage)
            and result.tool_name in _CHANGING_TOOLS
            and not result.is_error
        ):
            turns[next(reversed(turns))] = True
    return turns
