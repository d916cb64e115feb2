"""Logs what has become of a task's changes: applied, in conflict, merged with the checkout, or discarded."""

from inspan.actors.coordinator.core.events import LandingFinished
from inspan.actors.coordinator.core.refusals import require_discardable
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.model.placement import SyncedCopy, is_move_note
from inspan.bus.model.records import Dequeued, Discarded, WorkspaceUpdated
from inspan.common.errors import InspanError


def record(machine: SessionMachine, finished: LandingFinished) -> None:
    """Log the outcome, unless an extension has set the session to work meanwhile and so has outdated it."""
    state = machine.state
    place = state.config.placement
    if isinstance(finished.fact, Discarded):
        require_discardable(state)
        if dropped := tuple(queued.id for queued in state.queue if not is_move_note(queued.id)):
            machine.log(Dequeued(dropped, delivered=False))
        machine.log(finished.fact)
    elif isinstance(place, SyncedCopy) and place.latest == finished.checkpoint and not (state.busy or state.unsynced):
        machine.log(finished.fact)
    elif isinstance(finished.fact, WorkspaceUpdated):
        raise InspanError("The session went back to work meanwhile; try again when it has finished.")
