"""The data of file snapshots, and of the rewinds that restore them."""

from typing import Annotated, Literal

from msgspec import Meta

from inspan.bus.codec import JsonStruct
from inspan.common.text import quoted_path

Positive = Annotated[int, Meta(ge=1)]


class SnapshotSettings(JsonStruct, frozen=True):
    """Whether snapshots are taken, of how much, and how long they are kept."""

    enabled: bool = True
    max_files: Positive = 100_000
    max_megabytes: Positive = 500
    max_file_megabytes: Positive = 16
    keep_days: Positive = 30


class TurnId(JsonStruct, frozen=True, array_like=True):
    """Names the reply whose calls changed files. It is the same in every fork."""

    entry: str
    at: int


class SnapshotRequest(JsonStruct, frozen=True):
    """Asks that a call's changes to files be recorded, and under which turn."""

    turn: TurnId
    limits: SnapshotSettings
    for_parent: bool = False  # the turn is that of the session which this one works for


class RewindPath(JsonStruct, frozen=True):
    """The turns to undo and redo to get from one entry of a session's tree to another. Each list is oldest first."""

    undo: tuple[TurnId, ...] = ()
    redo: tuple[TurnId, ...] = ()
    changing: tuple[TurnId, ...] = ()  # those in which a command, `write` or `edit` is known to have run


class Selection(JsonStruct, frozen=True):
    """Which uncertain files to restore."""

    all: bool = False
    paths: tuple[str, ...] = ()


class FileChange(JsonStruct, frozen=True):
    """What a restoration does to one file."""

    path: str
    action: Literal["modify", "create", "delete"]

    @property
    def label(self) -> str:
        return f"{self.action} {quoted_path(self.path)}"


class Unrestored(JsonStruct, frozen=True):
    """A file that cannot be restored, and why."""

    path: str
    reason: str


class Restoration(JsonStruct, frozen=True):
    """What restoring the files does, or would do."""

    files: tuple[FileChange, ...] = ()
    conflicts: tuple[str, ...] = ()  # left as they are, because someone else has changed the same lines
    notes: tuple[str, ...] = ()
    diff: str = ""  # only in a preview
    uncertain: tuple[FileChange, ...] = ()  # left unless selected, because someone else may have made the change
    uncertain_diff: str = ""
    unrestored: tuple[Unrestored, ...] = ()

    @property
    def is_incomplete(self) -> bool:
        """Whether a rewind leaves anything as it is. Each of a rewind's notes tells of such a thing."""
        return bool(self.conflicts or self.uncertain or self.unrestored or self.notes)
