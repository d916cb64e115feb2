"""The part of the fold that follows a task's changes to the user's checkout: applied, in conflict, or discarded."""

from typing import Literal

from msgspec.structs import replace

from inspan.bus.model import records as facts
from inspan.bus.model.changes import ChangeSize
from inspan.bus.model.conversation import UserMessage, text_of
from inspan.bus.model.inputs import Input
from inspan.bus.model.placement import Placement, SyncedCopy
from inspan.bus.model.state import LINE_WIDTH, SessionState
from inspan.common.prompt_markup import prompt_line

CONCERNING_LANDING = (
    *(facts.ChangesApplied, facts.ApplyConflicted, facts.WorkspaceUpdated, facts.Discarded, facts.SetupFailed),
    *(facts.Queued, facts.RunStarted),
)


def fold_landing(state: SessionState, fact: facts.Fact) -> SessionState:
    """The state after a fact that is one of `CONCERNING_LANDING`."""
    place = state.config.placement
    if not isinstance(place, SyncedCopy):
        return _dismissed(state) if isinstance(fact, facts.Discarded) else state
    landing = state.landing
    match fact:
        case facts.Queued(Input(message=UserMessage() as message)) if landing.commit and not landing.next_prompt:
            landing = replace(landing, next_prompt=prompt_line(text_of(message.content), LINE_WIDTH))
        case facts.RunStarted():
            landing = replace(landing, status="open", conflicts=(), setup_failure=None)
        case facts.SetupFailed():
            may_have_changes = place.latest != place.base or state.unsynced or state.shells or state.waits
            if not may_have_changes:  # the user may well fix it in the checkout
                state = _without_lease(state, replace(place, closed="unused"))
            landing = replace(landing, setup_failure=fact.message)
        case facts.ApplyConflicted():
            landing = replace(landing, status="conflict", conflicts=fact.paths)
        case facts.WorkspaceUpdated():
            state = _without_lease(state, fact.copy)
            status: Literal["conflict", "open"] = "conflict" if fact.conflicts else "open"
            landing = replace(landing, status=status, unapplied=fact.unapplied, conflicts=fact.conflicts)
        case facts.ChangesApplied():
            if fact.is_complete:
                state = _without_lease(state, replace(place, closed="committed"))
            else:
                state = replace(state, config=replace(state.config, placement=replace(place, closed="applied")))
            landing = replace(landing, status="applied", unapplied=ChangeSize(), conflicts=())
            landing = replace(landing, commit=fact.commit, next_prompt="") if fact.commit else landing
        case facts.Discarded():
            state = _without_lease(_dismissed(state), replace(place, closed="discarded"))
            landing = replace(landing, status="discarded", unapplied=ChangeSize(), conflicts=(), setup_failure=None)
            landing = replace(landing, next_prompt="")
    return replace(state, landing=landing)


def _dismissed(state: SessionState) -> SessionState:
    """The state without whatever the last run had left for the user."""
    return replace(state, settled=facts.Settled(), last_run=None, reply_problem=None, check=None)


def _without_lease(state: SessionState, place: Placement) -> SessionState:
    """The state once its copy's folder no longer counts, so that the next run makes another from `place`."""
    return replace(state, config=replace(state.config, placement=place), lease=None, unsynced=())
