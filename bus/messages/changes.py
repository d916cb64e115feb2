"""What frontends ask about a session's changes to files. Each request can be repeated after a kill."""

from inspan.bus.codec import JsonStruct
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import Applied, Diff, MergeConflict
from inspan.bus.transport.wire import Request


class _OfSession(JsonStruct, frozen=True):
    session: str
    caller: Caller


class ShowChanges(Request[Diff], _OfSession, frozen=True):
    """Asks what a session has changed, in its synced copy or in place."""

    unapplied: bool = False  # only what the next `ApplyChanges` would bring


class ApplyChanges(Request[Applied | MergeConflict], _OfSession, frozen=True):
    """Merges a synced copy's changes into the user's checkout."""

    commit: bool = False
    message: str | None = None  # of the commit
    again: bool = False  # also what has been applied before
    allow_markers: bool = False  # also files that have gained conflict markers


class UpdateWorkspace(Request[tuple[str, ...]], _OfSession, frozen=True):
    """Brings a synced copy up to date with the checkout. The answer is the paths that then have merge conflicts."""


class DiscardChanges(Request[tuple[str, ...]], _OfSession, frozen=True):
    """Drops a synced copy with its branch, and dismisses a paused run. The answer names anything that stays."""
