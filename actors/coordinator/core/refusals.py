"""Refusals that follow from a session's state alone. The shell checks them too, before it begins slow work."""

from inspan.bus.model.changes import STILL_AT_WORK
from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError


class WorkspaceUnavailable(InspanError):
    """No executor has the session's folder."""

    def __init__(self, state: SessionState) -> None:
        is_synced = isinstance(state.config.placement, SyncedCopy)
        advice = "the next prompt takes it to one" if is_synced else "see `inspan status`"
        super().__init__(f"No executor has this session's folder at the moment; {advice}.")


def require_idle(state: SessionState) -> None:
    if state.run or state.job:
        raise InspanError("The session is busy; wait for it, or abort it first.")


def require_landable(state: SessionState, *, even_if_discarded: bool = False) -> SyncedCopy:
    """The session's synced copy, if its changes can be applied or merged now."""
    place = state.config.placement
    if not isinstance(place, SyncedCopy):
        raise InspanError("That session changed your files in place, so there is nothing to apply; see `inspan diff`.")
    _require_not_at_work(state)
    if state.unsynced:
        raise InspanError(
            "Some of the session's changes have not come back yet; try again, or resume it with `inspan -c -p`."
        )
    if place.closed == "discarded" and not even_if_discarded:
        raise InspanError(
            "That task was discarded. Until git removes its files, `inspan apply --again` still takes them."
        )
    return place


def require_discardable(state: SessionState) -> None:
    _require_not_at_work(state)
    if not (isinstance(state.config.placement, SyncedCopy) or state.settled.paused or state.failure):
        raise InspanError(
            "That session has no workspace of its own and no paused or failed run; `inspan rewind` undoes its changes."
        )


def _require_not_at_work(state: SessionState) -> None:
    if state.has_work:
        raise InspanError(STILL_AT_WORK)
