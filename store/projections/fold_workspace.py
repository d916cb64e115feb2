"""The part of the fold that follows a session's files: where they are, and what has yet to be kept of them."""

from msgspec.structs import replace

from inspan.bus.codec import encode
from inspan.bus.model import records as facts
from inspan.bus.model.changes import Landing
from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.state import SessionState
from inspan.common.text import one_line

CONCERNING_FILES = (
    *(facts.CallDispatched, facts.ShellFinished, facts.CheckFinished, facts.WaitEnded, facts.Configured),
    *(facts.WorkspaceLeased, facts.SyncedBack, facts.CopyTakenOver, facts.LeaseLost),
    *(facts.FilesRecorded, facts.FilesRestored),
)
_WIDTH = 200


def fold_workspace(state: SessionState, fact: facts.Fact) -> SessionState:
    """The state after a fact that is one of `CONCERNING_FILES`."""
    place = state.config.placement
    match fact:
        case facts.CallDispatched(changes=True) if state.run:
            state = state if state.snapshots_pending else replace(state, snapshots_pending=True)
            if state.lease and state.run:
                call = state.run.calls[fact.index]
                subject = call.arguments.get("command") or call.arguments.get("path") or encode(call.arguments).decode()
                return _changed_by(state, f"{call.asked.name} (call {call.asked.id}): {subject}")
        case facts.ShellFinished():
            return _changed_by(state, f"the user's command: {fact.message.command}")
        case facts.CheckFinished():
            return _changed_by(state, "the user's check")
        case facts.WaitEnded():
            return _changed_by(state, next(wait.subject for wait in state.waits if wait.key == fact.key))
        case facts.FilesRestored():
            return _changed_by(replace(state, rewound=fact), "the user's rewind of the files")
        case facts.FilesRecorded():
            return replace(
                state, snapshots_pending=False, warned_of_snapshots=state.warned_of_snapshots or fact.incomplete
            )
        case facts.WorkspaceLeased():
            return replace(state, lease=fact)
        case facts.SyncedBack() if isinstance(place, SyncedCopy):
            if fact.checkpoint != place.latest:
                place = replace(place, latest=fact.checkpoint, closed=None)
                state = replace(
                    state, landing=replace(state.landing, status="open", unapplied=fact.unapplied, conflicts=())
                )
            config = replace(state.config, placement=place)  # so a fork starts from it
            return replace(state, config=config, unsynced=state.unsynced[fact.changes :])
        case facts.CopyTakenOver() if state.lease:
            return replace(state, lease=replace(state.lease, worker=fact.worker))
        case facts.LeaseLost():
            return replace(state, lease=None, unsynced=())
        case facts.Configured() if fact.config.placement != place:
            new = fact.config.placement
            is_same_work = isinstance(new, SyncedCopy) and isinstance(place, SyncedCopy) and new.latest == place.latest
            return replace(state, lease=None, unsynced=(), landing=state.landing if is_same_work else Landing())
    return state


def _changed_by(state: SessionState, what: str) -> SessionState:
    return replace(state, unsynced=(*state.unsynced, one_line(what, _WIDTH))) if state.lease else state
