"""What an executor is asked about the snapshots that rewind rests on."""

from typing import Annotated, Literal

from msgspec import Meta

from inspan.bus.caller import Caller
from inspan.bus.conversation import Shape
from inspan.bus.wire import Notice

Positive = Annotated[int, Meta(ge=1)]


class SnapshotSettings(Shape, frozen=True):
    enabled: bool = True
    max_files: Positive = 100_000
    max_megabytes: Positive = 500
    max_file_megabytes: Positive = 16
    keep_days: Positive = 30


class Turn(Shape, frozen=True, array_like=True):
    """The reply whose calls made a change. It is named the same in every fork."""

    entry: str
    at: int


class Recording(Shape, frozen=True):
    """Comes with a call that may change files."""

    turn: Turn
    limits: SnapshotSettings


class ExpectCommand(Notice, frozen=True):
    """The model has begun to write a command, so a folder that has never been copied can be copied meanwhile."""

    session: str
    cwd: str
    caller: Caller
    limits: SnapshotSettings


class Route(Shape, frozen=True):
    """From one place in a session's tree to another, as the turns in between. Both lists are oldest first."""

    undo: tuple[Turn, ...] = ()
    redo: tuple[Turn, ...] = ()


class FileChange(Shape, frozen=True):
    path: str
    action: Literal["modify", "create", "delete"]


class Restoration(Shape, frozen=True):
    """What restoring the files does, or would do."""

    files: tuple[FileChange, ...] = ()
    conflicts: tuple[str, ...] = ()  # left as they are, because someone else has changed the same lines
    notes: tuple[str, ...] = ()
    diff: str = ""  # only in a preview
