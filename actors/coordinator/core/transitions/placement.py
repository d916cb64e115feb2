"""Where a session's tools run: leasing an executor for a synced copy, and syncing its changes back.

A synced copy takes a slot on an executor for each run. What the calls of one reply changed is synced back
while the model thinks, and the next calls that change anything wait for that. When the executor is lost,
another on its machine takes the copy over. If the copy is gone too, `state.unsynced` names exactly what went with it.
"""

from msgspec.structs import replace

from inspan.actors.coordinator.core.effects import (
    TIMER,
    AcquireWorkspace,
    AwaitSnapshots,
    Failed,
    ReloadContext,
    RenewWorkspace,
    SyncBack,
    TakeOverWorkspace,
)
from inspan.actors.coordinator.core.run_context import WorkspaceAddress
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.model.changes import ChangeSize
from inspan.bus.model.conversation import CustomMessage
from inspan.bus.model.inputs import Input
from inspan.bus.model.placement import SharedCopy, SyncedCopy, is_move_note, is_remote, move_note_id
from inspan.bus.model.records import (
    Configured,
    CopyTakenOver,
    FilesRecorded,
    LeaseLost,
    Notified,
    Queued,
    SetupFailed,
    SyncedBack,
    WorkspaceLeased,
    WorkspaceUpdated,
)
from inspan.bus.model.state import Run

_MOVED = "Not run: the workspace moved to another machine after you wrote this call. Read the note that follows."
_RENEWED = "The user has {} your earlier changes. Your workspace is now a new copy of their checkout as it is today."
_NOT_COPIED = "The files of worktree.copy stay on this machine, as worktree.copyToMachines is not set."
_STEPS: dict[type, str] = {
    RenewWorkspace: "made anew",
    AcquireWorkspace: "sent to an executor",
    SyncBack: "synced back",
    TakeOverWorkspace: "taken over from an executor that is gone",
}


def advance(machine: SessionMachine) -> None:
    state = machine.state
    if not isinstance(state.config.placement, SyncedCopy):
        return
    run = state.run
    if run and _is_using_workspace(run):
        return  # they end by themselves, if need be as lost
    if state.lease and _needs_another_executor(machine, state.lease):
        _take_over(machine, state.lease)
        return
    if state.lease and state.unsynced:
        _sync_back(machine, state.lease)
    elif state.lease and run and machine.lease_status == "draining":
        _give_up_lease(machine, state.lease)
    if machine.state.seq == state.seq and run and not (run.leased or run.aborted_at):
        _acquire_lease(machine)


def share_parents_copy(machine: SessionMachine, parents_lease: WorkspaceLeased | None) -> None:
    """Have a child session work in its parent's synced copy, instead of in one of its own."""
    config = machine.state.config
    if parents_lease and isinstance(config.placement, SyncedCopy):
        machine.log(Configured(replace(config, placement=SharedCopy(parents_lease.worker, parents_lease.folder))))


def await_workspace(machine: SessionMachine) -> bool:
    """Wait until the session has its workspace, and a run context that was loaded there."""
    if not machine.state.config.placement:
        return True
    address = _address(machine)
    if address and machine.run_context.address != address:
        machine.request_effect(ReloadContext(f"{address.executor} {address.folder}"))
    return _is_ready(machine)


def await_dispatch(machine: SessionMachine, *, changes: bool) -> bool:
    """Wait until calls can be sent. Those that change files also wait for earlier changes to be synced back."""
    return await_workspace(machine) and not (changes and _is_syncing(machine))


def await_snapshots(machine: SessionMachine) -> bool:
    """Wait until the changes so far are in a snapshot, so that nobody's later ones are taken for them."""
    state = machine.state
    if not state.snapshots_pending:
        return True
    effect = AwaitSnapshots(f"{machine.run.request}/recorded")
    problem = machine.request_stoppable(effect, machine.run.aborted_at) if machine.executor else ""
    if problem is None:
        return False
    problem = "" if isinstance(problem, Failed) else problem
    if problem and not state.warned_of_snapshots:
        machine.log(Notified(problem))
    machine.log(FilesRecorded(incomplete=bool(problem)))
    return True


def await_workspace_saved(machine: SessionMachine) -> bool:
    """Wait until the run's changes are in a snapshot and synced back, so that it may settle.

    An aborted run does not wait for a machine that is out of reach. Its changes follow when they can.
    """
    given_up = machine.run.aborted_at and machine.lease_status in ("away", "lost")
    return await_snapshots(machine) and not (_is_syncing(machine) and not given_up)


def refusal(machine: SessionMachine) -> str | None:
    """Why the last reply's calls are not to run. After a move they may rest on files and paths that are no more."""
    if not machine.state.config.placement:
        return None
    if any(is_move_note(queued.id) for queued in machine.state.queue):
        return _MOVED
    problem = machine.run_context.problem.message if machine.run_context.problem else sync_failure(machine)
    return f"Not run: {problem}" if problem and not _is_ready(machine) else None


