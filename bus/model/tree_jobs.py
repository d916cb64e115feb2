"""Compactions and navigations. These are part of the log, so a released field keeps its name and meaning."""

from typing import Any, Literal

from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import Usage
from inspan.bus.model.snapshots import Selection, TurnId


class Summary(JsonStruct, frozen=True):
    """The text and details of a compaction's or a branch's summary."""

    summary: str
    details: Any = None
    from_hook: bool = False


class Compacted(JsonStruct, frozen=True):
    """The outcome of a compaction."""

    summary: str
    first_kept_entry_id: str
    tokens_before: int
    estimated_tokens_after: int
    usage: Usage | None = None
    details: Any = None


class TreeJob(JsonStruct, frozen=True):
    """A compaction, or a navigation to another entry of the tree. Turns wait for it."""

    work: str
    reason: Literal["manual", "threshold", "overflow", "move"]
    instructions: str | None = None
    first_kept: str | None = None  # where a compaction cuts; None keeps nothing
    will_retry: bool = False  # the request that overflowed is made again afterwards
    leaf: str | None = None  # where to navigate to
    summarise: bool = False  # the branch that a navigation leaves
    files: TurnId | None = None  # a navigation restores them too, and records that under this turn
    undoes: TurnId | None = None  # by taking back only this earlier restoration
    include: Selection = Selection()