def sync_failure(machine: SessionMachine) -> str | None:
    """Why the workspace could not be copied to an executor, set up, or synced back."""
    if machine.state.landing.setup_failure:
        return machine.state.landing.setup_failure
    if isinstance(machine.state.config.placement, SharedCopy) and machine.lease_status == "lost":
        return "The machine that had its parent session's workspace is gone."
    for effect, answer in machine.answers.items():
        if type(effect) in _STEPS and isinstance(answer, Failed) and not answer.lost:
            return f"Its workspace could not be {_STEPS[type(effect)]}. {answer.message}"
    return None


def _is_using_workspace(run: Run) -> bool:
    running = (call.dispatched for call in run.calls if call.dispatched and not call.finished)
    return bool(run.checking) or any(sent.worker != TIMER for sent in running)


def _address(machine: SessionMachine) -> WorkspaceAddress | None:
    """Where the workspace is, if calls can be sent there."""
    executor = machine.executor
    if not executor or (isinstance(machine.state.config.placement, SyncedCopy) and not machine.run.leased):
        return None
    return WorkspaceAddress(executor, machine.state.folder)


def _is_ready(machine: SessionMachine) -> bool:
    address = _address(machine)
    return address is not None and machine.run_context.address == address


def _is_syncing(machine: SessionMachine) -> bool:
    return bool(machine.state.unsynced) and not sync_failure(machine)


def _needs_another_executor(machine: SessionMachine, lease: WorkspaceLeased) -> bool:
    state = machine.state
    is_lost = machine.lease_status == "lost"
    if not state.run:  # only changes press, and another machine may yet come back with them
        return is_lost and bool(state.unsynced) and not is_remote(lease.worker)
    return is_lost or (machine.lease_status == "away" and not (state.run.leased or state.unsynced))


def _take_over(machine: SessionMachine, lease: WorkspaceLeased) -> None:
    """Move the lease to an executor that finds the copy on its disk. If none does, fall back to the last checkpoint."""
    since = machine.state.run.since if machine.state.run else 0
    worker = machine.request_effect(TakeOverWorkspace(str(since), lease.worker))
    if worker == "":
        _give_up_lease(machine, lease)
    elif isinstance(worker, str):
        machine.log(CopyTakenOver(worker))
        machine.leased_in_step = True


def _sync_back(machine: SessionMachine, lease: WorkspaceLeased) -> None:
    state = machine.state
    if not state.run and machine.lease_status in ("away", "lost"):
        return  # nothing presses, and it may yet come back
    count = len(state.unsynced)
    since = state.run.since if state.run else 0
    synced = machine.request_effect(SyncBack(f"{since}/{count}", lease.worker))
    if isinstance(synced, Failed) and synced.lost:  # its executor no longer finds the copy
        _give_up_lease(machine, lease)
    elif synced and not isinstance(synced, Failed):
        machine.log(SyncedBack(synced.checkpoint, count, synced.unapplied))
        if synced.warning:
            machine.log(Notified(synced.warning))


def _give_up_lease(machine: SessionMachine, lease: WorkspaceLeased) -> None:
    """Drop the lease, and queue a note for the model if it could notice the move."""
    state = machine.state
    if state.unsynced or (state.run and state.run.leased):
        text = _move_note(lease.machine, state.unsynced)
        note = CustomMessage("workspace", text, display=True, timestamp=machine.world.now)
        machine.log(Queued(Input(move_note_id(state.seq), "steer" if state.unsynced else "aside", note)))
    machine.log(LeaseLost())


def _acquire_lease(machine: SessionMachine) -> None:
    if not _await_renewal(machine):
        return
    lease = machine.state.lease
    leased = machine.request_effect(AcquireWorkspace(str(machine.run.since), lease.worker if lease else None))
    if isinstance(leased, SetupFailed) and not machine.state.landing.setup_failure:
        machine.log(leased)
    elif isinstance(leased, WorkspaceLeased):
        worktree = machine.run_context.settings.worktree
        if not lease and worktree.patterns_for(is_remote=is_remote(leased.worker)) != worktree.copy:
            machine.log(Notified(_NOT_COPIED))
        machine.log(leased)
        machine.leased_in_step = True


def _await_renewal(machine: SessionMachine) -> bool:
    """After its work was committed or discarded, a session starts again from the checkout as it is now."""
    place = machine.state.config.placement
    if not (isinstance(place, SyncedCopy) and place.closed):
        return True
    if machine.state.landing.setup_failure:  # the run is about to pause
        return False
    renewed = machine.request_effect(RenewWorkspace(str(machine.run.since)))
    if isinstance(renewed, SyncedCopy) and renewed != place and not machine.state.job:
        note = CustomMessage("workspace", _RENEWED.format(place.closed), display=True, timestamp=machine.world.now)
        machine.log(WorkspaceUpdated(renewed, ChangeSize()))
        if place.closed != "unused":
            machine.append_message(note)
    return renewed == place


def _move_note(machine_name: str, missing: tuple[str, ...]) -> str:
    calls = "".join(f"\n- {call}" for call in missing)
    effects = f"The effects of these calls are missing, so repeat what you still need:{calls}\n" if missing else ""
    return (
        f"The machine {machine_name} is no longer available, so the workspace is restored in another folder from its "
        f"last snapshot. {effects}The changes of all {'other ' * bool(missing)}calls are there. Files that git "
        "ignores, anything outside the workspace, and background processes did not come along."
    )
